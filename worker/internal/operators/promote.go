package operators

import (
	"context"
	"errors"

	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

func (a *API) promote(ctx context.Context, r request, in api.Promote) (api.Rollout, error) {
	upstream := rollout.SourceID{Workspace: r.workspace, Name: in.Source}
	// Whoever gave the source its upstream had the right to. Of any other, the caller must learn nothing new.
	to, err := existing(ctx, &a.Store.Queries, r.source())
	if err != nil {
		return api.Rollout{}, err
	}
	if err := r.mayTakeFrom(to.Spec, source.Spec{From: &source.Upstream{Source: in.Source}}); err != nil {
		return api.Rollout{}, err
	}
	if _, err := existing(ctx, &a.Store.Queries, upstream); err != nil {
		return api.Rollout{}, err
	}
	if in.Rollout == 0 {
		newest, found, err := a.Planner.NewestProven(ctx, upstream)
		if err != nil {
			return api.Rollout{}, err
		}
		if !found {
			return api.Rollout{}, conflict("no version of the source %s can be promoted: name a rollout to see why", in.Source)
		}
		if last := to.Promoting; last.Source == in.Source && newest.ID.Number < last.Version {
			return api.Rollout{}, conflict("the newest version that can be promoted is %s, which is older than the last promotion, %s: name it to go back to it", newest.ID, last)
		}
		in.Rollout = newest.ID.Number
	}
	return a.start(ctx, r, func(tx *store.Tx) (rollout.Rollout, error) {
		of, err := findRollout(ctx, &tx.Queries, upstream.Rollout(in.Rollout))
		if err != nil {
			return of, err
		}
		src, err := existing(ctx, &tx.Queries, r.source())
		if err != nil {
			return of, err
		}
		return planner.Promote(ctx, tx, src, of, rollout.Terms{By: r.by, Reason: r.reason()})
	})
}

// checkUpstreams refuses a source whose chain of upstreams leads to none, or back to itself.
func checkUpstreams(ctx context.Context, q *store.Queries, workspace string, src source.Source) error {
	seen := map[string]bool{src.Name: true}
	for from := src.Spec.From; from != nil; {
		if seen[from.Source] {
			return bad("Source %s: from.source: promotions would go round in a circle: one source must fetch", src.Name)
		}
		seen[from.Source] = true
		upstream, err := q.Source(ctx, rollout.SourceID{Workspace: workspace, Name: from.Source})
		if errors.Is(err, store.ErrNotFound) || upstream.Removed {
			return bad("Source %s: from.source: the workspace %s has no source %q: apply it first, or with this one", src.Name, workspace, from.Source)
		}
		if err != nil {
			return err
		}
		from = upstream.Spec.From
	}
	return nil
}
