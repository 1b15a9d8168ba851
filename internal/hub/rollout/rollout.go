package rollout

import (
	"fmt"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// Automatic is who asks for the rollouts that no person asks for.
const Automatic = "slipway"

// State is how far a rollout has come.
type State string

// The states of a rollout. The last four are final.
const (
	// Pending means that its workflow has not begun.
	Pending          State = "Pending"
	Running          State = "Running"
	AwaitingApproval State = "AwaitingApproval"
	Paused           State = "Paused"
	Succeeded        State = "Succeeded"
	Failed           State = "Failed"
	Aborted          State = "Aborted"
	// Superseded means that another rollout does its work, or has made it needless.
	Superseded State = "Superseded"
)

// Ended reports whether the state is final.
func (s State) Ended() bool {
	return s == Succeeded || s == Failed || s == Aborted || s == Superseded
}

// Insistence says whether a gated rollout goes on when it would change no assignment.
type Insistence string

const (
	// IfChanged ends it at once.
	IfChanged Insistence = ""
	// IfUnplanned lets it go on if the last rollout never had a plan.
	IfUnplanned Insistence = "ifUnplanned"
	// IfUnfinished lets it go on where the last rollout stopped short, or a cluster is not ready.
	IfUnfinished Insistence = "ifUnfinished"
	// IfIdle lets it go on unless the same is being rolled out.
	IfIdle Insistence = "ifIdle"
	// Always lets it go on, and judges even the waves that have passed the same before.
	Always Insistence = "always"
)

// OrStronger returns whichever of two lets a rollout go on more often.
func (i Insistence) OrStronger(other Insistence) Insistence {
	order := []Insistence{IfChanged, IfUnplanned, IfUnfinished, IfIdle, Always}
	return order[max(slices.Index(order, i), slices.Index(order, other), 0)]
}

// Rollout is a rollout's request, plan, progress and end. It is stored, and
// a workflow that Temporal loses goes on from it.
type Rollout struct {
	ID      ID        `json:"-"`
	Kind    Kind      `json:"-"`
	Started time.Time `json:"-"`
	Ended   time.Time `json:"-"`

	By string `json:"by"`
	// Requester is the person behind By, as in source.Approver. It is empty if the hub has started the rollout.
	Requester string `json:"requester,omitempty"`
	// Editors changed the source while it was paused, and so count as requesters too.
	Editors []string `json:"editors,omitempty"`
	// Source is the source as it was when the rollout was asked for.
	Source  source.Source `json:"source"`
	Insists Insistence    `json:"insists,omitempty"`
	// Asked means that somebody has asked for its very fetch, by a deploy, a sync or a promotion. See History.Lost.
	Asked bool `json:"asked,omitempty"`
	// Of is what a retry or an undo is of, or a rollback returns to. Scope narrows those, and a pin.
	Of    int   `json:"of,omitempty"`
	Scope Scope `json:"scope,omitzero"`
	// Promotes is set if its revision is a version of another source.
	Promotes Promotion `json:"promotes,omitzero"`
	// Terms are those of its anchor or its promotion. AsOf is the last undo that counts in the version to which a rollback returns.
	Terms Terms `json:"terms,omitzero"`
	AsOf  int   `json:"asOf,omitempty"`
	// Forget makes a source's removal leave its releases running.
	Forget bool `json:"forget,omitempty"`

	// Fetches counts the attempts to fetch.
	Fetches int `json:"fetches,omitempty"`
	// Version is the one that it brings, repeats or takes back. A gated rollout's has
	// the rollout's own number, and is zero until it is made.
	Version  int               `json:"version,omitempty"`
	Commit   string            `json:"commit,omitempty"`
	Subject  string            `json:"subject,omitempty"`
	Problems []problem.Problem `json:"problems,omitempty"`
	BadInput bool              `json:"badInput,omitempty"`
	// Applied says what it has applied to the hub, if its source manages workspaces.
	Applied string `json:"applied,omitempty"`
	// Signatures are those that were verified for its revision.
	Signatures []Signature `json:"signatures,omitempty"`
	// Slips are the warnings that its plan counts.
	Slips []problem.Problem `json:"slips,omitempty"`
	// Plan is set, with the members, once it is planned.
	Plan *Plan `json:"plan,omitempty"`

	State State  `json:"state"`
	Step  string `json:"step,omitempty"`
	// Begun means that its workflow has started.
	Begun bool `json:"begun,omitempty"`
	// WaitsAt is the gate that waits for a person, and Closed the wave that waits for its window.
	WaitsAt Gate   `json:"waitsAt,omitzero"`
	Closed  Closed `json:"closed,omitzero"`
	// Verdicts has one for each wave that has been judged, and Soak is that of the next if it has begun.
	Verdicts []Verdict `json:"verdicts,omitempty"`
	Soak     Soak      `json:"soak,omitzero"`
	// Checks has the results of those that have run, by wave.
	Checks map[int][]CheckResult `json:"checks,omitempty"`

	Approvals []Approval `json:"approvals,omitempty"`
	// PausedBy is empty unless it is paused.
	PausedBy string `json:"pausedBy,omitempty"`
	// Steered counts the approvals, pauses and resumptions, so that its workflow can be told of new ones.
	Steered  int `json:"steered,omitempty"`
	UndoneBy int `json:"undoneBy,omitempty"`
	// SameAs is set if it changed nothing beyond another rollout, whose outcome is therefore its own.
	SameAs int `json:"sameAs,omitempty"`
}

// Signature says who signed a commit, a chart or an image. See signature.Item.
type Signature struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Digest string `json:"digest"`
	Tag    string `json:"tag,omitempty"`
	Signer string `json:"signer"`
	Key    string `json:"key"`
}

