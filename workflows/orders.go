package workflows

import (
	"fmt"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

// listen reads the rollout's orders whenever it is woken, and stops its work once it has ended in the store.
func (r *run) listen(ctx workflow.Context, stop workflow.CancelFunc) {
	wake := workflow.GetSignalChannel(ctx, flow.SignalWake)
	for workflow.Await(ctx, func() bool { return wake.Len() > 0 }) == nil {
		for wake.Len() > 0 {
			wake.Receive(ctx, nil)
		}
		// Nothing else would ask again, so it outlasts any outage of the store.
		orders, err := local(ctx, "Read the orders", flow.ReadOrders, r.id)
		for err != nil && ctx.Err() == nil {
			orders, err = local(ctx, "Read the orders", flow.ReadOrders, r.id)
		}
		if ctx.Err() != nil || orders.Ended {
			stop()
			return
		}
		r.orders = orders
		r.wakes++
		r.show(ctx, r.state())
	}
}

// awaitApproval waits until the store holds all the approvals that a gate takes. It announces each one that is not the last.
func (r *run) awaitApproval(ctx workflow.Context, gate rollout.Gate) error {
	if r.approved(gate) {
		return nil
	}
	r.gate = gate
	step := "waiting for approval of " + gate.What
	if err := r.note(ctx, flow.Note{Step: step, Gate: gate}); err != nil {
		return err
	}
	for id := gate.ID; ; id = fmt.Sprintf("%s/%d", gate.ID, r.orders.Partial) {
		announced := r.orders.Partial
		r.notify(ctx, flow.EventApproval, id, step)
		if err := workflow.Await(ctx, func() bool { return r.approved(gate) || r.orders.Partial != announced }); err != nil {
			return err
		}
		if r.approved(gate) {
			return nil
		}
	}
}

func (r *run) approved(gate rollout.Gate) bool {
	return gate.ID == "" || slices.Contains(r.orders.Approved, gate.ID)
}

func (r *run) state() rollout.State {
	switch {
	case r.orders.Paused:
		return rollout.Paused
	case !r.approved(r.gate):
		return rollout.AwaitingApproval
	default:
		return rollout.Running
	}
}

// note shows what the rollout is doing, in Temporal and in the store.
func (r *run) note(ctx workflow.Context, note flow.Note) error {
	note.Rollout, r.step = r.id, note.Step
	r.show(ctx, r.state())
	if _, err := local(ctx, code(note.Step), flow.NoteStep, note); err != nil {
		return fmt.Errorf("note the step: %w", err)
	}
	return nil
}
