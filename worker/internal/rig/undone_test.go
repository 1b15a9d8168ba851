package rig

import (
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/api"
)

// undone says whether an undo keeps a value of r from the cluster.
func (q question) undone(r *rollout, value string) answer {
	undone := no
	for _, undo := range q.rollouts[1:] {
		if undo.Kind != api.KindUndo || undo.Of > r.Number || slices.Contains(q.policy.Exempt, q.bundle) {
			continue
		}
		of := q.rollouts[undo.Of]
		if same := q.same(of, r, value); same != no {
			undone = max(undone, min(same, q.inForce(undo), q.takesBack(undo, value), q.lifted(undo, r, value).not()))
		}
	}
	return undone
}

// undoneEarlier reports whether a rollout before r has been undone.
func (q question) undoneEarlier(r *rollout) bool {
	return slices.ContainsFunc(q.rollouts[1:], func(undo *rollout) bool {
		return undo.Kind == api.KindUndo && undo.Of < r.Number && !undo.Started.After(q.at)
	})
}

// undoneSince reports whether a rollout after r has been undone.
func (q question) undoneSince(r *rollout) bool {
	return slices.ContainsFunc(q.rollouts[r.Number:], func(undo *rollout) bool { return undo.Kind == api.KindUndo && undo.Of > r.Number })
}

// same says whether r's value is the one that an earlier rollout carried, with no real change in between.
func (q question) same(earlier, r *rollout, value string) answer {
	carried := q.carried(earlier)
	if !slices.Contains(carried, value) {
		return no
	}
	same := max(maybe, surely(len(carried) == 1))
	if q.input != inVersion {
		// A commit that changes the bundle may bring its undone inputs back too. So may a change of another that was undone with it.
		other := slices.ContainsFunc(inputsOf(q.bundle)[1:], func(in input) bool {
			values := q.timeline(q.cluster, in)
			return in != q.input && values.changed(epoch, earlier.planned) && values.changed(earlier.Started, r.planned)
		})
		return min(same, max(maybe, surely(!q.commitChanges(earlier, r) && !other)))
	}
	for _, between := range q.rollouts[earlier.Number+1 : r.Number+1] {
		if between.carriesCommit() && q.bundlesOf(between)[q.bundle] != q.bundlesOf(earlier)[q.bundle] {
			return no
		}
	}
	// The hub may have seen a commit of which it made no plan.
	return min(same, max(maybe, surely(!q.commitChanges(earlier, r))))
}

// commitChanges reports whether a commit that the hub may have seen between two rollouts changes the bundle.
func (q question) commitChanges(earlier, r *rollout) bool {
	git := q.rig.git
	from, to := git.index(q.commitOf(earlier)), git.index(r.Commit)
	if !r.carriesCommit() {
		to = len(git.commits) - 1
	}
	return slices.ContainsFunc(git.commits[from:max(from, to+1)], func(c commit) bool {
		return c.bundles[q.bundle] != git.commits[from].bundles[q.bundle]
	})
}

// commitOf returns the commit of a gated rollout, or of the last one before it that had one.
func (h *history) commitOf(r *rollout) string {
	for ; r != nil; r = h.previous(r) {
		if r.carriesCommit() {
			return r.Commit
		}
	}
	return h.rig.git.commits[0].hash
}

// inForce says whether an undo had taken effect.
func (q question) inForce(undo *rollout) answer {
	if undo.BadInput {
		return no
	}
	if undo.State == api.RolloutAborted {
		return perhaps(!undo.Started.After(q.at))
	}
	return max(surely(q.received(undo)), known(undo.ended(), q.at), perhaps(!undo.Started.After(q.at)))
}

// inScope says whether an undo or a retry is of the cluster and the bundle.
func (q question) inScope(r *rollout) answer {
	s := r.scope
	if len(s.Clusters) > 0 && !slices.Contains(s.Clusters, q.cluster.name) || len(s.Bundles) > 0 && !slices.Contains(s.Bundles, q.bundle) {
		return no
	}
	if !s.Failed {
		return yes
	}
	return perhaps(q.troubled(q.cluster, q.rollouts[r.Of].Started))
}

// troubled reports whether anything has failed on a cluster since a moment.
func (h *history) troubled(c *cluster, since time.Time) bool {
	return slices.Contains(c.sick.during(since, never), true) ||
		slices.ContainsFunc(h.checks, func(k checked) bool { return k.cluster == c.name && !k.passed && k.at.After(since) }) ||
		slices.ContainsFunc(h.rollouts[1:], func(r *rollout) bool {
			return r.ended().After(since) && slices.ContainsFunc(r.Clusters, func(m api.RolloutCluster) bool { return m.Name == c.name && m.Outcome == api.OutcomeFailed })
		}) ||
		slices.ContainsFunc(h.deliveries, func(d *delivery) bool { return d.cluster == c.name && len(d.failed) > 0 && d.at.After(since) })
}

