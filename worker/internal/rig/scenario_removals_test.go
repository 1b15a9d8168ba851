package rig

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
)

var (
	threeBundles = bundles{"web": "v1", "db": "v1", "cache": "v1"}
	// dropTwo is beyond the default limit of half of a cluster's releases.
	dropTwo = bundles{"web": "v2", "db": absent, "cache": absent}
)

func TestRemovalsOfARolloutThatHaltedWaitForAWholeRetry(t *testing.T) {
	scenario(t, canaryThenProd, func(r *rig) {
		r.Start(threeBundles)
		halted := r.Ship(bundles{"db": absent}, checkIn)
		require.NoError(r.t, r.Abort(halted))
		r.must(r.Retry(halted, api.Scope{Bundles: []string{"web", "db"}}))
		r.Settle()
		require.Len(r.t, r.Fleet("db"), 2)

		r.must(r.Retry(halted, api.Scope{}))
		r.Finish()
		require.Empty(r.t, r.Fleet("db"))
	})
}

func TestLargeRemovalsWaitForOneApprovalThatCoversOfflineClusters(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Join("away", "")
		r.Start(threeBundles)
		r.Offline("away")
		n := r.Ship(dropTwo, 4*checkIn)
		require.Equal(r.t, "v1", r.Runs("prod", "web"), "it asks before it changes anything")
		require.NoError(r.t, r.Approve(n))
		r.Settle()
		r.Online("away")
		r.Settle()
		require.Empty(r.t, r.Fleet("db"))
	})
}

func TestAClusterThatMovesToALaterWaveLosesNothingWhileTheRolloutWaits(t *testing.T) {
	scenario(t, canaryThenProd, func(r *rig) {
		r.Join("moved", "canary")
		r.Start(bundles{"web": "v1"})
		r.Ship(bundles{"web": "v2", "db": "v1"}, checkIn)
		r.Move("moved", "prod")
		r.Settle()
		require.Equal(r.t, "v1", r.Runs("moved", "web"))
		r.Finish()
		require.Equal(r.t, "v2", r.Runs("moved", "web"))
		require.Empty(r.t, r.history.removals)
	})
}

func TestACatchUpAsksAboutItsRemovalsLastAndHoldsNoNewerVersion(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Join("away", "")
		r.Start(bundles{"web": "v1"})
		n := r.Ship(bundles{"web": "v2", "db": "v1", "cache": "v1"}, checkIn)
		r.Offline("away")
		undo := r.must(r.Undo(n, api.Scope{Clusters: []string{"away"}}))
		r.Advance(0)
		require.NoError(r.t, r.Pause(undo, true))
		r.Advance(4 * checkIn)
		require.NoError(r.t, r.Abort(undo))
		r.Online("away")
		r.Settle()
		catchUp := r.Newest()
		r.Expect(catchUp, api.RolloutAwaitingApproval, "removing 2")
		require.Equal(r.t, "v1", r.Runs("away", "web"))

		r.must(r.Retry(n, api.Scope{}))
		r.Settle()
		r.Expect(catchUp, api.RolloutSuperseded, "")
		require.Equal(r.t, "v2", r.Runs("away", "web"))
		require.Empty(r.t, r.history.removals)
	})
}

func TestAnAbortTakesBackTheApprovalOfTheRemovalsThatAreLeft(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Start(threeBundles)
		n := r.Ship(dropTwo, checkIn)
		r.Quirks("prod", quirks{Slow: checkIn})
		require.NoError(r.t, r.Approve(n))
		r.Advance(checkIn / 2)
		require.NoError(r.t, r.Abort(n))
		r.Settle()
		require.Equal(r.t, n, r.Newest())
		require.Len(r.t, r.Fleet("db"), 1)

		next := r.Ship(bundles{"web": "v3"}, checkIn)
		require.NoError(r.t, r.Approve(next))
		r.Settle()
		require.Empty(r.t, r.Fleet("db"))
	})
}

func TestABrokenBundleHoldsRemovalsAndStartsNoCatchUps(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Start(threeBundles)
		r.Unjudged()
		n := r.Ship(bundles{"web": unplannable, "db": absent, "cache": "v2"}, 12*checkIn)
		require.Equal(r.t, 1, r.Rollout(n).Changes.Broken)
		require.Equal(r.t, n, r.Newest())
		r.must(r.Retry(n, api.Scope{Bundles: []string{"cache"}}))
		r.Settle()
		require.Equal(r.t, []string{"v1", "v1", "v2"}, []string{r.Runs("prod", "web"), r.Runs("prod", "db"), r.Runs("prod", "cache")})

		r.Ship(bundles{"web": "v2"}, checkIn)
		require.Empty(r.t, r.Fleet("db"))
	})
}

func TestAnUndoUninstallsOnlyWhatItsRolloutInstalled(t *testing.T) {
	scenario(t, policy{MaxPercent: 100}, func(r *rig) {
		r.Join("adopted", "", "db")
		r.Start(bundles{"web": "v1"})
		r.must(r.Undo(r.Ship(bundles{"web": "v2", "db": "v1"}, checkIn), api.Scope{}))
		r.Settle()
		require.Equal(r.t, map[string]string{"adopted": "v1", "prod": "v1"}, r.Fleet("web"))
		require.Equal(r.t, map[string]string{"adopted": "v1"}, r.Fleet("db"))
	})
}

func TestASourcesRemovalUninstallsOnlyIfAsked(t *testing.T) {
	for uninstall, left := range map[bool]int{false: 2, true: 0} {
		scenario(t, policy{}, func(r *rig) {
			r.Join("away", "")
			r.Start(bundles{"web": "v1"})
			r.Offline("away")
			r.must(r.RemoveSource(uninstall))
			r.Settle()
			r.Online("away")
			r.Settle()
			require.Len(r.t, r.Fleet("web"), left)
			require.Empty(r.t, r.agents["away"].assigned())
		})
	}
}

func TestRemovingAReleaseThatMayHoldDataWaits(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Start(bundles{"web": "v1", "cache": "v1", "db": "v1"})
		r.Quirks("prod", quirks{Stateful: "db"})
		r.Expect(r.Ship(bundles{"cache": absent}, 2*checkIn), api.RolloutSucceeded, "")

		waiting := r.Ship(bundles{"db": absent}, 2*checkIn)
		r.Expect(waiting, api.RolloutAwaitingApproval, "removing db from prod, where it may hold data")
		require.Equal(r.t, "v1", r.Runs("prod", "db"))
		require.NoError(r.t, r.Approve(waiting))
		r.Settle()
		require.Equal(r.t, absent, r.Runs("prod", "db"))
	})
}
