package rig

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/hub/notify"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// canaryThenProd has a check on the canary, and an approval before production.
var canaryThenProd = policy{Waves: []wave{{Name: "canary", Check: true}, {Name: "prod", Approval: true}}}

func TestUndoingARetryThatChangedNothingUninstallsNothing(t *testing.T) {
	p := canaryThenProd
	p.Undo = true
	scenario(t, p, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		r.FailChecks("canary", true)
		retry := r.must(r.Retry(1, api.Scope{}))
		r.Settle()
		require.Equal(r.t, api.RolloutFailed, r.Rollout(retry).State)
		require.Equal(r.t, map[string]string{"canary": "v1", "prod": "v1"}, r.Fleet("web"))
	})
}

func TestAClusterThatJoinedLaterGoesBackInPlace(t *testing.T) {
	scenario(t, canaryThenProd, func(r *rig) {
		r.Start(bundles{"web": "v1", "db": "v1"})
		r.Commit(bundles{"web": "v2"})
		r.Finish()
		r.Join("late", "prod")
		r.Settle()
		r.must(r.Undo(2, api.Scope{}))
		r.Settle()
		require.Equal(r.t, map[string]string{"canary": "v1", "prod": "v1", "late": "v1"}, r.Fleet("web"))
		require.Empty(r.t, r.history.removals)
	})
}

func TestASecretGoesThroughTheGatesAndIsUndoneAlone(t *testing.T) {
	scenario(t, canaryThenProd, func(r *rig) {
		r.Notify(notify.WaitingForApproval)
		r.Start(bundles{"db": "v1"})
		told := len(r.Notices())
		r.SetSecret("2")
		r.Settle()
		require.Len(r.t, r.Notices(), told+1)
		require.Equal(r.t, "secret-2", r.Content("canary", "db")[inSecret])
		require.Equal(r.t, "secret-1", r.Content("prod", "db")[inSecret])

		r.must(r.Undo(r.Latest().Number, api.Scope{}))
		r.Settle()
		require.Equal(r.t, content{inVersion: "v1", inValue: "a0", inSecret: "secret-1"}, r.Content("canary", "db"))
	})
}

func TestWhatChangesNoAssignmentLeavesAnApprovalWaiting(t *testing.T) {
	scenario(t, canaryThenProd, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		r.Commit(bundles{"web": "v2"})
		r.Settle()
		r.Commit(nil)
		r.SetUnread("canary", "x")
		r.Apply(func(spec *source.Spec) { spec.PollingInterval = duration.Duration(time.Second) })
		r.Settle()
		require.Equal(r.t, 2, r.Latest().Number)
		require.Equal(r.t, api.RolloutAwaitingApproval, r.Latest().State)
	})
}

func TestANarrowedUndoOutlastsACommitOfAnotherBundle(t *testing.T) {
	scenario(t, canaryThenProd, func(r *rig) {
		r.Start(bundles{"web": "v1", "db": "v1"})
		r.Commit(bundles{"web": "v2"})
		r.Finish()
		r.must(r.Undo(2, api.Scope{Clusters: []string{"prod"}}))
		r.Commit(bundles{"db": "v2"})
		r.Finish()
		require.Equal(r.t, map[string]string{"canary": "v2", "prod": "v1"}, r.Fleet("web"))
		require.Equal(r.t, "v2", r.Runs("prod", "db"))
	})
}

func TestARepeatedApprovalDoesNotOpenTheNextGate(t *testing.T) {
	scenario(t, policy{Waves: []wave{{Name: "stage", Approval: true}, {Name: "prod", Approval: true}}}, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		r.Commit(bundles{"web": "v2"})
		r.Settle()
		require.NoError(r.t, r.Approve(2))
		r.Settle()
		require.Error(r.t, r.ApproveAgain(2))
		r.Settle()
		require.Equal(r.t, map[string]string{"stage": "v2", "prod": "v1"}, r.Fleet("web"))
	})
}

func TestARestartedRolloutDoesNotJudgeAPassedWaveAgain(t *testing.T) {
	p := canaryThenProd
	p.Undo = true
	scenario(t, p, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		r.Commit(bundles{"web": "v2"})
		r.Settle()
		r.FailChecks("canary", true)
		r.Restart()
		r.Finish()
		require.Equal(r.t, map[string]string{"canary": "v2", "prod": "v2"}, r.Fleet("web"))
	})
}

