package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/cluster"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
)

// installAsFleet leaves what Fleet's agent does for a bundle: marked objects
// whose fields it holds by server-side apply, and a release whose chart claims them.
func installAsFleet(t *testing.T, fleet *harness.Fleet, m *harness.Member, bundle, manifest string) {
	t.Helper()
	var stored, applied []string
	for _, object := range objectsIn(t, manifest, harness.Namespace) {
		mark := func(field, key, value string) {
			require.NoError(t, unstructured.SetNestedField(object.Object, value, "metadata", field, key))
		}
		text := func() string {
			data, err := yaml.Marshal(object.Object)
			require.NoError(t, err)
			return string(data)
		}
		mark("annotations", "objectset.rio.cattle.io/id", "default-"+bundle)
		mark("labels", "objectset.rio.cattle.io/hash", strings.Repeat("0f", 20))
		stored = append(stored, text())
		mark("labels", "app.kubernetes.io/managed-by", "Helm")
		mark("annotations", "meta.helm.sh/release-name", bundle)
		mark("annotations", "meta.helm.sh/release-namespace", harness.Namespace)
		applied = append(applied, text())
	}
	namespace := "{apiVersion: v1, kind: Namespace, metadata: {name: " + harness.Namespace + "}}"
	m.Kubectl("apply", "--server-side", "--field-manager", "fleetagent", "-f", fleet.Documents(slices.Insert(applied, 0, "---\n"+namespace)...))

	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := fmt.Fprintf(writer, `{"name": %q, "namespace": %q, "version": 1, "manifest": %q, "apply_method": "ssa",
		"info": {"status": "deployed", "first_deployed": "2026-01-02T03:04:05Z", "last_deployed": "2026-01-02T03:04:05Z"},
		"chart": {"metadata": {"name": %[1]q, "version": "v0.0.0+git-abcdefabcdef", "apiVersion": "v2",
			"annotations": {"fleet.cattle.io/bundle-id": %[1]q, "fleet.cattle.io/agent-namespace": "cattle-fleet-system"}}}}`,
		bundle, harness.Namespace, strings.Join(stored, "---\n"))
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	_, err = m.Client.CoreV1().Secrets(harness.Namespace).Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name:   "sh.helm.release.v1." + bundle + ".v1",
			Labels: map[string]string{"owner": "helm", "name": bundle, "status": "deployed", "version": "1"},
		},
		Type: "helm.sh/release.v1",
		Data: map[string][]byte{"release": base64.StdEncoding.AppendEncode(nil, packed.Bytes())},
	}, metav1.CreateOptions{FieldManager: "Helm"})
	require.NoError(t, err)
}

// claimedByFleet lists the release Secrets that Fleet's garbage collector would take for its own.
func claimedByFleet(t *testing.T, m *harness.Member) (names []string) {
	t.Helper()
	secrets, err := m.Client.CoreV1().Secrets(harness.Namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "owner=helm"})
	require.NoError(t, err)
	for _, secret := range secrets.Items {
		reader, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(secret.Data["release"])))
		require.NoError(t, err)
		record, err := io.ReadAll(reader)
		require.NoError(t, err)
		if bytes.Contains(record, []byte("fleet.cattle.io/")) {
			names = append(names, secret.Name)
		}
	}
	return names
}

func startFleetAgent(m *harness.Member) (stop func()) {
	m.Kubectl("create", "namespace", "cattle-fleet-system")
	m.Kubectl("create", "deployment", "fleet-agent", "-n", "cattle-fleet-system", "--image", "fleet-agent:1")
	return func() {
		m.Kubectl("scale", "deployment", "fleet-agent", "-n", "cattle-fleet-system", "--replicas", "0")
	}
}

// shopObjects are a workload with its settings and Service. Spec has further fields of the Deployment, each with a comma after it.
func shopObjects(name, settings, spec string) string {
	return fmt.Sprintf(`---
{apiVersion: v1, kind: ConfigMap, metadata: {name: %[1]s}, data: {%s}}
---
{apiVersion: v1, kind: Service, metadata: {name: %[1]s}, spec: {selector: {app: %[1]s}, ports: [{port: 80}]}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s}, spec: {%[3]s selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: app, image: "app:1"}]}}}}
`, name, settings, spec)
}

