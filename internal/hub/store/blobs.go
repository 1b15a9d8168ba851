package store

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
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

// PutBlobs stores bytes under their digests. Storing them again only notes the time.
func (tx *Tx) PutBlobs(ctx context.Context, workspace string, blobs map[digest.Digest][]byte) error {
	now, digests := time.Now().UnixMilli(), slices.Sorted(maps.Keys(blobs))
	known, err := collectIn(ctx, &tx.Queries, column[digest.Digest], `SELECT digest FROM blobs WHERE workspace = $1 AND digest IN`, "", digests, workspace)
	if err != nil {
		return err
	}
	slices.Sort(known)
	var again, fresh [][]any
	for _, d := range digests {
		if _, found := slices.BinarySearch(known, d); found {
			again = append(again, []any{d})
		} else {
			fresh = append(fresh, []any{d, tx.blob(workspace, d, new(blobs[d]))})
		}
	}
	shared := []any{workspace, now}
	touch := many{before: `UPDATE blobs SET stored_at = $2 WHERE workspace = $1 AND digest IN (`, each: `?`, between: `, `, after: `)`, shared: shared}
	// Another source may be storing the same bytes.
	insert := many{
		before: `INSERT INTO blobs (workspace, stored_at, digest, data) VALUES `, each: `($1, $2, ?, ?)`, between: `, `,
		after: ` ON CONFLICT DO NOTHING`, shared: shared,
	}
	return cmp.Or(tx.execMany(ctx, touch, again), tx.execMany(ctx, insert, fresh))
}

// PutBlob is PutBlobs for one.
func (tx *Tx) PutBlob(ctx context.Context, workspace string, d digest.Digest, data []byte) error {
	return tx.PutBlobs(ctx, workspace, map[digest.Digest][]byte{d: data})
}

// grant lets clusters read blobs, by their IDs, in place of those that holder granted them before.
func (tx *Tx) grant(ctx context.Context, holder string, blobs map[string][]digest.Digest) error {
	type grant struct {
		cluster string
		blob    digest.Digest
	}
	held, err := collectIn(ctx, &tx.Queries, func(g *grant) []any { return []any{&g.cluster, &g.blob} },
		`SELECT cluster_id, digest FROM grants WHERE holder = $1 AND cluster_id IN`, "", slices.Collect(maps.Keys(blobs)), holder)
	if err != nil {
		return err
	}
	missing := map[grant]bool{}
	for cluster, digests := range blobs {
		for _, d := range digests {
			missing[grant{cluster, d}] = true
		}
	}
	var ended, added [][]any
	for _, g := range held {
		if !missing[g] {
			ended = append(ended, []any{g.cluster, g.blob})
		}
		delete(missing, g)
	}
	for g := range missing {
		added = append(added, []any{g.cluster, g.blob})
	}
	shared := []any{holder}
	end := many{before: `DELETE FROM grants WHERE `, each: `(holder = $1 AND cluster_id = ? AND digest = ?)`, between: ` OR `, shared: shared}
	add := many{before: `INSERT INTO grants (holder, cluster_id, digest) VALUES `, each: `($1, ?, ?)`, between: `, `, shared: shared}
	return cmp.Or(tx.execMany(ctx, end, ended), tx.execMany(ctx, add, added))
}

// GrantedBlob is Blob for an agent. What its cluster was not granted is not found.
func (q *Queries) GrantedBlob(ctx context.Context, c Cluster, d digest.Digest) ([]byte, error) {
	return first(collect(ctx, q, func(data *[]byte) []any { return []any{q.blob(c.Workspace, d, data)} },
		`SELECT data FROM blobs WHERE workspace = $1 AND digest = $2 AND EXISTS (SELECT 1 FROM grants WHERE cluster_id = $3 AND digest = $2)`,
		c.Workspace, d, c.ID))
}

// GrantedBatch is GrantedBlob for many that are small.
func (q *Queries) GrantedBatch(ctx context.Context, c Cluster, digests []digest.Digest) (wire.Blobs, error) {
	type row struct {
		digest digest.Digest
		stored []byte
	}
	rows, err := collectIn(ctx, q, func(r *row) []any { return []any{&r.digest, &r.stored} },
		`SELECT b.digest, b.data FROM grants g JOIN blobs b ON b.workspace = $1 AND b.digest = g.digest
		WHERE g.cluster_id = $2 AND length(b.data) <= $3 AND g.digest IN`, "", digests, c.Workspace, c.ID, wire.MaxBatchedBytes)
	if err != nil {
		return nil, err
	}
	blobs, room := wire.Blobs{}, wire.MaxBatchBytes
	for _, r := range rows {
		var data []byte
		fits, err := q.blob(c.Workspace, r.digest, &data).openWithin(r.stored, min(room, wire.MaxBatchedBytes))
		if err != nil {
			return nil, fmt.Errorf("content %s: %w", r.digest.Short(), err)
		}
		if fits {
			blobs[r.digest], room = data, room-len(data)
		}
	}
	return blobs, nil
}
