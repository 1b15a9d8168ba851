package rig

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/api"
)

// rule is one of the rules of rollouts.
type rule int

const (
	ruleGates rule = iota + 1
	ruleCatchUp
	ruleVerdicts
	ruleUndo
	ruleRemovals
	ruleStaysUndone
	ruleNoChange
	ruleStatus
	ruleConverges
)

var ruleTexts = map[rule]string{
	ruleGates:       "no cluster gets a change before the waves ahead of it have passed, without its approval, or outside its window",
	ruleCatchUp:     "a catch-up delivers only what the cluster's own wave is cleared for",
	ruleVerdicts:    "a wave that passed is never judged again, and one that failed is never cleared",
	ruleUndo:        "an undo takes back what that rollout changed, and nothing else",
	ruleRemovals:    "a release is uninstalled only by a removal that is within the limits or approved",
	ruleStaysUndone: "what was undone stays so until a person or a real change says otherwise",
	ruleNoChange:    "what changes no assignment starts nothing, and disturbs nothing",
	ruleStatus:      "status names the commit that really runs, and counts every release that should run",
	ruleConverges:   "left alone, with every gate open, the fleet converges",
}

// broken ends the scenario.
func (h *history) broken(r rule, format string, args ...any) {
	h.rig.t.Fatalf("rule %d is broken: %s\n(%s)", r, fmt.Sprintf(format, args...), ruleTexts[r])
}

// judge checks all that has happened since it was last called. Nothing else may be running.
func (h *history) judge() {
	planned, ended := h.observe()
	if h.unjudged {
		return
	}
	h.passes = map[[2]int]time.Time{}
	for _, r := range planned {
		h.judgePlan(r)
	}
	for ; h.judged.starts < len(h.starts); h.judged.starts++ {
		h.judgeStart(h.starts[h.judged.starts])
	}
	for ; h.judged.checks < len(h.checks); h.judged.checks++ {
		c := h.checks[h.judged.checks]
		h.judgeReturn(h.rollouts[c.by], c.cluster, c.at)
	}
	for ; h.judged.deliveries < len(h.deliveries); h.judged.deliveries++ {
		h.judgeDelivery(h.deliveries[h.judged.deliveries])
	}
	for ; h.judged.removals < len(h.removals); h.judged.removals++ {
		h.judgeRemoval(h.removals[h.judged.removals])
	}
	for _, r := range ended {
		if r.Kind == api.KindUndo && r.BadInput {
			h.judgeRefusal(r)
		}
		if r.gated() && r.State == api.RolloutSucceeded && h.reachedAt(r, len(h.policy.waves())).After(r.Ended.Add(time.Millisecond)) {
			h.broken(ruleVerdicts, "%s succeeded, and not all its waves had passed", r)
		}
	}
	h.judgeStatus()
}

// judgeRefusal checks that a source's first undo is not refused while a cluster in scope runs a version that the newest rollout brought.
func (h *history) judgeRefusal(undo *rollout) {
	of := h.rollouts[undo.Of]
	if !of.carriesCommit() || h.next(of) != nil || h.undoneBefore(undo.Number) {
		return
	}
	for _, c := range h.clusters {
		for bundle, version := range h.bundlesOf(of) {
			q := question{history: h, cluster: c, bundle: bundle, input: inVersion, at: undo.Started}
			older := slices.ContainsFunc(h.rollouts[1:of.Number], func(r *rollout) bool { return slices.Contains(q.carried(r), version) })
			if q.inScope(undo) == yes && q.runs() == version && !older && !q.moved(of) && !slices.Contains(h.policy.Exempt, bundle) {
				h.broken(ruleUndo, "%s found nothing to take back, and %s runs %s of %s", undo, c.name, version, bundle)
			}
		}
	}
}

// judgePlan checks that a rollout has a reason, and that a commit's has all clusters, each in its own wave.
func (h *history) judgePlan(r *rollout) {
	if !r.gated() {
		return
	}
	for name, c := range h.clusters {
		wave := h.memberWave(r, name)
		inWave := slices.ContainsFunc(c.ring.during(r.Started, r.planned), func(ring string) bool { return h.policy.index(ring) == wave })
		// An undo may leave a cluster with nothing to run.
		due := r.Kind != api.KindInputs && r.carriesCommit() && c.added().Before(r.Started) && !h.undoneBefore(len(h.rollouts))
		if !inWave && (wave >= 0 || due) {
			h.broken(ruleGates, "%s does not have %s in its wave", r, name)
		}
	}
	before := h.previous(r)
	if r.Kind == api.KindInputs && r.carriesCommit() && !h.tookOver(r) {
		h.broken(ruleGates, "%s resumes the commit of a rollout that had stopped", r)
	}
	if before == nil || r.Kind == api.KindRetry || h.differs(before, r) {
		return
	}
	if r.Kind == api.KindDeploy && before.planned.After(r.Started) {
		return // It takes on the new settings of a deploy that is still fetching.
	}
	switch {
	case r.Kind == api.KindInputs || r.Kind == api.KindFollow && !r.byHand:
		h.broken(ruleNoChange, "%s carries the same as %s", r, before)
	case before.State == api.RolloutSuperseded && before.carriesCommit() && !h.undoneBefore(len(h.rollouts)):
		h.broken(ruleNoChange, "%s carries the same as %s, and superseded it", r, before)
	}
}

