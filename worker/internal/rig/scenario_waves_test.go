package rig

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// soakingCanary soaks for a minute and is checked, before production.
var soakingCanary = policy{Waves: []wave{{Name: "canary", Soak: time.Minute, Check: true}, {Name: "prod"}}}

func TestAGateThatFailsKeepsTheNextWaveShut(t *testing.T) {
	const failedOne = "1 of 1 cluster failed, and maxFailed is 0"
	for name, tc := range map[string]struct {
		before, inSoak func(*rig)
		why            string
	}{
		"a release fails":         {before: func(r *rig) { r.Sicken("canary", true) }, why: failedOne},
		"it sickens for a moment": {inSoak: func(r *rig) { r.Sicken("canary", true); r.Sicken("canary", false) }, why: failedOne},
		"a check fails":           {before: func(r *rig) { r.FailChecks("canary", true) }, why: failedOne},
		"the canary is offline":   {before: func(r *rig) { r.Offline("canary") }, why: "0 of 1 cluster ready, 1 offline, and minReady is 1"},
		"values are never staged": {before: func(r *rig) { r.Quirks("canary", quirks{Forgets: 99}) }, why: failedOne},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, soakingCanary, func(r *rig) {
				r.Start(bundles{"web": "v1", "db": "v1"})
				if tc.before != nil {
					tc.before(r)
				}
				n := r.Ship(bundles{"web": "v2", "db": absent}, 20*time.Second)
				if tc.inSoak != nil {
					tc.inSoak(r)
				}
				r.Settle()
				r.Expect(n, api.RolloutFailed, "wave canary failed its gate: "+tc.why)
				require.Equal(r.t, "v1", r.Runs("prod", "web"))
				require.Len(r.t, r.Fleet("db"), 2)
			})
		})
	}
}

func TestFailuresWithinAWave(t *testing.T) {
	for name, tc := range map[string]struct {
		waves   []wave
		started int
		state   api.RolloutState
		step    string
	}{
		"beyond the limit they stop it": {[]wave{{Name: "all", MaxConcurrent: 1, MaxFailed: 1}}, 3, api.RolloutFailed, "2 of 5 clusters failed, and maxFailed is 1"},
		"within it they are tolerated":  {[]wave{{Name: "all", MaxConcurrent: 1, MaxFailed: 2}}, 5, api.RolloutSucceeded, "3 of 5 clusters ready, 2 failed"},
		"with no gate they stop nobody": {nil, 5, api.RolloutFailed, "3 of 5 clusters ready, 2 failed"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, policy{Waves: tc.waves}, func(r *rig) {
				r.Unjudged()
				for i := range 5 {
					r.Join(fmt.Sprint("k", i), "all")
				}
				n := r.Ship(bundles{"web": "v1!k0", "db": "v1!k2"}, checkIn)
				r.Expect(n, tc.state, tc.step)
				require.Len(r.t, r.Starts(n), tc.started)
			})
		})
	}
}

func TestASecondFailedPartitionStopsTheRollout(t *testing.T) {
	scenario(t, policy{Waves: []wave{{Name: "a"}, {Name: "b"}, {Name: "c"}}, Partitions: true}, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		r.Expect(r.Ship(bundles{"web": "v2!"}, checkIn), api.RolloutFailed, "wave b failed its gate")
		require.Equal(r.t, map[string]string{"a": "v2!", "b": "v2!", "c": "v1"}, r.Fleet("web"))
	})
}

func TestAGateWaitsUntilEachClusterHasRecoveredOnce(t *testing.T) {
	scenario(t, soakingCanary, func(r *rig) {
		r.Join("other", "canary")
		r.Start(bundles{"web": "v1"})
		n := r.Ship(bundles{"web": "v2"}, checkIn)
		r.Quirks("canary", quirks{Recovering: true})
		r.Advance(3 * time.Minute)
		require.Equal(r.t, "v1", r.Runs("prod", "web"))

		r.Quirks("other", quirks{Recovering: true})
		r.Quirks("canary", quirks{})
		r.Advance(checkIn)
		r.Expect(n, api.RolloutSucceeded, "3 of 3 clusters ready")
	})
}

func TestAGateDoesNotWaitForEver(t *testing.T) {
	scenario(t, soakingCanary, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		n := r.Ship(bundles{"web": "v2"}, checkIn)
		r.Quirks("canary", quirks{Recovering: true})
		r.Advance(12 * time.Minute)
		r.Expect(n, api.RolloutFailed, "1 of 1 cluster failed")
	})
}

