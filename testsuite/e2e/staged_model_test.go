package e2e

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	updatepb "go.temporal.io/api/update/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/converter"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// These scenarios show the rules of rollouts through the real programs. The worker's rig checks them on random sequences.

var readme = remotes.Files{"README.md": "No bundle holds this.\n"}

// follow applies the source so that it polls, with further fields of its spec.
func (s staged) follow(fields string) {
	s.t.Helper()
	s.Must("apply", "-f", s.file(fmt.Sprintf(`{apiVersion: slipway.dev/v1, kind: Source, metadata: {name: %s},
  spec: {repo: %q, branch: main, targets: [{clusterSelector: {}}], %s}}`, s.name, s.repo.URL, fields)))
}

func (s staged) watchCommit(code int, commit string) api.Rollout {
	s.t.Helper()
	return s.exits(code, "rollout", "watch", s.name, "--commit", commit)
}

func (s staged) rollouts() []api.Rollout {
	return harness.JSON[[]api.Rollout](s.Fleet, "rollout", "list", s.name)
}

func uidOf(t *testing.T, m *harness.Member, name string) string {
	t.Helper()
	object := m.ConfigMap(harness.Namespace, name)
	require.NotNil(t, object, "%s on %s", name, m.Name)
	return string(object.UID)
}

func TestStagedUndoTakesBackNothingElse(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	canary, prod := fleet.Join("canary", "ring=canary"), fleet.Join("prod")

	t.Run("a retry that changes nothing fails a check", func(t *testing.T) {
		var broken atomic.Bool
		server := remotes.Serve(remotes.Options{}, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if broken.Load() {
				w.WriteHeader(http.StatusInternalServerError)
			}
		}))
		t.Cleanup(server.Close)
		s := newStaged(t, fleet, "retried")
		s.say("one")
		first := s.deploy(0, fmt.Sprintf("waves: [{name: canary, clusterName: canary, checks: [{http: {url: %q}}]}]\n", server.URL)+undoOnFailure)

		broken.Store(true)
		retry := s.exits(1, "rollout", "retry", first)
		s.watch(0, s.numbered(retry.UndoneBy))
		for _, m := range []*harness.Member{canary, prod} {
			assert.Equal(t, 1, m.Deployed(harness.Namespace)[s.name], m.Name)
		}
	})

	t.Run("part of an older rollout, while a fetch hangs", func(t *testing.T) {
		s := newStaged(t, fleet, "older")
		one := s.push(saying("older-web", "one"), saying("older-db", "one"))
		s.deploy(0, "")
		s.push(saying("older-web", "two"))
		second := s.deploy(0, "")
		three := s.push(saying("older-db", "three"))
		s.deploy(0, "")
		assert.Contains(t, s.Run("rollout", "undo", second).Stderr, "--bundle")

		asked := make(chan struct{}, 1)
		silent := remotes.Serve(remotes.Options{}, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			select {
			case asked <- struct{}{}:
			default:
			}
			select {
			case <-r.Context().Done():
			case <-t.Context().Done():
			}
		}))
		t.Cleanup(silent.Close)
		hanging := s.exits(0, "deploy", silent.URL+"/older.git", "--name", s.name, "--all", "--detach")
		<-asked

		undo := s.exits(0, "rollout", "undo", second, "--bundle", "older-web")
		assert.Equal(t, []string{"one", "one"}, messagesOf("older-web", canary, prod))
		assert.Equal(t, []string{"three", "three"}, messagesOf("older-db", canary, prod))
		assert.Equal(t, one, prod.Reported("older-web").Commit)
		assert.Equal(t, undo.Number, prod.Reported("older-web").HeldBy)
		assert.Equal(t, three, prod.Reported("older-db").Commit)
		s.Must("rollout", "abort", hanging.Name())
	})

	t.Run("a cluster that joined afterwards goes back in place", func(t *testing.T) {
		s := newStaged(t, fleet, "joined")
		s.push(saying("joined-web", "one"), saying("joined-db", "one"))
		s.deploy(0, canaryFirst)
		s.push(saying("joined-web", "two"))
		second := s.deploy(0, canaryFirst)
		late := s.Join("late")
		late.AwaitAppMessage("joined-web", "two")
		late.AwaitAppMessage("joined-db", "one")
		web, db := uidOf(t, late, "joined-web"), uidOf(t, late, "joined-db")

		s.exits(0, "rollout", "undo", second)
		assert.Equal(t, []string{"one", "one", "one"}, messagesOf("joined-web", canary, prod, late))
		assert.Equal(t, []string{web, db}, []string{uidOf(t, late, "joined-web"), uidOf(t, late, "joined-db")})
		assert.Equal(t, 1, late.Deployed(harness.Namespace)["joined-db"])
	})
}

