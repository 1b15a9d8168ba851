package e2e

import (
	"encoding/base64"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

func TestAReleaseIsReadWithItsSecretsMasked(t *testing.T) {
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
	db := func(image string) remotes.Files {
		const secrets = "chart: ., valuesFiles: [secrets.yaml], valuesFrom: [{secretKeyRef: {name: login, key: values.yaml}}]"
		return harness.App("db", "helm: {values: {message: "+marker+", image: '"+image+"'}, "+secrets+"}")
	}
	repo := fleet.Repo("shop", db("db:1"), remotes.Files{
		"db/secrets.yaml": sample("values.yaml"),
		"db/templates/urls.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: urls}, data: {
  url: 'db://{{ urlquery .Values.token }}@db', auth: '{{ printf "app:%s" .Values.password | b64enc }}'}}`,
	})
	fleet.Must("deploy", repo.URL, "--name", "shop", "--all")
	first := edge.Reported("db").Commit
	repo.Commit("Upgrade", db("db:2"))
	fleet.Must("source", "sync", "shop")

	secrets := []string{"hush p@ss", "hunter2", "48151623", "hush+p%40ss", base64.StdEncoding.EncodeToString([]byte("app:hunter2"))}
	inCluster := edge.Helm("get", "values", "db", "-n", harness.Namespace, "-o", "json") + edge.Helm("get", "manifest", "db", "-n", harness.Namespace)
	writes := len(edge.Writes())
	for part, wanted := range map[string][]string{
		"values":   {"message: " + marker, "image: db:2", "token: '***'", "password: '***'", "pin: '***'"},
		"manifest": {"message: " + marker, "image: db:2", "url: '***'", "auth: '***'", "kind: Deployment"},
		"history":  {"superseded", first[:7], "app 1.0.0", "db:1", "db:2", "Upgrade complete"},
	} {
		shown := fleet.Must("release", part, "edge", "db").Output()
		t.Log(shown)
		for _, text := range wanted {
			assert.Contains(t, shown, text)
		}
		shown += fleet.Must("release", part, "edge", "db", "-o", "json").Output()
		for _, secret := range secrets {
			require.Contains(t, inCluster, secret)
			assert.NotContains(t, shown, secret)
		}
	}
	assert.Len(t, edge.Writes(), writes)

	fleet.Await("Temporal lists the six questions", func() bool {
		questions := 0
		for _, run := range fleet.Workflows() {
			if strings.HasPrefix(run.Execution.WorkflowId, "release/") {
				questions++
			}
		}
		return questions == 6
	})
	for _, run := range fleet.Workflows() {
		for _, event := range fleet.History(run.Execution.WorkflowId, run.Execution.RunId) {
			data, err := proto.Marshal(event)
			require.NoError(t, err)
			assert.False(t, holdsMarker(data), "%s: %v", run.Execution.WorkflowId, event)
		}
	}

	assert.Equal(t, 2, fleet.Run("release", "values", "edge", "bd").Code)
	require.NoError(t, edge.Agent.Stop())
	fleet.AwaitState("edge", api.ClusterOffline)
	assert.Contains(t, fleet.Run("release", "values", "edge", "db").Stderr, "is not online")
}

func TestStatusSaysWhichVersionRunsWhere(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	canary, store := fleet.Join("canary"), fleet.Join("store")
	web := func(tag string) remotes.Files {
		return harness.App("web", "helm: {values: {image: 'ghcr.io/acme/web:"+tag+"'}}")
	}
	repo := fleet.Repo("shop", web("1"), harness.App("db", "helm: {values: {image: 'postgres:16'}}"))
	fleet.Must("deploy", repo.URL, "--name", "shop", "--all")
	first := store.Reported("web").Commit

	require.NoError(t, store.Agent.Stop())
	fleet.AwaitState("store", api.ClusterOffline)
	repo.Commit("Upgrade", web("2"))
	fleet.Must("source", "sync", "shop")
	second := canary.Reported("web").Commit
	image := func(m *harness.Member) string {
		return m.Deployment(harness.Namespace, "web").Spec.Template.Spec.Containers[0].Image
	}
	require.Equal(t, []string{"ghcr.io/acme/web:2", "ghcr.io/acme/web:1"}, []string{image(canary), image(store)})

	shown := func(args ...string) string {
		text := fleet.Must(append([]string{"status"}, args...)...).Stdout
		t.Log(text)
		return strings.Join(strings.Fields(text), " ")
	}
	all := shown("--versions")
	assert.Contains(t, all, "web "+second[:7]+" app 1.0.0 ghcr.io/acme/web:2 1 cluster: canary")
	assert.Contains(t, all, "web "+first[:7]+" app 1.0.0 ghcr.io/acme/web:1 1 cluster: store (offline)")
	assert.Contains(t, all, "postgres:16")
	one := shown("--versions", "--bundle", "web")
	assert.Contains(t, one, "canary web "+second[:7]+" app 1.0.0 ghcr.io/acme/web:2")
	assert.NotContains(t, one, "postgres")

	running := func(ref string) (clusters []string) {
		for _, c := range harness.JSON[api.Status](fleet, "status", "--image", ref).Clusters {
			clusters = append(clusters, c.Name)
		}
		return clusters
	}
	assert.Equal(t, []string{"store"}, running("ghcr.io/acme/web:1"))
	assert.Equal(t, []string{"canary", "store"}, running("docker.io/library/postgres"))
	assert.Equal(t, "Nothing matches.", shown("--image", "acme/web:3"))

	canary.Kubectl("set", "image", "deployment/web", "app=ghcr.io/acme/web:3", "-n", harness.Namespace)
	canary.AwaitReported("web", wire.StateModified, wire.ReasonDrifted)
	assert.Contains(t, shown("--image", "acme/web:3"), "canary web")
}
