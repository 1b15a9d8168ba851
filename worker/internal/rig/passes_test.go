package rig

import (
	"maps"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/api"
)

// answer is what an outsider can say. Of two, min is "and" and max is "or".
type answer int

const (
	no answer = iota
	maybe
	yes
)

func (a answer) not() answer { return yes - a }

func surely(b bool) answer {
	if b {
		return yes
	}
	return no
}

func perhaps(b bool) answer { return min(maybe, surely(b)) }

// slack is the longest that it takes from a decision of the hub to the activity that shows it.
const slack = 400 * time.Millisecond

// never is later than any moment.
var never = epoch.AddDate(100, 0, 0)

// known says whether a decision that showed at t was made in the knowledge of an event.
func known(event, t time.Time) answer {
	return max(surely(event.Before(t.Add(-slack))), perhaps(!event.After(t)))
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func earliest(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func (r *rollout) ended() time.Time {
	if !r.State.Ended() {
		return never
	}
	return r.Ended
}

// members returns a rollout's clusters in a wave.
func (h *history) members(r *rollout, wave int) []api.RolloutCluster {
	var members []api.RolloutCluster
	for _, m := range r.Clusters {
		if h.policy.index(m.Wave) == wave {
			members = append(members, m)
		}
	}
	return members
}

// memberWave returns the wave in which a rollout planned a cluster, or -1.
func (h *history) memberWave(r *rollout, cluster string) int {
	for _, m := range r.Clusters {
		if m.Name == cluster {
			return h.policy.index(m.Wave)
		}
	}
	return -1
}

// wavesOf returns the waves that a cluster may be taken to be in, by a decision that showed at t.
func (h *history) wavesOf(c *cluster, t time.Time) []int {
	var waves []int
	for _, ring := range c.ring.during(t.Add(-slack), t) {
		waves = append(waves, h.policy.index(ring))
	}
	return waves
}

// reachedAt returns the earliest moment at which a rollout may have been done with the waves before one.
func (h *history) reachedAt(r *rollout, wave int) time.Time {
	if wave == 0 {
		return r.Started
	}
	failures := 0
	for w := range wave {
		if h.failed(r, w) {
			failures++
		}
	}
	if h.policy.Partitions && failures == 1 && h.failed(r, wave-1) {
		return h.openedAt(r, wave-1)
	}
	return h.passedAt(r, wave-1)
}

// openedAt returns the earliest moment at which a rollout may start on a wave.
func (h *history) openedAt(r *rollout, wave int) time.Time {
	reached := h.reachedAt(r, wave)
	if !h.policy.waves()[wave].Approval || h.spared(r, wave) {
		return reached
	}
	for _, at := range r.approvals {
		if !at.Before(reached) {
			return at
		}
	}
	return never
}

// passedAt returns the earliest moment at which a wave may have passed its gate.
func (h *history) passedAt(r *rollout, wave int) time.Time {
	key := [2]int{r.Number, wave}
	if _, cached := h.passes[key]; !cached {
		h.passes[key] = h.findPass(r, wave)
	}
	return h.passes[key]
}

func (h *history) findPass(r *rollout, wave int) time.Time {
	opened, members, w := h.openedAt(r, wave), h.members(r, wave), h.policy.waves()[wave]
	if len(members) == 0 || len(h.policy.Waves) == 0 && !h.policy.Undo {
		return opened
	}
	if h.failed(r, wave) {
		return never
	}
	ready, last := h.ready(r, wave)
	if h.spared(r, wave) {
		return latest(opened, last)
	}
	if len(ready) == 0 {
		followed := slices.ContainsFunc(r.Clusters, func(m api.RolloutCluster) bool { return h.policy.index(m.Wave) > wave })
		if followed && !h.policy.Partitions {
			return never
		}
		return opened
	}
	at := latest(opened, last)
	if !r.overrides(api.OverrideSoak) {
		at = at.Add(w.Soak)
	}
	if !w.Check {
		return at
	}
	for _, c := range h.checks {
		if c.by == r.Number && c.passed && slices.Contains(ready, c.cluster) && !c.at.Before(at) {
			return c.at
		}
	}
	// Only a wave that needs no ready cluster passes with none left to check.
	if wave == len(h.policy.waves())-1 || r.Kind == api.KindInputs {
		if !slices.ContainsFunc(members, func(m api.RolloutCluster) bool { return m.Outcome == api.OutcomeReady }) {
			return at
		}
	}
	return never
}

// spared reports whether a wave may skip its approval, soak and checks, because it has passed all that a rollout carries.
func (h *history) spared(r *rollout, wave int) bool {
	passedBefore := func(same func(*rollout) bool) bool {
		return slices.ContainsFunc(h.rollouts[1:r.Number], func(earlier *rollout) bool {
			return earlier.gated() && same(earlier) && h.passed(earlier, wave, r.planned) != no
		})
	}
	sameCommit := func(earlier *rollout) bool {
		return earlier.carriesCommit() && maps.Equal(h.bundlesOf(earlier), h.bundlesOf(r))
	}
	if r.carriesCommit() && (r.Kind == api.KindRetry || !passedBefore(sameCommit)) {
		return false
	}
	// A retry of inputs brings none that were undone while it waited.
	if r.Kind == api.KindRetry && slices.ContainsFunc(h.rollouts[r.Number:], func(undo *rollout) bool { return undo.Kind == api.KindUndo && undo.Of == r.Of }) {
		return true
	}
	for _, m := range h.members(r, wave) {
		c := h.clusters[m.Name]
		for bundle, runs := range h.leftBy(r, c) {
			for _, in := range inputsOf(bundle)[1:] {
				q := question{history: h, cluster: c, bundle: bundle, input: in, at: r.planned}
				carries := func(x *rollout) bool { return slices.Contains(q.carried(x), runs[in]) }
				// A cluster brings its own inputs with it, when it joins or moves.
				brought := in.own() && (len(c.ring) > 1 || slices.Contains(q.joinedWith(), runs[in]))
				if carries(r) && !brought && !passedBefore(carries) {
					return false
				}
			}
		}
	}
	return true
}

// leftBy returns what a rollout gave a cluster, or else what the cluster ran when the rollout began.
func (h *history) leftBy(r *rollout, c *cluster) (set map[string]content) {
	for _, d := range h.deliveries {
		if d.cluster == c.name && (d.by == r.Number || d.at.Before(r.Started)) {
			set = d.after
		}
	}
	return set
}

// ready returns the clusters of a wave that told a rollout that they were ready, and when the last was started on.
func (h *history) ready(r *rollout, wave int) (clusters []string, last time.Time) {
	for _, d := range h.deliveries {
		if d.by == r.Number && h.memberWave(r, d.cluster) == wave && !d.settled.IsZero() && len(d.failed) == 0 && !slices.Contains(clusters, d.cluster) {
			clusters, last = append(clusters, d.cluster), latest(last, d.at)
		}
	}
	// A rollout need not ask a cluster that already reports the same set as ready.
	for _, m := range h.members(r, wave) {
		checked := slices.ContainsFunc(h.checks, func(c checked) bool { return c.by == r.Number && c.cluster == m.Name })
		if !slices.Contains(clusters, m.Name) && (checked || m.Outcome == api.OutcomeReady) {
			clusters = append(clusters, m.Name)
		}
	}
	return clusters, last
}

// failed reports whether a wave has surely failed: by a release, by a check, or in its soak.
func (h *history) failed(r *rollout, wave int) bool {
	// The last word on each cluster counts, since an activity may run twice.
	failures := map[string]time.Time{}
	for _, d := range h.deliveries {
		if d.by == r.Number && h.memberWave(r, d.cluster) == wave {
			if delete(failures, d.cluster); len(d.failed) > 0 {
				failures[d.cluster] = d.settled
			}
		}
	}
	for _, c := range h.checks {
		if c.by == r.Number && h.memberWave(r, c.cluster) == wave {
			if delete(failures, c.cluster); !c.passed {
				failures[c.cluster] = c.at
			}
		}
	}
	for _, at := range failures {
		if !h.restarted(at.Add(-slack), at.Add(slack)) {
			return true
		}
	}
	return h.failedSoak(r, wave)
}

// failedSoak reports whether a cluster reported trouble in the middle of an undisturbed soak.
func (h *history) failedSoak(r *rollout, wave int) bool {
	ready, last := h.ready(r, wave)
	from, to := last.Add(2*installTakes+slack), last.Add(h.policy.waves()[wave].Soak)
	if last.IsZero() || len(ready) < len(h.members(r, wave)) || h.restarted(r.Started, from) || r.overrides(api.OverrideSoak) {
		return false
	}
	return slices.ContainsFunc(ready, func(name string) bool {
		return slices.ContainsFunc(h.clusters[name].sick, func(sick change[bool]) bool {
			return sick.value && sick.at.After(from) && sick.at.Before(to)
		})
	})
}

func (h *history) restarted(from, to time.Time) bool {
	return slices.ContainsFunc(h.restarts, func(at time.Time) bool { return at.After(from) && at.Before(to) })
}

// leftAt returns when a rollout was first seen to be done with a wave.
func (h *history) leftAt(r *rollout, wave int) time.Time {
	at := never
	if r.State == api.RolloutSucceeded {
		at = r.Ended
	}
	for _, s := range h.starts {
		if s.by == r.Number && h.memberWave(r, s.cluster) > wave {
			at = earliest(at, s.at)
		}
	}
	if _, last := h.ready(r, wave); !last.IsZero() {
		for _, asked := range r.asked {
			if asked.After(last) {
				at = earliest(at, asked)
			}
		}
	}
	return at
}

// passed says whether a wave had passed a rollout's gate, for a decision that showed at t.
func (h *history) passed(r *rollout, wave int, t time.Time) answer {
	if h.passedAt(r, wave).After(earliest(t, r.ended().Add(slack))) {
		return no
	}
	members := h.members(r, wave)
	doubtful := len(members) == 0 && wave < len(h.policy.Waves)-1 && r.State != api.RolloutSucceeded ||
		slices.ContainsFunc(members, func(m api.RolloutCluster) bool { return m.Outcome == api.OutcomeFailed })
	return max(maybe, min(known(h.leftAt(r, wave), t), surely(!doubtful)))
}
