package rig

import (
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/api"
)

// question asks what one input of one bundle may be on a cluster, by a decision that showed at a moment.
type question struct {
	*history
	cluster *cluster
	bundle  string
	input   input
	at      time.Time
}

// allowed answers the question. It goes through the rollouts from the newest, past those that were
// undone, and collects the value of each that may apply to the cluster, until one surely does.
func (q question) allowed() []string {
	var values []string
	// A later rollout takes through its gates what an undo has left in place of a value, which the cluster may never have had.
	replaced := false
	for _, r := range slices.Backward(q.rollouts[1:]) {
		carried := q.carried(r)
		if len(carried) == 0 || r.Started.After(q.at) {
			continue
		}
		final := max(q.applies(r), perhaps(replaced))
		if final == no {
			continue
		}
		for _, value := range carried {
			undone := q.undone(r, value)
			stands := min(undone.not(), max(q.tested(r, value), perhaps(replaced)))
			replaced = replaced || undone != no && q.undoneEarlier(r)
			if stands != no {
				values = append(values, value)
			}
			final = min(final, stands)
		}
		if final == yes {
			return values
		}
	}
	switch {
	case q.input == inVersion:
		return append(values, absent)
	case q.input.own():
		return append(values, q.joinedWith()...)
	default:
		return values
	}
}

// joinedWith returns the values of its own with which the cluster may have joined.
func (q question) joinedWith() []string {
	return q.timeline(q.cluster, q.input).during(q.cluster.added(), q.joined())
}

// joined returns when the cluster last went from having nothing of the source to having something.
func (q question) joined() time.Time {
	joined := q.at
	for _, d := range q.deliveries {
		if d.cluster == q.cluster.name && !d.at.After(q.at) && (len(d.before) == 0 || len(d.after) == 0) {
			if joined = d.at; len(d.after) == 0 {
				joined = q.at
			}
		}
	}
	return joined
}

// carried returns the values that a rollout may carry. There are several if the input changed while the rollout waited for its plan.
func (q question) carried(r *rollout) []string {
	switch {
	case !r.gated():
		return nil
	case q.input != inVersion:
		return q.timeline(q.cluster, q.input).during(r.Started.Add(time.Millisecond), r.planned)
	case r.carriesCommit():
		return []string{q.bundlesOf(r)[q.bundle]}
	default:
		return nil
	}
}

func (h *history) bundlesOf(r *rollout) bundles {
	return h.rig.git.commits[h.rig.git.index(r.Commit)].bundles
}

// carriesCommit reports whether a rollout takes a commit forward, and not only inputs.
func (r *rollout) carriesCommit() bool { return r.gated() && r.Commit != "" }

// previous returns the gated rollout before r, if there is one.
func (h *history) previous(r *rollout) *rollout {
	for _, before := range slices.Backward(h.rollouts[1:r.Number]) {
		if before.gated() {
			return before
		}
	}
	return nil
}

// next returns the gated rollout after r, if there is one.
func (h *history) next(r *rollout) *rollout {
	for _, after := range h.rollouts[r.Number+1:] {
		if after.gated() {
			return after
		}
	}
	return nil
}

// applies says whether the cluster is to run what a rollout carries, unless a later one applies too.
func (q question) applies(r *rollout) answer {
	cleared, open := yes, false
	possibly := no
	for _, wave := range q.wavesOf(q.cluster, q.at) {
		passed := q.passed(r, wave, q.at)
		cleared, possibly = min(cleared, passed), max(possibly, min(maybe, passed))
		open = open || !q.openedAt(r, wave).After(q.at)
	}
	atWork := open && q.memberWave(r, q.cluster.name) >= 0 && known(r.ended(), q.at) != yes
	applies := max(cleared, possibly, perhaps(atWork), q.holds(r), q.retried(r))
	// A cluster's own inputs follow no wave that it was not in, and no rollout from before it joined.
	// An undo may keep one that has moved at what it had in its old wave.
	if q.input.own() && (q.moved(r) || r.Started.Before(q.joined())) || q.moved(r) && q.undoneSince(r) {
		return min(maybe, applies)
	}
	return applies
}

func (q question) moved(r *rollout) bool { return q.cluster.ring.changed(r.Started, q.at) }

// received reports whether a rollout had delivered to the cluster.
func (q question) received(r *rollout) bool {
	return slices.ContainsFunc(q.deliveries, func(d *delivery) bool {
		return d.by == r.Number && d.cluster == q.cluster.name && !d.at.After(q.at)
	})
}

