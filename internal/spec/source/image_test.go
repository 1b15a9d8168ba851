package source

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var someDigest = "sha256:" + strings.Repeat("a", 64)

func TestParseImage(t *testing.T) {
	for text, want := range map[string]Image{
		"web=nginx:1.27":                       {Name: "web", Repository: "nginx", Tag: "1.27"},
		"web=r.test:5000/a/b:v1@" + someDigest: {Name: "web", Repository: "r.test:5000/a/b", Tag: "v1", Digest: someDigest},
		"web_2=localhost/web:>=1.0.0 <2.0.0":   {Name: "web_2", Repository: "localhost/web", Semver: ">=1.0.0 <2.0.0"},
		"web=[::1]:5000/web:1.x":               {Name: "web", Repository: "[::1]:5000/web", Tag: "1.x"},
	} {
		got, err := ParseImage(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got)
	}
	for text, want := range map[string]string{
		"nginx:1.27":                   "write NAME=",
		"web=r.test:5000/web":          "write NAME=",
		"web=r.test/web@" + someDigest: "write NAME=",
		"my-web=nginx:1":               "name: ",
		"web=https://r.test/web:1":     "repository: ",
		"web=r.test/Web:1":             "repository: ",
		"web=nginx:a b":                "tag: ",
		"web=nginx:1@sha256:abc":       "digest: ",
		"web=nginx:^1@" + someDigest:   "a range cannot have a digest",
		"web=ci:hunter2@r.test/web:1":  "digest: ",
	} {
		_, err := ParseImage(text)
		require.ErrorContains(t, err, want, text)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestASpecRefusesBadImages(t *testing.T) {
	web := Image{Name: "web", Repository: "nginx", Tag: "1"}
	for want, images := range map[string][]Image{
		"images[0].tag: give exactly one":     {{Name: "web", Repository: "nginx"}},
		"exactly one of semver and tag":       {{Name: "web", Repository: "nginx", Tag: "1", Semver: "^1"}},
		"images[0].semver: ":                  {{Name: "web", Repository: "nginx", Semver: "newest"}},
		"images[0].repository: ":              {{Name: "web", Repository: "r.test/web:1", Tag: "1"}},
		"images[1].name: images[0] has":       {web, {Name: "web", Repository: "redis", Tag: "1"}},
		"images[1].repository: images[0] has": {web, {Name: "proxy", Repository: "index.docker.io/library/nginx", Tag: "2"}},
	} {
		assert.ErrorContains(t, Spec{Repo: "any", Images: images}.Validate(), want)
	}
}

func TestOnlyDroppingAnImageIsALoss(t *testing.T) {
	from := Spec{Repo: "any", Images: []Image{{Name: "db", Repository: "db", Semver: "^1"}, {Name: "web", Repository: "web", Tag: "1"}}}
	to := from.WithImages([]Image{{Name: "web", Repository: "web", Tag: "2"}})
	to.Images = to.Images[1:]
	assert.Equal(t, []Change{{Setting: "images[db]", From: "db:^1", Loses: true}, {Setting: "images[web]", From: "web:1", To: "web:2"}}, Changes(from, to))
}
