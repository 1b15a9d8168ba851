package release_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// fleetInstalls leaves what Fleet's agent does: marked objects whose fields it
// holds, by apply or (before Helm 4) by update, and two revisions whose charts
// bear its annotations.
func (w *world) fleetInstalls(operation metav1.ManagedFieldsOperationType, documents ...string) {
	w.t.Helper()
	const name = "web"
	w.createNamespace()
	var manifest strings.Builder
	for _, document := range documents {
		object := &unstructured.Unstructured{}
		require.NoError(w.t, yaml.Unmarshal([]byte(w.expand(document)), object))
		set := func(field, key, value string) {
			require.NoError(w.t, unstructured.SetNestedField(object.Object, value, "metadata", field, key))
		}
		set("annotations", "objectset.rio.cattle.io/id", "default-"+name)
		set("labels", "objectset.rio.cattle.io/hash", strings.Repeat("0f", 20))
		if object.GetKind() == "CustomResourceDefinition" {
			set("annotations", "helm.sh/resource-policy", "keep")
		}
		text, err := yaml.Marshal(object)
		require.NoError(w.t, err)
		fmt.Fprintf(&manifest, "---\n# Source: generated-by-postrender.yaml\n%s\n", text)

		set("labels", "app.kubernetes.io/managed-by", "Helm")
		set("annotations", "meta.helm.sh/release-name", name)
		set("annotations", "meta.helm.sh/release-namespace", w.namespace)
		api := w.api(object.GroupVersionKind().GroupKind().String())
		if operation == metav1.ManagedFieldsOperationApply {
			_, err = api.Apply(w.t.Context(), object.GetName(), object, metav1.ApplyOptions{FieldManager: "fleetagent"})
		} else {
			_, err = api.Create(w.t.Context(), object, metav1.CreateOptions{FieldManager: "fleetagent"})
		}
		require.NoError(w.t, err)
	}
	w.storeFleetRevision(name, 1, "superseded", manifest.String())
	w.storeFleetRevision(name, 2, "deployed", manifest.String())
}

func (w *world) storeFleetRevision(name string, version int, status, manifest string) {
	w.t.Helper()
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	require.NoError(w.t, json.NewEncoder(writer).Encode(data{
		"name": name, "namespace": w.namespace, "version": version, "manifest": manifest, "apply_method": "ssa",
		"info": data{"status": status, "first_deployed": "2026-01-02T03:04:05Z", "last_deployed": "2026-01-02T03:04:05Z"},
		"chart": data{"modtime": "1970-01-01T00:00:00Z", "metadata": data{
			"name": name, "version": "v0.0.0+git-abcdefabcdef", "apiVersion": "v2",
			"annotations": data{"fleet.cattle.io/bundle-id": name, "fleet.cattle.io/agent-namespace": "cattle-fleet-system"},
		}},
	}))
	require.NoError(w.t, writer.Close())
	_, err := server.Client.CoreV1().Secrets(w.namespace).Create(w.t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name:   fmt.Sprintf("sh.helm.release.v1.%s.v%d", name, version),
			Labels: map[string]string{"owner": "helm", "name": name, "status": status, "version": fmt.Sprint(version)},
		},
		Type: "helm.sh/release.v1",
		Data: map[string][]byte{"release": base64.StdEncoding.AppendEncode(nil, packed.Bytes())},
	}, metav1.CreateOptions{FieldManager: "Helm"})
	require.NoError(w.t, err)
}

// storedText returns all that the namespace's release Secrets hold.
func (w *world) storedText() string {
	w.t.Helper()
	list, err := server.Client.CoreV1().Secrets(w.namespace).List(w.t.Context(), metav1.ListOptions{LabelSelector: release.SecretSelector})
	require.NoError(w.t, err)
	var text strings.Builder
	for i := range list.Items {
		reader, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(list.Items[i].Data["release"])))
		require.NoError(w.t, err)
		_, err = io.Copy(&text, io.LimitReader(reader, 1<<20))
		require.NoError(w.t, err)
	}
	return text.String()
}

