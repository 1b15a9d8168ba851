package store

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
)

// RolloutBuckets are the bounds, in seconds, by which durations are counted.
// They reach to days, since a rollout may wait for a window or a person.
var RolloutBuckets = []int64{1, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 4 * 3600, 24 * 3600, 7 * 24 * 3600}

// RolloutTotal counts the rollouts of one kind, end and bucket. Pruning leaves it alone.
type RolloutTotal struct {
	Kind  rollout.Kind
	State rollout.State
	// Bucket is the least bound that they fit, or the largest number if they fit none.
	Bucket int64
	// Millis is the sum of their durations.
	Rollouts, Millis int64
}

// RolloutTotals returns the totals of all workspaces.
func (q *Queries) RolloutTotals(ctx context.Context) ([]RolloutTotal, error) {
	return collect(ctx, q, func(t *RolloutTotal) []any { return []any{&t.Kind, &t.State, &t.Bucket, &t.Rollouts, &t.Millis} },
		`SELECT kind, state, bucket, rollouts, millis FROM rollout_totals`)
}

// countEnd is part of the transaction that ends a rollout, so no retry, replay or other worker counts it again.
func (tx *Tx) countEnd(ctx context.Context, r rollout.Rollout) error {
	took, bucket := max(0, r.Ended.Sub(r.Started)), int64(math.MaxInt64)
	if i := slices.IndexFunc(RolloutBuckets, func(bound int64) bool { return took <= time.Duration(bound)*time.Second }); i >= 0 {
		bucket = RolloutBuckets[i]
	}
	return tx.exec(ctx, `INSERT INTO rollout_totals (kind, state, bucket, rollouts, millis) VALUES ($1, $2, $3, 1, $4)
		ON CONFLICT (kind, state, bucket) DO UPDATE
		SET rollouts = rollout_totals.rollouts + 1, millis = rollout_totals.millis + excluded.millis`,
		r.Kind, r.State, bucket, took.Milliseconds())
}
