package planner

import (
	"context"
	"fmt"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
)

// Remaining is what a gated rollout has yet to do to one cluster.
type Remaining struct {
	*Change
	Wave int
	// Commit is that of the revision which the cluster has now, if it has one.
	Commit string
}

// Remaining shows visit the change of each cluster that a gated rollout under way has yet to reach, in the order of the waves.
func (p *Planner) Remaining(ctx context.Context, r rollout.Rollout, visit func(Remaining) error) error {
	if !r.Traits().Gated || r.Plan == nil || r.State.Ended() {
		return nil
	}
	j, err := p.Job(ctx, r)
	if err != nil {
		return err
	}
	members, err := p.Store.Members(ctx, r.ID)
	if err != nil {
		return fmt.Errorf("read the clusters of %s: %w", r.ID, err)
	}
	clusters, err := p.Store.Clusters(ctx, r.ID.Workspace)
	if err != nil {
		return fmt.Errorf("read the clusters of %s: %w", r.ID.Workspace, err)
	}
	reported, err := p.Store.Reported(ctx, r.ID.SourceID)
	if err != nil {
		return err
	}
	byID := make(map[string]store.Cluster, len(clusters))
	for _, c := range clusters {
		byID[c.ID] = c
	}
	for _, m := range members {
		c, present := byID[m.ClusterID]
		if !present || m.Reached() || m.Wave < len(r.Verdicts) {
			continue
		}
		h, err := j.holding(ctx, c, reported[c.ID])
		if err != nil {
			return err
		}
		change, err := j.change(ctx, h, j.should(h).With(j.version()))
		if err != nil {
			return err
		}
		has := j.history().Version(h.From.Standing.Arrived(h.Reported).At.Revision)
		if err := visit(Remaining{Change: change, Wave: m.Wave, Commit: has.Revision.Commit}); err != nil {
			return err
		}
	}
	return nil
}
