package store

import (
	"context"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

func diffCell(clusterID, id string) cell { return cellOf("diffs.body", clusterID, id) }

// AskDiff lets a cluster read the blobs of a plan, and answer once under id.
func (tx *Tx) AskDiff(ctx context.Context, clusterID, id string, blobs []digest.Digest, now time.Time) error {
	if err := tx.grant(ctx, "diff/"+id, map[string][]digest.Digest{clusterID: blobs}); err != nil {
		return err
	}
	return tx.exec(ctx, `INSERT INTO diffs (cluster_id, id, asked_at, body) VALUES ($1, $2, $3, $4)`,
		clusterID, id, now.UnixMilli(), tx.document(wire.Diffs{}, diffCell(clusterID, id)))
}

// AnswerDiff stores a cluster's answer. One that was not asked for is not found.
func (tx *Tx) AnswerDiff(ctx context.Context, clusterID, id string, diffs wire.Diffs) error {
	return tx.execOne(ctx, `UPDATE diffs SET body = $3 WHERE cluster_id = $1 AND id = $2`, clusterID, id, tx.document(diffs, diffCell(clusterID, id)))
}

// Diff returns a cluster's answer.
func (q *Queries) Diff(ctx context.Context, clusterID, id string) (wire.Diffs, error) {
	return first(collect(ctx, q, func(d *wire.Diffs) []any { return []any{q.document(d, diffCell(clusterID, id))} },
		`SELECT body FROM diffs WHERE cluster_id = $1 AND id = $2`, clusterID, id))
}

// DiffBlobs returns the blobs that plans under way have let clusters read.
func (q *Queries) DiffBlobs(ctx context.Context) ([]digest.Digest, error) {
	return collect(ctx, q, column[digest.Digest], `SELECT DISTINCT digest FROM grants WHERE (cluster_id, holder) IN (SELECT cluster_id, 'diff/' || id FROM diffs)`)
}

// DropDiffs forgets the diffs of this id, and any asked for before the given
// time, whose worker must have died. Their grants go with them.
func (tx *Tx) DropDiffs(ctx context.Context, id string, before time.Time) error {
	err := tx.exec(ctx, `DELETE FROM grants WHERE (cluster_id, holder) IN (SELECT cluster_id, 'diff/' || id FROM diffs WHERE id = $1 OR asked_at < $2)`,
		id, before.UnixMilli())
	if err != nil {
		return err
	}
	return tx.exec(ctx, `DELETE FROM diffs WHERE id = $1 OR asked_at < $2`, id, before.UnixMilli())
}
