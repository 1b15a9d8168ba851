package operators

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

// searched is how many of a source's rollouts are searched for a commit.
const searched = 200

func (a *API) findRollout(ctx context.Context, r request) (api.Rollout, error) {
	id, commit := r.source(), r.URL.Query().Get("commit")
	var (
		found *rollout.Rollout
		err   error
	)
	if commit == "" {
		found, err = a.latest(ctx, id)
	} else {
		found, err = a.carrying(ctx, id, commit)
	}
	if err != nil {
		return api.Rollout{}, err
	}
	if found == nil {
		_, err := existing(ctx, &a.Store.Queries, id)
		return api.Rollout{}, cmp.Or(err, web.Refuse(http.StatusNotFound, "the source %s has no such rollout yet: see `slipway rollout list`", id.Name))
	}
	return a.detail(ctx, *found, r.URL.Query().Get("clusters") == "all")
}

// latest returns a source's newest rollout, if it has one. Catch-ups and pins do not count, nor do those that brought the same as another.
func (a *API) latest(ctx context.Context, id rollout.SourceID) (*rollout.Rollout, error) {
	for _, limit := range []int{1, searched} {
		rollouts, err := a.Store.LatestRollouts(ctx, id, limit)
		if err != nil || len(rollouts) == 0 {
			return nil, err
		}
		if i := slices.IndexFunc(rollouts, func(r rollout.Rollout) bool { return r.SameAs == 0 }); i >= 0 {
			return &rollouts[i], nil
		}
	}
	return nil, nil
}

// carrying returns the rollout that speaks for a commit, if there is one yet. It is the commit's
// own latest, unless that no longer tells how the commit fares. It is then the one of a later commit,
// or the one that brought the same assignments. It refuses a commit that an undo holds back.
func (a *API) carrying(ctx context.Context, id rollout.SourceID, commit string) (*rollout.Rollout, error) {
	src, err := existing(ctx, &a.Store.Queries, id)
	if err != nil {
		return nil, err
	}
	rollouts, err := a.Store.LatestRollouts(ctx, id, searched)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(rollouts, func(r rollout.Rollout) bool { return r.Kind == rollout.KindRemove }); i >= 0 {
		rollouts = rollouts[:i] // The others are of an earlier source with this name.
	}
	history, lastUndo := src.History, 0
	if i := slices.IndexFunc(rollouts, func(r rollout.Rollout) bool { return r.Kind == rollout.KindUndo }); i >= 0 {
		lastUndo = rollouts[i].ID.Number
	}
	rollouts = slices.DeleteFunc(rollouts, func(r rollout.Rollout) bool {
		// That a commit was in place says nothing once there has been an undo.
		stale := r.State == rollout.Succeeded && r.Version == 0 && r.ID.Number < lastUndo
		return !r.Traits().Gated || r.Commit == "" || stale
	})
	own := slices.IndexFunc(rollouts, func(r rollout.Rollout) bool { return names(src, commit, r.Commit) && speaks(history, r) })
	bringer := history.Bringer()
	if own < 0 || (rollouts[own].Version == 0 && rollouts[own].State == rollout.Succeeded) {
		if err := a.refusePinned(ctx, src, commit, bringer); err != nil {
			return nil, err
		}
	}
	if own >= 0 {
		return unlessUndone(history, rollouts[own])
	}
	head := slices.IndexFunc(rollouts, func(r rollout.Rollout) bool { return r.ID.Number == bringer.Number })
	if head >= 0 && a.contains(ctx, src, commit, history.Latest.Commit) {
		return unlessUndone(history, rollouts[head])
	}
	last := slices.IndexFunc(rollouts, func(r rollout.Rollout) bool { return speaks(history, r) })
	if last >= 0 && rollouts[last].Version == 0 && a.contains(ctx, src, commit, rollouts[last].Commit) {
		return &rollouts[last], nil // A later commit could not be built.
	}
	return nil, nil
}

// refusePinned refuses a commit that came after the last one with a version, while pins keep all of those back.
func (a *API) refusePinned(ctx context.Context, src store.Source, commit string, bringer rollout.Version) error {
	pinned, err := a.Planner.PinnedBack(ctx, src)
	if err != nil || !pinned || a.contains(ctx, src, commit, bringer.Revision.Commit) || !a.contains(ctx, src, commit, src.History.Latest.Commit) {
		return err
	}
	return conflict("pins keep this commit from every cluster: see `slipway source show %s`, and end them with `slipway unpin %[1]s`", src.Name)
}

// speaks reports whether a rollout still tells how its commit fares. After an undo that has been let go, a later one does.
func speaks(history rollout.History, r rollout.Rollout) bool {
	if _, undone := history.UndoOf(r.Version); undone {
		return true
	}
	if r.State == rollout.Succeeded {
		return history.Version(r.Version).UndoneBy == 0
	}
	return r.State != rollout.Superseded
}

// unlessUndone returns a rollout, or a refusal if its record would hide that it was undone. A failure speaks for itself.
func unlessUndone(history rollout.History, r rollout.Rollout) (*rollout.Rollout, error) {
	pin, undone := history.UndoOf(r.Version)
	if undone && (r.State == rollout.Succeeded || r.State == rollout.Superseded) {
		return nil, conflict("this commit was undone by %s: push a change, or retry %s", r.ID.Rollout(pin.Undo), r.ID.Rollout(pin.Of))
	}
	return &r, nil
}

// names reports whether what a person typed stands for a commit. A SHA may be cut short, a chart's version may not.
func names(src store.Source, typed, commit string) bool {
	if len(src.Spec.Chart) > 0 {
		return strings.TrimPrefix(typed, "v") == strings.TrimPrefix(commit, "v")
	}
	return strings.HasPrefix(commit, typed)
}

// contains reports whether a commit is another, or comes after it.
func (a *API) contains(ctx context.Context, src store.Source, ancestor, commit string) bool {
	if names(src, ancestor, commit) {
		return true
	}
	if src.Spec.Repo == "" {
		return false
	}
	// A remote that does not answer has not shown the commit yet. The caller keeps asking.
	later, _ := a.Planner.Fetcher.Contains(ctx, src.ID.Workspace, src.Source, ancestor, commit)
	return later
}
