// Package planner puts the store's facts before package rollout: it reads what a
// decision needs, and writes what was decided. Every rollout, catch-up and preview
// works out a cluster's change in the same way, in change.go.
//
// review.go makes versions, plan.go and back.go plan rollouts, turn.go writes a
// cluster's record when its turn comes, and sweep.go finds the clusters that are behind.
package planner

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/slipway-cd/slipway/internal/base/cache"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/hub/fetch"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

const (
	// joinGrace is how long after its join token is made an agent is expected at any moment.
	joinGrace = 30 * time.Second
	// reconnectGrace covers an agent's backoff from a hub that was down.
	reconnectGrace = 10 * time.Second
)

// ErrMoved means that the store changed while a decision was worked out from it. Nothing was written: try again.
var ErrMoved = errors.New("the source changed while it was being planned")

// ErrHeld comes with the problems of a commit whose objects for the hub wait for an admin to agree.
var ErrHeld = errors.New("an admin must agree to what it would lose on the hub")

// Planner plans on one worker.
type Planner struct {
	Store   *store.Store
	Fetcher *fetch.Fetcher
	Timing  wire.Timing
	// Started is when the worker began to take check-ins.
	Started time.Time
	// Manage applies what a rollout has fetched for the hub, and returns the warnings. It is needed for the sources that manage workspaces.
	Manage func(context.Context, rollout.Rollout, *revision.Revision) ([]problem.Problem, error)

	inputsOnce sync.Once
	inputs     *cache.Cache[string, openedInputs]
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

// AwaitReports waits until each cluster has checked in since the worker started, or is offline. The store may have
// been restored just before, and a rollout that trusted a report from the backup could replace a newer set.
func (p *Planner) AwaitReports(ctx context.Context) {
	ticker := time.NewTicker(p.Timing.CheckIn.Std() / 20)
	defer ticker.Stop()
	ctx, cancel := context.WithDeadline(ctx, p.Started.Add(p.Timing.Offline()))
	defer cancel()
	for ctx.Err() == nil {
		// A store that fails is asked again. By the deadline, no such cluster is online.
		unheard, err := p.Store.CountLastSeen(ctx, time.Now().Add(-p.Timing.Offline()), p.Started)
		if err == nil && unheard == 0 {
			return
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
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