// Scope narrows a retry or an undo. Empty means all of the rollout.
type Scope struct {
	// Clusters are names.
	Clusters []string `json:"clusters,omitempty"`
	Bundles  []string `json:"bundles,omitempty"`
	// Failed keeps only the releases that failed.
	Failed bool `json:"failed,omitempty"`
}

// Narrowed reports whether the scope leaves anything out.
func (s Scope) Narrowed() bool { return len(s.Clusters)+len(s.Bundles) > 0 || s.Failed }

// HasCluster reports whether the scope takes in a cluster.
func (s Scope) HasCluster(name string) bool {
	return len(s.Clusters) == 0 || slices.Contains(s.Clusters, name)
}

// Overlaps reports whether two scopes have a release in common.
func (s Scope) Overlaps(other Scope) bool {
	meet := func(a, b []string) bool {
		return len(a) == 0 || len(b) == 0 || slices.ContainsFunc(a, func(name string) bool { return slices.Contains(b, name) })
	}
	return meet(s.Clusters, other.Clusters) && meet(s.Bundles, other.Bundles)
}

// Includes reports whether the scope has all of another's releases.
func (s Scope) Includes(other Scope) bool {
	has := func(outer, inner []string) bool {
		return len(outer) == 0 || (len(inner) > 0 && !slices.ContainsFunc(inner, func(name string) bool { return !slices.Contains(outer, name) }))
	}
	return has(s.Clusters, other.Clusters) && has(s.Bundles, other.Bundles)
}

// Closed is a wave that waits for its window.
type Closed struct {
	Wave  int       `json:"wave"`
	Until time.Time `json:"until"`
}

// Soak is the soak of a wave that has been delivered. Until is by Temporal's clock.
type Soak struct {
	Wave  int       `json:"wave"`
	Until time.Time `json:"until"`
}

// Of reports whether it is this wave's soak that has begun.
func (s Soak) Of(wave int) bool { return s.Wave == wave && !s.Until.IsZero() }

// End is how a rollout ends.
type End struct {
	State State  `json:"state"`
	Step  string `json:"step"`
	// Undo asks for the rollout to be undone.
	Undo bool `json:"undo,omitempty"`
}

// Failure returns the end of a rollout that has failed.
func Failure(format string, args ...any) End {
	return End{State: Failed, Step: fmt.Sprintf(format, args...)}
}

// SupersededBy returns the end of a rollout that gives way to another.
func SupersededBy(id ID) End { return End{State: Superseded, Step: "superseded by " + id.String()} }

// Traits returns those of the rollout's kind.
func (r Rollout) Traits() Traits { return traitsOf(r.Kind, r.Scope.Narrowed()) }

// AwaitsVersion reports whether it is a gated rollout under way whose version has yet to be made.
func (r Rollout) AwaitsVersion() bool { return r.Traits().Gated && r.Version == 0 && !r.State.Ended() }

// DeclaredWave returns what the source's policy says of one of the plan's waves, which may be nothing.
func (r Rollout) DeclaredWave(i int) source.Wave {
	for _, w := range r.Source.Spec.Rollout.Waves {
		if w.Name == r.Plan.Waves[i].Name && !r.Traits().Background {
			return w
		}
	}
	return source.Wave{}
}

// Begin notes that its workflow has started.
func (r *Rollout) Begin() {
	switch {
	case r.Begun, r.State.Ended():
		return
	case r.AwaitsVersion() && r.Traits().Fetches:
		r.Step = "fetching"
	default:
		r.Step = "planning"
	}
	r.Begun = true
	r.restate()
}

// Note says what it is doing, and what it waits for. A gate that is open already is not waited at.
func (r *Rollout) Note(step string, gate Gate, closed Closed) {
	if r.State.Ended() || r.Approved(gate) && gate.ID != "" {
		return
	}
	r.Step, r.WaitsAt, r.Closed = step, gate, closed
	r.restate()
}

// Pause keeps it from starting on more clusters.
func (r *Rollout) Pause(by string) {
	r.PausedBy = by
	r.Steered++
	r.restate()
}

// Resume ends a pause.
func (r *Rollout) Resume() { r.Pause("") }

// Finish ends it.
func (r *Rollout) Finish(end End, now time.Time) {
	r.State, r.Step, r.Ended = end.State, end.Step, now
	r.WaitsAt, r.Closed, r.PausedBy = Gate{}, Closed{}, ""
}

func (r *Rollout) restate() {
	switch {
	case r.State.Ended():
	case r.PausedBy != "":
		r.State = Paused
	case r.WaitsAt.ID != "":
		r.State = AwaitingApproval
	case r.Begun:
		r.State = Running
	default:
		r.State = Pending
	}
}
