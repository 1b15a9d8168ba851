package imageref

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMatches(t *testing.T) {
	for _, tt := range []struct {
		ref, image string
		want       bool
	}{
		{"nginx", "nginx:1.27", true},
		{"nginx", "mirror.test:5000/library/nginx@sha256:abcd", true},
		{"nginx", "ingress-nginx:1", false},
		{"nginx:1.2", "nginx:1.27", false},
		{"nginx:latest", "nginx", true},
		{"nginx:latest", "nginx@sha256:abcd", false},
		{"docker.io/nginx:1", "index.docker.io/library/nginx:1", true},
		{"docker.io/library/nginx", "nginx:1", true},
		{"ghcr.io/acme/web", "quay.io/acme/web:1", false},
		{"acme/web:1", "ghcr.io/acme/web:1@sha256:abcd", true},
		{"localhost:5000/web", "localhost:5000/web:1", true},
		{"web@sha256:abcd", "web:1", false},
		{"web:1@sha256:abcd", "web:1", true},
		{"web:1@sha256:abcd", "web:2@sha256:abcd", true},
		{"web:1@sha256:abcd", "web:1@sha256:ffff", false},
		{"sha256:ab", "ghcr.io/acme/web:1@sha256:abcd", true},
		{"sha256:ab", "web:1", false},
		{"web", "***", false},
	} {
		ref, err := Parse(tt.ref)
		require.NoError(t, err)
		assert.Equal(t, tt.want, ref.Matches(tt.image), "%s in %s", tt.ref, tt.image)
	}
}

func TestWhatIsNoImageIsRefused(t *testing.T) {
	for _, text := range []string{"web:", "acme/", "web*", "https://ghcr.io/acme/web", "web@1", ":1", "sha256:", "web 1"} {
		_, err := Parse(text)
		assert.ErrorContains(t, err, "write it like", text)
	}
}
