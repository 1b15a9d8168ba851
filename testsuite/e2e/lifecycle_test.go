package e2e

import (
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/cluster"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// These scenarios show what the agent does between two runs of Helm. testsuite/compare shows what one run does.

// chart returns a bundle whose chart has one template.
func (s promiseSite) chart(name, config string, objects ...string) remotes.Files {
	return remotes.Files{
		name + "/fleet.yaml":         "name: " + name + "\ndefaultNamespace: " + harness.Namespace + "\n" + config,
		name + "/Chart.yaml":         "{apiVersion: v2, name: " + name + ", version: 1.0.0}",
		name + "/templates/all.yaml": strings.Join(objects, "\n---\n"),
	}
}

// deployment takes more fields of its container.
func (promiseSite) deployment(name, container string) string {
	return "{apiVersion: apps/v1, kind: Deployment, metadata: {name: " + name + "}, spec: {selector: {matchLabels: {app: " + name +
		"}}, template: {metadata: {labels: {app: " + name + "}}, spec: {containers: [{name: app, image: app, " + container + "}]}}}}"
}

func TestARemovalWaitsForAFinalizerAndKeepsItsOperator(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	edge := s.Join("edge")
	finalizers := func(name, list string) {
		edge.Kubectl("patch", "widget", name, "--namespace", harness.Namespace, "--type=merge", "-p", `{"metadata": {"finalizers": `+list+`}}`)
	}
	// Nothing but the CRD says that db needs the operator.
	s.commit(s.app("one", "x"), s.app("two", "x"), s.app("three", "x"),
		s.raw("operator", "", s.crd("Widget", "a"), s.deployment("operator", "")),
		s.raw("db", "", s.custom("Widget", "db", "")),
		s.raw("hasty", "helm: {timeoutSeconds: 20}", s.custom("Widget", "hasty", "")))
	s.deploy(0)
	finalizers("db", `["example.test/backup"]`)
	finalizers("hasty", `["example.test/backup"]`)

	s.repo.Delete("Remove the database", "db", "hasty", "operator")
	rollout := s.begin()
	waiting := s.awaitStatus(edge, "db", wire.StateWaiting, wire.ReasonDeletePending)
	assert.Contains(t, waiting.Message, "example.test/backup")
	assert.Contains(t, waiting.Next, "until")
	s.awaitStatus(edge, "operator", wire.StateWaiting, wire.ReasonDeletePending)
	s.awaitStatus(edge, "hasty", wire.StateFailed, wire.ReasonDeletePending)
	assert.NotNil(t, edge.Deployment(harness.Namespace, "operator"))

	finalizers("db", "null")
	finalizers("hasty", "null")
	s.Run("rollout", "watch", rollout)
	s.Await("the releases are gone", func() bool { return len(edge.Deployed(harness.Namespace)) == 3 })
	assert.Nil(t, edge.Deployment(harness.Namespace, "operator"))
}

func TestAnOperatorOutlastsAnObjectThatAnotherBundleDrops(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	edge := s.Join("edge")
	finalizers := func(name, list string) {
		edge.Kubectl("patch", "widget", name, "--namespace", harness.Namespace, "--type=merge", "-p", `{"metadata": {"finalizers": `+list+`}}`)
	}
	s.commit(s.raw("crd", "", s.crd("Widget", "a")), s.raw("removed", "", s.deployment("removed", "")),
		s.raw("pruned", "", s.deployment("pruned", ""), s.configMap("pruned", "")),
		s.raw("db", "dependsOn: [{name: crd}, {name: pruned}, {name: removed}]", s.custom("Widget", "db", ""), s.configMap("db", "")))
	s.deploy(0)
	finalizers("db", `["example.test/backup"]`)

	s.repo.Delete("Remove an operator", "removed")
	s.commit(s.raw("pruned", "", s.configMap("pruned", "")), s.raw("db", "dependsOn: [{name: pruned}]", s.configMap("db", "")))
	rollout := s.begin()
	assert.Contains(t, s.awaitStatus(edge, "removed", wire.StateWaiting, wire.ReasonDeletePending).Message, "Widget")
	assert.NotNil(t, edge.Deployment(harness.Namespace, "removed"))
	assert.NotNil(t, edge.Deployment(harness.Namespace, "pruned"))

	finalizers("db", "null")
	s.Must("rollout", "watch", rollout)
	assert.Nil(t, edge.Deployment(harness.Namespace, "removed"))
	s.Await("the other operator is pruned", func() bool { return edge.Deployment(harness.Namespace, "pruned") == nil })
}

func TestTheAgentRepairsOnlyAfterHelmHasFinished(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	edge := s.Join("edge")
	for _, data := range []string{"message: old, debug: x", "message: new"} {
		s.commit(s.chart("web", "", s.configMap("web", data), s.hook("slow", "post-rollback", "job")))
		s.deploy(0, "--correct-drift")
	}

	finish := edge.Hold(harness.Namespace, "slow")
	var helm sync.WaitGroup
	helm.Go(func() { edge.Helm("rollback", "web", "--namespace", harness.Namespace) })
	s.awaitStatus(edge, "web", wire.StateWaiting, wire.ReasonHelmRunning)
	assert.Equal(t, "old", edge.Message("web"))

	finish()
	helm.Wait()
	s.awaitMessage(edge, "web", "new")
	assert.Equal(t, map[string]string{"message": "new"}, edge.ConfigMap(harness.Namespace, "web").Data)
}

func TestAChartThatLacksAnAPIIsTriedAgainWhenItComes(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	edge := s.Join("edge")
	needs := func(name, kind string) remotes.Files {
		check := `{{ if not (.Capabilities.APIVersions.Has "example.test/v1/` + kind + `") }}{{ fail "install the CRD first" }}{{ end }}`
		return s.chart(name, "", check, s.configMap(name, "message: installed"))
	}
	finish := edge.Hold(harness.Namespace, "slow")
	s.commit(needs("early", "Widget"), s.raw("crd", "", s.crd("Widget", "a"), s.hook("slow", "pre-install", "job")))
	deployed := s.Begin("deploy", s.repo.URL, "--name", "site", "--all")
	s.Await("the chart has its sibling's CRD", func() bool { return edge.Message("early") == "installed" })
	finish()
	require.Zero(t, deployed().Code)

	s.commit(needs("late", "Gadget"))
	s.deploy(1)
	s.put(edge, s.crd("Gadget", "a"))
	s.awaitMessage(edge, "late", "installed")
}

func TestASlowFirstInstallKeepsItsPasswordAndItsRevision(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	edge := s.Join("edge")
	start := edge.Hold(harness.Namespace, "db")
	s.commit(s.chart("db", "helm: {timeoutSeconds: 2}", s.deployment("db", "args: [x{{ randAlpha 8 }}], replicaz: 1"), s.hook("seed", "post-install", "job"),
		"{apiVersion: v1, kind: Secret, metadata: {name: db, annotations: {helm.sh/hook: pre-install}}, stringData: {password: x{{ randAlpha 8 }} }}"))
	s.deploy(1)
	generated := func() string {
		return s.get(edge, "secret/db", ".data.password") + s.get(edge, "deployment/db", "..args")
	}
	before := generated()

	start()
	ready := s.awaitStatus(edge, "db", wire.StateReady, "")
	assert.Equal(t, before, generated())
	assert.Equal(t, map[string]int{"db": 1}, edge.Deployed(harness.Namespace))
	assert.NotEmpty(t, s.get(edge, "job/seed", ".status.completionTime"))
	assert.Contains(t, strings.Join(ready.Warnings, "\n"), "replicaz")
}

func TestReplicasWaitForAnAutoscalerThatAnotherBundleBrings(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	edge := s.Join("edge")
	web := s.deployment("web", "")
	s.commit(s.raw("web", "", strings.Replace(web, "spec: {", "spec: {replicas: 5, ", 1)))
	s.deploy(0)
	s.commit(s.raw("web", "", web), s.raw("scaler", "dependsOn: [{name: web}]", `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler,
  metadata: {name: scaler}, spec: {minReplicas: 2, maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`))
	s.deploy(0)
	assert.Equal(t, "5", s.get(edge, "deployment/web", ".spec.replicas"))
}

func TestARawUnknownFieldIsRefusedUnlessItsObjectIsAdopted(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	edge := s.Join("edge")
	s.put(edge, s.namespace(harness.Namespace), s.deployment("old", ""))
	s.commit(s.raw("old", "", s.deployment("old", "args: [adopted], imagez: x")), s.raw("new", "", s.deployment("new", "imagez: x")))
	s.deploy(1, "--adopt")
	assert.Contains(t, s.awaitStatus(edge, "new", wire.StateFailed, wire.ReasonInvalidObject).Message, "imagez")
	assert.Nil(t, edge.Deployment(harness.Namespace, "new"))
	assert.Contains(t, strings.Join(s.awaitStatus(edge, "old", wire.StateReady, "").Warnings, "\n"), "imagez")
	assert.Equal(t, "adopted", s.get(edge, "deployment/old", "..args[0]"))
}

func TestAnotherChartsOlderCRDIsNotWritten(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	edge := s.Join("edge")
	s.commit(s.chart("newer", "", s.custom("Widget", "main", "b: kept")), remotes.Files{"newer/crds/crd.yaml": s.crd("Widget", "a", "b")})
	s.deploy(0)
	s.commit(s.chart("older", "", s.configMap("older", "message: installed")), remotes.Files{"older/crds/crd.yaml": s.crd("Widget", "a")})
	s.deploy(0)
	assert.Equal(t, "installed", edge.Message("older"))
	assert.Equal(t, "1", s.get(edge, "crd/widgets.example.test", ".metadata.generation"))
	assert.Equal(t, "kept", s.get(edge, "widget/main", ".spec.b"))
}

func TestAReleaseComesBackAroundAnObjectThatIsStillTerminating(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	edge := s.Join("edge")
	finalizers := func(list string) {
		edge.Kubectl("patch", "configmap", "stuck", "--namespace", harness.Namespace, "--type=merge", "-p", `{"metadata": {"finalizers": `+list+`}}`)
	}
	s.commit(s.raw("web", "", s.configMap("stuck", "message: back"), s.deployment("web", "")))
	s.deploy(0)
	finalizers(`["example.test/slow"]`)
	edge.Helm("uninstall", "web", "--namespace", harness.Namespace)

	s.awaitStatus(edge, "web", wire.StateApplying, wire.ReasonTerminating)
	assert.NotNil(t, edge.Deployment(harness.Namespace, "web"))
	finalizers("null")
	s.awaitStatus(edge, "web", wire.StateReady, "")
	assert.Equal(t, "back", edge.Message("stuck"))
}

func TestConfigurationOutlastsThePodsThatUseIt(t *testing.T) {
	t.Parallel()
	group, err := cluster.Start(t.Context(), 1, cluster.WithControllerManager())
	require.NoError(t, err)
	t.Cleanup(group.Stop)
	s := newPromiseSite(t, harness.New(t))
	edge := s.NewMember(group.Clusters[0], "edge", s.JoinToken("edge"))
	edge.Start()
	commit := func(config string) {
		s.commit(s.raw("web", "", s.configMap(config, ""), s.deployment("web", "envFrom: [{configMapRef: {name: "+config+"}}]")))
	}
	commit("one")
	s.deploy(0)

	edge.Kubectl("create", "quota", "full", "--hard=pods=1", "--namespace", harness.Namespace)
	s.Await("the quota counts", func() bool { return s.get(edge, "quota/full", ".status.used.pods") == "1" })
	commit("two")
	deployed := s.Begin("deploy", s.repo.URL, "--name", "site", "--all")
	s.awaitStatus(edge, "web", wire.StateNotReady, wire.ReasonUnhealthy)
	assert.NotNil(t, edge.ConfigMap(harness.Namespace, "one"))

	edge.Kubectl("delete", "quota", "full", "--namespace", harness.Namespace)
	require.Zero(t, deployed().Code)
	assert.Nil(t, edge.ConfigMap(harness.Namespace, "one"), "the rollout ends after the prune")
}
