package engine

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/agentbridge/internal/staging"
	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/cluster"
	"github.com/slipway-cd/slipway/internal/testkit/faults"
)

func TestOnlyWhatChangedIsTouched(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	still := workload("still", "web").and(settings("still", ""))
	w.deploy(settings("moving", "a: one"), still)
	assert.Equal(t, "one,default", w.shown("moving"))

	var last wire.Delivery
	requests := w.requestsDuring(func() {
		last = w.stage(w.set(settings("moving", "a: two"), still))
		assert.Equal(t, wire.Result{Ready: 2}, w.finish(w.begin(last)))
	})
	assert.Equal(t, "two,default", w.shown("moving"))
	assert.Equal(t, 2, w.status("moving").Revision)
	assert.NotEmpty(t, mentioning("moving", requests))
	assert.Empty(t, mentioning("still", requests))
	assert.Len(t, w.secrets(staging.SetLabel), 1, "the older set is pruned")

	assert.Empty(t, writes(w.requestsDuring(func() {
		require.NoError(t, w.Stage(t.Context(), last))
		assert.Equal(t, wire.Result{Ready: 2}, w.finish(w.begin(last)))
	})))
}

func TestGenerationsOutliveRestartsAndRemovals(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	old := w.stage(w.set(settings("app", "a: old")))
	w.deploy(settings("app", "a: new"))
	w.deploy()
	result, err := w.Remove(t.Context(), wire.Removals{Source: "shop", Generation: 3, Removals: []assignment.Removal{w.removal("app")}})
	require.NoError(t, err)
	assert.Equal(t, wire.Result{Ready: 1}, result)
	assert.Empty(t, w.secrets(""), "an empty set leaves nothing")

	w.restart()
	assert.Equal(t, wire.ReasonSuperseded, reasonOf(t, w.Stage(t.Context(), old)))
	assert.Equal(t, wire.ReasonSuperseded, reasonOf(t, (<-w.begin(old)).err))
	_, err = w.Remove(t.Context(), wire.Removals{Source: "shop", Generation: 2})
	assert.Equal(t, wire.ReasonSuperseded, reasonOf(t, err))
	assert.Equal(t, "absent", w.shown("app"))
	assert.EqualValues(t, 3, w.Report().Sources[0].Generation)
}

func TestApplyReadsOnlyWhatIsStaged(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(settings("app", "a: one"))
	delivery := w.stage(w.set(settings("app", "a: two")))
	selector := staging.SetLabel + "=" + string(delivery.Set)
	staged := w.secrets(selector)[0]
	assert.True(t, *staged.Immutable)

	w.deleteSecrets(selector)
	assert.Equal(t, wire.ReasonNotStaged, reasonOf(t, (<-w.begin(delivery)).err))
	w.putSecret(staged.Name, "set.json.gz", "something else")
	assert.Equal(t, wire.ReasonNotStaged, reasonOf(t, (<-w.begin(delivery)).err))
	assert.Equal(t, wire.ReasonNotStaged, w.Report().Sources[0].Reason)
	assert.Equal(t, "one,default", w.shown("app"))

	require.NoError(t, w.Stage(t.Context(), delivery))
	w.restart()
	assert.Equal(t, wire.Result{Ready: 1}, w.finish(w.begin(delivery)))
	assert.Equal(t, "two,default", w.shown("app"))

	w.deleteSecrets(selector)
	w.restart()
	assert.Empty(t, w.Report().Sources[0].Set, "a lost set is asked for again")
	assert.Empty(t, w.Report().Sources[0].Releases, "and what it assigned is not called unassigned")
}

func TestALargeSetIsStagedInParts(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var noise strings.Builder
	for noise.Len() < 2<<20 {
		noise.WriteString(rand.Text())
	}
	set := assignment.Set{Source: "shop", Paused: []string{noise.String()}}
	assert.Equal(t, wire.Result{Paused: 1}, w.deliver(set))
	assert.Len(t, w.secrets(staging.SetLabel), 2)
}

func TestAnAssignmentFromANewerHubIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(settings("app", "a: one"), settings("other", "a: one"))
	set := w.set(settings("app", "a: two"), settings("other", "a: two"))
	a := &set.Assignments[0]
	a.Spec = append([]byte(`{"future":true,`), a.Spec[1:]...)
	a.Digest = digest.Of([]byte("slipway/assignment/1\n"+a.Release.String()+"\n"), a.Spec)

	assert.Equal(t, wire.Result{Ready: 1, Failed: failures("app", wire.ReasonAgentTooOld)}, w.deliver(set))
	assert.Contains(t, w.status("app").Message, "upgrade the agent")
	assert.Equal(t, "one,default", w.shown("app"))
}

func TestFailuresHoldOnlyTheirDependents(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	set := w.set(
		bundle{name: "bad", template: `{{ fail "no" }}`},
		settings("child", "").after("bad"),
		settings("grandchild", "").after("child"),
		settings("hen", "").after("egg"),
		settings("egg", "").after("hen"),
		settings("omelette", "").after("egg"),
		settings("orphan", "").after("nobody").within(1),
		settings("fine", ""),
		settings("resting", ""),
		settings("trusting", "").after("unplanned"),
	)
	set.Broken, set.Paused = []string{"unplanned"}, []string{"resting", "unassigned"}
	assert.Equal(t, wire.Result{Ready: 1, Paused: 2, Failed: failures(
		"bad", wire.ReasonRenderFailed, "child", wire.ReasonDependency, "egg", wire.ReasonDependencyCycle,
		"grandchild", wire.ReasonDependency, "hen", wire.ReasonDependencyCycle, "omelette", wire.ReasonDependency,
		"orphan", wire.ReasonDependency, "trusting", wire.ReasonDependency, "unplanned", wire.ReasonBadBundle,
	)}, w.deliver(set), w.dump())
	assert.Contains(t, w.status("hen").Message, "hen -> egg -> hen")
	assert.Len(t, w.secrets("owner=helm"), 1)

	// The owner goes on waiting, and another source can end the wait.
	other := w.set(settings("nobody", ""))
	other.Source = "platform"
	w.deliver(other)
	w.reaches("orphan", wire.StateReady, "")
}

func TestDependentsWaitForHealthAndTheWorkOutlivesTheCall(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	letGo := server.Hold(w.namespace, "db")
	delivery := w.stage(w.set(settings("app", "").after("db"), workload("db", "postgres")))
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		w.reaches("db", wire.StateNotReady, wire.ReasonUnhealthy)
		cancel()
	}()
	_, err := w.Apply(ctx, "attempt", delivery)
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, "waiting for db", w.reaches("app", wire.StateWaiting, wire.ReasonDependency).Message)

	letGo()
	w.reaches("app", wire.StateReady, "")
	assert.Empty(t, mentioning("slipway-", w.requestsDuring(func() {
		result, err := w.Apply(t.Context(), "attempt", delivery)
		require.NoError(t, err)
		assert.Equal(t, wire.Result{Ready: 2}, result)
	})), "a retry only attaches")
}

func TestAnUpgradeIsNotReadyOnItsOldStatus(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(workload("web", "one"))
	bad := w.begin(w.stage(w.set(workload("web", "broken"))))
	w.until("the pod's reason is shown", func() bool { return strings.Contains(w.dump(), "ImagePullBackOff") })
	w.until("and the event", func() bool { return strings.Contains(w.dump(), "Warning ") })
	assert.Equal(t, wire.StateNotReady, w.status("web").State)

	w.deploy(workload("web", "two"))
	assert.Equal(t, wire.ReasonSuperseded, reasonOf(t, (<-bad).err))
}

