package e2e

import (
	"encoding/base64"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

func TestAPlansDiffShowsNothingMadeFromASecret(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	edge := fleet.Join("edge")
	sample := func(name string) string {
		data, err := os.ReadFile("../../internal/build/revision/internal/sops/testdata/" + name)
		require.NoError(t, err)
		return string(data)
	}
	fleet.StoreCredential("sops", credential.Credential{AgeKeys: sample("keys.txt")})
	edge.Kubectl("create", "namespace", harness.Namespace)
	edge.Kubectl("create", "secret", "generic", "login", "-n", harness.Namespace, "--from-literal", "values.yaml={token: 'hush p@ss', pin: 48151623}")
	const secrets = "chart: ., valuesFiles: [secrets.yaml], valuesFrom: [{secretKeyRef: {name: login, key: values.yaml}}]"
	first := fleet.Folder(harness.App("db", "helm: {values: {message: first-message}, "+secrets+"}"), remotes.Files{
		"db/secrets.yaml": sample("values.yaml"),
		"db/templates/urls.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: urls}, data: {
  url: 'db://{{ urlquery .Values.token }}@db', auth: '{{ printf "app:%s" .Values.password | b64enc }}', pin: '{{ int .Values.pin }}'}}`,
	})
	derived := map[string]string{"url": "db://hush+p%40ss@db", "auth": base64.StdEncoding.EncodeToString([]byte("app:hunter2")), "pin": "48151623"}
	diff := func(folder string) string {
		shown := fleet.Must("plan", folder, "--name", "shop", "--all", "--diff", "-o", "markdown").Stdout
		for _, text := range derived {
			assert.NotContains(t, shown, text)
		}
		return shown
	}

	assert.Contains(t, diff(first), "+  url: '***'")
	fleet.Must("deploy", first, "--name", "shop", "--all")
	require.Equal(t, derived, edge.ConfigMap(harness.Namespace, "urls").Data)

	// This names no secret, so only the release knows what its objects hold.
	shown := diff(fleet.Folder(harness.App("db", "helm: {values: {message: second-message}}"), remotes.Files{
		"db/templates/urls.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: urls}}",
	}))
	assert.Contains(t, shown, "-  auth: '***'")
	assert.Contains(t, shown, "-  message: first-message")
}