func TestStagedInputsGoThroughTheGates(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	canary, prod := fleet.Join("canary", "ring=canary"), fleet.Join("prod")
	s, bystander := newStaged(t, fleet, "reader"), newStaged(t, fleet, "bystander")
	cluster := func(name, labels, size string) string {
		return fmt.Sprintf("{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: %s, labels: {%s}}, spec: {templateValues: {size: %s}}}", name, labels, size)
	}
	secret := func(message string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: shared}, stringData: {values.yaml: 'message: %s'}}", message)
	}
	apply := func(documents ...string) []api.StartedRollout {
		return harness.JSON[api.Applied](fleet, "apply", "-f", fleet.Documents(documents...)).Rollouts
	}
	apply(cluster("canary", "ring: canary", "small"), cluster("prod", "", "small"), secret("first"))
	copier := harness.App("copier", "downstreamResources: [{kind: Secret, name: shared}]", "helm: {valuesFrom: [{secretKeyRef: {name: shared}}]}")
	s.push(saying("sized", "one ${ .ClusterValues.size }"), copier)
	s.approve(s.exits(3, s.args(approvedProduction)...))
	s.push(saying("sized", "two ${ .ClusterValues.size }"))
	commit := s.exits(3, s.args(approvedProduction)...)
	s.approve(commit)
	bystander.say("one")
	bystander.deploy(0, "")

	started := apply(secret("second"))
	require.Len(t, started, 1)
	rotation := s.watch(3, started[0].Name())
	assert.Equal(t, api.KindInputs, rotation.Kind)
	assert.Equal(t, "Secret shared", rotation.Subject)
	assert.Equal(t, []string{"second", "first"}, messagesOf("copier", canary, prod))
	s.approve(rotation)
	assert.Equal(t, "second", prod.Message("copier"))

	s.watch(0, apply(cluster("canary", "ring: canary", "medium"))[0].Name())
	assert.Equal(t, []string{"two medium", "two small"}, messagesOf("sized", canary, prod), "production is not touched, and so is not asked")
	values := s.watch(3, apply(cluster("prod", "", "large"))[0].Name())
	assert.Equal(t, "two small", prod.Message("sized"))
	s.approve(values)
	assert.Equal(t, "two large", prod.Message("sized"))

	s.exits(0, "rollout", "undo", s.name)
	assert.Equal(t, []string{"two medium", "two small"}, messagesOf("sized", canary, prod), "the last rollout was that of the values")
	s.exits(0, "rollout", "undo", commit.Name())
	assert.Equal(t, []string{"one medium", "one small"}, messagesOf("sized", canary, prod))
	assert.Equal(t, []string{"second", "second"}, messagesOf("copier", canary, prod))
	assert.Len(t, bystander.rollouts(), 1)
}

