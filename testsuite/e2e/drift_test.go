package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/cluster"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

func tamper(t *testing.T, m *harness.Member, app, message string) {
	t.Helper()
	patch := fmt.Sprintf(`{"data": {"message": %q}}`, message)
	_, err := m.Client.CoreV1().ConfigMaps(harness.Namespace).Patch(t.Context(), app, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	require.NoError(t, err)
}

func TestDriftIsShownAtOnceAndRepairedWithNoHub(t *testing.T) {
	t.Parallel()
	// Longer than any wait, so whatever status shows was sent because it happened.
	fleet := harness.NewWithOwnHub(t, "--check-in-interval", (2 * harness.Patience).String())
	edge := fleet.Join("edge")
	fleet.Must("deploy", "--name", "site", "--all", fleet.Folder(
		harness.App("watched", "helm: {values: {message: wanted, image: 'web:1'}}"),
		harness.App("kept", "correctDrift: {enabled: true}", "helm: {values: {message: wanted}}"),
		harness.App("fought", "correctDrift: {enabled: true}", "helm: {values: {message: wanted}}"),
		remotes.Files{"watched/templates/secret.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: first-password}}"}))
	shown := func(state wire.State, reason wire.Reason, want ...string) string {
		t.Helper()
		edge.AwaitReported("watched", state, reason)
		text := fleet.Must("status", "edge", "watched").Stdout
		for _, part := range want {
			assert.Contains(t, text, part)
		}
		return text + fleet.Must("status", "edge", "-o", "json").Stdout
	}

	tamper(t, edge, "watched", "edited")
	shown(wire.StateModified, wire.ReasonDrifted, "ConfigMap", "data.message")
	assert.Equal(t, "edited", edge.Message("watched"))
	tamper(t, edge, "watched", "wanted")
	shown(wire.StateReady, "")

	mend := edge.Break(harness.Namespace, "watched")
	shown(wire.StateNotReady, wire.ReasonUnhealthy, "Deployment")
	mend()
	shown(wire.StateReady, "")

	edge.Kubectl("patch", "secret", "login", "-n", harness.Namespace, "-p", `{"stringData": {"password": "other-password"}}`)
	text := shown(wire.StateModified, wire.ReasonDrifted, "Secret", "data.password")
	for _, password := range []string{"first-password", "other-password", "Zmlyc3QtcGFzc3dvcm", "b3RoZXItcGFzc3dvcm"} {
		assert.NotContains(t, text, password)
	}
	edge.Kubectl("delete", "deployment", "watched", "-n", harness.Namespace)
	shown(wire.StateNotReady, "", "Deployment", "missing")

	fleet.Await("the agent backs off, and says why", func() bool {
		tamper(t, edge, "fought", "another controller's")
		return strings.Contains(edge.Reported("fought").Message, "keeps undoing")
	})

	fleet.Hub.Kill()
	tamper(t, edge, "kept", "edited")
	edge.AwaitAppMessage("kept", "wanted")
	edge.Kubectl("delete", "configmap", "kept", "-n", harness.Namespace)
	edge.AwaitAppMessage("kept", "wanted")
	assert.Equal(t, map[string]int{"watched": 1, "kept": 1, "fought": 1}, edge.Deployed(harness.Namespace))
}

const sharedWithOthers = `
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: scaled}
spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: scaled}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: scaled}
spec:
  replicas: 1
  selector: {matchLabels: {app: scaled}}
  template:
    metadata: {labels: {app: scaled}}
    spec: {containers: [{name: app, image: "app:1", resources: {limits: {cpu: 0.5, memory: 1024Mi}}}]}
---
{apiVersion: v1, kind: Service, metadata: {name: scaled}, spec: {clusterIP: "", ports: [{port: 80}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: once}
spec: {ttlSecondsAfterFinished: 600, template: {spec: {restartPolicy: Never, containers: [{name: job, image: "job:1"}]}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: tuned}, data: {message: ours}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gauges.example.test}
spec:
  group: example.test
  scope: Namespaced
  names: {kind: Gauge, plural: gauges}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

func TestWhatOthersMayChangeIsNoDrift(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	edge := fleet.Join("edge")
	const gauge = "{apiVersion: example.test/v1, kind: Gauge, metadata: {name: {{ .Release.Name }} }}"
	fleet.Must("deploy", "--name", "site", "--all", "--correct-drift", fleet.Folder(
		webSaying("wanted", "diff: {comparePatches: [{apiVersion: v1, kind: ConfigMap, namespace: apps, name: tuned, operations: [{op: remove, path: /data/message}]}]}"),
		harness.App("lenient", "dependsOn: [{name: web}]", "ignore: {conditions: [{type: Stalled, reason: Harmless}]}"),
		harness.App("strict", "dependsOn: [{name: web}]"),
		remotes.Files{"web/templates/more.yaml": sharedWithOthers, "lenient/templates/gauge.yaml": gauge, "strict/templates/gauge.yaml": gauge}))
	before := len(edge.Writes())

	edge.Kubectl("patch", "deployment", "scaled", "-n", harness.Namespace, "-p",
		`{"metadata": {"labels": {"team": "a"}}, "spec": {"replicas": 5, "template": {"spec": {"containers": [{"name": "injected", "image": "proxy:1"}]}}}}`)
	edge.Kubectl("delete", "job", "once", "-n", harness.Namespace)
	tamper(t, edge, "tuned", "theirs")
	edge.Kubectl("patch", "gauge/lenient", "gauge/strict", "-n", harness.Namespace, "--type", "merge", "-p",
		`{"status": {"conditions": [{"type": "Stalled", "status": "True", "reason": "Harmless"}]}}`)
	edge.AwaitReported("strict", wire.StateNotReady, wire.ReasonUnhealthy)
	tamper(t, edge, "web", "real drift")
	edge.AwaitAppMessage("web", "wanted")

	edge.AwaitReported("web", wire.StateReady, "")
	assert.Equal(t, wire.StateReady, edge.Reported("lenient").State)
	for _, write := range edge.Writes()[before:] {
		if write.Resource == "events" {
			continue // The correction leaves one.
		}
		// The ledger notes the gauge that has failed.
		assert.Contains(t, []string{"configmaps/web", "configmaps/slipway-agent-ledger"}, write.Resource+"/"+write.Name)
	}
	assert.Equal(t, "theirs", edge.Message("tuned"))
}

func TestAPauseStopsDriftCorrection(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	edge := fleet.Join("edge")
	fleet.Must("deploy", fleet.Folder(webSaying("wanted")), "--name", "site", "--all", "--correct-drift")
	agentKnows := func(paused bool) {
		t.Helper()
		fleet.Await("the agent has heard", func() bool {
			return strings.Contains(fmt.Sprint(edge.ConfigMap("slipway-system", "slipway-agent-ledger").Data), `"paused`) == paused
		})
	}
	for kind, name := range map[string]string{"source": "site", "cluster": "edge"} {
		fleet.Must(kind, "pause", name)
		agentKnows(true)
		tamper(t, edge, "web", "a hotfix")
		edge.AwaitReported("web", wire.StateModified, wire.ReasonDrifted)
		assert.Equal(t, "a hotfix", edge.Message("web"), kind)

		fleet.Must(kind, "resume", name)
		agentKnows(false)
		edge.AwaitAppMessage("web", "wanted")
		edge.AwaitReported("web", wire.StateReady, "")
	}
}

