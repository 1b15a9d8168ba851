package store

import (
	"context"
	"errors"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
)

// Pruning is when any worker last began to prune, and when one last finished.
type Pruning struct {
	Started  time.Time `json:"started,omitzero"`
	Finished time.Time `json:"finished,omitzero"`
}

const prunings Kind[Pruning] = "pruning"

// Pruning is zero until the first has begun.
func (q *Queries) Pruning(ctx context.Context) (Pruning, error) {
	p, err := prunings.Get(ctx, q, "", "last")
	if errors.Is(err, ErrNotFound) {
		return p, nil
	}
	return p, err
}

// PutPruning replaces Pruning.
func (tx *Tx) PutPruning(ctx context.Context, p Pruning) error {
	return prunings.Put(ctx, tx, "", "last", p)
}

// WorkspacesToPrune returns the workspaces that have a source or a blob.
func (q *Queries) WorkspacesToPrune(ctx context.Context) ([]string, error) {
	return collect(ctx, q, column[string], `SELECT DISTINCT workspace FROM blobs UNION SELECT workspace FROM sources`)
}

// RolloutsAfter returns a page of a source's rollouts, oldest first. The zero value starts.
func (q *Queries) RolloutsAfter(ctx context.Context, src rollout.SourceID, last rollout.Rollout, limit int) ([]rollout.Rollout, error) {
	return rollouts.list(ctx, q, `WHERE workspace = $1 AND source = $2 AND number > $3 AND NOT pruned ORDER BY number LIMIT $4`,
		src.Workspace, src.Name, last.ID.Number, limit)
}

// AssignedAfter returns a page of a source's records. The zero value starts.
func (q *Queries) AssignedAfter(ctx context.Context, src rollout.SourceID, last rollout.Assigned, limit int) ([]rollout.Assigned, error) {
	return records.list(ctx, q, `WHERE workspace = $1 AND source = $2 AND cluster_id > $3 ORDER BY cluster_id LIMIT $4`,
		src.Workspace, src.Name, last.ClusterID, limit)
}

// HideRollout makes an ended rollout not found. DeleteHidden then frees its space.
func (tx *Tx) HideRollout(ctx context.Context, r rollout.ID) error {
	return tx.exec(ctx, `UPDATE rollouts SET pruned = TRUE `+ofRollout+`AND ended_at > 0`, r.Workspace, r.Name, r.Number)
}

// HiddenRollouts returns the numbers of a source's rollouts that are hidden, and not yet deleted.
func (q *Queries) HiddenRollouts(ctx context.Context, src rollout.SourceID) ([]int, error) {
	return collect(ctx, q, column[int], `SELECT number FROM rollouts WHERE workspace = $1 AND source = $2 AND pruned ORDER BY number`, src.Workspace, src.Name)
}

// DeleteHidden deletes up to limit members of a hidden rollout, and the rollout
// too if that is fewer than limit. It returns how many.
func (tx *Tx) DeleteHidden(ctx context.Context, r rollout.ID, limit int) (int, error) {
	deleted, err := tx.write(ctx,
		`DELETE FROM members `+ofRollout+`AND place IN (SELECT place FROM members `+ofRollout+`ORDER BY place LIMIT $4)`,
		r.Workspace, r.Name, r.Number, limit)
	if err != nil || int(deleted) == limit {
		return int(deleted), err
	}
	return int(deleted), tx.exec(ctx, `DELETE FROM rollouts `+ofRollout+`AND pruned`, r.Workspace, r.Name, r.Number)
}

// BlobsBefore returns a page of the blobs that were last stored before a time. The zero value starts.
func (q *Queries) BlobsBefore(ctx context.Context, workspace string, before time.Time, last digest.Digest, limit int) ([]digest.Digest, error) {
	return collect(ctx, q, column[digest.Digest], `SELECT digest FROM blobs WHERE workspace = $1 AND digest > $2 AND stored_at < $3 ORDER BY digest LIMIT $4`,
		workspace, last, before.UnixMilli(), limit)
}

// DeleteBlob deletes a blob, unless it has been stored again since before. It reports whether it did.
func (tx *Tx) DeleteBlob(ctx context.Context, workspace string, d digest.Digest, before time.Time) (bool, error) {
	err := tx.execOne(ctx, `DELETE FROM blobs WHERE workspace = $1 AND digest = $2 AND stored_at < $3`, workspace, d, before.UnixMilli())
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}
