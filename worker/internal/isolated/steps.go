package isolated

import (
	"cmp"
	"slices"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/spec/policy"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// step is what becomes of one release on one cluster.
type step struct {
	action rollout.Action
	// before is zero for an install, and after for a removal.
	before, after revision.Outcome
	// brokenBefore is set if the bundle fails in the current commit too, so that the proposed one is not to blame.
	brokenBefore bool
}

// steps compares what the two commits give one cluster.
func (c Commits) steps(before, after []revision.Outcome) []step {
	var steps []step
	for _, now := range after {
		s := step{after: now}
		sameBundle := func(was revision.Outcome) bool { return was.Bundle == now.Bundle || was.Dir == now.Dir }
		failed := slices.ContainsFunc(before, func(was revision.Outcome) bool { return sameBundle(was) && was.Problem != nil })
		i := slices.IndexFunc(before, func(was revision.Outcome) bool {
			return was.Problem == nil && was.Assignment.Release == now.Assignment.Release
		})
		switch {
		case now.Empty && (failed || !slices.ContainsFunc(before, sameBundle)):
			continue
		case now.Problem != nil:
			s.action, s.brokenBefore = rollout.Broken, failed
		case i < 0:
			s.action = rollout.Install
		case before[i].Assignment.Digest == now.Assignment.Digest && before[i].Bundle == now.Bundle && c.Current.Locked(now.Bundle) == c.Proposed.Locked(now.Bundle):
			s.action = rollout.Unchanged
		default:
			s.action, s.before = rollout.Upgrade, before[i]
		}
		steps = append(steps, s)
	}
	for _, was := range before {
		// The releases of a bundle that is broken stay as they are.
		stays := func(now revision.Outcome) bool {
			return now.Assignment.Release == was.Assignment.Release || (now.Problem != nil && (now.Bundle == was.Bundle || now.Dir == was.Dir))
		}
		if was.Problem == nil && !slices.ContainsFunc(after, stays) {
			steps = append(steps, step{action: rollout.Remove, before: was})
		}
	}
	return steps
}

// judged breaks a step that the source's policies would refuse.
func (s step) judged(rules policy.Rules, c target.Cluster) step {
	if s.action != rollout.Install && s.action != rollout.Upgrade {
		return s
	}
	if err := cmp.Or(rules.CheckCluster(c), rules.CheckAssignment(s.after.Assignment)); err != nil {
		s.action, s.after.Problem = rollout.Broken, new(problem.From(err))
	}
	return s
}
