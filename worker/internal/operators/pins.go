package operators

import (
	"context"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/words"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

// shortestCommit keeps a slip from naming whichever commit starts like it.
const shortestCommit = 4

func (a *API) rollBack(ctx context.Context, r request, in api.Rollback) (api.Rollout, error) {
	given := slices.DeleteFunc([]bool{in.Rollout != 0, in.Commit != "", !in.Time.IsZero()}, func(set bool) bool { return !set })
	if len(given) != 1 {
		return api.Rollout{}, bad("say what to go back to: one rollout, commit or time")
	}
	if in.Time.After(time.Now()) {
		return api.Rollout{}, bad("%s is in the future: give a time that has passed, with its zone", stamp(in.Time))
	}
	src, scope, err := scopeOf(ctx, &a.Store.Queries, r, in.Releases)
	if err == nil {
		err = a.Planner.CheckBundles(ctx, src, goalOf(src, in), scope)
	}
	if err != nil {
		return api.Rollout{}, orRefused(err)
	}
	return a.startOn(ctx, r, in.Releases, func(tx *store.Tx, src store.Source, scope rollout.Scope) (rollout.Rollout, error) {
		return planner.Rollback(ctx, tx, src, goalOf(src, in), scope, rollout.Terms{By: r.by, Reason: r.reason()})
	})
}

func goalOf(src store.Source, in api.Rollback) planner.Goal {
	goal := planner.Goal{Rollout: in.Rollout, Time: in.Time}
	if in.Commit != "" {
		goal.IsCommit = func(commit string) bool {
			return names(src, in.Commit, commit) && (len(in.Commit) >= shortestCommit || len(src.Spec.Chart) > 0)
		}
	}
	return goal
}

func (a *API) pin(ctx context.Context, r request, in api.NewPin) (api.Rollout, error) {
	if r.reason() == "" {
		return api.Rollout{}, bad("a pin is shown with its reason: give one with --reason")
	}
	terms := rollout.Terms{By: r.by, Reason: r.reason()}
	if in.TTL != 0 {
		terms.Until = time.Now().Add(in.TTL.Std()).UTC()
	}
	return a.startOn(ctx, r, in.Releases, func(tx *store.Tx, src store.Source, scope rollout.Scope) (rollout.Rollout, error) {
		return planner.Pin(ctx, tx, src, scope, terms)
	})
}

// startOn starts a rollout on some releases of the source that a request names.
func (a *API) startOn(ctx context.Context, r request, releases api.Releases, add func(*store.Tx, store.Source, rollout.Scope) (rollout.Rollout, error)) (api.Rollout, error) {
	return a.start(ctx, r, func(tx *store.Tx) (rollout.Rollout, error) {
		src, scope, err := scopeOf(ctx, &tx.Queries, r, releases)
		if err != nil {
			return rollout.Rollout{}, err
		}
		return add(tx, src, scope)
	})
}

func (a *API) unpin(ctx context.Context, r request, in api.Unpin) (out api.Unpinned, err error) {
	if err := a.refuseComeback(ctx, r, in); err != nil {
		return out, err
	}
	var before int
	err = a.Store.Update(ctx, func(tx *store.Tx) error {
		src, scope, err := scopeOf(ctx, &tx.Queries, r, in.Releases)
		if err != nil {
			return err
		}
		before = src.LastRollout
		out.Lifted, err = planner.Unpin(ctx, tx, src, scope, r.by)
		return err
	})
	if err != nil {
		return out, orRefused(err)
	}
	a.review(ctx, r.workspace)
	// The pins are lifted whether or not this read succeeds.
	if latest, _ := a.Store.LatestRollouts(ctx, r.source(), 1); len(latest) > 0 && latest[0].ID.Number > before {
		out.Rollouts = []api.StartedRollout{{Workspace: r.workspace, Source: r.source().Name, Number: latest[0].ID.Number}}
	}
	return out, nil
}

// refuseComeback keeps an unpin that came before the fix from deploying the bad version again, unless that is agreed to.
func (a *API) refuseComeback(ctx context.Context, r request, in api.Unpin) error {
	src, scope, err := scopeOf(ctx, &a.Store.Queries, r, in.Releases)
	if err != nil || in.Agreed {
		return orRefused(err)
	}
	bundles, err := a.Planner.Comebacks(ctx, src, scope)
	if err != nil || len(bundles) == 0 {
		return err
	}
	return web.Refuse(api.StatusNeedsAgreement, "this would deploy again what was rolled back of %s: if that needs a fix, deploy, sync or promote the fix first",
		words.Names(bundles))
}

// scopeOf returns the source that a request names, and a choice of its releases with the clusters by name.
func scopeOf(ctx context.Context, q *store.Queries, r request, releases api.Releases) (store.Source, rollout.Scope, error) {
	scope := rollout.Scope{Bundles: releases.Bundles}
	src, err := existing(ctx, q, r.source())
	if err != nil || (len(releases.Clusters) == 0 && releases.Selector == "") {
		return src, scope, err
	}
	clusters, err := chosenClusters(ctx, q, r.workspace, releases.Clusters, releases.Selector)
	scope.Clusters = clusterNames(clusters)
	return src, scope, err
}

// pinViews returns a source's pins that are in force.
func (a *API) pinViews(ctx context.Context, src store.Source) ([]api.Pin, error) {
	var (
		views    []api.Pin
		clusters []store.Cluster
	)
	for _, anchor := range src.History.Anchors {
		if !anchor.InForce() {
			continue
		}
		view := api.Pin{
			Rollout: anchor.Rollout, Bundles: anchor.Area.Bundles, Partly: len(anchor.Lifts)+len(anchor.Exempt) > 0,
			By: anchor.By, Reason: anchor.Reason, Until: anchor.Until,
		}
		if len(anchor.Area.Clusters) > 0 {
			if clusters == nil {
				var err error
				if clusters, err = a.Store.Clusters(ctx, src.ID.Workspace); err != nil {
					return nil, err
				}
			}
			outside := func(c store.Cluster) bool { return !anchor.Area.HasCluster(c.ID) }
			if view.Clusters = clusterNames(slices.DeleteFunc(slices.Clone(clusters), outside)); len(view.Clusters) == 0 {
				continue // They have all been removed.
			}
		}
		views = append(views, view)
	}
	return views, nil
}
