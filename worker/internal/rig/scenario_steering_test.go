package rig

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

func TestAnApprovalBeforeItsGateIsRefused(t *testing.T) {
	scenario(t, policy{Waves: []wave{{Name: "canary", Soak: 4 * checkIn}, {Name: "prod", Approval: true}}}, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		n := r.Ship(bundles{"web": "v2"}, checkIn)
		require.ErrorContains(r.t, r.Approve(n), "is not waiting for approval: it is soaking wave canary")
		r.Settle()
		r.Expect(n, api.RolloutAwaitingApproval, "wave prod")
	})
}

func TestARestartedRolloutKeepsItsApprovalAndItsSoak(t *testing.T) {
	scenario(t, policy{Waves: []wave{{Name: "prod", Approval: true, Soak: time.Minute}}}, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		n := r.Ship(bundles{"web": "v2"}, checkIn)
		require.NoError(r.t, r.Approve(n))
		r.Restart()
		r.Advance(40 * time.Second)
		r.Restart()
		r.Advance(30 * time.Second)
		r.Expect(n, api.RolloutSucceeded, "")
	})
}

func TestEachAdoptionThatChangesObjectsWaitsForAPerson(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Join("prod", "")
		r.Quirks("prod", quirks{Adopts: "web"})
		n := r.Ship(bundles{"web": "v1", "db": "v1"}, checkIn)
		r.Expect(n, api.RolloutAwaitingApproval, "changing objects that Fleet installed")

		r.Quirks("prod", quirks{Adopts: "db"})
		require.NoError(r.t, r.Approve(n))
		r.Advance(checkIn)
		r.Expect(n, api.RolloutAwaitingApproval, "(part 2)")
		r.Restart()
		r.Settle()
		r.Expect(n, api.RolloutAwaitingApproval, "(part 2)")

		require.NoError(r.t, r.Approve(n))
		r.Advance(checkIn)
		r.Expect(n, api.RolloutSucceeded, "")
	})
}

func TestAFailureBesideAHeldUpgradeSpreadsNoFurther(t *testing.T) {
	scenario(t, policy{Waves: []wave{{Name: "prod", MaxConcurrent: 1}}}, func(r *rig) {
		r.Unjudged() // The agent says what it has not done.
		r.Join("second", "prod")
		r.Start(bundles{"web": "v1", "db": "v1"})
		r.Quirks("prod", quirks{Says: &wire.Result{Failed: []wire.Failure{
			{Bundle: "db", Reason: wire.ReasonDeletionHeld, Deletions: "list"}, {Bundle: "web", Reason: wire.ReasonUnhealthy},
		}}})
		n := r.Ship(bundles{"web": "v2", "db": "v2"}, 3*checkIn)
		r.Expect(n, api.RolloutAwaitingApproval, "deleting objects in an upgrade")
		require.Equal(r.t, "v1", r.Runs("second", "web"))

		r.Quirks("prod", quirks{})
		r.Finish()
		r.Expect(n, api.RolloutSucceeded, "")
		require.Equal(r.t, "v2", r.Runs("second", "web"))
	})
}

func TestAClosedWindowIsWaitedOut(t *testing.T) {
	scenario(t, policy{Freeze: span{0, 2 * time.Minute}}, func(r *rig) {
		r.Join("prod", "")
		n := r.Ship(bundles{"web": "v1"}, 3*time.Minute)
		require.WithinRange(r.t, r.Starts(n)["prod"][0], epoch.Add(2*time.Minute), epoch.Add(2*time.Minute+time.Second))
	})
}

func TestAHotfixOverridesWindowsAndSoaksButNoApproval(t *testing.T) {
	waves := []wave{{Name: "canary", Soak: time.Hour}, {Name: "prod", Approval: true, Soak: time.Hour}}
	scenario(t, policy{Waves: waves, Freeze: span{0, time.Hour}}, func(r *rig) {
		r.Unjudged() // The rules take an override to approve the next gate too.
		r.Join("canary", "canary")
		r.Join("prod", "prod")
		n := r.Ship(bundles{"web": "v1"}, checkIn)
		r.Expect(n, api.RolloutRunning, "waiting for its window")
		for _, next := range []struct {
			overrides []api.Override
			state     api.RolloutState
			step      string
		}{
			{[]api.Override{api.OverrideWindow}, api.RolloutRunning, "soaking wave canary"},
			{[]api.Override{api.OverrideSoak}, api.RolloutAwaitingApproval, "wave prod"},
			{nil, api.RolloutSucceeded, "2 of 2 clusters ready"},
		} {
			require.NoError(r.t, r.Approve(n, next.overrides...))
			r.Advance(checkIn)
			r.Expect(n, next.state, next.step)
		}
	})
}

func TestAPauseLetsWorkFinishAndStartsNone(t *testing.T) {
	scenario(t, policy{Waves: []wave{{Name: "a", MaxConcurrent: 1}}}, func(r *rig) {
		r.Join("b", "a")
		r.Start(bundles{"web": "v1"})
		r.Quirks("a", quirks{Slow: checkIn})
		n := r.Ship(bundles{"web": "v2"}, time.Second)
		require.NoError(r.t, r.Pause(n, true))
		r.Settle()
		require.Equal(r.t, map[api.Outcome]int{api.OutcomeReady: 1, api.OutcomePending: 1}, r.Rollout(n).Waves[0].Clusters)
		require.Equal(r.t, "v1", r.Runs("b", "web"))

		require.NoError(r.t, r.Pause(n, false))
		r.Settle()
		r.Expect(n, api.RolloutSucceeded, "2 of 2")
	})
}

