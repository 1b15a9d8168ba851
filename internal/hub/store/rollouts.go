package store

import (
	"context"
	"time"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/hub/plan"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// Automatic is who asks for the rollouts that no person asks for.
const Automatic = "slipway"

// Rollout is a rollout's request, plan and outcome. It is written before its
// workflow starts, so a workflow that Temporal loses is started again from it.
type Rollout struct {
	Ref     flow.Rollout    `json:"-"`
	Kind    api.RolloutKind `json:"-"`
	Started time.Time       `json:"-"`
	Ended   time.Time       `json:"-"`

	By string `json:"by"`
	// Source is the source as it was when the rollout was asked for.
	Source source.Source `json:"source"`
	// Of and Scope say what a retry or an undo is of.
	Of    int       `json:"of,omitempty"`
	Scope api.Scope `json:"scope,omitzero"`
	// Forget makes a source's removal leave its releases running.
	Forget bool `json:"forget,omitempty"`

	State api.RolloutState `json:"state"`
	Step  string           `json:"step,omitempty"`
	// Gate is what waits for approval, if anything does.
	Gate string `json:"gate,omitempty"`
	// Queued means that the source's workflow knows of it, and Begun that its own has started.
	Queued    bool           `json:"queued,omitempty"`
	Begun     bool           `json:"begun,omitempty"`
	Approvals []api.Approval `json:"approvals,omitempty"`
	UndoneBy  int            `json:"undoneBy,omitempty"`
	PausedBy  string         `json:"pausedBy,omitempty"`
	Closed    flow.Closed    `json:"closed,omitzero"`

	// Fetches counts the attempts to fetch. Origin is set once one succeeds.
	Fetches  int               `json:"fetches,omitempty"`
	Origin   plan.Origin       `json:"origin,omitzero"`
	Subject  string            `json:"subject,omitempty"`
	Problems []problem.Problem `json:"problems,omitempty"`
	BadInput bool              `json:"badInput,omitempty"`

	// Idle means that it changed nothing, and so has no plan.
	Idle bool `json:"idle,omitempty"`
	// Plan is set, with the members, once it is planned.
	Plan *Plan `json:"plan,omitempty"`
}

// Narrowed reports whether it is a retry or an undo of only a part.
func (r Rollout) Narrowed() bool {
	return len(r.Scope.Clusters)+len(r.Scope.Bundles) > 0 || r.Scope.Failed
}

// Fresh reports whether it fetches its own revision.
func (r Rollout) Fresh() bool { return r.Kind.Fresh() }

// Urgent reports whether it takes something back, and so heeds no window and
// is recorded even for clusters that cannot be reached.
func (r Rollout) Urgent() bool { return r.Kind.Urgent() }

// Clears reports whether passing its gates clears its revision for catch-ups.
func (r Rollout) Clears() bool {
	return r.UndoneBy == 0 && (r.Fresh() || (r.Kind == api.KindRetry && !r.Narrowed()))
}

// DeclaredWave returns what the source's policy says of one of the plan's waves, which may be nothing.
func (r Rollout) DeclaredWave(i int) source.Wave {
	for _, w := range r.Source.Spec.Rollout.Waves {
		if w.Name == r.Plan.Waves[i].Name && r.Kind != api.KindCatchUp {
			return w
		}
	}
	return source.Wave{}
}

// End ends the rollout.
func (r *Rollout) End(state api.RolloutState, step string) {
	r.State, r.Step, r.Gate, r.Ended = state, step, "", time.Now()
}

// Overrides reports whether a person has let it skip this kind of wait.
func (r Rollout) Overrides(kind api.Override) bool { return kind.In(r.Approvals) }

// Plan is the part of a plan that is not in its members.
type Plan struct {
	plan.Schedule
	// Sizes counts each wave's members.
	Sizes     []int       `json:"sizes"`
	Changes   api.Changes `json:"changes"`
	Objection string      `json:"objection,omitempty"`
	// Removals lists the first few.
	Removals []api.Removal `json:"removals,omitempty"`
}

var rollouts = table[Rollout]{
	name: "rollouts", key: "workspace, source, number", rest: "kind, started_at, ended_at, body",
	fields: func(q *Queries, r *Rollout) []any {
		return []any{
			&r.Ref.Workspace, &r.Ref.Name, &r.Ref.Number, &r.Kind, millis{&r.Started}, millis{&r.Ended},
			q.document(r, cellOf("rollouts.body", &r.Ref.Workspace, &r.Ref.Name, &r.Ref.Number)),
		}
	},
}

// Rollout returns one rollout.
func (q *Queries) Rollout(ctx context.Context, ref flow.Rollout) (Rollout, error) {
	return rollouts.get(ctx, q, `WHERE workspace = $1 AND source = $2 AND number = $3 AND NOT pruned`, ref.Workspace, ref.Name, ref.Number)
}

// Rollouts returns the newest rollouts of a source, or of its whole workspace if it has no name.
func (q *Queries) Rollouts(ctx context.Context, src flow.Source, limit int) ([]Rollout, error) {
	if src.Name == "" {
		return rollouts.list(ctx, q, `WHERE workspace = $1 AND NOT pruned ORDER BY started_at DESC, number DESC LIMIT $2`, src.Workspace, limit)
	}
	return rollouts.list(ctx, q, `WHERE workspace = $1 AND source = $2 AND NOT pruned ORDER BY number DESC LIMIT $3`, src.Workspace, src.Name, limit)
}

// LatestRollouts returns a source's newest rollouts, catch-ups aside.
func (q *Queries) LatestRollouts(ctx context.Context, src flow.Source, limit int) ([]Rollout, error) {
	return rollouts.list(ctx, q, `WHERE workspace = $1 AND source = $2 AND kind <> $3 AND NOT pruned ORDER BY number DESC LIMIT $4`,
		src.Workspace, src.Name, api.KindCatchUp, limit)
}

// RolloutsUnderWay returns a source's rollouts that have not ended, oldest first.
func (q *Queries) RolloutsUnderWay(ctx context.Context, src flow.Source) ([]Rollout, error) {
	return rollouts.list(ctx, q, `WHERE workspace = $1 AND source = $2 AND ended_at = 0 ORDER BY number`, src.Workspace, src.Name)
}

// AddRollout numbers and stores a new rollout of a source, and stores the source.
func (tx *Tx) AddRollout(ctx context.Context, src *Source, r Rollout) (Rollout, error) {
	src.LastRollout++
	r.Ref, r.State, r.Started = src.Ref.Rollout(src.LastRollout), api.RolloutPending, time.Now()
	if r.Source.Name == "" {
		r.Source = src.Source
	}
	if err := tx.PutSource(ctx, *src); err != nil {
		return Rollout{}, err
	}
	return r, rollouts.put(ctx, tx, r)
}

// AddUndo adds the undo of a rollout, which the caller must then store. Unless
// the undo is narrowed, no catch-up or poll brings the revision back from here on.
func (tx *Tx) AddUndo(ctx context.Context, of *Rollout, by string, scope api.Scope) (Rollout, error) {
	src, err := tx.Source(ctx, of.Ref.Source)
	if err != nil {
		return Rollout{}, err
	}
	undo := Rollout{Kind: api.KindUndo, By: by, Of: of.Ref.Number, Scope: scope, Origin: of.Origin, Subject: of.Subject}
	of.UndoneBy = src.LastRollout + 1
	if src.Undone == nil {
		src.Undone = map[string]int{}
	}
	src.Undone[of.Origin.Commit] = of.UndoneBy
	for _, p := range src.Passes {
		if p.Rollout == of.Origin.Rollout {
			src.Undone[p.Commit] = of.UndoneBy // A later commit that changed nothing may stand in for it.
		}
	}
	delete(src.Undone, "") // An upload has no commit.
	if !undo.Narrowed() {
		src.Passes, src.LastUndone = src.Passes.Without(of.Origin.Rollout), max(src.LastUndone, of.Origin.Rollout)
	}
	return tx.AddRollout(ctx, &src, undo)
}

// ChangeRollout reads a rollout, lets change alter it, and writes it back.
func (tx *Tx) ChangeRollout(ctx context.Context, ref flow.Rollout, change func(*Rollout) error) error {
	r, err := tx.Rollout(ctx, ref)
	if err != nil {
		return err
	}
	underWay := r.Ended.IsZero()
	if err := change(&r); err != nil {
		return err
	}
	if underWay && !r.Ended.IsZero() {
		if err := tx.countEnd(ctx, r); err != nil {
			return err
		}
	}
	return rollouts.put(ctx, tx, r)
}

// ChangeRollout is Tx.ChangeRollout in a transaction of its own.
func (s *Store) ChangeRollout(ctx context.Context, ref flow.Rollout, change func(*Rollout) error) error {
	return s.Update(ctx, func(tx *Tx) error { return tx.ChangeRollout(ctx, ref, change) })
}