const service = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: NodePort, ports: [{port: 80}]}}"

func TestAdoptionChangesNothingThatRuns(t *testing.T) {
	t.Parallel()
	for _, operation := range []metav1.ManagedFieldsOperationType{metav1.ManagedFieldsOperationApply, metav1.ManagedFieldsOperationUpdate} {
		t.Run(string(operation), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			documents := []string{configMap("web", "a: x, b: x"), deployment("web", "a", "minReadySeconds: 5"), service, widgetCRD("a"), claim("data", "fast")}
			w.fleetInstalls(operation, documents...)
			w.put("fleetagent", "{apiVersion: v1, kind: Secret, metadata: {name: token, labels: {fleet.cattle.io/bundledeployment: web}}, data: {a: eA==}}")
			objects := map[string]string{"ConfigMap": "web", "Deployment.apps": "web", "Service": "web", crdKind: crdName, "PersistentVolumeClaim": "data"}
			w.put("kubectl-rollout", "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {metadata: {annotations: {restartedAt: then}}}}}")
			before := map[string]*unstructured.Unstructured{}
			for kind, name := range objects {
				before[kind] = w.get(kind, name)
			}

			in := w.raw("web", append(documents, annotated("migrate", "helm.sh/hook: pre-upgrade"))...)
			in.Spec.Helm.MaxHistory, in.Spec.Helm.Force = 3, true
			in.Spec.Copies = []assignment.Copy{{Kind: assignment.Secret, Name: "token", Data: map[string][]byte{"a": []byte("x")}}}
			result := w.apply(in)
			assert.Equal(t, release.Adopted, result.Action)
			assert.Zero(t, result.State.Created)
			for kind, name := range objects {
				after := w.get(kind, name)
				assert.Equal(t, before[kind].GetUID(), after.GetUID())
				assert.Equal(t, before[kind].Object["spec"], after.Object["spec"])
				assert.NotContains(t, fmt.Sprint(after.Object["metadata"]), "cattle.io")
			}
			assert.Equal(t, "keep", w.get(crdKind, crdName).GetAnnotations()["helm.sh/resource-policy"])
			assert.NotContains(t, w.get("Secret", "token").GetLabels(), "fleet.cattle.io/bundledeployment")
			assert.Nil(t, w.get("ConfigMap", "migrate"))
			assert.NotContains(t, w.storedText(), "fleet.cattle.io")
			assert.Len(t, w.helmRows("history", "web"), 3)

			w.apply(w.raw("web", configMap("web", "a: changed"), deployment("web", "a", "")))
			assert.Equal(t, data{"a": "changed"}, w.field("ConfigMap", "web", "data"))
			assert.Nil(t, w.field("Deployment.apps", "web", "spec", "minReadySeconds"))
		})
	}
}

func TestAnAdoptionThatDiffersWaitsForApproval(t *testing.T) {
	t.Parallel()
	for _, operation := range []metav1.ManagedFieldsOperationType{metav1.ManagedFieldsOperationApply, metav1.ManagedFieldsOperationUpdate} {
		w := newWorld(t)
		sidecar := strings.Replace(deployment("web", "a", ""), "image: app}", "image: app}, {name: sidecar, image: proxy}", 1)
		w.fleetInstalls(operation, configMap("web", "a: x, b: x"), configMap("dropped", ""), sidecar)
		in := w.raw("web", configMap("web", "a: x"), deployment("web", "a", ""))

		refusal := w.refuses(in, wire.ReasonAdoptionDiffers, true)
		for _, line := range []string{"\n-  b: x\n", "\n-  name: dropped\n", "\n-      - image: proxy\n"} {
			assert.Contains(t, refusal.diff, line, operation)
		}
		assert.NotContains(t, refusal.diff, "\n+ ")
		changes, err := w.Diff(t.Context(), in)
		require.NoError(t, err)
		assert.Equal(t, refusal.diff, changes.String())

		in.Approved = []string{in.Bundle}
		w.settle(in)
		assert.Equal(t, []string{"web"}, w.names("ConfigMap"))
		assert.Equal(t, data{"a": "x"}, w.field("ConfigMap", "web", "data"))
		assert.Len(t, w.field("Deployment.apps", "web", "spec", "template", "spec", "containers"), 1)
	}
}

