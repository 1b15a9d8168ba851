package fetch

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/build/charts"
	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

func TestAMatchMayNotEndInsideTheHost(t *testing.T) {
	for pattern, urls := range map[string]map[string]bool{
		`https://charts\.example\.com`: {
			"https://charts.example.com": true, "https://charts.example.com/a": true, "https://charts.example.com:8443/a": true,
			"https://charts.example.com.other.example/": false, "https://charts.example.community/": false,
			"https://charts.example.com@other.example/": false, "https://charts.example.com:1@other.example/": false,
		},
		`https://charts\.example\.com.*`: {"https://charts.example.com/a": true},
		`oci://ghcr.io/acme/.*`:          {"oci://ghcr.io/acme/web": true, "oci://ghcr.io/other/web": false},
		`.*`:                             {"https://any.example/": true},
		`https://`:                       {"https://any.example/": true, "http://any.example/": false},
		`^https://.*\.example\.com/`:     {"https://eu.example.com/a": true, "https://eu.example.com.other.example/": false},
		`https://a|https://a\.example`:   {"https://a.example/": true},
		`git@git\.example`:               {"git@git.example:team/a": true, "git@git.example.other.example:a": false},
		``:                               {"https://any.example/": false},
	} {
		p, err := newChartPattern(pattern)
		require.NoError(t, err)
		for url, want := range urls {
			assert.Equal(t, want, p.admits(url), "%s on %s", pattern, url)
		}
	}
}

func TestAWithheldCredentialIsExplained(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.Header.Get("Authorization"))
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer server.Close()
	spec := source.Spec{Repo: "https://git.example/a", HelmSecretName: "helm", HelmRepoURLRegex: `http://127\.0`}
	lookup, pattern, err := lookupFor(spec, credential.Set{{Name: "helm", Token: "t"}})
	require.NoError(t, err)
	files := fstest.MapFS{"fleet.yaml": {Data: []byte("helm: {chart: web, repo: '" + server.URL + "'}")}}
	require.NoError(t, pattern.explain(nil))
	_, err = revision.Build(t.Context(), files, source.Source{Name: "a", Spec: spec}, revision.Env{Charts: charts.NewResolver(nil, "", lookup)})
	assert.ErrorContains(t, pattern.explain(err), "helmRepoURLRegex: the credential was withheld from 127.0.0.1")
}
