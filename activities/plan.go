package activities

import (
	"context"
	"fmt"
	"slices"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

// plan stores a rollout's plan, once, and returns its outline.
func (h *hub) plan(ctx context.Context, id rollout.ID) (flow.Planned, error) {
	r, err := h.planner.Plan(ctx, id)
	switch {
	case err != nil:
		return flow.Planned{}, err
	case r.State.Ended():
		return flow.Planned{End: endOf(r)}, nil
	case r.Plan == nil:
		return flow.Planned{End: new(rollout.Failure("it cannot be planned"))}, nil
	}
	tallies, err := h.store.Tallies(ctx, r)
	if err != nil {
		return flow.Planned{}, fmt.Errorf("count the clusters of %s: %w", id, err)
	}
	return flow.Planned{Plan: outline(*r.Plan), Tallies: tallies, Verdicts: r.Verdicts, Soak: r.Soak}, nil
}

// outline leaves out of a plan what its workflow has no use for.
func outline(p rollout.Plan) rollout.Plan {
	p.Removals, p.Dropped, p.Waves = nil, nil, slices.Clone(p.Waves)
	for i := range p.Waves {
		p.Waves[i].Selection = rollout.Selection{}
	}
	return p
}
