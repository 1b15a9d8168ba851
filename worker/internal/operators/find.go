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

// latest returns a source's newest rollout, if it has one. Catch-ups do not count, nor do those that brought the same as another.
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
// own latest, unless there is none or that was superseded. It is then the one of a later commit,
// or the one that brought the same assignments.
func (a *API) carrying(ctx context.Context, id rollout.SourceID, commit string) (*rollout.Rollout, error) {
	src, err := existing(ctx, &a.Store.Queries, id)
	if err != nil {
		return nil, err
	}
	rollouts, err := a.Store.LatestRollouts(ctx, id, searched)
	if err != nil {
		return nil, err
	}
	rollouts = slices.DeleteFunc(rollouts, func(r rollout.Rollout) bool {
		return !r.Traits().Gated || r.Commit == "" || r.State == rollout.Superseded
	})
	if i := slices.IndexFunc(rollouts, func(r rollout.Rollout) bool { return strings.HasPrefix(r.Commit, commit) }); i >= 0 {
		return &rollouts[i], nil
	}
	head := slices.IndexFunc(rollouts, func(r rollout.Rollout) bool { return r.ID.Number == src.History.Head().Revision })
	if head >= 0 && a.contains(ctx, src, commit, src.History.Latest.Commit) {
		return &rollouts[head], nil
	}
	if len(rollouts) > 0 && head != 0 && rollouts[0].Version == 0 && a.contains(ctx, src, commit, rollouts[0].Commit) {
		return &rollouts[0], nil // A later commit could not be built.
	}
	return nil, nil
}

// contains reports whether a commit is another, or comes after it.
func (a *API) contains(ctx context.Context, src store.Source, ancestor, commit string) bool {
	if strings.HasPrefix(commit, ancestor) {
		return true
	}
	if src.Spec.Repo == "" {
		return false
	}
	// A remote that does not answer has not shown the commit yet. The caller keeps asking.
	later, _ := a.Planner.Fetcher.Contains(ctx, src.ID.Workspace, src.Spec, ancestor, commit)
	return later
}