// tookOver reports whether a rollout superseded one of the same commit, or of an earlier one.
func (h *history) tookOver(r *rollout) bool {
	return slices.ContainsFunc(h.rollouts[1:r.Number], func(older *rollout) bool {
		return older.Commit != "" && (older.Commit < r.Commit || maps.Equal(h.bundlesOf(older), h.bundlesOf(r))) &&
			older.State == api.RolloutSuperseded && !older.Ended.Before(r.Started.Add(-time.Millisecond))
	})
}

// differs reports whether anything that a bundle reads may have changed between two rollouts.
func (h *history) differs(before, r *rollout) bool {
	from := before.Started.Add(time.Millisecond)
	for _, c := range h.clusters {
		if c.value.changed(from, r.planned) || c.label.changed(from, r.planned) {
			return true
		}
	}
	// The commit of a rollout that ended with no plan is news too.
	unplanned := slices.ContainsFunc(h.rollouts[before.Number+1:r.Number], func(x *rollout) bool {
		return x.planned.IsZero() && x.Commit != "" && x.SameAs == 0 && x.State == api.RolloutSuperseded
	})
	if h.secret.changed(from, r.planned) || unplanned {
		return true
	}
	git := h.rig.git
	// A later commit lets go of an undone bundle, and so of the inputs that were undone with it.
	if r.Kind == api.KindInputs && before.carriesCommit() && h.undoneAgain(before) {
		return slices.ContainsFunc(git.commits[git.index(before.Commit):], func(c commit) bool { return !maps.Equal(c.bundles, h.bundlesOf(before)) })
	}
	return r.Kind != api.KindInputs && r.carriesCommit() && slices.ContainsFunc(git.commits[git.index(h.commitOf(before)):git.index(r.Commit)+1], func(c commit) bool {
		return !maps.Equal(c.bundles, h.bundlesOf(r))
	})
}

// judgeStart checks that a rollout starts on a cluster only through an open gate, and while nothing is paused.
func (h *history) judgeStart(s start) {
	r, c := h.rollouts[s.by], h.clusters[s.cluster]
	throughout := func(paused timeline[bool]) bool {
		return paused.at(s.at.Add(-slack)) && !paused.changed(s.at.Add(-slack), s.at)
	}
	// A person may resume one rollout of a paused source.
	resumedSince := h.sourcePaused.at(r.resumed) && !h.sourcePaused.changed(r.resumed, s.at)
	switch {
	case h.begun(s):
	case throughout(r.paused), throughout(c.paused), throughout(h.sourcePaused) && r.Kind != api.KindUndo && !resumedSince:
		h.broken(ruleGates, "%s started on %s at %s in spite of a pause", r, c.name, stamp(s.at))
	case known(r.ended(), s.at) == yes:
		h.broken(ruleGates, "%s started on %s at %s, after its end", r, c.name, stamp(s.at))
	case r.gated() && h.openedAt(r, h.memberWave(r, c.name)).After(s.at):
		h.broken(ruleGates, "%s started on %s at %s, before its gate was open", r, c.name, stamp(s.at))
	}
	h.judgeReturn(r, s.cluster, s.at)
}

// begun reports whether the same rollout had started on the cluster before. Work that has begun is finished.
func (h *history) begun(s start) bool {
	return slices.ContainsFunc(h.starts, func(earlier start) bool {
		return earlier.by == s.by && earlier.cluster == s.cluster && earlier.Set == s.Set && earlier.at.Before(s.at)
	})
}

// judgeReturn checks that a rollout does not come back to a wave that it has left.
func (h *history) judgeReturn(r *rollout, cluster string, at time.Time) {
	if r.gated() && known(h.leftAt(r, h.memberWave(r, cluster)), at) == yes {
		h.broken(ruleVerdicts, "%s came back to %s at %s", r, cluster, stamp(at))
	}
}

