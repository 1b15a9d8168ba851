package rig

import (
	"cmp"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/prune"
)

// These verbs are what happens to a hub, where those of verbs_test.go are what people ask of it.

// Unjudged stops the checking of the rules, for a scenario that has something for which they do not allow.
func (r *rig) Unjudged() { r.history.unjudged = true }

// Quirks sets how an agent misbehaves.
func (r *rig) Quirks(name string, q quirks) {
	r.step("%s has the quirks %+v", name, q)
	r.Unjudged()
	r.agents[name].quirks = q
	r.agents[name].checkIn()
}

// RunAhead has a cluster report a generation that the hub never issued, as after a restore. It returns that generation.
// Unless the set is given, it is one that the hub does not know either.
func (r *rig) RunAhead(name string, set digest.Digest) int64 {
	r.step("%s runs ahead", name)
	r.Unjudged()
	a := r.agents[name]
	a.generation, a.set = time.Now().UnixMilli(), cmp.Or(set, "unknown")
	a.checkIn()
	return a.generation
}

// Silence keeps checkHost or hookHost from answering.
func (r *rig) Silence(host string, silent bool) {
	r.step("%s is silent: %t", host, silent)
	r.silent[host] = silent
}

// GitTakes sets how long a fetch takes.
func (r *rig) GitTakes(d time.Duration) {
	r.step("a fetch takes %s", d)
	r.git.slow = d
}

// Offline cuts a cluster's link to the hub.
func (r *rig) Offline(name string) {
	r.step("%s goes offline", name)
	r.agents[name].setOnline(false)
}

func (r *rig) Online(name string) {
	r.step("%s comes online", name)
	r.agents[name].setOnline(true)
	r.agents[name].checkIn()
}

// Sicken makes all releases of an online cluster unhealthy, or healthy again.
func (r *rig) Sicken(name string, sick bool) {
	r.step("%s is sick: %t", name, sick)
	a := r.agents[name]
	a.sick = sick
	require.True(r.t, a.checkIn(), "%s must be online", name)
	r.history.clusters[name].sick.set(sick)
}

// FailChecks makes a cluster's checks fail, or pass again.
func (r *rig) FailChecks(name string, fail bool) {
	r.step("the checks of %s fail: %t", name, fail)
	r.failing[name] = fail
}

func (r *rig) GitDown(down bool) {
	r.step("Git is down: %t", down)
	r.git.setDown(down)
}

// TemporalDown makes the hub's calls to Temporal fail. Workflows run on.
func (r *rig) TemporalDown(down bool) {
	r.step("Temporal is down: %t", down)
	r.temporal.setDown(down)
}

// Restart terminates the source's workflow, which the hub starts again. Every other time, from the first, Temporal loses the rollouts too.
func (r *rig) Restart() {
	r.step("terminate the source's workflow")
	r.history.restarts = append(r.history.restarts, time.Now())
	if w := r.temporal.find(sourceWorkflow); w != nil {
		r.temporal.terminate(w)
	}
	for _, w := range r.temporal.all() {
		if len(r.history.restarts)%2 == 1 && w.parent != nil && w.parent.id == sourceWorkflow && strings.HasPrefix(w.id, "rollout/") {
			r.temporal.terminate(w)
		}
	}
}

// Prune prunes all that ended more than a moment ago.
func (r *rig) Prune() {
	r.step("prune")
	pruner := prune.Pruner{Store: r.store, Before: time.Now().Add(-checkIn), Rest: func() {}}
	require.NoError(r.t, pruner.Prune(r.ctx))
}

// Cancel cancels a workflow that is running, as a person can in Temporal's UI.
func (r *rig) Cancel(id string) {
	r.step("cancel %s", id)
	w := r.temporal.find(id)
	w.post(func() { w.cancel() })
}

// Terminate terminates a workflow that is running.
func (r *rig) Terminate(id string) {
	r.step("terminate %s", id)
	r.temporal.terminate(r.temporal.find(id))
}