func TestAFixCutsHelmsWaitShort(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var stuck []bundle
	for i := range lightConcurrency + 1 {
		stuck = append(stuck, workload(fmt.Sprint("web", i), "broken").within(600))
	}
	bad := w.begin(w.stage(w.set(stuck...)))
	var fixed []bundle
	for _, b := range stuck {
		w.reaches(b.name, wire.StateApplying, wire.ReasonUnhealthy)
		fixed = append(fixed, workload(b.name, "good").within(600))
	}
	w.deploy(fixed...)
	assert.Equal(t, wire.ReasonSuperseded, reasonOf(t, (<-bad).err))
}

func TestATimedOutReleaseRecoversByItself(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	mend := server.Break(w.namespace, "web")
	assert.Equal(t, wire.Result{Failed: failures("web", wire.ReasonUnhealthy)}, w.deliver(w.set(workload("web", "one").within(2))))
	status := w.status("web")
	assert.Equal(t, wire.StateFailed, status.State)
	require.Len(t, status.Objects, 1)
	assert.NotEmpty(t, status.Next)
	mend()
	w.reaches("web", wire.StateReady, "")
}

func TestAnAtomicUpgradeIsUndoneOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	atomic := func(s *assignment.Spec) { s.Helm.Atomic = true }
	w.deploy(workload("web", "one").with(atomic).within(30))
	result := w.deliver(w.set(workload("web", "broken").with(atomic).within(2)))
	assert.Equal(t, wire.Result{Failed: failures("web", wire.ReasonUnhealthy)}, result)
	assert.Equal(t, 3, w.status("web").Revision)
	assert.NotEmpty(t, w.status("web").Objects)
}

func failingJob() bundle {
	job := bundle{name: "job", template: `{apiVersion: batch/v1, kind: Job, metadata: {name: job},
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: broken}]}}}}`}
	return job.with(func(s *assignment.Spec) { s.Helm.WaitForJobs = true })
}

func TestAFailedJobFailsAtOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	assert.Equal(t, wire.Result{Failed: failures("job", wire.ReasonUnhealthy)}, w.deliver(w.set(failingJob())))
}

func TestTheRetryOfASecondRequestRunsNoJobAgainAfterARestart(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	api := server.Client.CoreV1().ConfigMaps(w.namespace)
	_, err := api.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "app"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	delivery := w.stage(w.set(failingJob().and(settings("app", ""))))
	fails := func(request string, reason wire.Reason) {
		result, err := w.Apply(t.Context(), request, delivery)
		require.NoError(t, err)
		assert.Equal(t, wire.Result{Failed: failures("job", reason)}, result)
	}
	fails("first", wire.ReasonNotOwned)
	fails("second", wire.ReasonNotOwned)
	require.NoError(t, api.Delete(t.Context(), "app", metav1.DeleteOptions{}))
	w.restart()
	w.until("the Job has failed", func() bool { return w.status("job").Reason == wire.ReasonUnhealthy })
	w.ledgerMu.Lock()
	assert.Equal(t, "second", w.ledger.Sources[delivery.Source].Request, "a restarted agent knows the retry by this name")
	w.ledgerMu.Unlock()

	retried := w.requestsDuring(func() { fails("second", wire.ReasonUnhealthy) })
	assert.Empty(t, mentioning("job", writes(retried)))
}

func TestPassingErrorsAreRetriedAfterTheDeliveryEnds(t *testing.T) {
	t.Parallel()
	var proxy *faults.APIProxy
	w := newWorld(t, behind(&proxy))
	fault := proxy.Fail(func(r cluster.Request) bool {
		return r.Resource == "configmaps" && !strings.HasPrefix(r.Name, "slipway")
	}, http.StatusInternalServerError)
	assert.Equal(t, wire.Result{Failed: failures("app", wire.ReasonAPIError)}, w.deliver(w.set(settings("app", "a: one").within(1))))
	fault.Lift()
	w.reaches("app", wire.StateReady, "")
	assert.Equal(t, "one,default", w.shown("app"))
}

