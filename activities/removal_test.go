package activities

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

func TestRemovalsOfARolloutThatHaltedAreNotCarriedOut(t *testing.T) {
	f := newFleet(t, "canary", "production")
	f.policy.Waves = canaryFirst()
	f.deploy("web", "old")
	halted := f.request(api.KindDeploy, "web")
	f.deliver(halted, 0)
	require.NoError(t, f.pass(t.Context(), f.turn(halted, 0).WaveOf))
	f.end(halted, api.RolloutFailed)
	require.Len(t, f.assigned("canary").Record.Retiring, 1)
	assert.Zero(t, f.sweep())

	f.checkIn("canary", wire.SourceReport{})
	f.run(f.behind())
	assert.Empty(t, f.removed, "nor by the catch-up that mends a lost delivery")
	f.run(f.retry(halted, "web", "old"))
	assert.Empty(t, f.removed, "nor by a narrowed retry")
	f.run(f.retry(halted))
	assert.Equal(t, []string{"old", "old"}, f.removedBundles())
}

func TestAnApprovalCoversTheClustersThatWereOffline(t *testing.T) {
	f := newFleet(t, "a", "b")
	f.deploy("web", "old", "older")
	f.set("b", offline)
	ref := f.request(api.KindDeploy, "web")
	require.NotEmpty(t, f.prepare(ref).Objection)
	f.run(ref)

	f.set("b", online)
	catchUp := f.behind()
	assert.Empty(t, f.prepare(catchUp).Objection)
	f.run(catchUp)
	assert.ElementsMatch(t, []string{"old", "older", "old", "older"}, f.removedBundles())
	assert.Empty(t, must(f.Store.ApprovedRemovals(t.Context(), "b", shop.Name)), "it is spent")
}

func TestARemovalThatWasNotInThePlanNeedsItsOwnApproval(t *testing.T) {
	f := newFleet(t, "a")
	f.deploy("extra")
	ref := f.request(api.KindDeploy, "extra=2")
	f.prepare(ref)
	f.set("a", unlabelled)
	f.run(ref)
	assert.Empty(t, f.removed)
	assert.NotEmpty(t, f.prepare(f.behind()).Objection)
}

func TestAnAbortStopsTheRemovalsThatAreLeft(t *testing.T) {
	f := newFleet(t, "a", "b")
	f.deploy("web", "old", "older")
	f.set("b", offline)
	ref := f.request(api.KindDeploy, "web")
	f.deliver(ref, 0)
	require.Len(t, must(f.complete(t.Context(), ref)), 1)
	f.end(ref, api.RolloutAborted)
	assert.Zero(t, f.sweep())

	f.set("b", online)
	assert.NotEmpty(t, f.prepare(f.behind()).Objection, "the approval is taken back")
	f.deploy("web")
	assert.Len(t, f.removed, 4, "the next rollout carries them out")
}

func TestAnApprovedCatchUpRemovesNothingInAFreezeAndDoesNotAskAgain(t *testing.T) {
	f := newFleet(t, "a")
	f.deploy("extra")
	f.set("a", unlabelled)
	waiting := f.behind()
	require.NotEmpty(t, f.prepare(waiting).Objection)
	f.deliver(waiting, 0)
	f.freeze(true)
	f.remove(waiting)
	f.end(waiting, api.RolloutSucceeded)
	assert.Empty(t, f.removed)

	f.freeze(false)
	catchUp := f.behind()
	assert.Empty(t, f.prepare(catchUp).Objection)
	f.run(catchUp)
	assert.Equal(t, []string{"extra"}, f.removedBundles())
}

func TestABrokenBundleHoldsRemovalsAndStartsNoCatchUps(t *testing.T) {
	f := newFleet(t, "a")
	f.deploy("web", "old")
	f.deploy("web=broken")
	require.Len(t, f.assigned("a").Record.Problems, 1)
	f.update(func(tx *store.Tx) error { return tx.ClearBackoff(t.Context(), "a") })
	assert.Zero(t, f.sweep())
	assert.Empty(t, f.removed)

	f.deploy("web")
	assert.Equal(t, []string{"old"}, f.removedBundles())
}

func TestAnUndoRemovesOnlyWhatItsRolloutAdded(t *testing.T) {
	f := newFleet(t, "a")
	good := f.deploy("web")
	before := f.assigned("a").Record
	bad := f.deploy("web=2", "new")
	added := f.assigned("a").Record.Generation
	f.run(f.undo(bad))

	require.Equal(t, []string{"new"}, f.removedBundles())
	assert.Equal(t, added, f.removed[0].CreatedSince)
	assert.Equal(t, before.Set, f.assigned("a").Record.Set)
	assert.Equal(t, good, f.on("a"))
	assert.Zero(t, f.sweep())
}

func TestAnUndoAfterAWipeSparesWhatRanBefore(t *testing.T) {
	f := newFleet(t, "a")
	installed := time.Now().AddDate(0, -1, 0).UnixMilli()
	f.checkIn("a", wire.SourceReport{Generation: installed, Set: "unknown"})
	f.run(f.undo(f.deploy("web")))
	require.Len(t, f.removed, 1)
	assert.Greater(t, f.removed[0].CreatedSince, installed)
}

func TestASourcesRemovalUninstallsOnlyIfAsked(t *testing.T) {
	for name, want := range map[string][]string{"forget": nil, "uninstall": {"web", "web"}} {
		t.Run(name, func(t *testing.T) {
			f, ctx := newFleet(t, "a", "b"), t.Context()
			f.deploy("web")
			f.set("b", offline)
			var removal store.Rollout
			f.update(func(tx *store.Tx) error {
				src := must(tx.Source(ctx, shop))
				src.Removed, src.Passes = true, nil
				removal = must(tx.AddRollout(ctx, &src, store.Rollout{Kind: api.KindRemove, Forget: want == nil}))
				return nil
			})
			f.run(removal.Ref)
			f.set("b", online)
			f.run(f.behind())
			assert.Equal(t, want, f.removedBundles())
			assert.True(t, f.assigned("b").Record.Empty())
			assert.Zero(t, f.sweep())
		})
	}
}
