package store

import (
	"crypto/rand"
	"errors"
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
)

func TestAHiddenRolloutIsGoneBeforeItIsDeleted(t *testing.T) {
	f, ctx := open(t), t.Context()
	one, number := shop.Rollout(1), func(r rollout.Rollout) int { return r.ID.Number }
	f.update(func(tx *Tx) error {
		src := Source{ID: shop}
		for _, r := range []rollout.Rollout{{Kind: rollout.KindDeploy, Ended: moment}, {Kind: rollout.KindUndo}, {Kind: rollout.KindDeploy}} {
			got(tx.AddRollout(ctx, &src, r))
		}
		return errors.Join(
			tx.PutMembers(ctx, one, []rollout.Member{{}, {ID: rollout.MemberID{Index: 1}}, {ID: rollout.MemberID{Index: 2}}}),
			tx.HideRollout(ctx, one), tx.HideRollout(ctx, shop.Rollout(2)),
		)
	})
	_, err := f.Rollout(ctx, one)
	require.ErrorIs(t, err, ErrNotFound)
	assert.Equal(t, []int{3, 2}, pluck(got(f.Rollouts(ctx, shop, 5)), number), "one under way cannot be hidden")
	assert.Equal(t, []int{3, 2}, pluck(got(f.Rollouts(ctx, rollout.SourceID{Workspace: shop.Workspace}, 5)), number))
	assert.Equal(t, []int{3, 2}, pluck(got(f.LatestRollouts(ctx, shop, 5)), number))
	page := got(f.RolloutsAfter(ctx, shop, rollout.Rollout{}, 1))
	assert.Equal(t, []int{2, 3}, pluck(append(page, got(f.RolloutsAfter(ctx, shop, page[0], 5))...), number))

	for _, want := range []int{2, 1} {
		assert.Equal(t, []int{1}, got(f.HiddenRollouts(ctx, shop)))
		f.update(func(tx *Tx) error { assert.Equal(t, want, got(tx.DeleteHidden(ctx, one, 2))); return nil })
	}
	assert.Empty(t, got(f.HiddenRollouts(ctx, shop)))
	assert.Empty(t, got(f.Members(ctx, one)))
}

func TestQueriesOfPruning(t *testing.T) {
	f, ctx := open(t), t.Context()
	a, b, soon := f.cluster("a"), f.cluster("b"), time.Now().Add(time.Hour)
	assert.Zero(t, got(f.Pruning(ctx)))
	f.update(func(tx *Tx) error {
		return errors.Join(
			tx.PutBlob(ctx, "other", "x", nil), tx.PutBlob(ctx, "other", "y", nil), tx.PutSource(ctx, Source{ID: shop}),
			tx.PutAssigned(ctx, rollout.Unassigned(a.ID, shop)), tx.PutAssigned(ctx, rollout.Unassigned(b.ID, shop)),
			tx.AskDiff(ctx, a.ID, "1", []digest.Digest{"x"}, moment), tx.PutPruning(ctx, Pruning{Started: moment}),
		)
	})
	assert.Equal(t, Pruning{Started: moment}, got(f.Pruning(ctx)))
	assert.ElementsMatch(t, []string{"default", "other"}, got(f.WorkspacesToPrune(ctx)))
	assert.Equal(t, []digest.Digest{"x"}, got(f.DiffBlobs(ctx)))
	assert.Equal(t, []string{b.ID}, pluck(got(f.AssignedAfter(ctx, shop, rollout.Assigned{ClusterID: a.ID}, 5)), func(a rollout.Assigned) string { return a.ClusterID }))
	assert.Equal(t, []digest.Digest{"y"}, got(f.BlobsBefore(ctx, "other", soon, "x", 5)))
	f.update(func(tx *Tx) error {
		assert.False(t, got(tx.DeleteBlob(ctx, "other", "x", time.Now().Add(-time.Hour))))
		assert.True(t, got(tx.DeleteBlob(ctx, "other", "y", soon)))
		return nil
	})
	assert.Equal(t, []digest.Digest{"x"}, got(f.BlobsBefore(ctx, "other", soon, "", 5)))
}

func TestSQLiteReusesTheSpaceOfPrunedBlobs(t *testing.T) {
	f, ctx := open(t), t.Context()
	data, pages := make([]byte, 1<<20), make([]int, 4)
	_, _ = rand.Read(data)
	for i := range pages {
		d := digest.Digest(strconv.Itoa(i))
		f.update(func(tx *Tx) error { return tx.PutBlob(ctx, "default", d, data) })
		pages[i] = got(first(collect(ctx, &f.Queries, column[int], `PRAGMA page_count`)))
		f.update(func(tx *Tx) error { got(tx.DeleteBlob(ctx, "default", d, time.Now().Add(time.Hour))); return nil })
	}
	assert.Equal(t, pages[0], pages[3])
}

func TestARolloutsEndIsCountedOnce(t *testing.T) {
	f, ctx := open(t), t.Context()
	src := Source{ID: shop}
	for _, took := range []time.Duration{2 * time.Second, 5 * time.Second, 1000 * time.Hour} {
		var r rollout.Rollout
		f.update(func(tx *Tx) (err error) {
			r, err = tx.AddRollout(ctx, &src, rollout.Rollout{Kind: rollout.KindDeploy})
			return err
		})
		end := func(r *rollout.Rollout) error { r.State, r.Ended = rollout.Failed, r.Started.Add(took); return nil } //nolint:unparam // ChangeRollout takes this type.
		require.Error(t, f.Update(ctx, func(tx *Tx) error { return errors.Join(tx.ChangeRollout(ctx, r.ID, end), errors.New("lost")) }))
		require.NoError(t, f.ChangeRollout(ctx, r.ID, end))
		require.NoError(t, f.anotherWorker().ChangeRollout(ctx, r.ID, end))
	}
	assert.ElementsMatch(t, []RolloutTotal{
		{Kind: rollout.KindDeploy, State: rollout.Failed, Bucket: 5, Rollouts: 2, Millis: 7000},
		{Kind: rollout.KindDeploy, State: rollout.Failed, Bucket: math.MaxInt64, Rollouts: 1, Millis: 3_600_000_000},
	}, got(f.RolloutTotals(ctx)))
}
