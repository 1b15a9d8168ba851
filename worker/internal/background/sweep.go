package background

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

const sweepTimeout = 5 * time.Minute

func (l *Loops) sweepLoop(ctx context.Context) {
	ticker := time.NewTicker(l.planner.Timing.CheckIn.Std())
	defer ticker.Stop()
	for all := true; ; {
		l.mu.Lock()
		workspaces := slices.Collect(maps.Keys(l.asked))
		clear(l.asked)
		l.mu.Unlock()
		if all {
			var err error
			workspaces, err = l.store.Workspaces(ctx)
			l.report(ctx, "Cannot list the workspaces", rollout.SourceID{}, err)
		}
		began := time.Now()
		for _, workspace := range workspaces {
			l.report(ctx, "Cannot sweep a workspace", rollout.SourceID{Workspace: workspace}, l.sweep(ctx, workspace))
		}

		select {
		case <-ctx.Done():
		case <-time.After(restAfter(time.Since(began), l.planner.Timing.CheckIn.Std())):
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			all = true
		case <-l.sweepSoon:
			all = false
		}
	}
}

// restAfter is the pause after a sweep that took so long. It lets agents that come back together share
// a catch-up. Each of them asks for a sweep, so a large fleet's return would otherwise keep the worker sweeping.
func restAfter(took, interval time.Duration) time.Duration {
	share := min(20*took, interval)
	return max(share, took, interval/50)
}

func (l *Loops) sweep(ctx context.Context, workspace string) error {
	ctx, cancel := context.WithTimeout(ctx, sweepTimeout)
	defer cancel()
	fleet, err := l.planner.Fleet(ctx, workspace)
	if err != nil {
		return err
	}
	sources, err := l.store.Sources(ctx, workspace)
	if err != nil {
		return fmt.Errorf("read the sources: %w", err)
	}
	for _, src := range sources {
		l.report(ctx, "Cannot sweep a source", src.ID, l.sweepSource(ctx, fleet, src))
	}
	for _, c := range fleet.Clusters {
		if !c.Leaving {
			continue
		}
		if err := l.deleteIfGone(ctx, c, fleet.Now); err != nil {
			return fmt.Errorf("remove the cluster %s: %w", c.Name, err)
		}
	}
	return nil
}

func (l *Loops) sweepSource(ctx context.Context, fleet *planner.Fleet, src store.Source) error {
	started, err := l.planner.Review(ctx, fleet, src)
	if started != nil || src.Unheard {
		l.Wake(ctx, src.ID)
	}
	if started != nil || errors.Is(err, planner.ErrMoved) {
		return nil // The source is no longer as it was read.
	}
	l.report(ctx, "Cannot review a source's inputs", src.ID, err)

	underWay, err := l.store.RolloutsUnderWay(ctx, src.ID)
	if err != nil {
		return fmt.Errorf("read the rollouts: %w", err)
	}
	if len(underWay) > 0 && !src.Unheard {
		l.report(ctx, "Cannot start a source's workflow", src.ID, l.revive(ctx, src.ID))
	}
	for _, r := range underWay {
		l.report(ctx, "Cannot tell a rollout that its window has moved", src.ID, l.recheckWindow(ctx, r))
	}
	added, err := l.planner.Sweep(ctx, fleet, src, underWay)
	if added {
		l.Wake(ctx, src.ID)
	}
	return err
}

// Review starts the rollouts that a change of a workspace's inputs calls for, and returns the
// sources that it has looked at. It only saves time: the sweep does the same.
func (l *Loops) Review(ctx context.Context, workspace string) []rollout.SourceID {
	fleet, err := l.planner.Fleet(ctx, workspace)
	if err != nil {
		return nil
	}
	sources, _ := l.store.Sources(ctx, workspace)
	var reviewed []rollout.SourceID
	for _, src := range sources {
		if started, _ := l.planner.Review(ctx, fleet, src); started != nil {
			l.Wake(ctx, src.ID)
		}
		reviewed = append(reviewed, src.ID)
	}
	return reviewed
}

// recheckWindow wakes a rollout that sleeps until a time that no longer holds, as after a change of Schedules.
func (l *Loops) recheckWindow(ctx context.Context, r rollout.Rollout) error {
	if r.State != rollout.Running || !r.Closed.Until.After(time.Now()) {
		return nil
	}
	until, err := l.planner.Opens(ctx, r, r.Closed.Wave)
	if err != nil || until.Equal(r.Closed.Until) {
		return err
	}
	return l.temporal.SignalWorkflow(ctx, flow.RolloutWorkflowID(r.ID), "", flow.SignalWake, nil)
}

// deleteIfGone deletes a leaving cluster once its releases are uninstalled, or it has gone offline.
func (l *Loops) deleteIfGone(ctx context.Context, c store.Cluster, now time.Time) error {
	records, err := l.store.AssignedTo(ctx, c.ID)
	if err != nil {
		return err
	}
	// One that falls silent stays listed as offline for a while, so that whoever waits learns what it still runs.
	reachable := l.planner.Online(c, now.Add(-l.planner.Timing.Offline())) || now.Before(l.planner.Expected(c, c.LastSeen))
	if reachable && slices.ContainsFunc(records, func(a rollout.Assigned) bool { return !a.Record.Empty() }) {
		return nil
	}
	return l.store.Update(ctx, func(tx *store.Tx) error { return tx.DeleteCluster(ctx, c.ID) })
}
