package activities

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/hub/fetch"
	"github.com/slipway-cd/slipway/internal/hub/prune"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// TestPruningChangesNothingThatRuns plays random events on a hub that prunes
// all that it may, with events between the pruner's own steps too. It then plays
// them on a hub that never prunes, which must assign the same after each.
func TestPruningChangesNothingThatRuns(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := &pruned{fleet: newFleet(t, "canary", "a", "b"), random: rand.New(rand.NewPCG(seed, 0))}
			w.policy.Waves = canaryFirst()
			for len(w.played) < 70 {
				if w.step(); w.random.IntN(5) == 0 {
					w.prune(8)
				}
			}
			w.prune(0)
			for w.undoTop() {
				w.do("sweep", catchUp)
			}
			require.Positive(t, w.rollouts, "rollouts were pruned")
			require.Positive(t, w.blobs, "blobs were pruned")

			t.Run("never pruned", func(t *testing.T) {
				f := newFleet(t, "canary", "a", "b")
				f.policy = w.policy
				for i, e := range w.played {
					e.play(f)
					require.Equal(t, f.everything(), e.after, "event %d: %s", i, e.name)
				}
			})
		})
	}
}

type pruned struct {
	*fleet
	random *rand.Rand
	played []playedEvent
	// standing are the revisions that have not been undone, of which those from promised on must be undoable.
	standing        []flow.Rollout
	promised        int
	bundles         []string
	rollouts, blobs int
}

type playedEvent struct {
	name  string
	play  func(*fleet)
	after map[string]string
}

func (w *pruned) do(name string, play func(*fleet)) {
	w.t.Log(len(w.played), name)
	play(w.fleet)
	w.played = append(w.played, playedEvent{name, play, w.everything()})
}

// prune takes all that has happened to have expired. One in so many of its rests holds an event.
func (w *pruned) prune(oneIn int) {
	time.Sleep(2 * time.Millisecond) // The store's clock has no finer tick.
	p := &prune.Pruner{Store: w.Store, Before: time.Now(), Rest: func() {
		if oneIn > 0 && w.random.IntN(oneIn) == 0 {
			w.step()
		}
	}}
	require.NoError(w.t, p.Prune(w.t.Context()))
	w.t.Log("pruned", p.Rollouts, "rollouts and", p.Blobs, "blobs")
	w.rollouts, w.blobs = w.rollouts+p.Rollouts, w.blobs+p.Blobs
	w.Fetcher = fetch.New(w.Store, nil) // So that no revision is read from memory.
}

func (w *pruned) step() {
	pick := func(from ...string) string { return from[w.random.IntN(len(from))] }
	cluster, name := pick("canary", "a", "b"), fmt.Sprint("late-", len(w.played))
	switch n := w.random.IntN(20); {
	case n < 9 || len(w.standing) == 0:
		// Versions come back, so that new records name old blobs.
		w.bundles = []string{fmt.Sprint("web=", w.random.IntN(12)), "db=" + pick("1", "2", "paused", "paused"), pick("extra", "cache")}
		w.roll(api.KindDeploy, api.RolloutState(pick("Succeeded", "Succeeded", "Succeeded", "Succeeded", "Superseded", "Failed")))
	case n < 10:
		w.roll(api.KindFollow, api.RolloutSucceeded)
	case n < 12:
		w.undoTop()
	case n < 13:
		if top := w.standing[len(w.standing)-1]; w.kept(len(w.standing) - 1) {
			w.do("undo and retry a bundle", func(f *fleet) {
				f.play(f.undo(top, "web"), api.RolloutSucceeded)
				f.play(f.retry(top, "web"), api.RolloutSucceeded)
			})
		}
	case n < 15:
		w.do(cluster+" goes offline", func(f *fleet) { f.set(cluster, offline) })
	case n < 18:
		w.do(cluster+" is back, having lost its sets", func(f *fleet) {
			f.set(cluster, online)
			f.checkIn(cluster, wire.SourceReport{})
			catchUp(f)
		})
	case n < 19:
		w.do(cluster+" loses its label", func(f *fleet) { f.set(cluster, unlabelled); catchUp(f) })
	default:
		w.do(name+" joins", func(f *fleet) { f.join(name); catchUp(f) })
	}
}

func (w *pruned) roll(kind api.RolloutKind, end api.RolloutState) {
	bundles := w.bundles
	w.do(fmt.Sprint(kind, " ", bundles, " ", end), func(f *fleet) { f.play(f.request(kind, bundles...), end) })
	if r := must(w.Store.LatestRollouts(w.t.Context(), shop, 1))[0]; r.Plan != nil {
		w.standing = append(w.standing, r.Ref)
		w.promised = max(w.promised, len(w.standing)-5)
	}
}

