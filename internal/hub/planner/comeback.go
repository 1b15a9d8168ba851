package planner

import (
	"context"
	"fmt"
	"slices"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
)

// This file finds the requests that would bring back what a person has taken back, so that they can be asked first.

// Unmended returns a rollback that an unpin would end though no fetched commit has changed what it took back, or zero.
func (p *Planner) Unmended(ctx context.Context, src store.Source, scope rollout.Scope) (rollback int, err error) {
	f, err := p.Fleet(ctx, src.ID.Workspace)
	if err != nil {
		return 0, err
	}
	j, history, area := p.catchUpJob(src, f.Workspace), src.History, areaOf(scope, f.Clusters)
	for _, anchor := range history.Anchors {
		bad, found := history.RolledBackBy(anchor)
		if !found || !anchor.HoldsIn(area) {
			continue
		}
		good := history.Version(history.HeadAt(anchor.Version).Revision)
		held, err := j.changedBundles(ctx, f, good.Revision, bad.Revision)
		if err != nil {
			return 0, err
		}
		held = slices.DeleteFunc(held, func(bundle string) bool {
			return !area.HasBundle(bundle) || !anchor.HoldsIn(rollout.Area{Clusters: area.Clusters, Bundles: []string{bundle}})
		})
		since, err := j.changedBundles(ctx, f, bad.Revision, history.Latest)
		if err != nil {
			return 0, err
		}
		if len(held) > 0 && !slices.ContainsFunc(held, func(bundle string) bool { return slices.Contains(since, bundle) }) {
			return anchor.Rollout, nil
		}
	}
	return 0, nil
}

// Coveted describes a release that a pin or an undo of a source holds back, and that another source would take over if this one went.
// It returns nothing if there is none.
func Coveted(ctx context.Context, q *store.Queries, src store.Source) (string, error) {
	if len(src.History.Pins)+len(src.History.Anchors) == 0 {
		return "", nil
	}
	clusters, err := q.Presences(ctx, src.ID.Workspace)
	if err != nil {
		return "", err
	}
	for _, c := range clusters {
		records, err := q.AssignedTo(ctx, c.ID)
		if err != nil {
			return "", fmt.Errorf("read the records of the cluster %s: %w", c.Name, err)
		}
		own := slices.IndexFunc(records, func(a rollout.Assigned) bool { return a.Source == src.ID })
		if own < 0 {
			continue
		}
		for _, other := range records {
			if held, found := records[own].Record.HeldFrom(other.Record); found && other.Source != src.ID {
				return fmt.Sprintf("%s holds %s back on %s, and the source %s would take it over with its own commit",
					src.ID.Rollout(held.HeldBy), held.Bundle, c.Name, other.Source.Name), nil
			}
		}
	}
	return "", nil
}