// defineFleetsKinds lets a cluster store Fleet's objects, as its management cluster does.
func defineFleetsKinds(fleet *harness.Fleet, m *harness.Member) {
	var definitions []string
	for _, kind := range []string{"Cluster", "ClusterGroup", "GitRepo", "HelmOp", "Schedule"} {
		definitions = append(definitions, fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]ss.fleet.cattle.io}
spec: {group: fleet.cattle.io, scope: Namespaced, names: {plural: %[1]ss, kind: %[2]s}, versions: [{name: v1alpha1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}`, strings.ToLower(kind), kind))
	}
	file := fleet.Documents(definitions...)
	m.Kubectl("create", "-f", file)
	m.Kubectl("wait", "--for", "condition=Established", "-f", file)
}

// One cluster is both Fleet's management cluster and the one that moves. No Fleet runs there.
func TestGuideToAMoveFromFleet(t *testing.T) {
	t.Parallel()
	group, err := cluster.Start(t.Context(), 1, cluster.WithControllerManager())
	require.NoError(t, err)
	t.Cleanup(group.Stop)
	fleet := harness.New(t)
	edge := fleet.NewMember(group.Clusters[0], "eu-1", "")
	const settings, spec, config = "message: old, dropped: soon", "revisionHistoryLimit: 3,", "defaultNamespace: " + harness.Namespace
	repo := fleet.Repo("acme/shop", remotes.Files{
		"raw/fleet.yaml": config, "raw/all.yaml": shopObjects("raw", settings, spec),
		"kustomize/fleet.yaml": config, "kustomize/all.yaml": shopObjects("kustomize", settings, spec), "kustomize/kustomization.yaml": "resources: [all.yaml]",
		"helm/fleet.yaml": config + "\nhelm: {values: {message: old}}", "helm/Chart.yaml": "{apiVersion: v2, name: helm, version: 1.0.0}",
		"helm/templates/all.yaml": shopObjects("helm", "message: {{ .Values.message }}, dropped: soon", spec),
	})
	kinds := []string{"raw", "kustomize", "helm"}
	for _, kind := range kinds {
		installAsFleet(t, fleet, edge, "shop-"+kind, shopObjects(kind, settings, spec))
	}
	startFleetAgent(edge)
	list := func(resources, fields string) string {
		return edge.Kubectl("get", resources, "-n", harness.Namespace, "-o", `jsonpath={range .items[*]}{.kind} {.metadata.name} `+fields+`{"\n"}{end}`)
	}
	running := func() string {
		return list("services,deployments,replicasets,pods", "{.metadata.uid} {.spec.template} {.spec.clusterIP}")
	}
	fleet.Await("each workload has its pod", func() bool { return strings.Count(list("pods", ""), "Pod") == len(kinds) })
	before := running()

	defineFleetsKinds(fleet, edge)
	edge.Kubectl("create", "namespace", fleet.Workspace)
	edge.Kubectl("create", "-n", fleet.Workspace, "-f", fleet.Documents(
		"---\n{apiVersion: v1, kind: Secret, metadata: {name: git-login}, type: kubernetes.io/basic-auth, stringData: {username: git, password: hunter2}}",
		"{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: eu-1, labels: {env: prod}}, spec: {}}",
		"{apiVersion: fleet.cattle.io/v1alpha1, kind: ClusterGroup, metadata: {name: prod}, spec: {selector: {matchLabels: {env: prod}}}}",
		fmt.Sprintf(`{apiVersion: fleet.cattle.io/v1alpha1, kind: GitRepo, metadata: {name: shop},
  spec: {repo: %q, branch: main, clientSecretName: git-login, pollingInterval: 300ms, deleteNamespace: true, targets: [{clusterGroup: prod}]}}`, repo.URL)))
	restrictNamespace(t, edge, agentHome)

	r := openGuide(t, fleet, "guides/move-from-fleet.md")
	r.reach(edge, "manager", "eu-1")
	r.moved = append(r.moved, "fleet-default", fleet.Workspace, agentOfTheGuides, fleet.Image(local.Agent, "1"))
	r.through("cluster token")
	edge.NewNode().Prepare(admittedPod(t, edge, agentHome, agentName), nil).Run()
	fleet.AwaitState("eu-1", api.ClusterOnline)
	r.through("slipway plan")
	plan := harness.JSON[api.Plan](fleet, "plan", "shop", "--diff")
	require.Len(t, plan.Groups, 1)
	require.Len(t, plan.Groups[0].Releases, len(kinds))
	for _, release := range plan.Groups[0].Releases {
		assert.Empty(t, release.Diff+release.Error, release.Bundle)
	}
	assert.Len(t, claimedByFleet(t, edge), len(kinds))

	r.through("cluster resume")
	for _, kind := range kinds {
		edge.AwaitReported("shop-"+kind, wire.StateReady, "")
	}
	r.through("slipway status")
	assert.Equal(t, before, running())
	assert.Equal(t, map[string]int{"shop-raw": 2, "shop-kustomize": 2, "shop-helm": 2}, edge.Deployed(harness.Namespace))
	var history []json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(edge.Helm("history", "shop-helm", "-n", harness.Namespace, "-o", "json")), &history))
	assert.Len(t, history, 2)
	assert.Empty(t, claimedByFleet(t, edge))

	// An upgrade changes and removes fields that Fleet's agent held.
	site := followed{Fleet: fleet, t: t, name: "shop", repo: repo}
	site.watch(repo.Commit("Change raw", remotes.Files{
		"raw/all.yaml":       shopObjects("raw", "message: new", ""),
		"scratch/fleet.yaml": "defaultNamespace: default",
		"scratch/all.yaml":   "{apiVersion: v1, kind: Namespace, metadata: {name: scratch}}",
	}))
	assert.Equal(t, map[string]string{"message": "new"}, edge.ConfigMap(harness.Namespace, "raw").Data)
	assert.EqualValues(t, 10, *edge.Deployment(harness.Namespace, "raw").Spec.RevisionHistoryLimit)
	assert.Equal(t, before, running())

	// Removals take ReplicaSets, pods and a namespace's contents with them.
	edge.Kubectl("create", "configmap", "stray", "-n", "scratch")
	fleet.Must("source", "remove", "shop", "--uninstall")
	fleet.Await("the controller manager has collected the rest", func() bool {
		return running() == "" && edge.Kubectl("get", "namespace", "scratch", "--ignore-not-found") == ""
	})
}

func TestAnAdoptionThatWouldChangeAnythingShowsItAndWaits(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	edge := fleet.Join("edge")
	for _, bundle := range []string{"same", "db", "web"} {
		installAsFleet(t, fleet, edge, bundle, fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {message: old-%[1]s}}", bundle))
	}
	folder := fleet.Folder(harness.App("same", "helm: {values: {message: old-same}}"), harness.App("db", "helm: {values: {message: new-db}}"),
		webSaying("new-web", "dependsOn: [{name: db}]"))
	stopFleet := startFleetAgent(edge)
	rehearse := func(want ...string) {
		t.Helper()
		rehearsal := fleet.Must("plan", folder, "--name", "site", "--all", "--diff").Stdout
		for _, change := range want {
			assert.Contains(t, rehearsal, change)
		}
		assert.NotContains(t, rehearsal, "old-same")
	}
	rehearse("new-db", "new-web")
	assert.Equal(t, 1, fleet.Run("deploy", folder, "--name", "site", "--all").Code)
	held := edge.AwaitReported("same", wire.StateWaiting, wire.ReasonFleetRunning)
	assert.Contains(t, held.Message, "cattle-fleet-system/fleet-agent")
	assert.Contains(t, held.Next, "Stop Fleet's agent")
	assert.Empty(t, slices.DeleteFunc(edge.Writes(), func(r cluster.Request) bool { return r.Namespace != harness.Namespace }))
	rehearse("new-db", "new-web")
	stopFleet()
	messages := func() []string { return []string{edge.Message("db"), edge.Message("web")} }

	result := fleet.Run("deploy", folder, "--name", "site", "--all")
	require.Equal(t, 3, result.Code, result)
	for _, shown := range []string{result.Output(), fleet.Must("status", "edge", "db").Stdout} {
		assert.Regexp(t, `(?s)-\s+message: old-db.*\+\s+message: new-db`, shown)
	}
	assert.Equal(t, map[string]int{"same": 2, "db": 1, "web": 1}, edge.Deployed(harness.Namespace))
	assert.Equal(t, []string{"old-db", "old-web"}, messages())

	// An approval covers what was shown. The difference of web is known only once db is ready.
	rollout := fleet.ListedSource("site").Latest.Name()
	fleet.Must("rollout", "approve", rollout)
	result = fleet.Run("rollout", "watch", rollout)
	require.Equal(t, 3, result.Code, result)
	assert.Contains(t, result.Output(), "new-web")
	assert.Equal(t, []string{"new-db", "old-web"}, messages())

	fleet.Must("rollout", "approve", rollout)
	fleet.Must("rollout", "watch", rollout)
	assert.Equal(t, []string{"new-db", "new-web"}, messages())
	assert.Empty(t, claimedByFleet(t, edge))

	// A cluster that moves later needs an approval of its own.
	late := fleet.Add("late")
	installAsFleet(t, fleet, late, "web", "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {message: old-web}}")
	late.Start()
	var catchUp api.Rollout
	fleet.Await("the catch-up waits", func() bool {
		catchUp = harness.JSON[[]api.Rollout](fleet, "rollout", "list")[0]
		return catchUp.State == api.RolloutAwaitingApproval
	})
	assert.Contains(t, fleet.Must("rollout", "show", catchUp.Name()).Stdout, "old-web")
	assert.Equal(t, "old-web", late.Message("web"))
	fleet.Must("rollout", "approve", catchUp.Name())
	late.AwaitAppMessage("web", "new-web")
}
