package plan

import (
	"slices"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// maxPasses bounds how many rollouts in a row can be undone with catch-ups
// still knowing where to go.
const maxPasses = 20

// Origin names a revision by the rollout that first carried it.
type Origin struct {
	Rollout  int           `json:"rollout"`
	Revision digest.Digest `json:"revision"`
	Commit   string        `json:"commit,omitempty"`
	// Fetched is in Unix milliseconds, and so comparable with generations.
	Fetched int64 `json:"fetched"`
}

// For returns the origin under another rollout's number.
func (o Origin) For(rollout int) Origin {
	o.Rollout = rollout
	return o
}

// Pass says which clusters a revision has been cleared for. It is stored.
type Pass struct {
	Origin
	// Targets are the criteria of the waves that passed their gates.
	Targets []target.Target `json:"targets,omitempty"`
	// Complete means that the last gate is passed: every cluster is cleared, and so are removals.
	Complete bool `json:"complete,omitempty"`
}

// Passes are a source's, newest first.
type Passes []Pass

// For returns the last revision that passed the cluster's wave.
func (passes Passes) For(cluster target.Cluster) (Pass, bool) {
	for _, p := range passes {
		if p.Complete || target.Any(p.Targets, cluster) {
			return p, true
		}
	}
	return Pass{}, false
}

// With puts p in the place of its rollout's earlier pass. However many
// rollouts fail, the newest complete pass is never dropped.
func (passes Passes) With(p Pass) Passes {
	all := append(passes.Without(p.Rollout), p)
	slices.SortFunc(all, func(a, b Pass) int { return b.Rollout - a.Rollout })
	if len(all) <= maxPasses {
		return all
	}
	if i := slices.IndexFunc(all, func(p Pass) bool { return p.Complete }); i >= maxPasses {
		return append(all[:maxPasses], all[i])
	}
	return all[:maxPasses]
}

// Withdrawn reports whether a revision that was cleared no longer is. The zero Origin names none.
func (passes Passes) Withdrawn(o Origin) bool {
	return o.Rollout != 0 && !slices.ContainsFunc(passes, func(p Pass) bool { return p.Rollout == o.Rollout })
}

// Without drops a rollout's pass.
func (passes Passes) Without(rollout int) Passes {
	return slices.DeleteFunc(slices.Clone(passes), func(p Pass) bool { return p.Rollout == rollout })
}

// Full reports whether older passes may have been dropped for want of room.
func (passes Passes) Full() bool { return len(passes) >= maxPasses }

// CompleteBefore returns the newest rollout before this one that passed every gate, or zero.
func (passes Passes) CompleteBefore(rollout int) int {
	if i := slices.IndexFunc(passes, func(p Pass) bool { return p.Complete && p.Rollout < rollout }); i >= 0 {
		return passes[i].Rollout
	}
	return 0
}

// Reachable drops the passes that no catch-up can come to, given that no rollout before this one can be undone.
func (passes Passes) Reachable(rollout int) Passes {
	last := passes.CompleteBefore(rollout)
	return slices.DeleteFunc(slices.Clone(passes), func(p Pass) bool { return p.Rollout < last })
}
