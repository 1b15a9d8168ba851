package workflows

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

const day = 24 * time.Hour

func canary() flow.Wave { return flow.Wave{Name: "canary", Clusters: 1, MinReady: 1} }

func soaking(w flow.Wave, d time.Duration) flow.Wave {
	w.Soak = duration.Duration(d)
	return w
}

func TestAThreeDayRollout(t *testing.T) {
	first := soaking(canary(), day)
	first.Checks = 1
	w := newWorld(t, first,
		soaking(flow.Wave{Name: "staging", Clusters: 1, MinReady: 1}, day),
		flow.Wave{Name: "production", Clusters: 2, MaxConcurrent: 1, Approval: true})
	w.removals = []int{3}
	w.update(time.Hour, flow.UpdateApprove, api.Approval{By: "too-early"})
	w.update(3*day, flow.UpdateApprove, api.Approval{By: "ops"})
	w.run()

	assert.Equal(t, []string{
		"0s stage c0", "1m0s applied c0", "24h1m0s check", "24h1m0s pass canary",
		"24h1m0s stage c1", "24h2m0s applied c1", "48h2m0s pass staging",
		"48h2m0s state AwaitingApproval",
		"72h0m0s stage c2", "72h1m0s applied c2", "72h1m0s stage c3", "72h2m0s applied c3", "72h2m0s pass production",
		"72h2m0s complete", "72h2m0s remove c3", "72h2m0s finish",
	}, w.seen("stage ", "applied", "check", "pass", "Awaiting", "complete", "remove", "finish"))
	require.Len(t, w.seen("refused"), 1)
	assert.Contains(t, w.seen("refused")[0], "shop/7 is not waiting for approval: it is soaking wave canary")
	assert.Equal(t, []api.Approval{{By: "ops", Gate: "wave production", At: epoch.Add(3 * day)}}, w.note.Approvals)
	assert.Equal(t, flow.End{State: api.RolloutSucceeded, Step: "4 of 4 clusters ready"}, w.end)
	assert.NoError(t, w.env.GetWorkflowError())
}

func TestAGateThatFailsKeepsTheNextWaveShut(t *testing.T) {
	const failedOne = "1 of 1 cluster failed, and maxFailed is 0"
	for name, tc := range map[string]struct {
		arrange   func(*world)
		why, when string
	}{
		"a release fails":         {func(w *world) { w.fail = map[int]wire.Reason{0: wire.ReasonUnhealthy} }, failedOne, "1m0s"},
		"it sickens in the soak":  {func(w *world) { w.sickensAfter = 9 * time.Minute }, failedOne, "10m0s"},
		"a check fails":           {func(w *world) { w.checkFails = true }, failedOne, "1h1m0s"},
		"the canary is offline":   {func(w *world) { w.offline = []int{0} }, "0 of 1 cluster ready, 1 offline, and minReady is 1", "0s"},
		"values are never staged": {func(w *world) { w.notStaged = 99 }, failedOne, "3m0s"},
	} {
		for _, undo := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				first := soaking(canary(), time.Hour)
				first.Checks = 1
				w := newWorld(t, first, flow.Wave{Name: "production", Clusters: 2})
				w.plan.UndoOnFailure, w.removals = undo, []int{0}
				tc.arrange(w)
				w.run()

				assert.Equal(t, flow.End{State: api.RolloutFailed, Step: "wave canary failed its gate: " + tc.why, Undo: undo}, w.end)
				assert.Equal(t, []string{tc.when + " finish"}, w.seen("c1", "c2", "pass", "complete", "remove", "finish"))
				assert.ErrorContains(t, w.env.GetWorkflowError(), tc.why)
			})
		}
	}
}

func TestChecksHaveTheTimeToFail(t *testing.T) {
	w := newWorld(t, flow.Wave{Name: "all", Clusters: 40, Checks: 2})
	w.run()
	const rounds, tries, timeout = 2 * 3, 3, 5 * time.Minute
	assert.Greater(t, w.checksMayTake, rounds*tries*timeout)
}