// takesBack says whether an undo is of the value on this cluster. It surely is if the cluster got the
// value from the rollout that is undone, or if the undo is whole and no earlier rollout had the value.
func (q question) takesBack(undo *rollout, value string) answer {
	of, then := q.rollouts[undo.Of], q
	then.at = undo.Started
	got := then.received(of) || then.applies(of) == yes && then.runs() == value
	// An earlier undo may have kept the value out of that rollout, and a later one have brought it.
	keptOut := then.received(of) && q.leftBy(of, q.cluster)[q.bundle][q.input] != value
	beyond := then.beyond(undo)
	introduced := !undo.narrowed() || beyond == yes
	for before := q.previous(of); before != nil; before = q.previous(before) {
		if carried := q.carried(before); len(carried) > 0 {
			introduced = introduced && !slices.Contains(carried, value)
			break
		}
	}
	// An input that no bundle read, or that had no value before, is not something that the rollout changed.
	read := q.input == inVersion || q.previous(of) != nil && q.rig.git.commits[q.rig.git.index(q.commitOf(of))].bundles[q.bundle] != absent
	return min(max(q.inScope(undo), beyond), max(maybe, surely(read && !keptOut && (got || introduced))))
}

// beyond says whether a narrowed undo also keeps its bundle from the cluster. It does if it is of a
// wave that had not passed, and the rollout that it undoes never reached the cluster.
func (q question) beyond(undo *rollout) answer {
	of, s := q.rollouts[undo.Of], undo.scope
	if q.received(of) || len(s.Bundles) > 0 && !slices.Contains(s.Bundles, q.bundle) {
		return no
	}
	passed := func(c *cluster) answer { return q.passed(of, q.wavesOf(c, latest(q.at, c.added()))[0], undo.Started) }
	beyond := perhaps(s.Failed)
	for _, name := range s.Clusters {
		unpassed := min(passed(q.clusters[name]).not(), passed(q.cluster).not())
		settled := !q.missed(of) && q.cluster.added().Before(of.Started) && len(q.clusters[name].ring) == 1 && len(q.cluster.ring) == 1
		beyond = max(beyond, min(unpassed, max(maybe, surely(settled))), perhaps(!settled))
	}
	return beyond
}

// runs returns the value that the cluster had last been given.
func (q question) runs() string {
	value := absent
	for _, d := range q.deliveries {
		if d.cluster == q.cluster.name && !d.at.After(q.at) {
			value = d.after[q.bundle][q.input]
		}
	}
	return value
}

// lifts reports whether a person has done anything since an undo that may lift it.
func (q question) lifts(undo *rollout) bool {
	return slices.ContainsFunc(q.rollouts[undo.Number:], func(r *rollout) bool {
		return (r.Kind == api.KindRetry || r.Kind == api.KindDeploy) && !r.Started.After(q.at)
	})
}

// lifted says whether a retry or a deploy has lifted an undo, for what r carries.
func (q question) lifted(undo, r *rollout, value string) answer {
	lifted := no
	for _, again := range q.rollouts[undo.Number+1:] {
		if again.Started.After(q.at) || again.Kind != api.KindRetry && again.Kind != api.KindDeploy {
			continue
		}
		meant := again.Of == undo.Of || again.Kind == api.KindDeploy && q.input == inVersion && q.seenBefore(again)
		switch {
		case again.narrowed():
			lifted = max(lifted, min(q.inScope(again), max(maybe, surely(meant && q.received(again) && again.State == api.RolloutSucceeded))))
		case again.Number <= r.Number:
			lifted = max(lifted, maybe, surely(meant && again.gated() && (again == r || again.State == api.RolloutSucceeded) && !q.undoneAgain(again)))
		case again.gated() && (!slices.Contains(q.carried(again), value) || !q.undoneAgain(again)):
			// What it carries may be undone too, by the undo of a rollout after r.
			later := !slices.Contains(q.carried(again), value)
			last := !slices.ContainsFunc(q.rollouts[again.Number:], func(x *rollout) bool { return x.Kind == api.KindUndo })
			lifted = max(lifted, min(q.applies(again), max(maybe, surely(meant && later && last && again.carriesCommit()))))
		}
	}
	return lifted
}

func (h *history) seenBefore(r *rollout) bool {
	return slices.ContainsFunc(h.rollouts[1:r.Number], func(before *rollout) bool { return before.Commit == r.Commit && before.gated() })
}

func (h *history) undoneAgain(r *rollout) bool {
	return slices.ContainsFunc(h.rollouts[r.Number:], func(undo *rollout) bool {
		return undo.Kind == api.KindUndo && undo.Of == r.Number && !undo.BadInput
	})
}

// stoppedByUndo reports whether an undo ended a rollout, so that no newer version took it over. One that is then refused does too.
func (h *history) stoppedByUndo(r *rollout) bool {
	return slices.ContainsFunc(h.rollouts[r.Number:], func(undo *rollout) bool {
		return undo.Kind == api.KindUndo && undo.Of == r.Number && r.Step == "superseded by "+undo.Name()
	})
}
