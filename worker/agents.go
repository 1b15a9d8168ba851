package worker

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/worker/internal/agents"
	"github.com/slipway-cd/slipway/worker/internal/background"
	"github.com/slipway-cd/slipway/worker/internal/gateway"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

// serveAgents adds the agents' routes. Calling stop closes their links.
func (h *hub) serveAgents(ctx context.Context, group *errgroup.Group, mux *web.Mux, p *planner.Planner, loops *background.Loops) (stop func()) {
	gate := gateway.New(gateway.Options{Store: h.store, Keys: h.keys, Temporal: h.temporal.WorkflowService(), Namespace: h.namespace, Timing: h.timing})
	api := agents.New(p, gate, h.ca, loops.Sweep, h.log)
	api.Route(mux)
	group.Go(func() error { api.Run(ctx); return nil })
	group.Go(func() error { gate.Run(ctx); return nil })
	return gate.Stop
}