func (w *pruned) kept(i int) bool {
	_, err := w.Store.Rollout(w.t.Context(), w.standing[i])
	if errors.Is(err, store.ErrNotFound) && i < w.promised {
		return false
	}
	require.NoError(w.t, err, "%s is one of the newest five", w.standing[i])
	return true
}

func (w *pruned) undoTop() bool {
	last := len(w.standing) - 1
	if last < 0 || !w.kept(last) {
		return false
	}
	top := w.standing[last]
	w.do("undo "+top.String(), func(f *fleet) { f.play(f.undo(top), api.RolloutSucceeded) })
	w.standing = w.standing[:last]
	return true
}

func catchUp(f *fleet) {
	if ref := f.sweep(); ref.Number != 0 {
		f.play(ref, api.RolloutSucceeded)
	}
}

// play sees a rollout through, or has it end at its first gate.
func (f *fleet) play(ref flow.Rollout, end api.RolloutState) {
	switch p := f.prepare(ref); {
	case p.End != nil:
		f.end(ref, p.End.State)
	case end == api.RolloutSucceeded:
		f.run(ref)
	default:
		f.deliver(ref, 0)
		f.end(ref, end)
	}
}

// everything says what each cluster is assigned, and requires that its agent could download it.
func (f *fleet) everything() map[string]string {
	ctx := f.t.Context()
	all := map[string]string{"last number": fmt.Sprint(must(f.Store.Source(ctx, shop)).LastRollout)}
	for _, c := range must(f.Store.Clusters(ctx, shop.Workspace)) {
		a := f.assigned(c.Name)
		all[c.Name] = fmt.Sprint(a.Standing.Origin.Rollout, " ", a.Record.Set, " ", len(a.Record.Retiring))
		for _, d := range a.Record.Blobs() {
			if d != "" {
				_, err := f.Store.GrantedBlob(ctx, c, d)
				require.NoError(f.t, err, c.Name)
			}
		}
		if root := a.Standing.Origin.Revision; root != "" {
			_, err := f.Fetcher.Load(ctx, shop.Workspace, root)
			require.NoError(f.t, err, c.Name)
		}
	}
	return all
}

func TestAfterPruningTheOldestUndoStillGoesPastAnUnprovenRevision(t *testing.T) {
	f := newFleet(t, "canary", "a")
	f.policy.Waves = canaryFirst()
	proven := f.deploy("web")
	f.play(f.request(api.KindDeploy, "web=unproven"), api.RolloutSuperseded)
	var later [5]flow.Rollout
	for i := range later {
		later[i] = f.deploy(fmt.Sprint("web=", i))
	}
	w := &pruned{fleet: f}
	w.prune(0)
	require.Equal(t, 1, w.rollouts)

	for i := range later {
		f.run(f.undo(later[len(later)-1-i]))
	}
	assert.Equal(t, proven, f.on("canary"))
}

func TestPruningForgetsNeitherNumbersNorWhatWasUndone(t *testing.T) {
	f, ctx := newFleet(t, "a"), t.Context()
	f.deploy("web")
	bad := f.deploy("web=bad")
	f.update(func(tx *store.Tx) error {
		return tx.ChangeRollout(ctx, bad, func(r *store.Rollout) error { r.Origin.Commit = "bad"; return nil })
	})
	f.run(f.undo(bad))
	for i := range 6 {
		f.deploy(fmt.Sprint("web=", i))
	}
	(&pruned{fleet: f}).prune(0)

	_, err := f.Store.Rollout(ctx, bad)
	require.ErrorIs(t, err, store.ErrNotFound)
	assert.Contains(t, must(f.Store.Source(ctx, shop)).Undone, "bad")
	assert.Equal(t, 10, f.deploy("web").Number)
}

func TestMoreUndosThanASourceKeepsPassesForStillEndAtAPrunedRollout(t *testing.T) {
	f, ctx := newFleet(t, "a"), t.Context()
	first := f.deploy("web")
	set := f.assigned("a").Record.Set
	time.Sleep(2 * time.Millisecond)
	p := &prune.Pruner{Store: f.Store, Before: time.Now().Truncate(time.Millisecond), Rest: func() {}}
	var later []flow.Rollout
	for i := range 20 {
		later = append(later, f.deploy(fmt.Sprint("web=", i)))
	}
	require.NoError(t, p.Prune(ctx))
	_, err := f.Store.Rollout(ctx, first)
	require.ErrorIs(t, err, store.ErrNotFound)

	for _, ref := range slices.Backward(later) {
		f.run(f.undo(ref))
	}
	assert.Equal(t, set, f.assigned("a").Record.Set)
}