func TestStagedWhatChangesNothingDisturbsNothing(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	canary, prod := fleet.Join("canary", "ring=canary"), fleet.Join("prod")
	s := newStaged(t, fleet, "quiet")
	const policy = "rollout: {waves: [" + canaryWave + ", {name: production, approval: true}]}"
	first := s.push(saying("quiet-web", "one"), saying("quiet-db", "one"))
	s.follow("pollingInterval: 300ms, " + policy)
	waiting := s.watchCommit(3, first)

	assert.Equal(t, waiting.Name(), s.watchCommit(3, s.push(readme)).Name())
	assert.Len(t, s.rollouts(), 1)
	assert.Equal(t, waiting.Name(), s.exits(3, "source", "sync", s.name).Name(), "a sync goes on to the rollout that brings the same")
	s.approve(waiting)

	second := s.watchCommit(3, s.push(saying("quiet-web", "two")))
	s.approve(second)
	s.exits(0, "rollout", "undo", second.Name(), "--cluster", "prod")
	count := len(s.rollouts())
	s.follow("pollingInterval: 200ms, " + policy)
	s.watchCommit(0, s.push(remotes.Files{"README.md": "Nor this.\n"}))
	assert.Len(t, s.rollouts(), count)
	assert.Equal(t, []string{"two", "one"}, messagesOf("quiet-web", canary, prod))

	other := s.watchCommit(3, s.push(saying("quiet-db", "three")))
	assert.Contains(t, s.Must("rollout", "show", other.Name()).Stdout, "stays as the undo")
	s.approve(other)
	assert.Equal(t, []string{"one", "three"}, []string{prod.Message("quiet-web"), prod.Message("quiet-db")})
	s.approve(s.watchCommit(3, s.push(saying("quiet-web", "four"))))
	assert.Equal(t, "four", prod.Message("quiet-web"))
}

func TestStagedOnlyARecordedApprovalOpensItsOwnGate(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	canary, prod := fleet.Join("canary", "ring=canary"), fleet.Join("prod")
	s := newStaged(t, fleet, "asked")
	s.push(saying("asked", "one"), saying("asked-a", "one"), saying("asked-b", "one"))
	s.deploy(0, "")
	s.repo.Delete("Drop one", "asked-a")
	s.repo.Delete("Drop another", "asked-b")
	s.say("two")
	r := s.exits(3, s.args("waves: [{name: canary, clusterName: canary, approval: true}, {name: production, approval: true}]")...)
	assert.Contains(t, r.Step, "(the limit is 50%), and of wave canary", "gates that stand side by side are one")

	forged, err := converter.GetDefaultDataConverter().ToPayloads(api.Approval{Approve: api.Approve{GateID: r.GateID}})
	require.NoError(t, err)
	execution := &commonpb.WorkflowExecution{WorkflowId: s.RolloutID(r.Name())}
	answer, err := s.Temporal().UpdateWorkflowExecution(t.Context(), &workflowservice.UpdateWorkflowExecutionRequest{
		Namespace: harness.TemporalNamespace, WorkflowExecution: execution,
		WaitPolicy: &updatepb.WaitPolicy{LifecycleStage: enumspb.UPDATE_WORKFLOW_EXECUTION_LIFECYCLE_STAGE_COMPLETED},
		Request:    &updatepb.Request{Meta: &updatepb.Meta{UpdateId: "forged"}, Input: &updatepb.Input{Name: "approve", Args: forged}},
	})
	require.NoError(t, err)
	assert.NotNil(t, answer.GetOutcome().GetFailure())
	assert.Equal(t, api.RolloutAwaitingApproval, s.Rollout(r.Name()).State)
	assert.Equal(t, "one", canary.Message(s.name))

	s.Must("rollout", "approve", r.Name(), "--gate", r.GateID)
	next := s.watch(3, r.Name())
	assert.Contains(t, s.Run("rollout", "approve", r.Name(), "--gate", r.GateID).Stderr, "already has its approval")
	assert.Equal(t, []string{"two", "one"}, messagesOf(s.name, canary, prod))
	s.approve(next)
	assert.Equal(t, []string{"two", ""}, []string{prod.Message(s.name), prod.Message("asked-a")})
	assert.Contains(t, s.Must("audit").Stdout, "gate wave-production")
}

