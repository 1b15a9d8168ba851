package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// customKind is a kind on one cluster. The test plays its controller.
type customKind struct {
	t           *testing.T
	member      *harness.Member
	group, kind string
}

func defineKind(t *testing.T, fleet *harness.Fleet, m *harness.Member, group, kind string, hasStatus bool) customKind {
	t.Helper()
	k := customKind{t: t, member: m, group: group, kind: kind}
	subresources := "{}"
	if hasStatus {
		subresources = "{status: {}}"
	}
	dir := fleet.Folder(remotes.Files{"crd.yaml": fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.%[2]s}
spec:
  group: %[2]s
  scope: Namespaced
  names: {kind: %[3]s, plural: %[1]s}
  versions:
  - {name: v1, served: true, storage: true, subresources: %[4]s, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`, k.plural(), group, kind, subresources)})
	m.Kubectl("apply", "-f", dir)
	fleet.Await(kind+" is served", func() bool {
		_, err := k.api().List(t.Context(), metav1.ListOptions{})
		return err == nil
	})
	return k
}

func (k customKind) plural() string { return strings.ToLower(k.kind) + "s" }

func (k customKind) api() dynamic.ResourceInterface {
	return k.member.Dynamic.Resource(schema.GroupVersionResource{Group: k.group, Version: "v1", Resource: k.plural()}).Namespace(harness.Namespace)
}

// bundle has one object, named as the bundle is.
func (k customKind) bundle(name string, size int, lines ...string) remotes.Files {
	return rawBundle(name, fmt.Sprintf("{apiVersion: %s/v1, kind: %s, metadata: {name: %s}, spec: {size: %d}}", k.group, k.kind, name, size), lines...)
}

// report waits for a generation of an object, and replaces its status.
func (k customKind) report(s staged, name string, generation int64, status string) {
	s.t.Helper()
	k.await(s, name, generation)
	patch, err := yaml.YAMLToJSON([]byte("[{op: add, path: /status, value: {" + status + "}}]"))
	require.NoError(s.t, err)
	_, err = k.api().Patch(k.t.Context(), name, types.JSONPatchType, patch, metav1.PatchOptions{}, "status")
	require.NoError(s.t, err)
}

func (k customKind) await(s staged, name string, generation int64) {
	s.t.Helper()
	s.Await(fmt.Sprintf("%s is at generation %d", name, generation), func() bool {
		object, err := k.api().Get(k.t.Context(), name, metav1.GetOptions{})
		return err == nil && object.GetGeneration() == generation
	})
}

func rawBundle(name, manifests string, lines ...string) remotes.Files {
	config := append([]string{"name: " + name, "defaultNamespace: " + harness.Namespace}, lines...)
	return remotes.Files{name + "/fleet.yaml": strings.Join(config, "\n"), name + "/objects.yaml": manifests}
}

// dependent is a bundle that changes only once another is ready.
func dependent(on, message string) remotes.Files {
	return harness.App(on+"-user", "dependsOn: [{name: "+on+"}]", "helm: {values: {message: "+message+"}}")
}

// awaitHeld waits until a bundle is not ready for a reason, and checks what its dependent runs.
func awaitHeld(s staged, m *harness.Member, why, message string) {
	s.t.Helper()
	s.Await(s.name+" is held because "+why, func() bool {
		status := m.Reported(s.name)
		return !status.State.Ready() && strings.Contains(status.Message, why)
	})
	assert.Equal(s.t, message, m.Message(s.name+"-user"))
}

const (
	readyTrue  = "conditions: [{type: Ready, status: 'True'}]"
	readyFalse = "conditions: [{type: Ready, status: 'False'}]"
)

func TestHealthOfCustomResources(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	edge := fleet.Join("edge")
	widget := defineKind(t, fleet, edge, "health.test", "Widget", true)

	t.Run("each kind of bad status holds a dependent", func(t *testing.T) {
		s := newStaged(t, fleet, "held")
		s.push(widget.bundle(s.name, 1), dependent(s.name, "one"))
		rollout := s.start("")
		widget.report(s, s.name, 1, "observedGeneration: '1', "+readyFalse)
		awaitHeld(s, edge, "Ready is False", "")
		widget.report(s, s.name, 1, "observedGeneration: '1', "+readyTrue)
		s.watch(0, rollout)

		s.push(widget.bundle(s.name, 2), dependent(s.name, "two"))
		rollout = s.start("")
		awaitHeld(s, edge, "its status is of generation 1", "one")
		for why, status := range map[string]string{
			"Available is False":       "conditions: [{type: Available, status: 'False'}, {type: Healthy, status: 'False'}]",
			"Programmed is False":      "conditions: [{type: Programmed, status: 'False'}]",
			"Ready is of generation 1": "conditions: [{type: Ready, status: 'True', observedGeneration: 1}]",
			"cannot be read":           "conditions: fine",
			"status.phase is Pending":  "phase: Pending",
		} {
			widget.report(s, s.name, 2, status)
			awaitHeld(s, edge, why, "one")
		}
		widget.report(s, s.name, 2, readyTrue)
		s.watch(0, rollout)
		assert.Equal(t, "two", edge.Message("held-user"))
	})

	t.Run("a controller gets a moment to answer a new spec", func(t *testing.T) {
		s := newStaged(t, fleet, "answered")
		previous := ""
		for i, message := range []string{"one", "two"} {
			s.push(widget.bundle(s.name, i), dependent(s.name, message))
			rollout := s.start("")
			awaitHeld(s, edge, "has not reported on it yet", previous)
			widget.report(s, s.name, int64(i+1), readyFalse)
			awaitHeld(s, edge, "Ready is False", previous)
			widget.report(s, s.name, int64(i+1), readyTrue)
			s.watch(0, rollout)
			previous = message
		}
	})

	t.Run("an old failure does not fail its fix", func(t *testing.T) {
		s := newStaged(t, fleet, "mended")
		s.push(widget.bundle(s.name, 1), dependent(s.name, "one"))
		rollout := s.start("")
		widget.report(s, s.name, 1, "phase: Failed")
		s.watch(1, rollout)

		s.push(widget.bundle(s.name, 2), dependent(s.name, "two"))
		rollout = s.start("")
		widget.await(s, s.name, 2)
		awaitHeld(s, edge, "status.phase is Failed", "")
		widget.report(s, s.name, 2, "phase: Running")
		s.watch(0, rollout)
		assert.Equal(t, "two", edge.Message("mended-user"))
	})

	t.Run("only a kind that may get a status is waited for", func(t *testing.T) {
		// waited is the time between an object and its dependent. The agent gives a controller five seconds.
		waited := func(name string, k customKind, lines ...string) time.Duration {
			s := newStaged(t, fleet, name)
			s.push(k.bundle(name, 1, lines...), dependent(name, "one"))
			s.deploy(0, "")
			object, err := k.api().Get(t.Context(), name, metav1.GetOptions{})
			require.NoError(t, err)
			return edge.ConfigMap(harness.Namespace, name+"-user").CreationTimestamp.Sub(object.GetCreationTimestamp().Time)
		}
		assert.GreaterOrEqual(t, waited("silent", widget), 5*time.Second)
		assert.Less(t, waited("plain", defineKind(t, fleet, edge, "health.test", "Note", false)), 5*time.Second)
		assert.Less(t, waited("scraped", defineKind(t, fleet, edge, "monitoring.coreos.com", "ServiceMonitor", true)), 5*time.Second)
		waited("hurried", widget, "helm: {timeoutSeconds: 2, atomic: true}")
		assert.Equal(t, 1, edge.Deployed(harness.Namespace)["hurried"], "silence fails no Helm wait")
	})

	t.Run("a known kind waits for its controller, and Helm with it", func(t *testing.T) {
		s := newStaged(t, fleet, "issued")
		certificate := defineKind(t, fleet, edge, "cert-manager.io", "Certificate", true)
		s.push(certificate.bundle(s.name, 1, "helm: {timeoutSeconds: 7}"), dependent(s.name, "one"))
		s.deploy(1, "")
		awaitHeld(s, edge, "has not reported on it yet", "")
		assert.Zero(t, edge.Deployed(harness.Namespace)[s.name])
		certificate.report(s, s.name, 1, readyTrue)
		edge.AwaitAppMessage("issued-user", "one")
	})

	t.Run("deleting what has failed mends nothing, nor does a restart", func(t *testing.T) {
		s := newStaged(t, fleet, "deleted")
		s.push(widget.bundle(s.name, 1), dependent(s.name, "one"))
		rollout := s.start("")
		widget.report(s, s.name, 1, "phase: Failed")
		s.watch(1, rollout)
		finalize := func(list string) {
			edge.Kubectl("patch", "widget", s.name, "-n", harness.Namespace, "--type=merge", "-p", `{"metadata": {"finalizers": `+list+`}}`)
		}
		finalize(`["health.test/cleanup"]`)
		require.NoError(t, widget.api().Delete(t.Context(), s.name, metav1.DeleteOptions{}))
		awaitHeld(s, edge, "it is being deleted", "")
		require.NoError(t, edge.Agent.Stop())
		finalize("[]")
		edge.Start()
		awaitHeld(s, edge, "it is missing", "")

		s.push(widget.bundle(s.name, 1, "forceSyncGeneration: 1"), dependent(s.name, "one"))
		rollout = s.start("")
		widget.report(s, s.name, 1, readyTrue)
		s.watch(0, rollout)
		assert.Equal(t, "one", edge.Message("deleted-user"))
		assert.NotContains(t, edge.ConfigMap("slipway-system", "slipway-agent-ledger").Data["ledger.json"], `Widget`)
	})

	t.Run("a restart that finds a release unhealthy writes nothing", func(t *testing.T) {
		s := newStaged(t, fleet, "strict")
		s.push(widget.bundle(s.name, 1, "correctDrift: {enabled: true}", "helm: {atomic: true}"), dependent(s.name, "one"))
		rollout := s.start(undoOnFailure)
		widget.report(s, s.name, 1, readyTrue)
		s.watch(0, rollout)

		require.NoError(t, edge.Agent.Stop())
		widget.report(s, s.name, 1, "phase: Failed")
		before := len(edge.Writes())
		edge.Start()
		edge.AwaitReported(s.name, wire.StateNotReady, wire.ReasonUnhealthy)
		edge.AwaitReported("strict-user", wire.StateReady, "")
		for _, write := range edge.Writes()[before:] {
			assert.NotContains(t, write.URI, "/namespaces/"+harness.Namespace, write)
		}
		assert.Zero(t, s.Rollout(rollout).UndoneBy)
	})
}

func TestHealthOfAnAbortedArgoRolloutFailsTheCanary(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	canary, prod := fleet.Join("canary", "ring=canary"), fleet.Join("prod")
	argo := defineKind(t, fleet, canary, "argoproj.io", "Rollout", true)
	s := newStaged(t, fleet, "web")
	s.push(argo.bundle(s.name, 1), saying("beside", "one"))
	rollout := s.start(canaryFirst)
	argo.report(s, s.name, 1, "observedGeneration: '1', phase: Degraded, abort: true, message: the analysis failed")
	failed := s.watch(1, rollout)
	require.Len(t, failed.Causes, 1)
	assert.Contains(t, failed.Causes[0].Message, "the analysis failed")
	assert.Empty(t, prod.Deployed(harness.Namespace))

	live := canary.Kubectl("get", "rollouts,configmaps", "-n", harness.Namespace, "-o", "yaml")
	judge := fleet.Command(t.Context(), "health", "-f", "-")
	judge.Stdin = strings.NewReader(live)
	out, err := judge.Output()
	assert.EqualError(t, err, "exit status 1")
	assert.Regexp(t, `Rollout apps/web +Failed +table +status.phase is Degraded: the analysis failed`, string(out))
	assert.Regexp(t, `ConfigMap apps/beside +Healthy`, string(out))
}

func TestHealthRules(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	edge := fleet.Join("edge")
	widget := defineKind(t, fleet, edge, "health.test", "Widget", true)
	const lamp = `healthCheckExprs: [{apiVersion: health.test/v1, kind: Widget,
  inProgress: "status.lamp == 'amber'", failed: "status.lamp == 'red'", current: "status.lamp == 'green'"}]`

	t.Run("a bundle's rule replaces the verdict", func(t *testing.T) {
		s := newStaged(t, fleet, "lit")
		s.push(widget.bundle(s.name, 1, lamp), dependent(s.name, "one"))
		rollout := s.start("")
		awaitHeld(s, edge, "the object has no field lamp", "")
		widget.report(s, s.name, 1, "lamp: amber, "+readyTrue)
		awaitHeld(s, edge, "inProgress is true", "")
		widget.report(s, s.name, 1, "lamp: red, "+readyTrue)
		s.watch(1, rollout)
		awaitHeld(s, edge, "failed is true", "")
		widget.report(s, s.name, 1, "lamp: green, "+readyFalse)
		edge.AwaitAppMessage("lit-user", "one")
	})

	t.Run("a source exempts a kind, with no Helm revision", func(t *testing.T) {
		s := newStaged(t, fleet, "exempt")
		s.push(widget.bundle(s.name, 1), dependent(s.name, "one"))
		rollout := s.start("")
		widget.report(s, s.name, 1, "phase: Failed")
		s.watch(1, rollout)

		refused := s.Run(s.args("", "--health-rules", s.file("healthCheckExprs: [{apiVersion: health.test/v1, kind: Widget, current: ture}]"))...)
		assert.Equal(t, 2, refused.Code, refused.String())
		s.deploy(0, "", "--health-rules", s.file("healthCheckExprs: [{apiVersion: health.test/v1, kind: Widget, current: 'true'}]"))
		assert.Equal(t, "one", edge.Message("exempt-user"))
		assert.Equal(t, 1, edge.Deployed(harness.Namespace)[s.name])
	})

	t.Run("an error quotes nothing of a Secret", func(t *testing.T) {
		s := newStaged(t, fleet, "hidden")
		s.push(rawBundle(s.name, "{apiVersion: v1, kind: Secret, metadata: {name: hidden}, data: {password: aHVudGVyMjIy}}", "helm: {timeoutSeconds: 2}",
			`healthCheckExprs: [{apiVersion: v1, kind: Secret, current: "data[data.password] == ''"}]`))
		result := s.Run(s.args("")...)
		assert.Equal(t, 1, result.Code)
		assert.Contains(t, result.Output(), "current cannot be evaluated")
		assert.NotContains(t, result.Output()+s.Must("status", "edge", "-o", "json").Stdout, "aHVudGVy")
		assert.Zero(t, edge.Deployed(harness.Namespace)[s.name])
	})
}