func TestAFullComparisonCatchesWhatASilentWatchMisses(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	edge := fleet.Add("edge")
	proxy := edge.FaultyAPI()
	edge.Start("--resync", "3s")
	fleet.Must("deploy", fleet.Folder(webSaying("wanted")), "--name", "site", "--all")

	proxy.SilenceWatches()
	tamper(t, edge, "web", "edited")

	edge.AwaitReported("web", wire.StateModified, wire.ReasonDrifted)
}

func TestAnAgentAtRestWithAHundredReleasesIsQuiet(t *testing.T) {
	t.Parallel()
	const releases, perMinute, window = 100, 30, 20 * time.Second
	fleet := harness.New(t)
	edge := fleet.Add("edge")
	edge.Start("--lease-duration", "30s") // The default, which the harness shortens.
	var bundles []remotes.Files
	for i := range releases {
		bundles = append(bundles, harness.App(fmt.Sprint("app-", i), "correctDrift: {enabled: true}"))
	}
	fleet.Must("deploy", fleet.Folder(bundles...), "--name", "site", "--all")
	require.Len(t, edge.Deployed(harness.Namespace), releases)

	from := time.Now()
	var requests []cluster.Request
	fleet.Await("the agent makes a request after the window", func() bool {
		if time.Since(from) < window {
			return false
		}
		requests = edge.Requests()
		return requests[len(requests)-1].Time.After(from.Add(window))
	})

	requests = slices.DeleteFunc(requests, func(r cluster.Request) bool { return r.Time.Before(from) || r.Time.After(from.Add(window)) })
	t.Logf("%d requests in %s", len(requests), window)
	assert.LessOrEqual(t, float64(len(requests)), perMinute*window.Minutes(), "%v", requests)
}
