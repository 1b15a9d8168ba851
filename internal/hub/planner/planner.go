// Package planner puts the store's facts before package plan: it reads what a
// decision needs, and returns what should be written. Rollouts, catch-ups and
// previews all work out a cluster's change through Job.Change.
package planner

import (
	"context"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/fetch"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/target"
	"github.com/slipway-cd/slipway/internal/spec/window"
)

const (
	// joinGrace is how long after its join token is made an agent is expected at any moment.
	joinGrace = 30 * time.Second
	// reconnectGrace covers an agent's backoff from a hub that was down.
	reconnectGrace = 10 * time.Second
)

// Planner plans on one worker.
type Planner struct {
	Store   *store.Store
	Fetcher *fetch.Fetcher
	Timing  wire.Timing
	// Started is when the worker began to take check-ins.
	Started time.Time
}

// State says whether the hub hears from a cluster.
func (p *Planner) State(c store.Cluster, now time.Time) api.ClusterState {
	switch {
	case !c.Joined():
		return api.ClusterNotJoined
	case now.Sub(c.LastSeen) > p.Timing.Offline():
		return api.ClusterOffline
	default:
		return api.ClusterOnline
	}
}

// Online is State as a test.
func (p *Planner) Online(c store.Cluster, now time.Time) bool {
	return p.State(c, now) == api.ClusterOnline
}

// Expected returns how long a rollout that finds a cluster offline waits for
// it: a moment, or longer if its agent, the hub or the hub's database is just starting.
func (p *Planner) Expected(c store.Cluster, found time.Time) time.Time {
	until := found.Add(p.Timing.CheckIn.Std() / 2)
	// Only a cluster that has not been heard since can be in either case.
	if starting := c.JoinIssued.Add(joinGrace); c.LastSeen.Before(c.JoinIssued) && starting.After(until) {
		until = starting
	}
	listening := p.Started
	if missed := p.Store.Missed(); missed.After(listening) {
		listening = missed
	}
	if back := listening.Add(p.Timing.Offline() + reconnectGrace); !c.LastSeen.IsZero() && c.LastSeen.Before(listening) && back.After(until) {
		until = back
	}
	return until
}

// Workspace is what every cluster of a workspace is planned with, at one moment.
type Workspace struct {
	Name      string
	Now       time.Time
	groups    []target.Group
	resources []assignment.Copy
	schedules []window.Schedule
	closed    func(target.Cluster) bool
}

// Workspace reads a workspace. Read it after the clusters that it is used for:
// their versions then never claim more than was read.
func (p *Planner) Workspace(ctx context.Context, name string) (Workspace, error) {
	w, q := Workspace{Name: name, Now: time.Now()}, &p.Store.Queries
	var err error
	if w.groups, err = store.Groups.List(ctx, q, name); err != nil {
		return w, err
	}
	if w.resources, err = store.Resources.List(ctx, q, name); err != nil {
		return w, err
	}
	w.schedules, err = store.Schedules.List(ctx, q, name)
	w.closed = window.Closed(w.Now, w.schedules)
	return w, err
}

// Target returns a cluster as targeting and templates see it.
func (w Workspace) Target(c store.Cluster) target.Cluster {
	return target.Cluster{
		Workspace: c.Workspace, Name: c.Name, Labels: c.Labels, Annotations: c.Annotations, Values: c.Values,
		Groups: target.GroupsOf(c.Labels, w.groups),
	}
}

// Closed reports whether a cluster is outside its schedule.
func (w Workspace) Closed(c store.Cluster) bool { return w.closed(w.Target(c)) }
