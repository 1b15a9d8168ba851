package activities

import (
	"context"
	"errors"
	"fmt"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/temporal"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// readQueue returns a source's rollouts that have not ended, and notes that its workflow has heard of them.
func (h *hub) readQueue(ctx context.Context, id rollout.SourceID) (flow.Queue, error) {
	src, err := h.store.Source(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return flow.Queue{}, nil // The store is older than Temporal, as after a restore.
	}
	if err == nil && src.Unheard {
		// This comes first, so that whatever the read below misses is unheard again.
		err = h.store.UpdateSource(ctx, id, func(tx *store.Tx) error {
			return tx.ChangeSource(ctx, id, func(src *store.Source) error { src.Unheard = false; return nil })
		})
	}
	if err != nil {
		return flow.Queue{}, err
	}
	underWay, err := h.store.RolloutsUnderWay(ctx, id)
	if err != nil {
		return flow.Queue{}, fmt.Errorf("read the rollouts of %s: %w", id.Name, err)
	}
	queue := flow.Queue{Timing: h.timing, LetFinish: src.Spec.Rollout.OnNewRevision == source.Finish}
	for _, r := range underWay {
		traits := r.Traits()
		queued := flow.Queued{
			Number: r.ID.Number, Kind: r.Kind, Gated: traits.Gated, Urgent: traits.Urgent, Background: traits.Background,
			Begun: r.Begun, AwaitsVersion: r.AwaitsVersion(), Steered: r.Steered, Idle: r.State == rollout.AwaitingApproval || r.State == rollout.Paused,
		}
		if !traits.Gated && r.WaitsAt.ID != "" {
			if queued.Obsolete, err = h.nothingToApprove(ctx, r); err != nil {
				return flow.Queue{}, fmt.Errorf("see what %s still asks for: %w", r.ID, err)
			}
		}
		queue.Rollouts = append(queue.Rollouts, queued)
	}
	return queue, nil
}

// nothingToApprove reports whether other rollouts have dealt with all that one asks about.
func (h *hub) nothingToApprove(ctx context.Context, r rollout.Rollout) (bool, error) {
	members, err := h.store.Members(ctx, r.ID)
	if err != nil {
		return false, err
	}
	for _, m := range members {
		assigned, err := h.store.Assigned(ctx, m.ClusterID, r.ID.SourceID)
		if err != nil {
			return false, err
		}
		adopting := m.Outcome == rollout.OutcomeRunning && m.Generation == assigned.Record.Generation
		if adopting || len(m.RemovalsDue(assigned.Record)) > 0 {
			return false, nil
		}
	}
	return true, nil
}

// awaitEnd takes a workflow that Temporal no longer knows for one that has closed.
func (h *hub) awaitEnd(ctx context.Context, id rollout.ID) (terminated bool, err error) {
	err = h.temporal.GetWorkflow(ctx, flow.RolloutWorkflowID(id), "").Get(ctx, nil)
	_, ended := errors.AsType[*temporal.WorkflowExecutionError](err)
	_, unknown := errors.AsType[*serviceerror.NotFound](err)
	if err == nil || ended || unknown {
		return temporal.IsTerminatedError(err), nil
	}
	return false, fmt.Errorf("wait for the workflow of %s: %w", id, err)
}