func TestStagedStatusCountsWhatAScheduleHolds(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	prod := fleet.Join("prod")
	s := newStaged(t, fleet, "held")
	s.Must("apply", "-f", s.file(`{apiVersion: fleet.cattle.io/v1alpha1, kind: Schedule, metadata: {name: never},
  spec: {schedule: "0 0 0 29 2 ?", duration: 1s, targets: {clusters: [{clusterName: prod}]}}}`))
	s.say("one")
	rollout := s.deploy(0, "")

	held := prod.Reported(s.name)
	assert.Equal(t, wire.StatePending, held.State)
	assert.Empty(t, held.Commit)
	assert.Contains(t, held.Next, "schedule")
	assert.Equal(t, []string{"prod"}, s.Rollout(rollout).Paused)
	assert.Contains(t, s.exits(1, "rollout", "retry", rollout).Step, "within its schedule")
	assert.Empty(t, prod.Message(s.name))
}

func TestDeletionWaitsForTheSourceThatABundleMovesTo(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	edge := fleet.Join("edge")
	site := func(dir, name string) remotes.Files {
		return remotes.Files{
			dir + "/" + name + "/fleet.yaml": "defaultNamespace: " + harness.Namespace,
			dir + "/" + name + "/map.yaml":   "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}}",
		}
	}
	repo := fleet.Repo("teams", site("a", "stays"), site("a", "moves"), site("b", "theirs"))
	deploy := func(team string) harness.Result {
		return fleet.Must("deploy", repo.URL, "--name", team, "--path", team+"/*", "--all")
	}
	deploy("a")
	deploy("b")
	uid := uidOf(t, edge, "moves")
	repo.Commit("Copy a bundle", site("b", "moves"))
	repo.Delete("Move it", "a/moves")

	assert.Contains(t, deploy("a").Stderr, "moved to the source b")
	assert.Equal(t, uid, uidOf(t, edge, "moves"))
	assert.Contains(t, edge.Reported("a-a-moves").Next, "handed over")

	deploy("b")
	fleet.Await("the old release is gone", func() bool { return edge.Deployed(harness.Namespace)["a-a-moves"] == 0 })
	moved, err := edge.Client.CoreV1().ConfigMaps(harness.Namespace).Get(t.Context(), "moves", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, uid, string(moved.UID))
	assert.Equal(t, "b-b-moves", moved.Annotations["meta.helm.sh/release-name"])
}

func TestDeletionWaitsWhileTheNewSourceHasATypo(t *testing.T) {
	t.Parallel()
	for typo, tc := range map[string]struct{ suffix, path, cluster, fault string }{
		"path":       {"", "mvoes", "edge", "cannot be read"},
		"repository": {"x", "moves", "edge", "cannot be read"},
		"target":     {"", "moves", "egde", "does not reach the cluster edge"},
	} {
		t.Run(typo, func(t *testing.T) {
			t.Parallel()
			fleet := harness.New(t)
			edge := fleet.Join("edge")
			files := remotes.Files{}
			for _, name := range []string{"stays", "moves"} {
				files[name+"/fleet.yaml"] = "defaultNamespace: " + harness.Namespace
				files[name+"/map.yaml"] = "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}}"
			}
			repo := fleet.Repo("shop", files)
			applyNew := func(url, path, cluster string) {
				fleet.Must("apply", "--yes", "-f", fleet.Documents(fmt.Sprintf(`{apiVersion: slipway.dev/v1, kind: Source, metadata: {name: new},
  spec: {repo: %q, paths: [%s], targets: [{clusterName: %s}], rollout: {waves: [{name: edge, clusterName: edge, approval: true}]}}}`, url, path, cluster)))
			}
			fleet.Must("deploy", repo.URL, "--name", "old", "--all")
			uid := uidOf(t, edge, "moves")

			applyNew(repo.URL+tc.suffix, tc.path, tc.cluster)
			narrowed := fleet.Run("deploy", repo.URL, "--name", "old", "--all", "--yes", "--path", "stays")
			require.Equal(t, 3, narrowed.Code, narrowed.Output())
			assert.Contains(t, fleet.Rollout("old/2").Step, "the source new, which "+tc.fault)
			assert.Equal(t, uid, uidOf(t, edge, "moves"))

			// The mended source is still being fetched when the removal is approved.
			resume := fleet.Git.Stall()
			defer resume()
			applyNew(repo.URL, "moves", "edge")
			fleet.Must("rollout", "approve", "old/2")
			fleet.Must("rollout", "watch", "old")
			assert.Equal(t, uid, uidOf(t, edge, "moves"))

			resume()
			require.Equal(t, 3, fleet.Run("rollout", "watch", "new").Code)
			assert.Equal(t, uid, uidOf(t, edge, "moves"))
			fleet.Must("rollout", "approve", "new/2")
			fleet.Await("the old release is gone", func() bool { return edge.Deployed(harness.Namespace)["old-moves"] == 0 })
			assert.Equal(t, 1, edge.Deployed(harness.Namespace)["new-moves"])
			assert.Equal(t, uid, uidOf(t, edge, "moves"))
		})
	}
}