func TestDeliveringAgainRetriesAPermanentFailure(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	api := server.Client.CoreV1().ConfigMaps(w.namespace)
	_, err := api.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "app"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	delivery := w.stage(w.set(settings("app", "")))
	assert.Equal(t, wire.Result{Failed: failures("app", wire.ReasonNotOwned)}, w.finish(w.begin(delivery)))
	require.NoError(t, api.Delete(t.Context(), "app", metav1.DeleteOptions{}))
	assert.Equal(t, wire.Result{Ready: 1}, w.finish(w.begin(delivery)))
}

func TestAnUnknownKindWaitsForSiblingsAndThenForCRDs(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	crd := func(kind string) bundle {
		return bundle{name: "crd-" + kind, template: fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]ss.%[2]s.test},
  spec: {group: %[2]s.test, scope: Namespaced, names: {kind: X%[1]s, plural: %[1]ss}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`, kind, w.namespace)}
	}
	user := func(kind string) bundle {
		return bundle{name: kind, template: fmt.Sprintf(`{apiVersion: %s.test/v1, kind: X%s, metadata: {name: one}}`, w.namespace, kind)}
	}
	letGo := server.Hold(w.namespace, "slow")
	done := w.begin(w.stage(w.set(user("widget"), user("gadget"), crd("widget").after("slow"), workload("slow", "one"))))
	w.reaches("widget", wire.StateWaiting, wire.ReasonUnknownKind)
	letGo()
	assert.Equal(t, wire.Result{Ready: 3, Failed: failures("gadget", wire.ReasonUnknownKind)}, w.finish(done), w.dump())

	other := w.set(crd("gadget"))
	other.Source = "platform"
	w.deliver(other)
	w.reaches("gadget", wire.StateReady, "")
}

func TestTwoSourcesDoNotFightOverARelease(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(settings("app", "a: shop"))
	rival := w.set(settings("app", "a: rival").with(func(s *assignment.Spec) { s.Helm.TakeOwnership = true }).within(1))
	rival.Source = "rival"
	assert.Equal(t, wire.Result{Failed: failures("app", wire.ReasonNotOwned)}, w.deliver(rival))
	assert.Equal(t, "shop,default", w.shown("app"))
}

func TestDiffWritesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(settings("app", "a: one"), settings("old", ""))
	data, d, err := w.set(settings("app", "a: two"), bundle{name: "bad", template: `{{ fail "no" }}`}).Encode()
	require.NoError(t, err)
	w.blobs.Store(d, data)
	var diffs wire.Diffs
	assert.Empty(t, writes(w.requestsDuring(func() {
		diffs, err = w.Diff(t.Context(), wire.DiffRequest{Source: "shop", Set: d, Bundles: []string{"app", "bad"}, Removals: []assignment.Removal{w.removal("old")}})
	})))
	require.NoError(t, err)
	require.Len(t, diffs.Releases, 3)
	assert.Contains(t, diffs.Releases[0].Diff, "+  a: two")
	assert.NotEmpty(t, diffs.Releases[1].Error)
	assert.Equal(t, w.release("old"), diffs.Releases[2].Release)
}

func TestStatusNamesTheAssignmentThatRuns(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(settings("failing", "a: one"), settings("waiting", "a: one"))
	failing, waiting := w.status("failing"), w.status("waiting")
	assert.Empty(t, failing.Deployed)

	w.deliver(w.set(bundle{name: "failing", template: `{{ fail "no" }}`}, settings("waiting", "a: two").after("failing")))
	assert.Equal(t, failing.Digest, w.status("failing").Deployed)
	w.restart()
	assert.Equal(t, waiting.Digest, w.status("waiting").Deployed)

	w.deploy(settings("failing", "a: two"), settings("waiting", "a: two"))
	assert.Empty(t, w.status("waiting").Deployed)
}
