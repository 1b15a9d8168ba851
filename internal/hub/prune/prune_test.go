package prune

import (
	"context"
	"errors"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/hub/store"
)

// Whole rollouts are pruned, and then undone, in the rig of the worker.

var shop = rollout.SourceID{Workspace: "default", Name: "shop"}

type fixture struct {
	*store.Store
	t *testing.T
}

func open(t *testing.T) fixture {
	t.Helper()
	keys, err := seal.Parse(seal.NewKey())
	require.NoError(t, err)
	s, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "store.db"), keys)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	f := fixture{s, t}
	f.update(func(tx *store.Tx) error {
		return tx.PutCluster(t.Context(), store.Cluster{ID: "a", Workspace: shop.Workspace, Name: "a"})
	})
	return f
}

func (f fixture) update(change func(*store.Tx) error) {
	f.t.Helper()
	require.NoError(f.t, f.Update(f.t.Context(), change))
}

func (f fixture) put(workspace string, blobs ...digest.Digest) {
	for _, d := range blobs {
		f.update(func(tx *store.Tx) error { return tx.PutBlob(f.t.Context(), workspace, d, []byte(d)) })
	}
}

func (f fixture) blobs(workspace string) []digest.Digest {
	all, err := f.BlobsBefore(f.t.Context(), workspace, time.Now().Add(time.Hour), "", page)
	require.NoError(f.t, err)
	return all
}

// pruner takes all that is stored so far to have expired.
func (f fixture) pruner(rest func()) *Pruner {
	time.Sleep(2 * time.Millisecond) // The store's clock has no finer tick.
	return &Pruner{Store: f.Store, Before: time.Now(), Rest: rest}
}

// revisions adds ended rollouts that passed every gate, each with many members.
func (f fixture) revisions(n, members int) {
	ctx, src := f.t.Context(), store.Source{ID: shop}
	f.update(func(tx *store.Tx) error {
		for i := range n {
			src.History.Add(passed(i + 1))
			r, err := tx.AddRollout(ctx, &src, rollout.Rollout{Kind: rollout.KindDeploy, Plan: &rollout.Plan{}, Version: i + 1, State: rollout.Succeeded, Ended: time.Now()})
			all := make([]rollout.Member, members)
			for i := range all {
				all[i].ID.Index = i
			}
			if err := errors.Join(err, tx.PutMembers(ctx, r.ID, all)); err != nil {
				return err
			}
		}
		return nil
	})
}

// atEachStep runs a test once for each rest that a pruning takes. Then is called in that one.
func atEachStep(t *testing.T, test func(f fixture, at func(then func()) (rest func()))) {
	t.Helper()
	for step, reached := 0, true; reached; step++ {
		reached = false
		rests := 0
		test(open(t), func(then func()) func() {
			return func() {
				if rests++; rests == step+1 {
					reached = true
					then()
				}
			}
		})
		require.True(t, reached || step > 2, "it hardly rests")
	}
}

func TestOnlyBlobsThatAreOldAndUnnamedGo(t *testing.T) {
	f, ctx := open(t), t.Context()
	f.put(shop.Workspace, "upload", "set", "content", "previewed", "abandoned", "unnamed")
	f.put("empty", "upload")
	f.update(func(tx *store.Tx) error {
		src := store.Source{ID: shop}
		src.Spec.Upload = "upload"
		return errors.Join(
			tx.PutSource(ctx, src),
			tx.PutAssigned(ctx, rollout.Assigned{ClusterID: "a", Source: shop, Record: rollout.Record{Set: "set", Entries: []rollout.Entry{{Content: "content"}}}}),
			tx.AskDiff(ctx, "a", "live", []digest.Digest{"previewed"}, time.Now()),
			tx.AskDiff(ctx, "a", "dead", []digest.Digest{"abandoned"}, time.Now().Add(-2*MinRetention)),
		)
	})
	p := f.pruner(func() {})
	f.put(shop.Workspace, "young")
	require.NoError(t, p.Prune(ctx))
	assert.ElementsMatch(t, []digest.Digest{"upload", "set", "content", "previewed", "young"}, f.blobs(shop.Workspace))
	assert.Empty(t, f.blobs("empty"))
	assert.Equal(t, 3, p.Blobs)
}

func TestABlobThatIsStoredAgainMeanwhileStays(t *testing.T) {
	atEachStep(t, func(f fixture, at func(func()) func()) {
		f.put(shop.Workspace, "upload")
		var want []digest.Digest
		require.NoError(t, f.pruner(at(func() { want = append(want, "upload"); f.put(shop.Workspace, want...) })).Prune(t.Context()))
		assert.Equal(t, want, f.blobs(shop.Workspace))
	})
}