// bundleNames returns every bundle that any commit has had.
func (h *history) bundleNames() []string {
	all := bundles{}
	for _, c := range h.rig.git.commits {
		maps.Copy(all, c.bundles)
	}
	return slices.Sorted(maps.Keys(all))
}

// stray returns an input of a set that has a value which is not allowed, if there is one.
func (h *history) stray(c *cluster, set map[string]content, at time.Time) (_ question, value string, found bool) {
	for _, bundle := range h.bundleNames() {
		for _, in := range inputsOf(bundle) {
			q := question{history: h, cluster: c, bundle: bundle, input: in, at: at}
			if (in == inVersion || set[bundle] != nil) && !slices.Contains(q.allowed(), set[bundle][in]) {
				return q, set[bundle][in], true
			}
		}
	}
	return question{}, "", false
}

func (h *history) judgeDelivery(d *delivery) {
	r, c := h.rollouts[d.by], h.clusters[d.cluster]
	decided := d.at
	if r.Kind == api.KindCatchUp && h.undoneBefore(r.Number) && h.policy.closed(h.wavesOf(c, d.at)[0], d.at) {
		// Outside its window, a cluster gets what an undo recorded for it, and nothing newer. A generation tells when that was.
		decided = time.UnixMilli(d.Generation)
	}
	if q, value, found := h.stray(c, d.after, decided); found && (r.gated() || r.Kind == api.KindCatchUp || !q.behind(r)) {
		h.broken(q.blame(r, value), "%s gave %s the %s %q of %s at %s, and only %q is allowed", r, c.name, q.input, value, q.bundle, stamp(d.at), q.allowed())
	}
	for bundle, after := range d.after {
		q := question{history: h, cluster: c, bundle: bundle, input: inVersion, at: d.at}
		if d.before[bundle] != nil && q.goesBack(d.before[bundle][inVersion], after[inVersion]) && !slices.Contains(d.Undone, bundle) {
			h.broken(ruleUndo, "%s did not tell %s that %s is undone, so its agent may delete objects that it had adopted", r, c.name, bundle)
		}
	}
	closed := !slices.ContainsFunc(append(h.wavesOf(c, d.at), h.memberWave(r, c.name)), func(wave int) bool {
		return wave >= 0 && (!h.policy.closed(wave, d.at) || !h.policy.closed(wave, d.at.Add(-slack)))
	})
	// An undo may be delivered by a catch-up, and a catch-up may finish what began while the window was open.
	goesBack := !r.gated() && slices.ContainsFunc(h.rollouts[1:r.Number+1], func(u *rollout) bool { return u.Kind == api.KindUndo || u.narrowed() })
	begun := slices.ContainsFunc(h.starts, func(s start) bool { return s.cluster == c.name && s.Set == d.Set && s.at.Before(d.at) })
	if closed && !goesBack && !begun && !r.overrides(api.OverrideWindow) && describe(d.before) != describe(d.after) {
		h.broken(ruleGates, "%s changed %s at %s, outside its window", r, c.name, stamp(d.at))
	}
}

// behind reports whether the cluster has yet to catch up to a rollout after the one that an undo or a narrowed retry is of.
// Those two leave that to the catch-up.
func (q question) behind(by *rollout) bool {
	return slices.ContainsFunc(q.rollouts[by.Of+1:], func(r *rollout) bool {
		since := slices.ContainsFunc(q.deliveries, func(d *delivery) bool {
			return d.cluster == q.cluster.name && d.at.After(r.Started) && d.at.Before(q.at) && (d.by == r.Number || q.rollouts[d.by].Kind == api.KindCatchUp)
		})
		return r.gated() && !since && q.passed(r, q.wavesOf(q.cluster, q.at)[0], q.at) == yes
	})
}

// goesBack reports whether an undo is surely why the cluster goes from one value to another.
func (q question) goesBack(from, to string) bool {
	for _, r := range slices.Backward(q.rollouts[1:]) {
		if carried := q.carried(r); slices.Contains(carried, to) {
			return false
		} else if slices.Contains(carried, from) && q.undone(r, from) == yes && q.received(r) && !q.moved(r) {
			return true
		}
	}
	return false
}

// blame names the rule that keeps a value from a cluster.
func (q question) blame(by *rollout, value string) rule {
	if by.Kind == api.KindUndo {
		return ruleUndo
	}
	for _, r := range slices.Backward(q.rollouts[1:]) {
		switch {
		case !slices.Contains(q.carried(r), value):
		case q.undone(r, value) == yes:
			return ruleStaysUndone
		case q.failed(r, q.wavesOf(q.cluster, q.at)[0]):
			return ruleVerdicts
		}
	}
	if by.Kind == api.KindCatchUp {
		return ruleCatchUp
	}
	return ruleGates
}
