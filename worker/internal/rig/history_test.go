package rig

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// history is all that an outsider can know of a scenario: what people did,
// what agents and checks were asked, and what the API showed.
type history struct {
	rig    *rig
	policy policy
	// unjudged means that the rules are not checked.
	unjudged bool

	secret   timeline[string]
	clusters map[string]*cluster
	// sourcePaused and restarts are what people did to the source and its workflow.
	sourcePaused timeline[bool]
	restarts     []time.Time
	// rollouts holds each under its number. The first is nil.
	rollouts []*rollout

	// mu guards what activities add.
	mu         sync.Mutex
	starts     []start
	deliveries []*delivery
	removals   []*removal
	checks     []checked
	// passes remembers passedAt, by rollout and wave, until more has happened.
	passes map[[2]int]time.Time
	// judged counts the events of each kind that the rules have seen.
	judged struct{ starts, deliveries, removals, checks int }
}

func newHistory(r *rig, p policy) *history {
	return &history{rig: r, policy: p, clusters: map[string]*cluster{}, rollouts: []*rollout{nil}}
}

// cluster is what people did to one.
type cluster struct {
	name               string
	ring, value, label timeline[string]
	// note is a label and a template value that no bundle reads.
	note         timeline[string]
	paused, sick timeline[bool]
}

func (c *cluster) added() time.Time { return c.ring[0].at }

// timeline is the values that something has had, oldest first. Before the first it has the zero value.
type timeline[T comparable] []change[T]

type change[T any] struct {
	at    time.Time
	value T
}

func (l *timeline[T]) set(value T) {
	if len(*l) == 0 || l.now() != value {
		*l = append(*l, change[T]{time.Now(), value})
	}
}

func (l timeline[T]) now() T { return l.at(time.Now()) }

func (l timeline[T]) at(t time.Time) (value T) {
	for _, c := range l {
		if !c.at.After(t) {
			value = c.value
		}
	}
	return value
}

// during returns the values that were set and in force at some moment between two.
func (l timeline[T]) during(from, to time.Time) []T {
	var values []T
	for i, c := range l {
		if !c.at.After(to) && (i == len(l)-1 || l[i+1].at.After(from)) {
			values = append(values, c.value)
		}
	}
	return values
}

func (l timeline[T]) changed(from, to time.Time) bool { return len(l.during(from, to)) > 1 }

// timeline returns that of an input which is not in Git.
func (h *history) timeline(c *cluster, in input) timeline[string] {
	return map[input]timeline[string]{inValue: c.value, inLabel: c.label, inSecret: h.secret}[in]
}

// rollout is a rollout as the API last showed it, and what people did to it.
type rollout struct {
	api.Rollout
	// planned is when it was first seen to have a plan.
	planned time.Time
	// byHand means that a person asked for this very rollout.
	byHand bool
	// scope narrows an undo or a retry.
	scope api.Scope
	// approvals has one moment for each gate that a person meant to open.
	approvals []time.Time
	// approved is the last request that opened a gate.
	approved api.Approve
	paused   timeline[bool]
	// resumed is when a person last resumed it.
	resumed time.Time
	// asked holds the moments at which it was seen to wait for approval.
	asked []time.Time
}

func (r *rollout) overrides(o api.Override) bool {
	return slices.ContainsFunc(r.Approvals, func(a api.Approval) bool { return slices.Contains(a.Override, o) })
}

func (r *rollout) narrowed() bool {
	return len(r.scope.Clusters)+len(r.scope.Bundles) > 0 || r.scope.Failed
}

// gated reports whether the rollout has a plan that takes something forward through the waves.
func (r *rollout) gated() bool {
	forward := []api.RolloutKind{api.KindDeploy, api.KindFollow, api.KindRetry, api.KindInputs}
	return !r.planned.IsZero() && slices.Contains(forward, r.Kind) && !r.narrowed()
}

func (r *rollout) String() string { return fmt.Sprintf("%s (%s)", r.Name(), r.Kind) }

// start is a rollout's start on a cluster.
type start struct {
	at      time.Time
	by      int
	cluster string
	wire.Delivery
}

// delivery is a set that an agent made current.
type delivery struct {
	start
	// before and after are by bundle.
	before, after map[string]content
	// reported means that the agent could tell the hub at once.
	reported bool
	// settled is when the agent gave its result, if it did.
	settled time.Time
	failed  []string
}

// removal is some releases that an agent uninstalled.
type removal struct {
	at      time.Time
	by      int
	cluster string
	// adopted names those of bundles that ran before Slipway came.
	bundles, adopted []string
	// of counts the releases that the cluster had.
	of int
	// counted is how many of bundles count against the limits. The rules work it out.
	counted int
}