func TestAnUndoThatIsAskedForMeanwhileIsRefusedOrWhole(t *testing.T) {
	atEachStep(t, func(f fixture, at func(func()) func()) {
		ctx, first, accepted := t.Context(), shop.Rollout(1), false
		f.revisions(undoable+1, page+1)
		require.NoError(t, f.pruner(at(func() {
			err := f.Update(ctx, func(tx *store.Tx) error {
				of, err := tx.Rollout(ctx, first)
				if err != nil {
					return err
				}
				src, err := tx.Source(ctx, shop)
				if err == nil {
					_, err = planner.Undo(ctx, tx, src, of, "admin", rollout.Scope{})
				}
				return err
			})
			if accepted = err == nil; !accepted && !errors.Is(err, store.ErrNotFound) {
				require.ErrorContains(t, err, "no longer keeps")
			}
		})).Prune(ctx))
		members, err := f.Members(ctx, first)
		require.NoError(t, err)
		assert.Len(t, members, map[bool]int{true: page + 1}[accepted])
	})
}

func TestAPruningThatWasStoppedIsFinishedByTheNext(t *testing.T) {
	f := open(t)
	f.revisions(undoable+2, page+1)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	require.ErrorIs(t, f.pruner(func() {
		if left, _ := f.Members(t.Context(), shop.Rollout(1)); len(left) == 1 {
			stop()
		}
	}).Prune(ctx), context.Canceled)
	listed, err := f.Rollouts(t.Context(), shop, page)
	require.NoError(t, err)
	assert.Len(t, listed, undoable, "no half of a rollout is shown")

	p := f.pruner(func() {})
	require.NoError(t, p.Prune(t.Context()))
	assert.Equal(t, 2, p.Rollouts)
}

func TestARevisionThatCannotBeReadStopsOnlyItsWorkspace(t *testing.T) {
	f, ctx := open(t), t.Context()
	f.put(shop.Workspace, "maybe-a-part")
	f.put("other", "unnamed")
	f.update(func(tx *store.Tx) error {
		return errors.Join(
			tx.PutBlob(ctx, shop.Workspace, "root", []byte(`{"format": 1000}`)),
			tx.PutSource(ctx, store.Source{ID: shop, History: rollout.History{Latest: rollout.Revision{Digest: "root"}}}),
		)
	})
	require.ErrorContains(t, f.pruner(func() {}).Prune(ctx), "newer version")
	assert.Len(t, f.blobs(shop.Workspace), 2)
	assert.Empty(t, f.blobs("other"))
}

func TestWorkersTakeTurns(t *testing.T) {
	f, ctx := open(t), t.Context()
	var after [2]store.Pruning
	for i := range after {
		require.NoError(t, runIfDue(ctx, f.Store, MinRetention, zap.NewNop()))
		var err error
		after[i], err = f.Pruning(ctx)
		require.NoError(t, err)
	}
	assert.NotZero(t, after[0].Finished)
	assert.Equal(t, after[0], after[1])
}

// A new field that names a blob would lose it in silence. If this fails, teach marker the field, and then list it.
func TestEveryDigestThatIsStoredIsAccountedFor(t *testing.T) {
	found, seen := []string{}, map[reflect.Type]bool{}
	var walk func(name string, of reflect.Type)
	walk = func(name string, of reflect.Type) {
		switch kind := of.Kind(); {
		case of == reflect.TypeFor[digest.Digest]():
			found = append(found, name)
		case kind == reflect.Map:
			walk(name, of.Key())
			walk(name, of.Elem())
		case kind == reflect.Pointer, kind == reflect.Slice, kind == reflect.Array:
			walk(name, of.Elem())
		case kind == reflect.Struct && !seen[of]:
			seen[of] = true
			for field := range of.Fields() {
				walk(of.String()+"."+field.Name, field.Type)
			}
		}
	}
	for _, row := range []any{store.Source{}, rollout.Assigned{}, rollout.Rollout{}, rollout.Member{}} {
		walk("", reflect.TypeOf(row))
	}
	assert.ElementsMatch(t, []string{
		"source.Spec.Upload", "rollout.Revision.Digest", "rollout.Version.Inputs", "rollout.Record.Set", "rollout.Entry.Content",
		"rollout.Standing.Set",                                                                                     // The same as the record's.
		"rollout.Entry.Digest", "rollout.Origin.Digest", "rollout.Revision.Content", "rollout.Clearance.Deletions", // These name no blob.
		"rollout.Revision.Provenance", // Nor does this.
	}, found)
}
