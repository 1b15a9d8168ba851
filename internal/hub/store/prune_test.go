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
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

func TestAHiddenRolloutIsGoneBeforeItIsDeleted(t *testing.T) {
	f, ctx := open(t), t.Context()
	one, number := shop.Rollout(1), func(r Rollout) int { return r.Ref.Number }
	f.update(func(tx *Tx) error {
		src := Source{Ref: shop}
		for _, r := range []Rollout{{Kind: api.KindDeploy, Ended: moment}, {Kind: api.KindUndo}, {Kind: api.KindDeploy}} {
			got(tx.AddRollout(ctx, &src, r))
		}
		return errors.Join(
			tx.PutMembers(ctx, one, []Member{{}, {Place: flow.Place{Position: 1}}, {Place: flow.Place{Position: 2}}}),
			tx.HideRollout(ctx, one), tx.HideRollout(ctx, shop.Rollout(2)),
		)
	})
	_, err := f.Rollout(ctx, one)
	require.ErrorIs(t, err, ErrNotFound)
	assert.Equal(t, []int{3, 2}, pluck(got(f.Rollouts(ctx, shop, 5)), number), "one under way cannot be hidden")
	assert.Equal(t, []int{3, 2}, pluck(got(f.Rollouts(ctx, flow.Source{Workspace: shop.Workspace}, 5)), number))
	assert.Equal(t, []int{3, 2}, pluck(got(f.LatestRollouts(ctx, shop, 5)), number))
	page := got(f.RolloutsAfter(ctx, shop, Rollout{}, 1))
	assert.Equal(t, []int{2, 3}, pluck(append(page, got(f.RolloutsAfter(ctx, shop, page[0], 5))...), number))
	assert.True(t, got(f.WentBack(ctx, one)))
	assert.False(t, got(f.WentBack(ctx, shop.Rollout(2))))

	members := got(f.MembersAfter(ctx, one, Member{}, 1))
	assert.Equal(t, got(f.Members(ctx, one)), append(members, got(f.MembersAfter(ctx, one, members[0], 5))...))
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
			tx.PutBlob(ctx, "other", "x", nil), tx.PutBlob(ctx, "other", "y", nil), tx.PutSource(ctx, Source{Ref: shop}),
			tx.PutAssigned(ctx, Unassigned(a.ID, shop)), tx.PutAssigned(ctx, Unassigned(b.ID, shop)),
			tx.AskDiff(ctx, a.ID, "1", []digest.Digest{"x"}, moment), tx.PutPruning(ctx, Pruning{Started: moment}),
		)
	})
	assert.Equal(t, Pruning{Started: moment}, got(f.Pruning(ctx)))
	assert.ElementsMatch(t, []string{"default", "other"}, got(f.WorkspacesToPrune(ctx)))
	assert.Equal(t, []digest.Digest{"x"}, got(f.DiffBlobs(ctx)))
	assert.Equal(t, []string{b.ID}, pluck(got(f.AssignedAfter(ctx, shop, Assigned{ClusterID: a.ID}, 5)), func(a Assigned) string { return a.ClusterID }))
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
	src := Source{Ref: shop}
	for _, took := range []time.Duration{2 * time.Second, 5 * time.Second, 1000 * time.Hour} {
		var r Rollout
		f.update(func(tx *Tx) (err error) {
			r, err = tx.AddRollout(ctx, &src, Rollout{Kind: api.KindDeploy})
			return err
		})
		end := func(r *Rollout) error { r.State, r.Ended = api.RolloutFailed, r.Started.Add(took); return nil } //nolint:unparam // ChangeRollout takes this type.
		require.Error(t, f.Update(ctx, func(tx *Tx) error { return errors.Join(tx.ChangeRollout(ctx, r.Ref, end), errors.New("lost")) }))
		require.NoError(t, f.ChangeRollout(ctx, r.Ref, end))
		require.NoError(t, f.anotherWorker().ChangeRollout(ctx, r.Ref, end))
	}
	assert.ElementsMatch(t, []RolloutTotal{
		{Kind: api.KindDeploy, State: api.RolloutFailed, Bucket: 5, Rollouts: 2, Millis: 7000},
		{Kind: api.KindDeploy, State: api.RolloutFailed, Bucket: math.MaxInt64, Rollouts: 1, Millis: 3_600_000_000},
	}, got(f.RolloutTotals(ctx)))
}
