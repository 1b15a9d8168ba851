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
