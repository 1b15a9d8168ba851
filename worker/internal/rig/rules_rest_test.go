package rig

import (
	"fmt"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/api"
)

// unsettled says how a fleet in which all rollouts have ended differs from what it should be, if it does.
func (h *history) unsettled() string {
	var newest *rollout
	stopped := false
	for _, r := range h.rollouts[1:] {
		if r.gated() {
			newest, stopped = r, false
		}
		stopped = stopped || r.State == api.RolloutAborted || r.State == api.RolloutFailed && (!r.planned.IsZero() || r.BadInput) || r.Kind == api.KindUndo
	}
	if newest != nil && !stopped && newest.State != api.RolloutSucceeded && !h.gaveWayToAnEmptyPlan(newest) {
		return fmt.Sprintf("%s was superseded by nothing", newest)
	}
	for name, c := range h.clusters {
		a := h.rig.agents[name]
		if q, value, found := h.stray(c, a.assigned(), time.Now()); found {
			return fmt.Sprintf("%s is left with the %s %q of %s, and should have one of %q", name, q.input, value, q.bundle, q.allowed())
		}
		if skipped := h.skipped(c, a); skipped != "" {
			return skipped
		}
		if newest != nil && !stopped && newest.carriesCommit() {
			if left := h.leftOver(a, newest); left != "" {
				return left
			}
		}
	}
	return ""
}

// gaveWayToAnEmptyPlan reports whether a rollout was superseded by one that concerns no cluster, and so never counts as planned.
func (h *history) gaveWayToAnEmptyPlan(r *rollout) bool {
	return slices.ContainsFunc(h.rollouts[r.Number+1:], func(later *rollout) bool {
		return r.Step == "superseded by "+later.Name() && later.State == api.RolloutSucceeded && len(later.Clusters) == 0
	})
}

// skipped names a newest version or input that a cluster lacks, though nothing stopped or undid it.
func (h *history) skipped(c *cluster, a *agent) string {
	for _, bundle := range h.bundleNames() {
		for _, in := range inputsOf(bundle) {
			q := question{history: h, cluster: c, bundle: bundle, input: in, at: time.Now()}
			want := h.rig.git.head().bundles[bundle]
			if in != inVersion {
				want = h.timeline(c, in).now()
			}
			running := a.assigned()[bundle]
			if running[in] != want && (in == inVersion || running != nil) && !q.withheld(want) {
				return fmt.Sprintf("%s never got the %s %q of %s", c.name, in, want, bundle)
			}
		}
	}
	return ""
}

// withheld reports whether a value may have been undone, or its last rollout did not get it through.
func (q question) withheld(value string) bool {
	for _, r := range slices.Backward(q.rollouts[1:]) {
		// A plan is refused if undos have left a wave with nothing to run.
		refused := r.BadInput && r.Kind != api.KindUndo && !r.narrowed() && q.undoneBefore(r.Number)
		if refused || r.planned.IsZero() && r.State == api.RolloutAborted {
			return true
		}
		if carried := q.carried(r); len(carried) > 0 {
			stopped := q.passed(r, q.wavesOf(q.cluster, q.at)[0], q.at) != yes
			if !slices.Contains(carried, value) {
				// A commit that reverts what was undone starts nothing.
				return stopped && q.undone(r, carried[0]) != no
			}
			return stopped || q.undone(r, value) != no
		}
	}
	return false
}

// leftOver names a release that still runs on a healthy cluster, after the success of a commit that does not have it.
func (h *history) leftOver(a *agent, newest *rollout) string {
	left := ""
	for bundle, running := range a.releases {
		if running.assigned && !a.healthy(running) {
			return ""
		}
		if !running.assigned && running.created != 0 && h.bundlesOf(newest)[bundle] == absent && !h.policy.Partitions {
			left = fmt.Sprintf("%s was never uninstalled from %s", bundle, a.name)
		}
	}
	return left
}