func TestAKilledAdoptionIsFinished(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var in release.Input
	atEveryKill(t, w, func() {
		w.namespace += "a"
		w.fleetInstalls(metav1.ManagedFieldsOperationApply, configMap("a", "v: x"), configMap("b", "v: x"))
		in = w.raw("web", configMap("a", "v: x"), configMap("b", "v: x"), annotated("migrate", "helm.sh/hook: pre-upgrade"))
		in.Spec.Helm.MaxHistory = 5
	}, func() error {
		_, err := w.Apply(t.Context(), in)
		return err
	}, func() {
		assert.Zero(t, w.apply(in).State.Created)
		assert.NotContains(t, w.storedText(), "fleet.cattle.io")
		assert.NotContains(t, fmt.Sprint(w.get("ConfigMap", "b")), "cattle.io")
		assert.Nil(t, w.get("ConfigMap", "migrate"))
	})
}

// Not parallel: Fleet's agent stops every adoption in the cluster.
func TestNothingIsWrittenWhileFleetRuns(t *testing.T) {
	w := newWorld(t)
	w.fleetInstalls(metav1.ManagedFieldsOperationApply, configMap("web", "a: x"))
	in := w.raw("web", configMap("web", "a: z"))
	in.Approved, in.Spec.Helm.TakeOwnership = []string{in.Bundle}, true

	w.put("rancher", deployment("fleet-agent", "a", "replicas: 1"))
	assert.Contains(t, w.refuses(in, wire.ReasonFleetRunning, false).text, "scale it to zero")
	changes, err := w.Diff(t.Context(), in)
	require.NoError(t, err)
	assert.Len(t, changes, 1)
	w.apply(w.raw("unrelated", configMap("unrelated", "")))

	w.put("rancher", "{apiVersion: v1, kind: Pod, metadata: {name: last, labels: {app: fleet-agent}}, spec: {containers: [{name: a, image: a}]}}")
	w.put("rancher", deployment("fleet-agent", "a", "replicas: 0"))
	w.refuses(in, wire.ReasonFleetRunning, false)

	require.NoError(t, w.api("Pod").Delete(t.Context(), "last", *metav1.NewDeleteOptions(0)))
	assert.Equal(t, release.Adopted, w.apply(in).Action)
}

func TestAnOldManifestMayNameAPIsThatAreGone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const owned = "annotations: {meta.helm.sh/release-name: web, meta.helm.sh/release-namespace: NS}"
	budget := func(version, name, more string) string {
		return fmt.Sprintf("{apiVersion: policy/%s, kind: PodDisruptionBudget, metadata: {name: %s, %s}, spec: {minAvailable: 1}}", version, name, more)
	}
	w.createNamespace()
	uid := w.put("fleetagent", budget("v1", "kept", owned)).GetUID()
	w.put("fleetagent", budget("v1", "dropped", owned))
	w.put("fleetagent", "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: dropped, "+owned+"}, spec: {podSelector: {}}}")
	w.storeFleetRevision("web", 1, "deployed", strings.Join([]string{
		budget("v1beta1", "kept", ""), budget("v1beta1", "dropped", ""),
		"{apiVersion: extensions/v1beta1, kind: NetworkPolicy, metadata: {name: dropped}}",
		"{apiVersion: policy/v1beta1, kind: PodSecurityPolicy, metadata: {name: gone, labels: {number: 1}}}",
	}, "\n---\n"))

	in := w.raw("web", budget("v1", "kept", ""))
	in.Approved = []string{in.Bundle}
	assert.Empty(t, w.apply(in).Leftovers)
	assert.Equal(t, []string{"kept"}, w.names("PodDisruptionBudget.policy"))
	assert.Equal(t, uid, w.get("PodDisruptionBudget.policy", "kept").GetUID())
	assert.Empty(t, w.names("NetworkPolicy.networking.k8s.io"))
}
