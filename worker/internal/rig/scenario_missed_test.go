package rig

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
)

// miss has a rollout give a cluster a commit that never arrives, and returns the rollout.
func (r *rig) miss(cluster string, changes bundles) int {
	r.Offline(cluster)
	return r.Ship(changes, checkIn/2)
}

func TestAClusterThatMissesARolloutStaysOnWhatAnUnfinishedOneGaveIt(t *testing.T) {
	scenario(t, canaryThenProd, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		r.Expect(r.Ship(bundles{"web": "v2", "db": "v1!"}, checkIn), api.RolloutFailed, "")
		require.NoError(r.t, r.Abort(r.miss("canary", bundles{"web": "v3"})))
		r.Advance(time.Second)
		r.Online("canary")
		r.Settle()
		require.Equal(r.t, "v2", r.Runs("canary", "web"))
		require.Equal(r.t, "v1!", r.Runs("canary", "db"))
	})
}

func TestAnUndoDoesNotDeliverTheRestOfAVersionThatNeverArrived(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Join("away", "")
		r.Start(bundles{"web": "v1", "db": "v1"})
		n := r.miss("away", bundles{"web": "v2", "db": "v2"})
		r.must(r.Undo(n, api.Scope{Bundles: []string{"db"}}))
		r.Advance(time.Second)
		r.Online("away")
		r.Settle()
		require.Equal(r.t, map[string]string{"away": "v1", "prod": "v2"}, r.Fleet("web"))
	})
}

func TestAnUndoOfAFirstDeployThatNeverArrivedInstallsNothing(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Join("away", "")
		r.must(r.Undo(r.miss("away", bundles{"web": "v1"}), api.Scope{}))
		r.Advance(time.Second)
		r.Online("away")
		r.Finish()
		require.Empty(r.t, r.Fleet("web"))
	})
}

func TestAClusterThatGoesBackWithNoUndoKeepsWhatWasAdded(t *testing.T) {
	scenario(t, canaryThenProd, func(r *rig) {
		r.Join("moved", "canary")
		r.Start(bundles{"web": "v1"})
		require.NoError(r.t, r.Abort(r.Ship(bundles{"db": "v1"}, checkIn)))
		r.Move("moved", "prod")
		r.SetValue("moved", "a1")
		r.Finish()
		require.Equal(r.t, "a1", r.Content("moved", "web")[inValue])
		require.Empty(r.t, r.history.removals)

		r.Ship(bundles{"db": absent}, checkIn)
		r.Finish()
		require.Empty(r.t, r.Fleet("db"))
	})
}

func TestACatchUpLeavesTheRemovalsThatAnUndoAsksAbout(t *testing.T) {
	scenario(t, policy{MaxRemovals: 1}, func(r *rig) {
		r.Join("away", "")
		r.Start(bundles{"web": "v1"})
		n := r.Ship(bundles{"db": "v1"}, checkIn)
		r.Offline("away")
		r.Advance(4 * checkIn)
		undo := r.must(r.Undo(n, api.Scope{}))
		r.Settle()
		r.Online("away")
		r.Settle()
		r.Expect(undo, api.RolloutAwaitingApproval, "removing 2")
		require.Len(r.t, r.Fleet("db"), 2)

		r.Finish()
		require.Empty(r.t, r.Fleet("db"))
	})
}
