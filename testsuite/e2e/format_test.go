package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/testkit/cluster"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

func TestEachExampleDeploysWhatRenderPrints(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	kinds := []string{"raw", "kustomize", "helm", "helm-kustomize"}
	files := remotes.Files{}
	for _, kind := range kinds {
		maps.Copy(files, filesUnder(kind, fleet.Example(kind)))
	}
	members := map[string]*harness.Member{"debug": fleet.Join("dev", "env=dev"), "warn": fleet.Join("prod", "env=prod")}

	fleet.Must("deploy", fleet.Repo("examples", files).URL, "--name", "examples", "--all")

	for logLevel, m := range members {
		for _, kind := range kinds {
			assert.Equal(t, logLevel, m.ConfigMap("example-"+kind, "settings").Data["logLevel"], "%s on %s", kind, m.Name)
		}
		rendered := harness.JSON[[]struct {
			Release assignment.Release
			Objects []json.RawMessage
		}](fleet, "render", fleet.Folder(files), "--name", "examples", "--cluster", m.Name, "--label", "env="+m.Name)
		require.Len(t, rendered, len(kinds))
		for _, bundle := range rendered {
			revisions := m.Revisions(bundle.Release.Namespace)
			require.Len(t, revisions, 1)
			assert.Equal(t, bundle.Release.Name, revisions[0].Name)
			var printed []string
			for _, object := range bundle.Objects {
				printed = append(printed, string(object))
			}
			assert.ElementsMatch(t, objectsIn(t, strings.Join(printed, "\n---\n"), bundle.Release.Namespace),
				objectsIn(t, revisions[0].Manifest, bundle.Release.Namespace), "%s on %s", bundle.Release, m.Name)
		}
	}
	assert.Contains(t, members["warn"].Kubectl("get", "resourcequotas", "-n", "example-raw"), "pods")
	assert.Empty(t, members["debug"].Kubectl("get", "resourcequotas", "-n", "example-raw"))
}

// objectsIn parses a manifest. Objects that name no namespace get the given one.
func objectsIn(t *testing.T, manifest, namespace string) []unstructured.Unstructured {
	t.Helper()
	var objects []unstructured.Unstructured
	for document := range strings.SplitSeq("\n"+manifest, "\n---\n") {
		var object unstructured.Unstructured
		require.NoError(t, yaml.Unmarshal([]byte(document), &object.Object))
		if object.Object == nil {
			continue
		}
		if object.GetNamespace() == "" {
			object.SetNamespace(namespace)
		}
		objects = append(objects, object)
	}
	require.NotEmpty(t, objects)
	return objects
}

func secretValue(t *testing.T, m *harness.Member, name, key string) string {
	t.Helper()
	secret, err := m.Client.CoreV1().Secrets(harness.Namespace).Get(t.Context(), name, metav1.GetOptions{})
	require.NoError(t, err)
	return string(secret.Data[key])
}

func TestSOPSFilesAreDecryptedOnTheHubAndABrokenBundleFailsOnlyItself(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	edge := fleet.Join("edge")
	sample := func(name string) string {
		data, err := os.ReadFile("../../internal/build/revision/internal/sops/testdata/" + name)
		require.NoError(t, err)
		return string(data)
	}
	repo := fleet.Repo("site", harness.App("plain", "helm: {values: {message: one}}"), harness.App("db", "helm: {chart: ., valuesFiles: [secrets.yaml]}"), remotes.Files{
		"db/secrets.yaml":          sample("values.yaml"),
		"db/templates/secret.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: '{{ .Values.password }}'}}",
		"keys/fleet.yaml":          "{name: keys, defaultNamespace: apps}",
		"keys/secrets.yaml":        sample("manifests.yaml"),
	})

	result := fleet.Run("deploy", repo.URL, "--name", "site", "--all")
	assert.NotZero(t, result.Code, result)
	assert.Contains(t, result.Output(), "no age key")
	assert.Equal(t, map[string]int{"plain": 1}, edge.Deployed(harness.Namespace))

	fleet.StoreCredential("sops", credential.Credential{AgeKeys: sample("keys.txt")})
	fleet.Must("source", "sync", "site")
	assert.Equal(t, "hunter2", secretValue(t, edge, "db", "password"))
	assert.Equal(t, "hunter2", secretValue(t, edge, "one", "password"))
	assert.Equal(t, "secret", secretValue(t, edge, "two", "token"))

	repo.Commit("Break two bundles", harness.Merge(harness.App("plain", "helm: {values: {message: two}}"), remotes.Files{
		"db/fleet.yaml":   "{name: db, defaultNamespace: apps, helm: {chart: no-such-chart}}",
		"keys/fleet.yaml": "name: keys\n  defaultNamespace: [",
	}))
	result = fleet.Run("source", "sync", "site")
	assert.NotZero(t, result.Code, result)
	assert.Contains(t, result.Output(), "no-such-chart")
	assert.Contains(t, result.Output(), "keys/fleet.yaml")
	assert.Equal(t, map[string]int{"plain": 2, "db": 1, "keys": 1}, edge.Deployed(harness.Namespace))
	assert.Equal(t, "hunter2", secretValue(t, edge, "one", "password"))
}