func TestFailuresWithinAWave(t *testing.T) {
	for name, tc := range map[string]struct {
		maxFailed int
		tolerant  bool
		applied   int
		want      flow.End
	}{
		"beyond the limit they stop it": {1, true, 3, flow.End{State: api.RolloutFailed, Step: "wave all failed its gate: 2 of 5 clusters failed, and maxFailed is 1"}},
		"within it they are tolerated":  {2, true, 5, flow.End{State: api.RolloutSucceeded, Step: "3 of 5 clusters ready, 2 failed"}},
		"with no gate they stop nobody": {5, false, 5, flow.End{State: api.RolloutFailed, Step: "3 of 5 clusters ready, 2 failed"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, flow.Wave{Name: "all", Clusters: 5, MaxConcurrent: 1, MaxFailed: tc.maxFailed})
			w.plan.Tolerant, w.fail = tc.tolerant, map[int]wire.Reason{0: wire.ReasonUnhealthy, 2: wire.ReasonRenderFailed}
			w.run()
			assert.Len(t, w.seen("applied"), tc.applied)
			assert.Equal(t, tc.want, w.end)
		})
	}
}

func TestFleetsMaxUnavailablePartitions(t *testing.T) {
	w := newWorld(t, flow.Wave{Name: "a", Clusters: 1}, flow.Wave{Name: "b", Clusters: 1}, flow.Wave{Name: "c", Clusters: 1})
	w.plan.Tolerant, w.plan.MaxFailedWaves = false, 1
	w.fail = map[int]wire.Reason{0: wire.ReasonUnhealthy, 1: wire.ReasonUnhealthy}
	w.run()
	assert.Equal(t, []string{"1m0s applied c0", "2m0s applied c1"}, w.seen("applied", "pass"))
	assert.Equal(t, api.RolloutFailed, w.end.State)
}

func TestOfflineClustersHoldNothingUp(t *testing.T) {
	w := newWorld(t, flow.Wave{Name: "all", Clusters: 3, MaxConcurrent: 1})
	w.offline, w.starting = []int{0, 1}, []int{1}
	w.run()
	assert.Len(t, w.seen("applied c1", "applied c2"), 2, "an agent that is just starting is waited for")
	assert.Equal(t, []string{"2m0s finish"}, w.seen("c0", "finish"))
	assert.Equal(t, flow.End{State: api.RolloutSucceeded, Step: "2 of 3 clusters ready, 1 offline"}, w.end)
}

func TestARolloutThatReachedNobodyFails(t *testing.T) {
	w := newWorld(t, flow.Wave{Name: "all", Clusters: 1})
	w.offline = []int{0}
	w.run()
	assert.Equal(t, flow.End{State: api.RolloutFailed, Step: "0 of 1 cluster ready, 1 offline"}, w.end)
	assert.Len(t, w.seen("complete"), 1, "it is still what the cluster catches up to")
}

func TestAnAgentThatChecksInButTakesNoWorkFails(t *testing.T) {
	w := newWorld(t, flow.Wave{Name: "all", Clusters: 1})
	w.deaf = []int{0}
	w.run()
	assert.Len(t, w.seen("failed c0 "+string(wire.ReasonHubError)), 1)
}

func TestValuesThatWentMissingAreStagedAgain(t *testing.T) {
	w := newWorld(t, canary())
	w.notStaged = 1
	w.run()
	assert.Equal(t, []string{"0s stage c0", "1m0s stage c0", "2m0s applied c0"}, w.seen("c0"))
}

func TestLargeRemovalsWaitForAPerson(t *testing.T) {
	for kind, want := range map[api.RolloutKind][]string{
		api.KindDeploy:  {"1h1m0s applied c0", "1h1m0s remove c0"},
		api.KindCatchUp: {"1m0s applied c0", "1h0m0s remove c0"},
	} {
		t.Run(string(kind), func(t *testing.T) {
			w := newWorld(t, canary())
			w.begun.Kind, w.plan.Objection, w.removals = kind, "removing 21 releases", []int{0}
			w.update(time.Hour, flow.UpdateApprove, api.Approval{By: "ops"})
			w.run()
			assert.Equal(t, want, w.seen("applied", "remove"))
		})
	}
}

