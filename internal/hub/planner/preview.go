package planner

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/hub/fetch"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
)

// Preview drafts the deploy of a revision that is not saved, and shows visit each cluster's change.
func (p *Planner) Preview(ctx context.Context, workspace string, rev *revision.Revision, visit func(*Change) error) (*Draft, error) {
	id := rollout.SourceID{Workspace: workspace, Name: rev.Source.Name}
	src, err := p.Store.Source(ctx, id)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	// It shows every gate, also those that a deploy which changes nothing would be spared.
	r := rollout.Rollout{Kind: rollout.KindDeploy, Source: rev.Source, Insists: rollout.Always, Version: src.History.Next()}
	src.ID, src.Source, src.Removed = id, rev.Source, false
	f, err := p.Fleet(ctx, workspace)
	if err != nil {
		return nil, err
	}
	fetched := Fetched{Revision: rollout.Revision{Digest: unsaved, Content: rev.Fingerprint(), Commit: rev.Commit, Images: fetch.ListImages(rev.Images), Fetched: f.Now.UnixMilli()}}
	v, err := p.review(ctx, f, src, r, &fetched)
	if err != nil {
		return nil, err
	}
	v.library.revisions.Store(unsaved, rev)
	if _, err := v.take(ctx); err != nil {
		return nil, err
	}
	v.Source.History, _ = withNext(v.Source.History, fetched.Revision)
	d, err := v.planVersion(ctx, f, visit)
	if err != nil {
		return nil, err
	}
	d.placeGates()
	return d, nil
}

// Steps are what one source's releases on one cluster would go through.
type Steps struct {
	Cluster store.Cluster
	Source  string
	Steps   []rollout.Step
}

// Relabelled returns what would follow if some clusters had the labels that they are given with.
func (p *Planner) Relabelled(ctx context.Context, workspace string, clusters []store.Cluster) ([]Steps, error) {
	sources, err := p.Store.Sources(ctx, workspace)
	if err != nil {
		return nil, fmt.Errorf("read the sources of %s: %w", workspace, err)
	}
	f, err := p.Fleet(ctx, workspace)
	if err != nil {
		return nil, err
	}
	f.Clusters = slices.Clone(clusters)
	for i := range f.Clusters {
		f.Clusters[i].LabelsStamp = f.changed.Stamp + 1
	}
	var all []Steps
	for _, src := range sources {
		j := p.catchUpJob(src, f.Workspace)
		history, next := withNext(j.Source.History, rollout.Revision{})
		j.Source.History, j.library.present = history, f.inputs()
		for _, c := range f.Clusters {
			h, err := j.holding(ctx, c, rollout.Reported{Generation: math.MaxInt64})
			if err != nil {
				return nil, err
			}
			should := j.should(h)
			if should.Revision == 0 {
				continue
			}
			change, err := j.change(ctx, h, should.With(next))
			if err != nil {
				return nil, fmt.Errorf("plan the source %s: %w", src.Name, err)
			}
			all = append(all, Steps{Cluster: c, Source: src.Name, Steps: change.Steps})
		}
	}
	return all, nil
}
