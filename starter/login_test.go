package starter

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
)

func TestLoginAndLogoutLeaveATokensConfigAlone(t *testing.T) {
	h := newFakeHub(t)
	before, err := os.ReadFile(h.config)
	require.NoError(t, err)
	for says, got := range map[string]ending{"overwrite": runLine(t, "login", h.server.URL), "token": runLine(t, "logout")} {
		assert.Equal(t, 2, got.code)
		assert.Contains(t, got.stderr, says)
	}
	after, err := os.ReadFile(h.config)
	require.NoError(t, err)
	assert.Equal(t, before, after)
}

func TestASessionsFileIsPrivateAndOutlivesALogoutThatFailed(t *testing.T) {
	h, file := newFakeHub(t), filepath.Join(t.TempDir(), "new", "login.yaml")
	ca := h.ca()
	h.mux.HandleFunc(string(api.LogInJob), func(w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.Header.Get("Authorization"))
		h.write(w, api.IssuedSession{Secret: api.SessionPrefix + "secret", CA: ca})
	})
	statuses := []int{http.StatusServiceUnavailable, http.StatusUnauthorized}
	h.mux.HandleFunc(string(api.SignOut), func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(statuses[0])
		statuses = statuses[1:]
		h.write(w, refusal(0, "no"))
	})
	t.Setenv("SLIPWAY_CONFIG", file)
	t.Setenv("SLIPWAY_ID_TOKEN", "a.b.c")
	assert.Contains(t, runLine(t, "login").stderr, "say which hub")
	assert.Contains(t, runLine(t, "login", h.server.URL).stderr, "--ca-file")

	got := runLine(t, "login", h.server.URL, "--ca-file", writeFile(t, "ca.pem", ca))
	require.Zero(t, got.code, got.stderr)
	assert.NotContains(t, got.stdout+got.stderr, api.SessionPrefix)
	info, err := os.Stat(file)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
	assert.Zero(t, runLine(t, "login").code, "the file has the hub's address and CA")

	assert.Equal(t, 1, runLine(t, "logout").code)
	assert.FileExists(t, file)
	assert.Zero(t, runLine(t, "logout").code)
	assert.NoFileExists(t, file)
}

func TestAJobWithNoIdentityTokenDoesNotWaitForABrowser(t *testing.T) {
	t.Setenv("SLIPWAY_CONFIG", filepath.Join(t.TempDir(), "login.yaml"))
	t.Setenv("ACTIONS_ID_TOKEN_REQUEST_URL", "")
	for variable, says := range map[string]string{"GITHUB_ACTIONS": "id-token", "GITLAB_CI": "SLIPWAY_ID_TOKEN"} {
		t.Setenv("GITHUB_ACTIONS", "")
		t.Setenv("GITLAB_CI", "")
		t.Setenv(variable, "true")
		got := runLine(t, "login https://127.0.0.1:1")
		assert.Equal(t, 2, got.code)
		assert.Contains(t, got.stderr, says)
	}
}

func TestAProvidersFileIsCheckedByLine(t *testing.T) {
	newFakeHub(t)
	const start = "issuer: https://id.example.com\npeople: {clientID: slipway}\nrules:\n"
	for says, rule := range map[string]string{
		"p.yaml:4: rules[0].source": "- {groups: [a], role: deployer, allWorkspaces: true, source: [shop]}",
		"p.yaml:4: rules[0].role":   "- {groups: [a], role: root, allWorkspaces: true}",
	} {
		got := runLine(t, "provider set corp -f", writeFile(t, "p.yaml", start+rule))
		assert.Equal(t, 2, got.code)
		assert.Contains(t, got.stderr, says)
	}
}
