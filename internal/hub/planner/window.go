package planner

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/window"
)

// Opens returns until when a wave waits, or zero if it need not. It waits for
// its window, and for Schedules that close so many of its clusters that its
// gate could only fail. Other closed clusters are left to catch-ups.
func (p *Planner) Opens(ctx context.Context, r rollout.Rollout, wave int) (time.Time, error) {
	j, err := p.Job(ctx, r)
	if err != nil {
		return time.Time{}, err
	}
	until, err := j.ClosedUntil(wave)
	if err != nil {
		return time.Time{}, err
	}
	w, planned := j.Workspace, r.Plan.Waves[wave]
	if !until.IsZero() || planned.MinReady == 0 || len(w.Schedules) == 0 || r.Overrides(rollout.OverrideWindow) {
		return until, nil
	}
	pending, err := p.Store.MembersThatAre(ctx, r.ID.Wave(wave), rollout.OutcomePending, math.MaxInt32)
	if err != nil {
		return time.Time{}, fmt.Errorf("read the clusters of %s: %w", r.ID, err)
	}
	clusters, err := p.Store.Clusters(ctx, w.Name)
	if err != nil {
		return time.Time{}, fmt.Errorf("read the clusters of %s: %w", w.Name, err)
	}
	awaited := map[string]bool{}
	for _, m := range pending {
		awaited[m.ClusterID] = true
	}
	open := planned.Size
	for _, c := range clusters {
		if awaited[c.ID] && w.Closed(c) {
			open--
			if next, ok := window.NextFiring(w.Now, w.Schedules, w.Target(c)); ok && (until.IsZero() || next.Before(until)) {
				until = next
			}
		}
	}
	if open >= planned.MinReady {
		return time.Time{}, nil
	}
	return until, nil
}

// ClosedUntil returns when a wave's window next opens, or zero if the wave may be started on now.
func (j *Job) ClosedUntil(wave int) (time.Time, error) {
	r := j.Rollout
	if traits := r.Traits(); traits.Urgent || traits.Background || r.Overrides(rollout.OverrideWindow) {
		return time.Time{}, nil
	}
	at, err := opens(j.Source.Spec.Rollout, r.DeclaredWave(wave), j.Workspace.Now)
	if err != nil || !at.After(j.Workspace.Now) {
		return time.Time{}, err
	}
	return at.UTC(), nil
}

// opens returns when a wave may next be started on: now, if its window is open.
func opens(policy source.Rollout, wave source.Wave, now time.Time) (time.Time, error) {
	if len(wave.Windows) > 0 {
		policy.Windows = wave.Windows
	}
	return window.NextOpen(now, policy.Windows, policy.Freezes)
}

// closedTo reports whether the job must pass a cluster over for now. To is a catch-up's destination.
func (j *Job) closedTo(ctx context.Context, c store.Cluster, to rollout.Position) (bool, error) {
	w, policy, traits := j.Workspace, j.Source.Spec.Rollout, j.Rollout.Traits()
	switch {
	case traits.Urgent, c.Leaving, j.Rollout.Overrides(rollout.OverrideWindow):
		return false, nil
	case !traits.Background:
		return w.Closed(c), nil
	case to.Revision == 0:
		// It delivers what an undo or a source's removal has recorded.
		return false, nil
	}
	at, err := opens(policy, rollout.DeclaredWaveOf(policy.Waves, w.Target(c)), w.Now)
	if err != nil || at.After(w.Now) || !w.Closed(c) {
		return at.After(w.Now), err
	}
	excused, err := j.excused(ctx, c, to)
	return !excused, err
}

// excused reports whether a cluster may have a version outside its Schedule: the
// version's rollout passed it over, and a person has overridden that rollout's windows.
func (j *Job) excused(ctx context.Context, c store.Cluster, to rollout.Position) (bool, error) {
	if j.passedOver == nil {
		latest, err := j.planner.Store.LatestRollouts(ctx, j.Source.ID, 1)
		if err != nil {
			return false, fmt.Errorf("read the latest rollout of %s: %w", j.Source.Name, err)
		}
		j.passedOver = map[string]int{}
		if len(latest) == 0 || !latest[0].Overrides(rollout.OverrideWindow) {
			return false, nil
		}
		members, err := j.planner.Store.Members(ctx, latest[0].ID)
		if err != nil {
			return false, fmt.Errorf("read the clusters of %s: %w", latest[0].ID, err)
		}
		for _, m := range members {
			if m.Outcome == rollout.OutcomePaused {
				j.passedOver[m.ClusterID] = latest[0].Version
			}
		}
	}
	return j.passedOver[c.ID] == to.Inputs, nil
}
