package planner

import (
	"context"
	"errors"
	"slices"

	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

// Preview drafts the rollout of a revision that is not saved, and shows visit each cluster's change.
func (p *Planner) Preview(ctx context.Context, workspace string, rev *revision.Revision, visit func(*Change) error) (*Draft, error) {
	ref := flow.Source{Workspace: workspace, Name: rev.Source.Name}
	src, err := p.Store.Source(ctx, ref)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	src.Ref, src.Source, src.Removed = ref, rev.Source, false
	clusters, err := p.Store.Clusters(ctx, workspace)
	if err != nil {
		return nil, err
	}
	w, err := p.Workspace(ctx, workspace)
	if err != nil {
		return nil, err
	}
	j := &Job{Rollout: store.Rollout{Kind: api.KindDeploy, Source: rev.Source}, Source: src, Workspace: w, planner: p, unsaved: rev}
	return j.planRevision(ctx, slices.DeleteFunc(clusters, func(c store.Cluster) bool { return c.Leaving }), visit)
}

// Relabelled returns the changes that catch-ups would make to a cluster, if it
// were as given: one for each source that it has releases of.
func (p *Planner) Relabelled(ctx context.Context, c store.Cluster) ([]*Change, error) {
	records, err := p.Store.AssignedTo(ctx, c.ID)
	if err != nil {
		return nil, err
	}
	w, err := p.Workspace(ctx, c.Workspace)
	if err != nil {
		return nil, err
	}
	var changes []*Change
	for _, record := range records {
		src, err := p.Store.Source(ctx, record.Source)
		if err != nil {
			return nil, err
		}
		pass, cleared := src.Passes.For(w.Target(c))
		if !cleared {
			// Its first rollout is under way, and is what it will catch up to.
			pass.Origin = record.Standing.Origin
		}
		if pass.Revision == "" {
			continue
		}
		j := &Job{Rollout: store.Rollout{Kind: api.KindCatchUp}, Source: src, Workspace: w, planner: p}
		change, err := j.Change(ctx, c, store.Member{Origin: pass.Origin})
		if err != nil {
			return nil, err
		}
		changes = append(changes, change)
	}
	return changes, nil
}
