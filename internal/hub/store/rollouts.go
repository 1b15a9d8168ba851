package store

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
)

var rollouts = table[rollout.Rollout]{
	name: "rollouts", key: "workspace, source, number", rest: "kind, started_at, ended_at, body",
	fields: func(q *Queries, r *rollout.Rollout) []any {
		return []any{
			&r.ID.Workspace, &r.ID.Name, &r.ID.Number, &r.Kind, millis{&r.Started}, millis{&r.Ended},
			q.document(r, cellOf("rollouts.body", &r.ID.Workspace, &r.ID.Name, &r.ID.Number)),
		}
	},
}

// Rollout returns one rollout.
func (q *Queries) Rollout(ctx context.Context, ref rollout.ID) (rollout.Rollout, error) {
	r, err := rollouts.get(ctx, q, `WHERE workspace = $1 AND source = $2 AND number = $3 AND NOT pruned`, ref.Workspace, ref.Name, ref.Number)
	if err != nil {
		return r, fmt.Errorf("read the rollout %s: %w", ref, err)
	}
	return r, nil
}

// Rollouts returns the newest rollouts of a source, or of its whole workspace if it has no name.
func (q *Queries) Rollouts(ctx context.Context, src rollout.SourceID, limit int) ([]rollout.Rollout, error) {
	return q.RolloutsWhere(ctx, src, RolloutFilter{}, limit)
}

// RolloutFilter lets through the rollouts that started within two times, and have a cluster in their plan. Zero fields let all through.
type RolloutFilter struct {
	// Sources, unless it is nil, are the only ones.
	Sources      []string
	Cluster      string
	Since, Until time.Time
	// UnderWay lets through only those that have not ended.
	UnderWay bool
}

// RolloutsWhere is Rollouts with a filter.
func (q *Queries) RolloutsWhere(ctx context.Context, src rollout.SourceID, filter RolloutFilter, limit int) ([]rollout.Rollout, error) {
	where, order, args := `WHERE workspace = $1 AND NOT pruned`, `started_at DESC, number DESC`, []any{src.Workspace, limit}
	add := func(condition string, arg any) {
		args = append(args, arg)
		where += " AND " + fmt.Sprintf(condition, len(args))
	}
	if src.Name != "" {
		add(`source = $%d`, src.Name)
		order = `number DESC`
	}
	if filter.Sources != nil {
		marks := []string{"NULL"}
		for _, name := range filter.Sources {
			args = append(args, name)
			marks = append(marks, fmt.Sprintf("$%d", len(args)))
		}
		where += " AND source IN (" + strings.Join(marks, ", ") + ")"
	}
	if !filter.Since.IsZero() {
		add(`started_at >= $%d`, filter.Since.UnixMilli())
	}
	if !filter.Until.IsZero() {
		add(`started_at <= $%d`, filter.Until.UnixMilli())
	}
	if filter.UnderWay {
		where += ` AND ended_at = 0`
	}
	if filter.Cluster != "" {
		add(`EXISTS (SELECT 1 FROM members m WHERE m.workspace = rollouts.workspace AND m.source = rollouts.source
			AND m.number = rollouts.number AND m.cluster_name = $%d)`, filter.Cluster)
	}
	return rollouts.list(ctx, q, where+` ORDER BY `+order+` LIMIT $2`, args...)
}

// LatestRollouts returns a source's newest rollouts. It leaves out catch-ups and pins, which change
// nothing about what the source should run, and so must not hide how the last change fared.
func (q *Queries) LatestRollouts(ctx context.Context, src rollout.SourceID, limit int) ([]rollout.Rollout, error) {
	return rollouts.list(ctx, q, `WHERE workspace = $1 AND source = $2 AND kind NOT IN ($3, $4) AND NOT pruned ORDER BY number DESC LIMIT $5`,
		src.Workspace, src.Name, rollout.KindCatchUp, rollout.KindPin, limit)
}

// RolloutsUnderWay returns a source's rollouts that have not ended, oldest first.
func (q *Queries) RolloutsUnderWay(ctx context.Context, src rollout.SourceID) ([]rollout.Rollout, error) {
	return rollouts.list(ctx, q, `WHERE workspace = $1 AND source = $2 AND ended_at = 0 ORDER BY number`, src.Workspace, src.Name)
}

// AddRollout numbers and stores a new rollout of a source, and stores the source.
func (tx *Tx) AddRollout(ctx context.Context, src *Source, r rollout.Rollout) (rollout.Rollout, error) {
	if r.Traits().Fetches {
		r.Editors, src.Editors = src.Editors, nil
	}
	src.LastRollout++
	src.Unheard = true
	r.ID, r.Source, r.State, r.Started = src.ID.Rollout(src.LastRollout), src.Source, rollout.Pending, time.Now()
	if err := tx.PutSource(ctx, *src); err != nil {
		return rollout.Rollout{}, err
	}
	return r, rollouts.put(ctx, tx, r)
}

// ChangeRollout reads a rollout, lets change alter it, and writes it back.
func (tx *Tx) ChangeRollout(ctx context.Context, ref rollout.ID, change func(*rollout.Rollout) error) error {
	tx.require(sourceScope(ref.SourceID))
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
func (s *Store) ChangeRollout(ctx context.Context, ref rollout.ID, change func(*rollout.Rollout) error) error {
	return s.UpdateSource(ctx, ref.SourceID, func(tx *Tx) error { return tx.ChangeRollout(ctx, ref, change) })
}