// acknowledged reports whether the cluster had also told the hub so.
func (q question) acknowledged(r *rollout) bool {
	return slices.ContainsFunc(q.deliveries, func(d *delivery) bool {
		return d.by == r.Number && d.cluster == q.cluster.name && (d.at.Equal(q.at) || d.reported && d.at.Before(q.at))
	})
}

// missed reports whether a rollout came to the cluster, and could not deliver.
func (q question) missed(r *rollout) bool {
	return !q.acknowledged(r) && slices.ContainsFunc(r.Clusters, func(m api.RolloutCluster) bool {
		return m.Name == q.cluster.name && (m.Outcome == api.OutcomeStopped || m.Outcome == api.OutcomeOffline || m.Outcome == api.OutcomeRunning)
	})
}

// holds says whether the cluster keeps what a rollout gave it, whether or not its wave passed.
func (q question) holds(r *rollout) answer {
	if !q.received(r) && !q.redelivered(r) {
		// A cluster that moves to another wave keeps the inputs that it has caught up to.
		before := q
		before.at = q.at.Add(-time.Nanosecond)
		return perhaps(q.input == inSecret && q.moved(r) && slices.Contains(q.carried(r), before.runs()))
	}
	holds := max(maybe, surely(q.acknowledged(r) && !q.moved(r)))
	for _, later := range q.rollouts[r.Number+1:] {
		switch {
		case later.Started.After(q.at):
		case later.gated() && q.missed(later):
			// The cluster then goes to what its wave is cleared for.
			holds = maybe
		case later.Kind == api.KindUndo && later.Of > r.Number && !q.received(q.rollouts[later.Of]) && q.applies(q.rollouts[later.Of]) != no:
			// One that caught up to the undone rollout goes to what its wave was cleared for.
			holds = maybe
		case later.Kind == api.KindUndo && later.Of > r.Number && r.State == api.RolloutSuperseded:
			// An undo goes back past a rollout that was superseded before it passed.
			holds = maybe
			if q.next(r) == q.rollouts[later.Of] && q.inForce(later) == yes && !later.narrowed() && q.received(q.next(r)) && !q.lifts(later) &&
				!q.moved(r) && !q.undoneAgain(r) && !q.stoppedByUndo(r) {
				return no
			}
		}
	}
	return holds
}

// redelivered reports whether another rollout delivered to the cluster while r was at work on it.
func (q question) redelivered(r *rollout) bool {
	wave := q.memberWave(r, q.cluster.name)
	return wave >= 0 && slices.ContainsFunc(q.deliveries, func(d *delivery) bool {
		return d.cluster == q.cluster.name && !d.at.After(q.at) && d.at.After(q.openedAt(r, wave)) && d.at.Before(r.ended().Add(slack))
	})
}

// retried says whether a narrowed retry may have given the cluster a rollout that had reached it.
func (q question) retried(r *rollout) answer {
	wave := q.memberWave(r, q.cluster.name)
	return perhaps(wave >= 0 && q.openedAt(r, wave).Before(r.ended()) && slices.ContainsFunc(q.rollouts[r.Number:], func(retry *rollout) bool {
		return retry.Kind == api.KindRetry && retry.narrowed() && retry.Of == r.Number && !retry.Started.After(q.at) && q.inScope(retry) != no
	}))
}

// tested says whether the waves ahead of the cluster's have passed a value that all clusters share.
// A rollout may spare a wave that it does not change, and an earlier rollout must then have passed it.
func (q question) tested(r *rollout, value string) answer {
	if q.input.own() || q.received(r) && q.moved(r) {
		return yes
	}
	for wave := range slices.Min(q.wavesOf(q.cluster, q.at)) {
		passed := func(earlier *rollout) bool {
			return slices.Contains(q.carried(earlier), value) && q.passed(earlier, wave, q.at) != no && (earlier.carriesCommit() || len(q.members(earlier, wave)) > 0)
		}
		if q.spared(r, wave) && !q.policy.Partitions && !slices.ContainsFunc(q.rollouts[1:r.Number], passed) && q.runsIn(wave, r.planned, value) {
			return no
		}
	}
	return yes
}

// runsIn reports whether a cluster of a wave had been given the value at a moment.
func (q question) runsIn(wave int, t time.Time, value string) bool {
	return slices.ContainsFunc(q.deliveries, func(d *delivery) bool {
		return d.at.Before(t) && d.after[q.bundle][q.input] == value && q.policy.index(q.clusters[d.cluster].ring.at(t)) == wave
	})
}