func TestAFailedPartitionIsNotClearedByALaterOne(t *testing.T) {
	scenario(t, policy{Waves: []wave{{Name: "east"}, {Name: "west"}}, Partitions: true}, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		r.Commit(bundles{"web": "v2!east"})
		r.Settle()
		r.Join("late", "east")
		r.Settle()
		require.Equal(r.t, map[string]string{"east": "v2!east", "west": "v2!east", "late": "v1"}, r.Fleet("web"))
	})
}

func TestAPauseHoldsThoughTemporalWasDown(t *testing.T) {
	scenario(t, policy{Waves: []wave{{Name: "canary", Soak: time.Minute}, {Name: "prod"}}}, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		r.Commit(bundles{"web": "v2"})
		r.Advance(2 * checkIn)
		r.TemporalDown(true)
		r.Apply(func(spec *source.Spec) { spec.Paused = true })
		r.TemporalDown(false)
		r.Advance(2 * time.Minute)
		require.Equal(r.t, map[string]string{"canary": "v2", "prod": "v1"}, r.Fleet("web"))
	})
}

func TestNewInputsThatTakeOverKeepARevert(t *testing.T) {
	p := canaryThenProd
	p.Undo = true
	scenario(t, p, func(r *rig) {
		r.Start(bundles{"db": "v1", "web": "v1"})
		r.Commit(bundles{"web": "v2!"})
		r.Settle()
		r.Commit(bundles{"db": "v2"})
		r.Settle()
		// The revert changes no assignment, so the rollout that waits for approval goes on.
		r.Commit(bundles{"web": "v1"})
		r.Settle()
		r.SetSecret("2")
		r.Finish()
		require.Equal(r.t, map[string]string{"canary": "v1", "prod": "v1"}, r.Fleet("web"))
		require.Equal(r.t, map[string]string{"canary": "v2", "prod": "v2"}, r.Fleet("db"))
	})
}

func TestACanaryThatHasLostABundleStillGatesItsSecret(t *testing.T) {
	scenario(t, canaryThenProd, func(r *rig) {
		r.Start(bundles{"db": "v1", "web": "v1"})
		before := r.Content("prod", "db")
		r.Commit(bundles{"db": "", "web": "v2!"})
		r.Settle()
		r.SetSecret("2")
		r.Finish()
		require.Equal(r.t, before, r.Content("prod", "db"))
	})
}

func TestAnExemptBundleThatIsAheadOfItsWaveTakesANewSecret(t *testing.T) {
	p := canaryThenProd
	p.Exempt = []string{"db"}
	scenario(t, p, func(r *rig) {
		r.Join("mover", "canary")
		r.Start(bundles{"db": "v1", "web": "v1"})
		held := r.Ship(bundles{"db": "v2", "web": "v2"}, 0)
		r.Settle()
		require.NoError(r.t, r.Abort(held))
		r.Move("mover", "prod")
		r.Finish()
		r.SetSecret("2")
		r.Finish()
		require.Equal(r.t, []string{"v2", "v1"}, []string{r.Runs("mover", "db"), r.Runs("mover", "web")})
		require.Equal(r.t, "secret-2", r.Content("mover", "db")[inSecret])
	})
}

func TestARetryLosesNoCommitThatWaitedToBeFetched(t *testing.T) {
	scenario(t, canaryThenProd, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		undone := r.Ship(bundles{"web": "v2"}, 0)
		r.Finish()
		r.must(r.Undo(undone, api.Scope{}))
		r.Finish()
		// After a sync that came to nothing, a poll leaves the fetch to a rollout.
		r.must(r.Sync())
		r.Settle()
		r.TemporalDown(true)
		r.Commit(bundles{"web": "v3"})
		r.Advance(3 * checkIn)
		r.must(r.Retry(undone, api.Scope{}))
		r.TemporalDown(false)
		r.Finish()
		r.Advance(3 * checkIn)
		r.Finish()
		require.Equal(r.t, map[string]string{"canary": "v3", "prod": "v3"}, r.Fleet("web"))
	})
}
