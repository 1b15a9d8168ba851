package activities

import (
	"context"
	"slices"

	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// plan stores a rollout's plan, once, and returns its outline.
func (h *hub) plan(ctx context.Context, ref flow.Rollout) (flow.Plan, error) {
	r, err := h.Store.Rollout(ctx, ref)
	if err != nil {
		return flow.Plan{}, err
	}
	if r.Plan != nil {
		return outline(r), nil
	}
	draft, err := h.Plan(ctx, r)
	if err != nil {
		return flow.Plan{}, err
	}
	var result flow.Plan
	err = h.Store.Update(ctx, func(tx *store.Tx) error {
		return tx.ChangeRollout(ctx, ref, func(r *store.Rollout) (err error) {
			result, err = adopt(ctx, tx, r, draft)
			return err
		})
	})
	return result, err
}

// adopt makes a draft the rollout's plan, unless there is nothing to carry out.
func adopt(ctx context.Context, tx *store.Tx, r *store.Rollout, draft *planner.Draft) (flow.Plan, error) {
	if r.Plan != nil {
		return outline(*r), nil
	}
	for _, p := range draft.Problems {
		if !slices.Contains(r.Problems, p) {
			r.Problems = append(r.Problems, p)
		}
	}
	if draft.Refused() {
		r.BadInput = true
		return flow.Plan{End: &flow.End{State: api.RolloutFailed, Step: "it cannot be planned"}}, nil
	}

	src, err := tx.Source(ctx, r.Ref.Source)
	if err != nil {
		return flow.Plan{}, err
	}
	if draft.Idle && len(src.Passes) > 0 && src.Passes[0].Complete {
		// The revision stands in for the last one under that one's number, so
		// that no record is behind, and the last real change can still be undone.
		r.Idle, src.Passes[0].Origin = true, r.Origin.For(src.Passes[0].Rollout)
		return flow.Plan{End: &flow.End{State: api.RolloutSucceeded, Step: "nothing to change"}}, tx.PutSource(ctx, src)
	}
	r.Plan = &draft.Plan
	return outline(*r), tx.PutMembers(ctx, r.Ref, draft.Members)
}

func outline(r store.Rollout) flow.Plan {
	policy := r.Source.Spec.Rollout
	p := flow.Plan{
		Changes: r.Plan.Changes, Objection: r.Plan.Objection, MaxFailedWaves: r.Plan.MaxFailedWaves,
		MaxUnavailable: r.Plan.MaxUnavailable, Tolerant: r.Plan.Tolerant, UndoOnFailure: r.Plan.Tolerant && policy.OnFailure == source.Undo,
	}
	first := 0
	for i, w := range r.Plan.Waves {
		p.Waves = append(p.Waves, flow.Wave{
			Name: w.Name, First: first, Clusters: r.Plan.Sizes[i], Approval: w.Approval, Soak: w.Soak,
			MaxConcurrent: w.MaxConcurrent, MaxFailed: w.MaxFailed, MinReady: w.MinReady, Checks: len(r.DeclaredWave(i).Checks),
		})
		first += r.Plan.Sizes[i]
	}
	return p
}
