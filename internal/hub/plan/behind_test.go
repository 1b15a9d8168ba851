package plan_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/hub/plan"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

func TestBehind(t *testing.T) {
	now := time.UnixMilli(1000)
	type facts struct {
		plan.Standing
		reported plan.Reported
		pass     plan.Pass
		version  int64
	}
	for _, tc := range []struct {
		name   string
		change func(*facts)
		want   plan.Need
	}{
		{"in place", func(*facts) {}, plan.NeedNothing},
		{"unhealthy, which is the agent's to mend", func(f *facts) { f.reported.Ready = false }, plan.NeedNothing},
		{"a newer revision passed", func(f *facts) { f.pass.Rollout++ }, plan.NeedPlan},
		{"relabelled", func(f *facts) { f.version++ }, plan.NeedPlan},
		{"relabelled, with nothing cleared", func(f *facts) { f.version, f.pass = 2, plan.Pass{} }, plan.NeedNothing},
		{"left on a halted revision", func(f *facts) { f.Origin.Rollout++ }, plan.NeedNothing},
		{"a delivery was lost", func(f *facts) { f.reported.Generation-- }, plan.NeedDelivery},
		{"staged values were deleted", func(f *facts) { f.reported.Set = "" }, plan.NeedDelivery},
		{"rebuilt", func(f *facts) { f.reported = plan.Reported{} }, plan.NeedDelivery},
		{"rebuilt, with nothing to have", func(f *facts) { f.reported, f.Empty = plan.Reported{}, true }, plan.NeedNothing},
		{"backing off", func(f *facts) { f.reported.Set, f.RetryAt = "", now.Add(time.Second) }, plan.NeedNothing},
		{"a new revision does not back off", func(f *facts) { f.pass.Rollout, f.RetryAt = 9, now.Add(time.Second) }, plan.NeedPlan},
		{"an undo was lost", func(f *facts) { f.reported.Generation, f.Pinned = 1, true }, plan.NeedRedelivery},
		{"removals are due", func(f *facts) { f.Retiring = true }, plan.NeedDelivery},
		{"removals wait for the last gate", func(f *facts) { f.Retiring, f.pass.Complete = true, false }, plan.NeedNothing},
		{"removals of a halted revision", func(f *facts) { f.Retiring, f.Origin.Rollout = true, 6 }, plan.NeedNothing},
		{"removals wait for health", func(f *facts) { f.Retiring, f.reported.Ready = true, false }, plan.NeedNothing},
		{"removals were declined", func(f *facts) { f.Retiring, f.Declined = true, true }, plan.NeedNothing},
		{"the hub was restored", func(f *facts) { f.reported.Generation = 900 }, plan.NeedFetch},
		{"restored and relabelled", func(f *facts) { f.reported.Generation, f.version = 900, 2 }, plan.NeedFetch},
		{"restored to an undo, and fetched since", func(f *facts) { f.reported.Generation, f.Pinned, f.pass.Fetched = 900, true, 950 }, plan.NeedPlan},
		{"restored, and fetched since", func(f *facts) { f.reported.Generation, f.pass.Rollout, f.pass.Fetched = 900, 6, 950 }, plan.NeedPlan},
	} {
		t.Run(tc.name, func(t *testing.T) {
			origin := plan.Origin{Rollout: 5, Fetched: 400}
			f := facts{
				Standing: plan.Standing{Generation: 500, Set: "s", Origin: origin, ClusterVersion: 1},
				reported: plan.Reported{Generation: 500, Set: "s", Ready: true},
				pass:     plan.Pass{Origin: origin, Complete: true},
				version:  1,
			}
			tc.change(&f)
			assert.Equal(t, tc.want, plan.Behind(f.Standing, f.reported, f.pass, f.version, now))
		})
	}
}

func TestAClusterGetsTheLastRevisionThatPassedItsWave(t *testing.T) {
	canary := []target.Target{{Criteria: target.Criteria{ClusterName: "canary"}}}
	passes := plan.Passes{}.With(plan.Pass{Origin: plan.Origin{Rollout: 1}, Complete: true})
	for n := 2; n <= 50; n++ {
		passes = passes.With(plan.Pass{Origin: plan.Origin{Rollout: n}, Targets: canary})
	}
	rolloutFor := func(p plan.Passes, name string) int {
		pass, _ := p.For(target.Cluster{Name: name})
		return pass.Rollout
	}
	assert.Equal(t, 50, rolloutFor(passes, "canary"))
	assert.Equal(t, 1, rolloutFor(passes, "production"), "however many halt, the last complete one is kept")
	assert.Equal(t, 49, rolloutFor(passes.Without(50), "canary"))
	assert.Zero(t, rolloutFor(passes.Without(1), "production"))
	assert.Less(t, len(passes), 25)
}

func TestGenerationsOnlyRise(t *testing.T) {
	now := time.UnixMilli(100)
	assert.EqualValues(t, 100, plan.NextGeneration(7, 7, now))
	assert.EqualValues(t, 201, plan.NextGeneration(200, 7, now), "the clock went back")
	assert.EqualValues(t, 301, plan.NextGeneration(200, 300, now), "and the store was restored")
}

func TestBackoffDoublesUpToALimit(t *testing.T) {
	for failures, want := range map[int]time.Duration{1: time.Second, 2: 2 * time.Second, 4: 8 * time.Second, 7: time.Minute, 1000: time.Minute} {
		assert.Equal(t, want, plan.Backoff(time.Second, failures))
	}
}
