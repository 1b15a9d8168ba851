package rig

import (
	"cmp"
	"slices"

	"github.com/slipway-cd/slipway/internal/protocol/api"
)

// judgeRemoval checks that each release was uninstalled for a reason, and within the limits or with approval.
func (h *history) judgeRemoval(done *removal) {
	by, c := h.rollouts[done.by], h.clusters[done.cluster]
	approved := func(r *rollout) bool { return len(r.approvals) > 0 }
	for _, bundle := range done.bundles {
		q := question{history: h, cluster: c, bundle: bundle, input: inVersion, at: done.at}
		removers, undos := q.removers(), q.undos()
		switch {
		case len(removers)+len(undos) == 0:
			h.broken(ruleRemovals, "%s uninstalled %s from %s at %s, and no commit that passed its gates removes it", by, bundle, c.name, stamp(done.at))
		case len(removers) == 0 && slices.Contains(done.adopted, bundle):
			h.broken(ruleUndo, "%s uninstalled %s from %s, which ran there before Slipway adopted it", by, bundle, c.name)
		case approved(by), slices.ContainsFunc(undos, q.unproven), slices.ContainsFunc(h.rollouts[1:by.Number], q.allowedRemoval):
		default:
			done.counted++
		}
	}
	total := 0
	for _, other := range h.removals {
		if other.by == done.by {
			total += other.counted
		}
	}
	if total > cmp.Or(h.policy.MaxRemovals, 20) || 100*done.counted > cmp.Or(h.policy.MaxPercent, 50)*done.of {
		h.broken(ruleRemovals, "%s uninstalled %v of the %d releases on %s, %d in all, with no approval", by, done.bundles, done.of, c.name, total)
	}
}

// allowedRemoval reports whether an earlier rollout had the removal in its plan, and was approved, or got past its last wave with no need to be.
func (q question) allowedRemoval(r *rollout) bool {
	planned := slices.ContainsFunc(r.Removals, func(x api.Removal) bool { return x.Cluster == q.cluster.name && x.Bundle == q.bundle })
	return planned && (len(r.approvals) > 0 || r.gated() && !q.reachedAt(r, len(q.policy.waves())).After(r.ended().Add(slack)))
}

// removers returns the rollouts that may have passed their last gate with a commit that had dropped the bundle.
func (q question) removers() []*rollout {
	var removers []*rollout
	had := false
	for _, r := range q.rollouts[1:] {
		if !r.carriesCommit() {
			continue
		}
		has := q.bundlesOf(r)[q.bundle] != absent
		had = had || has
		if had && !has && !q.reachedAt(r, len(q.policy.waves())).After(q.at) {
			removers = append(removers, r)
		}
	}
	return removers
}

// undos returns the undos that may have taken the bundle from the cluster.
func (q question) undos() []*rollout {
	return slices.DeleteFunc(slices.Clone(q.rollouts[1:]), func(undo *rollout) bool {
		return undo.Kind != api.KindUndo || undo.Started.After(q.at) || max(q.inScope(undo), q.beyond(undo)) == no
	})
}

// unproven reports whether an undo is of a rollout that may not have passed its gate on the cluster.
func (q question) unproven(undo *rollout) bool {
	of := q.rollouts[undo.Of]
	return q.moved(of) || q.troubled(q.cluster, of.Started) || q.passed(of, q.wavesOf(q.cluster, q.at)[0], undo.Started) != yes
}
