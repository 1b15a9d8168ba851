package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// gitHosts say how each reports a push to main. In a body, %q is the repository's URL.
// In a header, SECRET, SIGNATURE and LOGIN stand for the proofs of the secret.
var gitHosts = []struct {
	name, body string
	header     map[string]string
}{
	{
		"GitHub", `{"ref": "refs/heads/main", "repository": {"clone_url": %q}}`,
		map[string]string{"X-GitHub-Event": "push", "X-Hub-Signature-256": "sha256=SIGNATURE"},
	},
	{
		"GitLab", `{"ref": "refs/heads/main", "project": {"git_http_url": %q}}`,
		map[string]string{"X-Gitlab-Event": "Push Hook", "X-Gitlab-Token": "SECRET"},
	},
	{
		"Gitea", `{"ref": "refs/heads/main", "repository": {"clone_url": %q}}`,
		map[string]string{"X-Gitea-Event": "push", "X-GitHub-Event": "push", "X-Gitea-Signature": "SIGNATURE"},
	},
	{
		"Gogs", `{"ref": "refs/heads/main", "repository": {"clone_url": %q}}`,
		map[string]string{"X-Gogs-Event": "push", "X-Gogs-Signature": "SIGNATURE"},
	},
	{
		"Bitbucket Cloud", `{"repository": {"links": {"html": {"href": %q}}}, "push": {"changes": [{"new": {"type": "branch", "name": "main"}}]}}`,
		map[string]string{"X-Hook-UUID": "1", "X-Event-Key": "repo:push", "X-Hub-Signature": "sha256=SIGNATURE"},
	},
	{
		"Bitbucket Server", `{"repository": {"links": {"clone": [{"href": %q}]}}, "changes": [{"ref": {"id": "refs/heads/main"}}]}`,
		map[string]string{"X-Event-Key": "repo:refs_changed", "X-Hub-Signature": "sha256=SIGNATURE"},
	},
	{
		"Azure DevOps", `{"eventType": "git.push", "resource": {"refUpdates": [{"name": "refs/heads/main"}], "repository": {"remoteUrl": %q}}}`,
		map[string]string{"X-VSS-ActivityId": "1", "Authorization": "Basic LOGIN"},
	},
}

// hubCA returns the CA of the hub's certificate, in PEM.
func hubCA(t *testing.T, fleet *harness.Fleet) string {
	t.Helper()
	text, err := os.ReadFile(fleet.Hub.Config())
	require.NoError(t, err)
	var config api.Config
	require.NoError(t, yaml.Unmarshal(text, &config))
	return config.CA
}

// sendWebhook returns the status with which the hub answers.
func sendWebhook(t *testing.T, fleet *harness.Fleet, header map[string]string, body, secret string) int {
	t.Helper()
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM([]byte(hubCA(t, fleet))))

	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(body))
	proofs := strings.NewReplacer("SECRET", secret, "SIGNATURE", hex.EncodeToString(mac.Sum(nil)), "LOGIN", base64.StdEncoding.EncodeToString([]byte("git:"+secret)))
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, fleet.Hub.URL()+"/webhook", strings.NewReader(body))
	require.NoError(t, err)
	for name, value := range header {
		request.Header.Set(name, proofs.Replace(value))
	}
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}, DisableKeepAlives: true}}
	response, err := client.Do(request)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	return response.StatusCode
}

func TestAWebhookFromAnyHostStartsTheFetchIfItKnowsTheSecret(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	edge := fleet.Join("edge")
	site := startFollowing(t, fleet, "site", "disablePolling: true,", webSaying("first"))
	site.watch(site.repo.Head())
	secret, github := "secret-of-"+fleet.Workspace, gitHosts[0]
	gitHubBody := fmt.Sprintf(github.body, site.repo.URL)

	fetches := len(fleet.Git.Requests())
	assert.Equal(t, http.StatusUnauthorized, sendWebhook(t, fleet, github.header, gitHubBody, ""), "a source with no secret takes no webhook")
	fleet.StoreCredential("hooks", credential.Credential{URL: fleet.Git.URL, Webhook: credential.Webhook{Any: secret}})
	for _, host := range gitHosts {
		assert.Equal(t, http.StatusUnauthorized, sendWebhook(t, fleet, host.header, fmt.Sprintf(host.body, site.repo.URL), "wrong"), host.name)
	}
	assert.Equal(t, http.StatusOK, sendWebhook(t, fleet, github.header, strings.Replace(gitHubBody, "heads/main", "heads/other", 1), secret))
	assert.Len(t, fleet.Git.Requests(), fetches)

	for _, host := range gitHosts {
		site.push(host.name)
		require.Equal(t, http.StatusOK, sendWebhook(t, fleet, host.header, fmt.Sprintf(host.body, site.repo.URL), secret), host.name)
		edge.AwaitAppMessage("web", host.name)
	}

	// Fleet keeps one secret for all workspaces, in its own namespace.
	fleet.Must("credential", "remove", "hooks")
	fleet.Must("apply", "-f", fleet.Documents(
		"{apiVersion: v1, kind: Secret, metadata: {name: gitjob-webhook, namespace: cattle-fleet-system}, stringData: {github: kept-from-fleet}}"))
	site.push("as on Fleet")
	require.Equal(t, http.StatusOK, sendWebhook(t, fleet, github.header, gitHubBody, "kept-from-fleet"))
	edge.AwaitAppMessage("web", "as on Fleet")
}