func TestAnAdoptionThatChangesObjectsWaitsForAPerson(t *testing.T) {
	w := newWorld(t, flow.Wave{Name: "all", Clusters: 2})
	w.fail = map[int]wire.Reason{1: wire.ReasonAdoptionDiffers}
	w.update(time.Hour, flow.UpdateApprove, api.Approval{By: "ops"})
	w.run()
	assert.Equal(t, []string{"1m0s applied c1", "1m0s state AwaitingApproval", "1h1m0s applied c1"}, w.seen("applied c1", "Awaiting", "failed"))
	assert.Equal(t, api.RolloutSucceeded, w.end.State)
}

func TestAnEarlierApprovalCoversNoOtherAdoption(t *testing.T) {
	w := newWorld(t, flow.Wave{Name: "all", Clusters: 2})
	w.begun.Approvals = []api.Approval{{Gate: "changing objects that Fleet installed, in wave all"}}
	w.fail = map[int]wire.Reason{1: wire.ReasonAdoptionDiffers}
	w.update(time.Hour, flow.UpdateApprove, api.Approval{By: "ops"})
	w.run()
	assert.Equal(t, []string{"1m0s applied c1", "1m0s state AwaitingApproval", "1h1m0s applied c1"}, w.seen("applied c1", "Awaiting", "failed"))
}

func TestAnApprovalOpensTheGateThatItNamesAndNoOther(t *testing.T) {
	gated := func(name string) flow.Wave { return flow.Wave{Name: name, Clusters: 1, Approval: true} }
	w := newWorld(t, canary(), gated("staging"), gated("production"))
	// The canary takes a minute, so the first is ahead of the workflow, as after a worker is lost.
	w.update(time.Minute-time.Second, flow.UpdateApprove, api.Approval{Gate: "wave staging"})
	w.update(time.Hour, flow.UpdateApprove, api.Approval{Gate: "wave staging"})
	w.update(2*time.Hour, flow.UpdateApprove, api.Approval{Gate: "wave other"})
	w.update(3*time.Hour, flow.UpdateApprove, api.Approval{Gate: "wave production"})
	w.run()
	assert.Equal(t, []string{"0s stage c0", "1m0s stage c1", "3h0m0s stage c2"}, w.seen("stage "))
	refusals := w.seen("refused")
	require.Len(t, refusals, 2)
	assert.Contains(t, refusals[0], "1h0m0s refused: shop/7 already has its approval of wave staging")
	assert.Contains(t, refusals[1], "2h0m20s refused: shop/7 is not waiting for approval of wave other")
}

func TestARolloutThatIsStartedAgainKeepsItsApprovals(t *testing.T) {
	w := newWorld(t, flow.Wave{Name: "production", Clusters: 1, Approval: true})
	w.begun.Approvals = []api.Approval{{Gate: "wave production"}}
	w.run()
	assert.Equal(t, []string{"1m0s finish"}, w.seen("Awaiting", "finish"))
}

func TestAClosedWindowIsWaitedOut(t *testing.T) {
	w := newWorld(t, canary())
	w.closedUntil = 2 * day
	w.run()
	assert.Equal(t, []string{"48h0m0s stage c0"}, w.seen("stage "))
}

func TestAHotfixOverridesWindowsAndSoaksButNoApproval(t *testing.T) {
	w := newWorld(t, soaking(canary(), day), soaking(flow.Wave{Name: "production", Clusters: 1, Approval: true}, day))
	w.closedUntil = 2 * day
	w.update(time.Hour, flow.UpdateApprove, api.Approval{Approve: api.Approve{Override: []api.Override{api.OverrideWindow}}})
	w.update(2*time.Hour, flow.UpdateApprove, api.Approval{Approve: api.Approve{Override: []api.Override{api.OverrideSoak}}})
	w.update(3*time.Hour, flow.UpdateApprove, api.Approval{})
	w.run()
	assert.Equal(t, []string{"1h0m0s stage c0", "2h0m0s pass canary", "3h0m0s stage c1", "3h1m0s pass production"}, w.seen("stage ", "pass"))
}