type checked struct {
	at      time.Time
	by      int
	cluster string
	passed  bool
}

// rollout returns the number of the rollout whose workflow scheduled the task.
func (t *task) rollout() int {
	number, _, _ := strings.Cut(strings.TrimPrefix(t.workflow, rolloutWorkflow), "/")
	n, err := strconv.Atoi(number)
	if err != nil {
		t.rig.t.Errorf("%s was scheduled by %s, which is no rollout", t.name, t.workflow)
	}
	return n
}

func (h *history) noteStart(t *task, cluster string, d wire.Delivery) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.starts = append(h.starts, start{at: t.scheduled, by: t.rollout(), cluster: cluster, Delivery: d})
}

func (h *history) noteDelivery(t *task, cluster string, sent wire.Delivery, before, after map[string]content) *delivery {
	h.mu.Lock()
	defer h.mu.Unlock()
	d := &delivery{start: start{at: t.scheduled, by: t.rollout(), cluster: cluster, Delivery: sent}, before: before, after: after}
	for _, s := range h.starts {
		if s.by == d.by && s.cluster == cluster && s.Generation == sent.Generation {
			d.at = s.at
		}
	}
	h.deliveries = append(h.deliveries, d)
	h.rig.trace("%d gives %s: %s", d.by, cluster, describe(after))
	return d
}

func (h *history) noteResult(d *delivery, result wire.Result) {
	h.mu.Lock()
	defer h.mu.Unlock()
	d.settled = time.Now()
	for _, f := range result.Failed {
		d.failed = append(d.failed, f.Bundle)
	}
	if len(d.failed) > 0 {
		h.rig.trace("%d fails on %s: %v", d.by, d.cluster, d.failed)
	}
}

func (h *history) noteRemoval(t *task, r *removal) {
	h.mu.Lock()
	defer h.mu.Unlock()
	r.at, r.by = t.scheduled, t.rollout()
	h.removals = append(h.removals, r)
	h.rig.trace("%d uninstalls from %s: %v", r.by, r.cluster, r.bundles)
}

func (h *history) noteCheck(t *task, cluster string, passed bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.checks = append(h.checks, checked{at: time.Now(), by: t.rollout(), cluster: cluster, passed: passed})
	h.rig.trace("%d checks %s: passed=%t", t.rollout(), cluster, passed)
}

// describe reads like "db=v1,a1,secret-1 web=v2,a1,l1".
func describe(set map[string]content) string {
	var words []string
	for _, bundle := range slices.Sorted(maps.Keys(set)) {
		var values []string
		for _, in := range inputsOf(bundle) {
			values = append(values, set[bundle][in])
		}
		words = append(words, bundle+"="+strings.Join(values, ","))
	}
	return strings.Join(words, " ")
}

// observe reads the rollouts that are new or had not ended, and returns those that have got their plan, or ended, since.
func (h *history) observe() (planned, ended []*rollout) {
	for n := 1; ; n++ {
		known := n < len(h.rollouts)
		if known && h.rollouts[n].State.Ended() {
			continue
		}
		var now api.Rollout
		err := h.rig.call(api.GetRollout, "?clusters=all", nil, &now, sourceName, n)
		if !known && missing(err) {
			return planned, ended
		}
		require.NoError(h.rig.t, err)
		r := h.rollout(n)
		if now.State != r.State || now.Step != r.Step {
			h.rig.trace("%d is %s of=%d commit=%.4s: %s: %s %v", n, now.Kind, now.Of, now.Commit, now.State, now.Step, now.Clusters)
		}
		r.Rollout = now
		if r.planned.IsZero() && len(r.Clusters) > 0 {
			r.planned, planned = time.Now(), append(planned, r)
		}
		if r.State.Ended() {
			ended = append(ended, r)
		}
		if r.State == api.RolloutAwaitingApproval {
			r.asked = append(r.asked, time.Now())
		}
	}
}

// undoneBefore reports whether an undo was asked for before the rollout with a number.
func (h *history) undoneBefore(number int) bool {
	return slices.ContainsFunc(h.rollouts[1:number], func(r *rollout) bool { return r.Kind == api.KindUndo })
}

// rollout returns the one with a number, even if it has yet to be observed.
func (h *history) rollout(number int) *rollout {
	for len(h.rollouts) <= number {
		h.rollouts = append(h.rollouts, &rollout{})
	}
	return h.rollouts[number]
}
