package background

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/incident"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
)

// incidentLoop is no part of the sweep, which waits for Temporal.
func (l *Loops) incidentLoop(ctx context.Context) {
	for {
		// Without its monotonic reading, the time counts a machine's sleep too.
		rested := time.Now().Round(0)
		select {
		case <-ctx.Done():
			return
		case <-time.After(l.planner.Timing.CheckIn.Std()):
		}
		workspaces, err := l.store.Workspaces(ctx)
		l.report(ctx, "Cannot list the workspaces", rollout.SourceID{}, err)
		if err != nil || time.Since(rested) > l.planner.Timing.Offline() {
			// A worker that had no store, or did not run, has recorded no check-ins either.
			l.store.NoteMiss()
		}
		for _, workspace := range workspaces {
			l.report(ctx, "Cannot look for incidents", rollout.SourceID{Workspace: workspace}, l.noteIncidents(ctx, workspace))
		}
	}
}

// noteIncidents brings a workspace's journals up to date. It writes only to those that change.
func (l *Loops) noteIncidents(ctx context.Context, workspace string) error {
	ctx, cancel := context.WithTimeout(ctx, sweepTimeout)
	defer cancel()
	// Journals are read first, so that no worker overrules another with older facts.
	stored, err := l.store.Journals(ctx, workspace)
	if err != nil {
		return fmt.Errorf("read the journals: %w", err)
	}
	subscriptions, err := l.subscriptions(ctx, workspace)
	if err != nil {
		return err
	}
	journals := map[digest.Digest]store.Journal{}
	for _, j := range stored {
		if subscriptions[j.Receiver] != nil {
			journals[j.Receiver] = j
		} else if err := l.store.Update(ctx, func(tx *store.Tx) error { return tx.DeleteJournal(ctx, j) }); err != nil {
			return fmt.Errorf("forget a receiver that no source names: %w", err)
		}
	}
	if len(subscriptions) == 0 {
		return nil
	}
	facts, err := l.facts(ctx, workspace)
	if err != nil {
		return err
	}
	for id, s := range subscriptions {
		j := journals[id]
		j.Workspace, j.Receiver = workspace, id
		if err := l.advance(ctx, j, s, facts); err != nil {
			return fmt.Errorf("write the journal of %s: %w", s.Receiver, err)
		}
	}
	return nil
}

func (l *Loops) subscriptions(ctx context.Context, workspace string) (incident.Subscriptions, error) {
	sources, err := l.store.Sources(ctx, workspace)
	if err != nil {
		return nil, fmt.Errorf("read the sources: %w", err)
	}
	all := incident.Subscriptions{}
	for _, src := range sources {
		if !src.Removed {
			all.Add(src.Name, src.Spec.Rollout.Notify)
		}
	}
	return all, nil
}

// facts decrypts nothing. Its order matters: a cluster that is still offline at the second read
// was silent at the first, and a rollout that has left a cluster by the third has marked its failures by the fourth.
func (l *Loops) facts(ctx context.Context, workspace string) (incident.Facts, error) {
	p, now := l.planner, time.Now()
	runs, err := l.store.SourcesOnSilent(ctx, workspace, now.Add(-p.Timing.Offline()))
	if err != nil {
		return incident.Facts{}, fmt.Errorf("read what the silent clusters run: %w", err)
	}
	clusters, err := l.store.Presences(ctx, workspace)
	if err != nil {
		return incident.Facts{}, fmt.Errorf("read the clusters: %w", err)
	}
	rollingOut, err := l.store.SourcesRollingOut(ctx, workspace)
	if err != nil {
		return incident.Facts{}, fmt.Errorf("read where rollouts are at work: %w", err)
	}
	releases, err := l.store.Incidents(ctx, workspace)
	if err != nil {
		return incident.Facts{}, fmt.Errorf("read the incidents: %w", err)
	}

	f := incident.Facts{
		Workspace: workspace, Now: now, Timing: p.Timing, Listening: p.Started,
		Clusters: make(map[string]incident.Cluster, len(clusters)), Releases: releases,
	}
	if missed := l.store.Missed(); missed.After(f.Listening) {
		f.Listening = missed
	}
	for _, c := range clusters {
		if c.Joined() && !c.LastSeen.IsZero() {
			f.Clusters[c.ID] = incident.Cluster{
				Name: c.Name, LastSeen: c.LastSeen, Online: p.Online(c, now), Expected: now.Before(p.Expected(c, c.LastSeen)),
				Runs: runs[c.ID], RollingOut: rollingOut[c.ID],
			}
		}
	}
	return f, nil
}

func (l *Loops) advance(ctx context.Context, j store.Journal, s *incident.Subscription, f incident.Facts) error {
	next, events := j.Entries.Next(s, f)
	if slices.Equal(next, j.Entries) {
		return nil
	}
	j.Entries = next
	messages := make([]store.Message, len(events))
	for i, e := range events {
		messages[i] = store.Message{SendAt: f.Now, Receiver: s.Receiver, Sources: s.Sources, Event: e}
	}
	err := l.store.Update(ctx, func(tx *store.Tx) error { return tx.PutJournal(ctx, j, messages) })
	if errors.Is(err, store.ErrJournalChanged) {
		return nil // Another worker got there first.
	}
	if len(messages) > 0 {
		nudge(l.sendSoon)
	}
	return err
}