func TestAPauseLetsWorkFinishAndStartsNone(t *testing.T) {
	w := newWorld(t, flow.Wave{Name: "all", Clusters: 2, MaxConcurrent: 1})
	w.update(time.Second, flow.UpdatePause, flow.Pause{Paused: true})
	w.update(day, flow.UpdatePause, flow.Pause{})
	w.run()
	assert.Equal(t, []string{"1s state Paused", "1m0s applied c0", "24h1m0s applied c1"}, w.seen("Paused", "applied"))
}

func TestEveryWayOfStoppingIsRecorded(t *testing.T) {
	for name, tc := range map[string]struct {
		stop func(*world)
		want flow.End
	}{
		"abort": {func(w *world) { w.update(time.Hour, flow.UpdateAbort, "ops") }, flow.End{State: api.RolloutAborted, Step: "aborted by ops"}},
		"a newer commit": {
			func(w *world) {
				w.env.RegisterDelayedCallback(func() { w.env.SignalWorkflow(flow.SignalSupersede, 8) }, time.Hour)
			},
			flow.End{State: api.RolloutSuperseded, Step: "superseded by shop/8"},
		},
		"cancel": {
			func(w *world) { w.env.RegisterDelayedCallback(w.env.CancelWorkflow, time.Hour) },
			flow.End{State: api.RolloutAborted, Step: "its workflow was cancelled in Temporal"},
		},
	} {
		for during, applyTakes := range map[string]time.Duration{"a soak": time.Minute, "an apply": day} {
			t.Run(name+" during "+during, func(t *testing.T) {
				w := newWorld(t, soaking(canary(), day), flow.Wave{Name: "production", Clusters: 1})
				w.applyTakes = applyTakes
				tc.stop(w)
				w.run()
				assert.Equal(t, tc.want, w.end)
				assert.Equal(t, []string{"1h0m0s finish"}, w.seen("c1", "pass", "finish"))
				assert.Equal(t, name == "cancel", temporal.IsCanceledError(w.env.GetWorkflowError()))
			})
		}
	}
}

func TestAFailingReceiverHoldsNothing(t *testing.T) {
	w := newWorld(t, canary())
	w.begun.Receivers = 1
	w.run()
	assert.Greater(t, len(w.seen("notify started")), 1, "it is tried again")
	assert.Equal(t, []string{"1m0s finish"}, w.seen("finish"))
}

func TestALargeWaveRunsInBatchesWithinItsLimit(t *testing.T) {
	w := newWorld(t, flow.Wave{Name: "all", Clusters: 230, MaxConcurrent: 120})
	var batches []string
	w.env.SetOnChildWorkflowStartedListener(func(info *workflow.Info, _ workflow.Context, _ converter.EncodedValues) {
		batches = append(batches, strings.TrimPrefix(info.WorkflowExecution.ID, shop7.WorkflowID()))
	})
	w.run()
	assert.ElementsMatch(t, []string{"/batch/0", "/batch/57", "/batch/114", "/batch/172"}, batches)
	staged := map[string]int{}
	for _, event := range w.seen("stage ") {
		staged[strings.Fields(event)[0]]++
	}
	assert.Equal(t, map[string]int{"0s": 114, "1m0s": 116}, staged)
	assert.Equal(t, flow.End{State: api.RolloutSucceeded, Step: "230 of 230 clusters ready"}, w.end)
}

func TestAWaveWithNoLimitStartsOnEveryClusterAtOnce(t *testing.T) {
	w := newWorld(t, flow.Wave{Name: "all", Clusters: 203})
	w.run()
	assert.Len(t, w.seen("1m0s applied"), 203)
}

func TestDetailsKeepUsersTextAsText(t *testing.T) {
	r := rollout{shown: api.RolloutRunning, step: "soaking", plan: flow.Plan{Waves: []flow.Wave{{Name: "a`\n# [b](c)"}}}}
	r.tallies = []flow.Tally{{Clusters: map[api.Outcome]int{api.OutcomeFailed: 1}, Failures: []flow.Failure{{Cluster: "c0", Why: "web: Unhealthy"}}}}
	assert.Contains(t, r.details(), "- Wave `a  # [b](c)`: 0 of 1 cluster ready, 1 failed\n  - `c0` failed: `web: Unhealthy`")
}