func TestGroupsSelectAndServiceAccountsConfine(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	edge := fleet.Join("edge", "tier=edge")
	edge.Kubectl("create", "namespace", harness.Namespace)
	edge.Kubectl("create", "serviceaccount", "team", "-n", "slipway-system")
	edge.Kubectl("create", "rolebinding", "team", "-n", harness.Namespace, "--clusterrole", "cluster-admin", "--serviceaccount", "slipway-system:team")
	const customized = "targetCustomizations: [{clusterGroupSelector: {matchLabels: {site: shop}}, helm: {values: {message: in a shop}}}]"
	repo := fleet.Repo("site", harness.App("web", customized), harness.App("core", "overrideTargets: [{clusterGroup: cores}]"),
		harness.App("greedy", "helm: {timeoutSeconds: 3}"), remotes.Files{
			"greedy/templates/more.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: greedy, namespace: kube-public}}",
		})

	fleet.Must("apply", "-f", fleet.Documents(
		"{apiVersion: fleet.cattle.io/v1alpha1, kind: ClusterGroup, metadata: {name: edges, labels: {site: shop}}, spec: {selector: {matchLabels: {tier: edge}}}}",
		"{apiVersion: fleet.cattle.io/v1alpha1, kind: ClusterGroup, metadata: {name: cores}, spec: {selector: {matchLabels: {tier: core}}}}",
		fmt.Sprintf("{apiVersion: slipway.dev/v1, kind: Source, metadata: {name: site}, spec: {repo: %q, serviceAccount: team, targets: [{clusterGroup: edges}]}}", repo.URL)))
	result := fleet.Run("rollout", "watch", "site/1")

	assert.Equal(t, 1, result.Code, result)
	fleet.Await("the API server refuses the account", func() bool { return edge.Reported("greedy").Reason == wire.ReasonForbidden })
	assert.Contains(t, edge.Reported("greedy").Message, "system:serviceaccount:slipway-system:team")
	assert.Nil(t, edge.ConfigMap("kube-public", "greedy"))
	edge.AwaitAppMessage("web", "in a shop")
	assert.NotContains(t, edge.Deployed(harness.Namespace), "core")
}

func TestThreeThousandObjectsDeployAndATooLargeBundleAppliesNone(t *testing.T) {
	t.Parallel()
	const objects = 3000
	fleet := harness.New(t)
	edge := fleet.Join("edge")
	files := remotes.Files{"many/fleet.yaml": "{name: many, defaultNamespace: many}", "heavy/fleet.yaml": "{name: heavy, defaultNamespace: heavy}"}
	for i := range objects {
		files[fmt.Sprintf("many/%d.yaml", i%10)] += fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: c%d}, data: {number: '%[1]d'}}\n", i)
	}
	// Only the agent can tell that this is too large. The hub refuses what is well over the limit.
	for i := range 3 {
		noise := make([]byte, 300<<10)
		_, _ = rand.Read(noise)
		files[fmt.Sprintf("heavy/%d.yaml", i)] = fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: c%d}, binaryData: {noise: %q}}", i, base64.StdEncoding.EncodeToString(noise))
	}

	result := fleet.Run("deploy", fleet.Folder(files), "--name", "big", "--all")

	assert.Equal(t, 1, result.Code, result)
	assert.Contains(t, result.Output(), "split the bundle")
	assert.Equal(t, wire.ReasonTooLarge, edge.Reported("heavy").Reason)
	assert.Empty(t, slices.DeleteFunc(edge.Writes(), func(r cluster.Request) bool { return r.Namespace != "heavy" }))
	assert.Equal(t, wire.StateReady, edge.Reported("many").State)
	live, err := edge.Client.CoreV1().ConfigMaps("many").List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	assert.Equal(t, objects, len(live.Items)) //nolint:testifylint // Len would print them all.
	// One request is far quicker than the harness's clean-up.
	require.NoError(t, edge.Agent.Stop())
	require.NoError(t, edge.Client.CoreV1().ConfigMaps("many").DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
}
