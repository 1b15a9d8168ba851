package activities

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

func TestRecordingTwiceLosesNeitherTheTasksNorTheWayBack(t *testing.T) {
	f := newFleet(t, "a")
	f.deploy("web")
	before := f.assigned("a").Record.Set
	ref := f.request(api.KindDeploy, "web=2")
	first := must(f.record(t.Context(), f.turn(ref, 0)))
	require.Len(t, first.Tasks, 1)
	assert.Equal(t, first, must(f.record(t.Context(), f.turn(ref, 0))))

	f.run(ref)
	f.run(f.undo(ref))
	assert.Equal(t, before, f.assigned("a").Record.Set)
}

func TestNothingIsRecordedForARolloutThatIsPausedOrHasEnded(t *testing.T) {
	f, ctx := newFleet(t, "a"), t.Context()
	ref := f.request(api.KindDeploy, "web")
	in := f.turn(ref, 0)
	require.NoError(t, f.note(ctx, flow.Note{Rollout: ref, State: api.RolloutPaused}))
	assert.Equal(t, flow.Recorded{Held: []int{0}}, must(f.record(ctx, in)))

	f.end(ref, api.RolloutAborted)
	_, err := f.record(ctx, in)
	require.ErrorContains(t, err, "has ended")
	assert.True(t, f.assigned("a").Record.Empty())
}

func TestAResultThatLeavesAnAssignmentOutIsAFailure(t *testing.T) {
	f := newFleet(t, "a")
	ref := f.request(api.KindDeploy, "web", "db")
	task := must(f.record(t.Context(), f.turn(ref, 0))).Tasks[0]
	assert.Equal(t, []flow.Failure{{Cluster: "a", Why: "Unaccounted"}}, f.answer(ref, task, wire.Result{Ready: 1}).Failures)
}

func TestATallyStaysSmallWhateverAnAgentSays(t *testing.T) {
	f, long := newFleet(t, "a"), strings.Repeat("x", 100_000)
	ref := f.request(api.KindDeploy, "web")
	task := must(f.record(t.Context(), f.turn(ref, 0))).Tasks[0]
	tally := f.answer(ref, task, wire.Result{Failed: []wire.Failure{{Bundle: long, Reason: wire.Reason(long)}}})
	assert.Less(t, len(tally.Failures[0].Why), 300)
}

func TestANarrowedRetryLeavesOtherBundlesBrokenOrPaused(t *testing.T) {
	f := newFleet(t, "a")
	f.deploy("web", "db", "cache")
	ref := f.deploy("web=2", "db=broken", "cache=paused")
	before := f.assigned("a").Record
	f.run(f.retry(ref, "web"))
	assert.Equal(t, before, f.assigned("a").Record)
}

func TestACommitThatChangesNothingTouchesNoCluster(t *testing.T) {
	f := newFleet(t, "a")
	good := f.deploy("web")
	bad := f.deploy("web=2")
	idle := f.request(api.KindFollow, "web=2")
	assert.Equal(t, &flow.End{State: api.RolloutSucceeded, Step: "nothing to change"}, f.prepare(idle).End)
	f.end(idle, api.RolloutSucceeded)
	assert.Zero(t, f.sweep())

	f.run(f.undo(bad))
	assert.Equal(t, good, f.on("a"), "the last real change can still be undone")
}

func TestACommitThatChangesNothingSparesNoRevisionItsGate(t *testing.T) {
	f := newFleet(t, "canary")
	f.policy.Waves = canaryFirst()
	f.deploy("web")
	soaking := f.request(api.KindFollow, "web=2")
	f.deliver(soaking, 0)
	f.end(soaking, api.RolloutSuperseded)

	next := f.prepare(f.request(api.KindFollow, "web=2"))
	assert.Nil(t, next.End)
	assert.Len(t, next.Waves, 1)
}

func TestAnUndoGoesBackPastARevisionThatNeverPassed(t *testing.T) {
	for name, passed := range map[string]bool{"unproven": false, "proven": true} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, "canary", "production")
			f.policy.Waves = canaryFirst()
			want, removed := f.deploy("web"), []string{"added"}
			first := f.request(api.KindDeploy, "web=2", "added")
			f.deliver(first, 0)
			if passed {
				require.NoError(t, f.pass(t.Context(), f.turn(first, 0).WaveOf))
				want, removed = first, nil
			}
			f.end(first, api.RolloutSuperseded)
			second := f.request(api.KindDeploy, "web=3", "added")
			f.deliver(second, 0)
			f.end(second, api.RolloutFailed)

			f.run(f.undo(second))
			assert.Equal(t, want, f.on("canary"))
			assert.Equal(t, removed, f.removedBundles())
			assert.Zero(t, f.sweep())
		})
	}
}

func TestClustersThatAreReportedTogetherAreJudgedApart(t *testing.T) {
	f := newFleet(t, "a", "b", "c", "d")
	ref := f.request(api.KindDeploy, "web", "db")
	var reports []flow.Report
	for _, task := range must(f.record(t.Context(), f.turn(ref, 0))).Tasks {
		reports = append(reports, flow.Report{Place: flow.Place{Rollout: ref, Position: task.Position}, Generation: task.Delivery.Generation, Result: wire.Result{Ready: 2}})
	}
	reports[1].Result.Ready = 1
	reports[2].Generation--
	for range 2 {
		tally := must(f.report(t.Context(), reports...))
		assert.Equal(t, map[api.Outcome]int{api.OutcomeReady: 2, api.OutcomeFailed: 1, api.OutcomeStopped: 1}, tally.Clusters)
		assert.Equal(t, []flow.Failure{{Cluster: "b", Why: "Unaccounted"}}, tally.Failures)
	}
}