func TestEveryWayOfStoppingIsRecorded(t *testing.T) {
	const second = rolloutWorkflow + "2"
	for name, tc := range map[string]struct {
		stop  func(*rig)
		state api.RolloutState
		step  string
	}{
		"abort":             {func(r *rig) { require.NoError(r.t, r.Abort(2)) }, api.RolloutAborted, "aborted by operator"},
		"a newer commit":    {func(r *rig) { r.Ship(bundles{"web": "v3"}, 0) }, api.RolloutSuperseded, "superseded by shop/3"},
		"cancel":            {func(r *rig) { r.Cancel(second) }, api.RolloutAborted, "its workflow was cancelled in Temporal"},
		"cancel the source": {func(r *rig) { r.Cancel(sourceWorkflow) }, api.RolloutAborted, "its workflow was cancelled in Temporal"},
		"terminate":         {func(r *rig) { r.Terminate(second) }, api.RolloutAborted, "its workflow was terminated in Temporal"},
	} {
		for during, slow := range map[string]time.Duration{"a soak": 0, "an apply": time.Minute} {
			t.Run(name+" during "+during, func(t *testing.T) {
				scenario(t, policy{Waves: []wave{{Name: "canary", Soak: 3 * checkIn}, {Name: "prod"}}}, func(r *rig) {
					r.Start(bundles{"web": "v1"})
					r.Quirks("canary", quirks{Slow: slow})
					r.Ship(bundles{"web": "v2"}, checkIn)
					tc.stop(r)
					r.Advance(time.Second)
					r.Expect(2, tc.state, tc.step)
					require.Nil(r.t, r.temporal.find(second))
					require.Equal(r.t, "v1", r.Runs("prod", "web"))
				})
			})
		}
	}
}

func TestAReceiverThatDoesNotAnswerHoldsNothing(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Join("prod", "")
		r.Notify()
		r.Silence(hookHost, true)
		r.Expect(r.Ship(bundles{"web": "v1"}, checkIn), api.RolloutSucceeded, "")
		r.Silence(hookHost, false)
		r.Advance(time.Minute)
		require.Len(r.t, r.Notices(), 2, "the start and the end are sent again")
	})
}

func TestASlowFetchHoldsUpNoUndoOrCatchUp(t *testing.T) {
	scenario(t, canaryThenProd, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		waiting := r.Ship(bundles{"web": "v2"}, checkIn)
		r.GitTakes(5 * time.Minute)
		r.Ship(bundles{"web": "v3"}, checkIn)
		r.Join("late", "prod")
		r.Advance(checkIn)
		require.Equal(r.t, "v1", r.Runs("late", "web"))

		r.must(r.Undo(waiting, api.Scope{}))
		r.Advance(checkIn)
		require.Equal(r.t, "v1", r.Runs("canary", "web"))
		r.Join("later", "prod")
		r.Advance(4 * checkIn)
		require.Equal(r.t, "v1", r.Runs("later", "web"))
	})
}

func TestASuccessorThatIsAbortedDuringItsFetchStopsNothing(t *testing.T) {
	scenario(t, canaryThenProd, func(r *rig) {
		r.spec.Follow = false
		r.Start(bundles{"web": "v1"})
		waiting := r.Ship(bundles{"web": "v2"}, checkIn)
		r.GitTakes(2 * checkIn)
		require.NoError(r.t, r.Abort(r.Ship(bundles{"web": "v3"}, checkIn)))
		r.Settle()
		r.Expect(waiting, api.RolloutAwaitingApproval, "wave prod")
	})
}

func TestAFetchThatKeepsFailingIsGivenUpAndStopsNothing(t *testing.T) {
	scenario(t, canaryThenProd, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		waiting := r.Ship(bundles{"web": "v2"}, checkIn)
		r.GitDown(true)
		r.Expect(r.Ship(bundles{"web": "v3"}, 4*checkIn), api.RolloutFailed, "the source could not be fetched")
		r.Expect(waiting, api.RolloutAwaitingApproval, "wave prod")

		r.GitDown(false)
		r.Finish()
		require.Equal(r.t, "v3", r.Runs("prod", "web"))
	})
}

func TestASourceThatIsNeverIdleShedsItsHistory(t *testing.T) {
	scenario(t, canaryThenProd, func(r *rig) {
		r.temporal.longHistories = true
		r.Start(bundles{"web": "v1"})
		r.Ship(bundles{"web": "v2"}, checkIn)
		before := r.temporal.continued.Load()
		r.Expect(r.Ship(bundles{"web": "v3"}, checkIn), api.RolloutAwaitingApproval, "wave prod")
		require.Greater(r.t, r.temporal.continued.Load(), before)
	})
}

// The source's next workflow finds the rollout running, and must wake it before it continues as new. The seed decides which comes first.
func TestAnApprovalReachesARolloutThatHasLostItsSource(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			seeded(t, seed, canaryThenProd, func(r *rig) {
				r.Start(bundles{"web": "v1"})
				waiting := r.Ship(bundles{"web": "v2"}, checkIn)
				r.Terminate(sourceWorkflow)
				r.temporal.longHistories = true
				require.NoError(r.t, r.Approve(waiting))
				r.Advance(checkIn)
				require.Equal(r.t, "v2", r.Runs("prod", "web"))
			})
		})
	}
}