func TestDeletionWaitsWhileTheNewSourceMissesACluster(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	eu, us := fleet.Join("eu"), fleet.Join("us")
	files := remotes.Files{}
	for _, name := range []string{"stays", "moves", "ends", "keeps"} {
		files[name+"/fleet.yaml"] = "defaultNamespace: " + harness.Namespace
		files[name+"/map.yaml"] = "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}}"
	}
	repo := fleet.Repo("shop", files)
	apply := func(name, paths, targets string) {
		fleet.Must("apply", "--yes", "-f", fleet.Documents(fmt.Sprintf(
			`{apiVersion: slipway.dev/v1, kind: Source, metadata: {name: %s}, spec: {repo: %q, paths: [%s], targets: [%s]}}`, name, repo.URL, paths, targets)))
	}
	const both = "{clusterName: eu}, {clusterName: us}"
	apply("old", "stays, moves", both)
	fleet.Must("rollout", "watch", "old")
	inEU, inUS := uidOf(t, eu, "moves"), uidOf(t, us, "moves")

	apply("new", "moves", "{clusterName: eu}")
	apply("old", "stays", both)
	require.Equal(t, 3, fleet.Run("rollout", "watch", "old").Code)
	assert.Contains(t, fleet.Rollout("old/2").Step, "the source new, which does not reach the cluster us")

	apply("new", "moves", both)
	fleet.Must("rollout", "approve", "old/2")
	fleet.Await("the old releases are gone", func() bool {
		return eu.Deployed(harness.Namespace)["old-moves"]+us.Deployed(harness.Namespace)["old-moves"] == 0
	})
	assert.Equal(t, inEU, uidOf(t, eu, "moves"))
	assert.Equal(t, inUS, uidOf(t, us, "moves"))

	// Another environment has the same folder, and is no heir.
	for _, step := range [][3]string{{"staging", "ends", "eu"}, {"prod", "ends, keeps", "us"}, {"prod", "keeps", "us"}} {
		apply(step[0], step[1], "{clusterName: "+step[2]+"}")
		fleet.Must("rollout", "watch", step[0])
	}
	assert.NotContains(t, us.Deployed(harness.Namespace), "prod-ends")

	// Nor is a folder that only has the same name.
	repo.Commit("Add two teams", remotes.Files{
		"a/cart/k8s/map.yaml":   "{apiVersion: v1, kind: ConfigMap, metadata: {name: cart}}",
		"a/till/k8s/map.yaml":   "{apiVersion: v1, kind: ConfigMap, metadata: {name: till}}",
		"b/search/k8s/map.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: search}}",
	})
	for _, step := range [][3]string{{"b", "b/search/k8s", "{clusterName: eu}"}, {"a", "a/cart/k8s, a/till/k8s", both}, {"a", "a/till/k8s", both}} {
		apply(step[0], step[1], step[2])
		fleet.Must("rollout", "watch", step[0])
	}
}
