package planner

import (
	"context"
	"math"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/plan"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/spec/window"
)

// Opens returns until when a wave waits, or zero if it need not. It waits for
// its window, and for Schedules that close so many of its clusters that its
// gate could only fail. Other closed clusters are left to catch-ups.
func (p *Planner) Opens(ctx context.Context, r store.Rollout, wave int) (time.Time, error) {
	j, err := p.Job(ctx, r)
	if err != nil {
		return time.Time{}, err
	}
	w, minReady := j.Workspace, r.Plan.Waves[wave].MinReady
	until, err := j.ClosedUntil(wave)
	if err != nil || !until.IsZero() || minReady == 0 || len(w.schedules) == 0 || r.Overrides(api.OverrideWindow) {
		return until, err
	}
	pending, err := p.Store.MembersThatAre(ctx, flow.WaveOf{Rollout: r.Ref, Wave: wave}, api.OutcomePending, math.MaxInt32)
	if err != nil {
		return time.Time{}, err
	}
	clusters, err := p.Store.Clusters(ctx, w.Name)
	if err != nil {
		return time.Time{}, err
	}
	awaited, open := clusterIDs(pending), r.Plan.Sizes[wave]
	for _, c := range clusters {
		if awaited[c.ID] && w.Closed(c) {
			open--
			if next, ok := window.NextFiring(w.Now, w.schedules, w.Target(c)); ok && (until.IsZero() || next.Before(until)) {
				until = next
			}
		}
	}
	if open >= minReady {
		return time.Time{}, nil
	}
	return until, nil
}

// excused reports whether a cluster may have a revision outside its Schedule:
// the revision's rollout passed it over, and a person has overridden that rollout's windows.
func (j *Job) excused(ctx context.Context, c store.Cluster, pass plan.Pass) (bool, error) {
	if j.passedOver == nil {
		latest, err := j.planner.Store.LatestRollouts(ctx, j.Source.Ref, 1)
		if err != nil {
			return false, err
		}
		j.passedOver = map[string]int{}
		if len(latest) == 0 || !latest[0].Overrides(api.OverrideWindow) {
			return false, nil
		}
		members, err := j.planner.Store.Members(ctx, latest[0].Ref)
		if err != nil {
			return false, err
		}
		for _, m := range members {
			if m.Outcome == api.OutcomePaused {
				j.passedOver[m.ClusterID] = m.Origin.Rollout
			}
		}
	}
	return j.passedOver[c.ID] == pass.Rollout, nil
}

func clusterIDs(members []store.Member) map[string]bool {
	ids := make(map[string]bool, len(members))
	for _, m := range members {
		ids[m.ClusterID] = true
	}
	return ids
}
