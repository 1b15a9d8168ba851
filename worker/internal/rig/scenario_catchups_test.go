package rig

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

func TestAClusterThatWasOfflineGoesStraightToTheLastVersion(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Join("away", "")
		r.Start(bundles{"web": "v1"})
		r.Offline("away")
		r.Advance(4 * checkIn)
		r.Ship(bundles{"web": "v2"}, checkIn)
		last := r.Ship(bundles{"web": "v3"}, checkIn)
		r.Online("away")
		r.Settle()
		require.Equal(r.t, "v3", r.Runs("away", "web"))
		require.Equal(r.t, last+1, r.Newest(), "one catch-up is enough")
	})
}

func TestACatchUpGoesRoundNoGate(t *testing.T) {
	scenario(t, canaryThenProd, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		r.Ship(bundles{"web": "v2"}, checkIn)
		r.Join("new-canary", "canary")
		r.Join("new-prod", "prod")
		r.Settle()
		require.Equal(r.t, map[string]string{"canary": "v2", "new-canary": "v2", "prod": "v1", "new-prod": "v1"}, r.Fleet("web"))
		r.Finish()
		require.Equal(r.t, "v2", r.Runs("new-prod", "web"))
	})
}

// A catch-up is planned by the sweep, and waits for its turn while Temporal is down.
func TestACatchUpHeedsWhatHappensAfterItsSweep(t *testing.T) {
	for name, tc := range map[string]struct {
		meanwhile func(*rig)
		want      string
	}{
		"an undo":  {func(r *rig) { r.must(r.Undo(2, api.Scope{})) }, "v1"},
		"a freeze": {func(r *rig) { r.Advance(time.Until(epoch.Add(time.Minute))) }, absent},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, policy{Freeze: span{time.Minute, time.Hour}}, func(r *rig) {
				r.Start(bundles{"web": "v1"})
				r.Ship(bundles{"web": "v2"}, checkIn)
				r.TemporalDown(true)
				r.Join("late", "")
				r.Advance(time.Second)
				require.Equal(r.t, api.KindCatchUp, r.Rollout(3).Kind)
				tc.meanwhile(r)
				r.TemporalDown(false)
				r.Advance(3 * checkIn)
				require.Equal(r.t, tc.want, r.Runs("late", "web"))
			})
		})
	}
}

func TestACatchUpThatWaitsToAdoptHoldsNoNewerVersion(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		r.Join("late", "")
		r.Quirks("late", quirks{Adopts: "web"})
		r.Settle()
		r.Expect(2, api.RolloutAwaitingApproval, "changing objects that Fleet installed")

		r.Quirks("late", quirks{})
		r.Ship(bundles{"web": "v2"}, checkIn)
		require.Equal(r.t, "v2", r.Runs("late", "web"))
		r.Expect(2, api.RolloutSuperseded, "")
	})
}

func TestAFailedDeliveryIsTriedAgainLessAndLessOften(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		r.Join("late", "")
		r.Quirks("late", quirks{Refuses: wire.ReasonAPIError})
		r.Advance(24 * checkIn)
		require.InDelta(r.t, 5, r.Newest()-1, 1)

		r.Quirks("late", quirks{})
		r.Advance(20 * checkIn)
		require.Equal(r.t, "v1", r.Runs("late", "web"))
	})
}

func TestARestoredHubChangesNothingUntilItHasFetchedAfresh(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.spec.Follow = false
		r.Start(bundles{"web": "v1"})
		old := r.Ship(bundles{"web": "v2"}, checkIn)
		generation := r.RunAhead("prod", "")
		r.SetValue("prod", "a1")
		r.Settle()
		r.must(r.Undo(old, api.Scope{}))
		r.Settle()
		require.Equal(r.t, generation, r.agents["prod"].generation)

		r.Ship(bundles{"web": "v3"}, checkIn)
		require.Equal(r.t, "v3", r.Runs("prod", "web"))
	})
}

func TestARestoredHubAdoptsAClusterThatRunsWhatItFetches(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		generation := r.RunAhead("prod", r.agents["prod"].set)
		r.Settle()
		require.Greater(r.t, r.agents["prod"].generation, generation)
	})
}

// The set that the hub has lost may be a rollback of the very commit that it fetches.
func TestOnlyAPersonReplacesASetThatARestoredHubHasLost(t *testing.T) {
	for name, tc := range map[string]struct{ pushed, away bool }{
		"no commit since the backup":                     {},
		"a commit since the backup":                      {pushed: true},
		"a commit that passes while the cluster is away": {pushed: true, away: true},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, policy{}, func(r *rig) {
				r.Join("other", "")
				r.Start(bundles{"web": "v1"})
				if tc.away {
					r.Offline("prod")
					r.Advance(4 * checkIn)
				}
				generation := r.RunAhead("prod", "")
				if tc.pushed {
					r.Commit(bundles{"web": "v2"})
					r.Advance(4 * checkIn)
				}
				r.Online("prod")
				r.Advance(5 * time.Minute)
				rollouts := r.Newest()
				r.Advance(10 * time.Minute)
				require.Equal(r.t, generation, r.agents["prod"].generation)
				require.Equal(r.t, rollouts, r.Newest(), "the hub keeps trying")

				r.must(r.Sync())
				r.Settle()
				require.Greater(r.t, r.agents["prod"].generation, generation)
			})
		})
	}
}

func TestAClusterThatIsAheadCanLeave(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.spec.Follow = false
		r.Start(bundles{"web": "v1"})
		r.RunAhead("prod", "")
		require.NoError(r.t, r.call(api.RemoveCluster, "", api.Remove{Uninstall: true}, nil, "prod"))
		r.Settle()
		require.Empty(r.t, r.Fleet("web"))
		require.Empty(r.t, r.Status().Clusters)
	})
}
