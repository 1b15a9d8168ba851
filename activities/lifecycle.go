package activities

import (
	"context"
	"errors"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

func (h *hub) begin(ctx context.Context, id rollout.ID) (begun flow.Begun, err error) {
	err = h.store.ChangeRollout(ctx, id, func(r *rollout.Rollout) error {
		r.Begin()
		begun = flow.Begun{
			Traits: r.Traits(), AwaitsVersion: r.AwaitsVersion(), Commit: r.Commit, Orders: ordersOf(*r),
			Receivers: len(r.Source.Spec.Rollout.Notify), Timing: h.timing,
		}
		return nil
	})
	return begun, err
}

func (h *hub) readOrders(ctx context.Context, id rollout.ID) (flow.Orders, error) {
	r, err := h.store.Rollout(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return flow.Orders{Ended: true}, nil // The store is older than Temporal, as after a restore.
	}
	return ordersOf(r), err
}

func ordersOf(r rollout.Rollout) flow.Orders {
	orders := flow.Orders{
		Ended: r.State.Ended(), Paused: r.State == rollout.Paused,
		SkipWindows: r.Overrides(rollout.OverrideWindow), SkipSoaks: r.Overrides(rollout.OverrideSoak),
	}
	for _, a := range r.Approvals {
		if a.Opens() {
			orders.Approved = append(orders.Approved, a.GateID)
		}
		if a.Partial {
			orders.Partial++
		}
	}
	return orders
}

func (h *hub) noteStep(ctx context.Context, note flow.Note) (flow.None, error) {
	return flow.None{}, h.store.UpdateSource(ctx, note.Rollout.SourceID, func(tx *store.Tx) error {
		var idle bool
		err := tx.ChangeRollout(ctx, note.Rollout, func(r *rollout.Rollout) error {
			r.Note(note.Step, note.Gate, note.Closed)
			idle = r.Traits().Urgent && r.State == rollout.AwaitingApproval
			return nil
		})
		if err != nil || !idle {
			return err
		}
		// The rollouts that were waiting for this one may start.
		return tx.ChangeSource(ctx, note.Rollout.SourceID, func(src *store.Source) error { src.Unheard = true; return nil })
	})
}

func (h *hub) lookUpWindow(ctx context.Context, wave rollout.WaveID) (time.Time, error) {
	r, err := h.store.Rollout(ctx, wave.Rollout)
	if err != nil {
		return time.Time{}, err
	}
	return h.planner.Opens(ctx, r, wave.Wave)
}

func (h *hub) recordVerdict(ctx context.Context, in flow.Judgement) (flow.None, error) {
	return flow.None{}, h.planner.Judge(ctx, in.WaveID, in.Verdict, in.Deletions)
}

func (h *hub) recordEnd(ctx context.Context, in flow.Finish) (out flow.Finished, err error) {
	err = h.store.UpdateSource(ctx, in.Rollout.SourceID, func(tx *store.Tx) error {
		r, err := planner.End(ctx, tx, in.Rollout, in.End)
		out = flow.Finished{End: rollout.End{State: r.State, Step: r.Step}, Receivers: len(r.Source.Spec.Rollout.Notify)}
		return err
	})
	return out, err
}
