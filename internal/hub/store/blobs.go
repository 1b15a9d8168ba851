package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
)

func (q *Queries) blob(workspace string, d digest.Digest, data *[]byte) sealed {
	return sealed{q.keys, cellOf("blobs.data", workspace, d), data}
}

// Blob returns a workspace's bytes by their digest.
func (q *Queries) Blob(ctx context.Context, workspace string, d digest.Digest) ([]byte, error) {
	data, err := first(collect(ctx, q, func(data *[]byte) []any { return []any{q.blob(workspace, d, data)} },
		`SELECT data FROM blobs WHERE workspace = $1 AND digest = $2`, workspace, d))
	if err != nil {
		return nil, fmt.Errorf("content %s: %w", d.Short(), err)
	}
	return data, nil
}

// PutBlob stores bytes under their digest. Storing them again only notes the time.
func (tx *Tx) PutBlob(ctx context.Context, workspace string, d digest.Digest, data []byte) error {
	now := time.Now().UnixMilli()
	err := tx.execOne(ctx, `UPDATE blobs SET stored_at = $3 WHERE workspace = $1 AND digest = $2`, workspace, d, now)
	if !errors.Is(err, ErrNotFound) {
		return err
	}
	return tx.exec(ctx, `INSERT INTO blobs (workspace, digest, stored_at, data) VALUES ($1, $2, $3, $4)`,
		workspace, d, now, tx.blob(workspace, d, &data))
}

// grant lets a cluster read these blobs, in place of those that holder granted it before.
func (tx *Tx) grant(ctx context.Context, clusterID, holder string, digests []digest.Digest) error {
	held, err := collect(ctx, &tx.Queries, column[digest.Digest],
		`SELECT digest FROM grants WHERE cluster_id = $1 AND holder = $2`, clusterID, holder)
	if err != nil {
		return err
	}
	missing := make(map[digest.Digest]bool, len(digests))
	for _, d := range digests {
		missing[d] = true
	}
	for _, d := range held {
		if missing[d] {
			delete(missing, d)
		} else if err := tx.exec(ctx, `DELETE FROM grants WHERE cluster_id = $1 AND digest = $2 AND holder = $3`, clusterID, d, holder); err != nil {
			return err
		}
	}
	for d := range missing {
		if err := tx.exec(ctx, `INSERT INTO grants (cluster_id, digest, holder) VALUES ($1, $2, $3)`, clusterID, d, holder); err != nil {
			return err
		}
	}
	return nil
}

// GrantedBlob is Blob for an agent. What its cluster was not granted is not found.
func (q *Queries) GrantedBlob(ctx context.Context, c Cluster, d digest.Digest) ([]byte, error) {
	return first(collect(ctx, q, func(data *[]byte) []any { return []any{q.blob(c.Workspace, d, data)} },
		`SELECT data FROM blobs WHERE workspace = $1 AND digest = $2 AND EXISTS (SELECT 1 FROM grants WHERE cluster_id = $3 AND digest = $2)`,
		c.Workspace, d, c.ID))
}
