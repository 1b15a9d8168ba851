package background

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

const (
	sweepTimeout = 5 * time.Minute
	// sweepRest lets agents that come back together share a catch-up.
	sweepRest = 200 * time.Millisecond
)

func (l *Loops) sweepLoop(ctx context.Context) {
	ticker := time.NewTicker(l.Timing.CheckIn.Std())
	defer ticker.Stop()
	for all := true; ; {
		l.mu.Lock()
		workspaces := slices.Collect(maps.Keys(l.asked))
		clear(l.asked)
		l.mu.Unlock()
		if all {
			var err error
			workspaces, err = l.Store.Workspaces(ctx)
			l.report(ctx, "Cannot list the workspaces", flow.Source{}, err)
		}
		began := time.Now()
		for _, workspace := range workspaces {
			l.report(ctx, "Cannot sweep a workspace", flow.Source{Workspace: workspace}, l.sweep(ctx, workspace))
		}

		// Resting as long as it worked keeps sweeping from taking more than half a core.
		select {
		case <-ctx.Done():
		case <-time.After(max(sweepRest, time.Since(began))):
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

func (l *Loops) sweep(ctx context.Context, workspace string) error {
	ctx, cancel := context.WithTimeout(ctx, sweepTimeout)
	defer cancel()
	clusters, err := l.Store.Clusters(ctx, workspace)
	if err != nil {
		return err
	}
	w, err := l.Workspace(ctx, workspace)
	if err != nil {
		return err
	}
	sources, err := l.Store.Sources(ctx, workspace)
	if err != nil {
		return err
	}
	for _, src := range sources {
		l.report(ctx, "Cannot sweep a source", src.Ref, l.sweepSource(ctx, w, clusters, src))
	}
	for _, c := range clusters {
		if c.Leaving {
			if err := l.seeOff(ctx, c, w.Now); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *Loops) sweepSource(ctx context.Context, w planner.Workspace, clusters []store.Cluster, src store.Source) error {
	underWay, err := l.Store.RolloutsUnderWay(ctx, src.Ref)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(underWay, func(r store.Rollout) bool { return !r.Queued }) {
		l.Wake(ctx, src.Ref)
	} else if len(underWay) > 0 {
		l.report(ctx, "Cannot start a source's workflow", src.Ref, l.revive(ctx, src.Ref))
	}

	for _, r := range underWay {
		l.report(ctx, "Cannot tell a rollout that its window has moved", src.Ref, l.recheckWindow(ctx, r))
	}

	found, err := l.Planner.Sweep(ctx, w, clusters, src, underWay)
	// Ahead clusters wait for a fetch, which a source that follows need not be asked for.
	refetch := found.Ahead && src.Spec.Follow && !src.Removed && len(underWay) == 0 && w.Now.After(src.Refetched.Add(10*l.Timing.CheckIn.Std()))
	catchUp := len(found.CatchUp.Members) > 0
	if err != nil || (!refetch && !catchUp && len(found.Settled) == 0) {
		return err
	}
	err = l.Store.Update(ctx, func(tx *store.Tx) error {
		now, err := tx.Source(ctx, src.Ref)
		// If another worker or a rollout got there first, the next sweep starts from what it did.
		if err != nil || now.LastRollout != src.LastRollout || now.Spec.Paused != src.Spec.Paused || !reflect.DeepEqual(now.Passes, src.Passes) {
			return err
		}
		if err := settle(ctx, tx, found.Settled); err != nil {
			return err
		}
		if refetch {
			now.Refetched = w.Now
			_, err := tx.AddRollout(ctx, &now, store.Rollout{Kind: api.KindFollow, By: store.Automatic})
			return err
		}
		if !catchUp {
			return nil
		}
		r := store.Rollout{Kind: api.KindCatchUp, By: store.Automatic, Plan: &found.CatchUp.Plan, Origin: found.CatchUp.Members[0].Origin}
		if r, err = tx.AddRollout(ctx, &now, r); err != nil {
			return err
		}
		return tx.PutMembers(ctx, r.Ref, found.CatchUp.Members)
	})
	if err == nil && (refetch || catchUp) {
		l.Wake(ctx, src.Ref)
	}
	return err
}

// recheckWindow wakes a rollout that sleeps until a time that no longer holds, as after a change of Schedules.
func (l *Loops) recheckWindow(ctx context.Context, r store.Rollout) error {
	if r.State != api.RolloutRunning || !r.Closed.Until.After(time.Now()) {
		return nil
	}
	until, err := l.Opens(ctx, r, r.Closed.Wave)
	if err != nil || until.Equal(r.Closed.Until) {
		return err
	}
	return l.temporal.SignalWorkflow(ctx, r.Ref.WorkflowID(), "", flow.SignalWake, nil)
}

// settle notes that records are as a new revision or new labels would make them.
func settle(ctx context.Context, tx *store.Tx, settled []store.Assigned) error {
	for _, a := range settled {
		current, err := tx.Assigned(ctx, a.ClusterID, a.Source)
		if err != nil {
			return err
		}
		if current.Record.Generation == a.Record.Generation {
			current.Standing = a.Standing
			if err := tx.PutAssigned(ctx, current); err != nil {
				return err
			}
		}
	}
	return nil
}

// seeOff deletes a leaving cluster once its releases are uninstalled, or it has gone offline.
func (l *Loops) seeOff(ctx context.Context, c store.Cluster, now time.Time) error {
	records, err := l.Store.AssignedTo(ctx, c.ID)
	if err != nil {
		return err
	}
	// One that falls silent stays listed as offline for a while, so that whoever waits learns what it still runs.
	reachable := l.Online(c, now.Add(-l.Timing.Offline())) || now.Before(l.Expected(c, c.LastSeen))
	if reachable && slices.ContainsFunc(records, func(a store.Assigned) bool { return !a.Record.Empty() }) {
		return nil
	}
	return l.Store.Update(ctx, func(tx *store.Tx) error { return tx.DeleteCluster(ctx, c.ID) })
}