func TestChecksHaveTheTimeToFail(t *testing.T) {
	scenario(t, canaryThenProd, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		r.spec.Rollout.Waves[0].Checks[0].Timeout = duration.Duration(5 * time.Minute)
		r.Silence(checkHost, true)
		n := r.Ship(bundles{"web": "v2"}, 16*time.Minute)
		r.Expect(n, api.RolloutFailed, "wave canary failed its gate")
		require.Equal(r.t, wire.ReasonCheckFailed, r.Rollout(n).Causes[0].Reason)
	})
}

func TestOfflineClustersHoldNothingUp(t *testing.T) {
	scenario(t, policy{Waves: []wave{{Name: "all", MaxConcurrent: 1}}}, func(r *rig) {
		r.Join("away", "all")
		r.Join("back", "all")
		r.Start(bundles{"web": "v1"})
		r.Offline("away")
		r.Offline("back")
		r.Advance(4 * checkIn)
		n := r.Ship(bundles{"web": "v2"}, time.Second)
		r.Online("back")
		r.Advance(checkIn)
		r.Expect(n, api.RolloutSucceeded, "2 of 3 clusters ready, 1 offline")
	})
}

func TestARolloutThatReachedNobodyFailsAndIsCaughtUpTo(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		r.Offline("prod")
		r.Expect(r.Ship(bundles{"web": "v2"}, 5*checkIn), api.RolloutFailed, "0 of 1 cluster ready, 1 offline")
		r.Online("prod")
		r.Settle()
		require.Equal(r.t, "v2", r.Runs("prod", "web"))
	})
}

func TestAnAgentThatGivesNoProperAccountFails(t *testing.T) {
	long := strings.Repeat("x", 100_000)
	for name, tc := range map[string]struct {
		quirks quirks
		reason wire.Reason
	}{
		"it takes no work":         {quirks{Deaf: true}, wire.ReasonHubError},
		"it leaves a release out":  {quirks{Says: &wire.Result{Ready: 1}}, wire.ReasonUnaccounted},
		"it says a great deal too": {quirks{Says: &wire.Result{Ready: 1, Failed: []wire.Failure{{Bundle: long, Reason: wire.Reason(long)}}}}, wire.Reason(long)},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, policy{}, func(r *rig) {
				r.Join("good", "")
				r.Join("odd", "")
				r.Quirks("odd", tc.quirks)
				n := r.Ship(bundles{"web": "v1", "db": "v1"}, 90*time.Second)
				r.Expect(n, api.RolloutFailed, "1 of 2 clusters ready, 1 failed")
				require.Equal(r.t, tc.reason, r.Rollout(n).Causes[0].Reason)
				require.Less(r.t, len(r.temporal.failure(rolloutWorkflow+"1").Error()), 1000)
			})
		})
	}
}

func TestValuesThatWentMissingAreStagedAgain(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Join("prod", "")
		r.Quirks("prod", quirks{Forgets: 1})
		n := r.Ship(bundles{"web": "v1"}, checkIn)
		r.Expect(n, api.RolloutSucceeded, "1 of 1 cluster ready")
		require.Len(r.t, r.Starts(n)["prod"], 2)
	})
}

func TestALargeWaveRunsInBatchesWithinItsLimit(t *testing.T) {
	const clusters = 130
	for name, limit := range map[string]int{"limited": 110, "all at once": clusters} {
		t.Run(name, func(t *testing.T) {
			scenario(t, policy{Waves: []wave{{Name: "all", MaxConcurrent: limit}}}, func(r *rig) {
				for i := range clusters {
					r.Join(fmt.Sprint("k", i), "all")
					r.Quirks(fmt.Sprint("k", i), quirks{Slow: 2 * time.Second})
				}
				n := r.Ship(bundles{"cache": "v1"}, 2*time.Second)
				require.Len(r.t, r.Starts(n), limit)
				batches := slices.DeleteFunc(r.temporal.all(), func(w *run) bool { return !strings.Contains(w.id, "/batch/") })
				require.Len(r.t, batches, 2)

				r.Advance(checkIn)
				r.Expect(n, api.RolloutSucceeded, "130 of 130 clusters ready")
			})
		})
	}
}

func TestASecretThatFailedWithACommitGoesNoFurtherWithOtherInputs(t *testing.T) {
	scenario(t, policy{Waves: []wave{{Name: "canary", Soak: checkIn}, {Name: "prod"}}}, func(r *rig) {
		r.Start(bundles{"web": "v1", "db": "v1"})
		r.SetSecret("untested")
		r.Ship(bundles{"web": "v2!"}, checkIn)
		r.SetValue("prod", "a1")
		r.Settle()
		require.Equal(r.t, "secret-1", r.Content("prod", "db")[inSecret])
	})
}
