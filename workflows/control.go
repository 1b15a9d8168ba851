package workflows

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

// redoTakes bounds the work of a workflow task that is done again.
const redoTakes = 20 * time.Second

// listen sets up the ways in which people, and the source's workflow, steer a rollout.
func (r *rollout) listen(ctx workflow.Context) error {
	workflow.Go(ctx, func(ctx workflow.Context) {
		var by int
		workflow.GetSignalChannel(ctx, flow.SignalSupersede).Receive(ctx, &by)
		r.stop(supersededBy(r.ref.Source, by))
	})
	return errors.Join(
		workflow.SetUpdateHandlerWithOptions(ctx, flow.UpdateApprove, r.onApprove, workflow.UpdateHandlerOptions{
			Description: "Open the gate that the rollout waits at, or override windows and soaks",
			Validator:   r.mayApprove,
		}),
		workflow.SetUpdateHandlerWithOptions(ctx, flow.UpdatePause, r.onPause, workflow.UpdateHandlerOptions{
			Description: "Stop starting on clusters, or go on",
			Validator:   func(flow.Pause) error { return r.underWay() },
		}),
		workflow.SetUpdateHandlerWithOptions(ctx, flow.UpdateAbort, r.onAbort, workflow.UpdateHandlerOptions{
			Description: "End the rollout, and leave the clusters as they are",
			Validator:   func(string) error { return r.underWay() },
		}),
	)
}

func refuse(format string, args ...any) error {
	return temporal.NewApplicationError(fmt.Sprintf(format, args...), flow.ErrorRefused)
}

func (r *rollout) underWay() error {
	if r.end != nil {
		return refuse("%s has ended", r.ref)
	}
	return nil
}

func (r *rollout) mayApprove(a api.Approval) error {
	switch err := r.underWay(); {
	case err != nil:
		return err
	case a.Gate != "" && r.approved(a.Gate):
		return refuse("%s already has its approval of %s", r.ref, a.Gate)
	case a.Gate == "" && r.gate == "" && len(a.Override) == 0:
		return refuse("%s is not waiting for approval: it is %s", r.ref, cmp.Or(r.step, "starting"))
	}
	return nil
}

func (r *rollout) onApprove(ctx workflow.Context, a api.Approval) error {
	if err := r.reach(ctx, a.Gate); err != nil {
		return err
	}
	// Taken at once, so that the approval is of the gate that was checked.
	a.Gate, a.At, r.gate = r.gate, workflow.Now(ctx), ""
	if err := r.awaitBegun(ctx); err != nil {
		return err
	}
	r.Approvals = append(r.Approvals, a)
	return r.note(ctx, r.step)
}

// reach waits for the gate that an approval names, if it names one. The store shows a gate before
// Temporal has recorded the task that came to it. If that task's worker stops, the next one gets the
// approval first, and comes to the gate again a moment later.
func (r *rollout) reach(ctx workflow.Context, gate string) error {
	if gate == "" || gate == r.gate {
		return nil
	}
	if _, err := workflow.AwaitWithTimeout(ctx, redoTakes, func() bool { return r.gate == gate || r.end != nil }); err != nil {
		return err
	}
	if r.end == nil && r.gate != gate {
		return refuse("%s is not waiting for approval of %s: it is %s", r.ref, gate, cmp.Or(r.step, "starting"))
	}
	return r.underWay()
}

func (r *rollout) onPause(ctx workflow.Context, p flow.Pause) error {
	if err := r.awaitBegun(ctx); err != nil {
		return err
	}
	r.Paused = p.Paused
	return r.note(ctx, r.step)
}

func (r *rollout) onAbort(_ workflow.Context, by string) error {
	r.stop(flow.End{State: api.RolloutAborted, Step: "aborted by " + by})
	return nil
}

// awaitBegun keeps an early update from being overwritten by what the store held.
func (r *rollout) awaitBegun(ctx workflow.Context) error {
	return workflow.Await(ctx, func() bool { return r.Kind != "" || r.end != nil })
}

// approve waits until a person has approved what gate describes. An empty gate is open.
func (r *rollout) approve(ctx workflow.Context, gate string) error {
	if gate == "" || r.approved(gate) {
		return nil
	}
	r.gate = gate
	step := "waiting for approval of " + gate
	if err := r.note(ctx, step); err != nil {
		return err
	}
	r.notify(ctx, flow.EventApproval, step)
	return workflow.Await(ctx, func() bool { return r.approved(gate) })
}

func (r *rollout) approved(gate string) bool {
	return slices.ContainsFunc(r.Approvals, func(a api.Approval) bool { return a.Gate == gate })
}

func (r *rollout) state() api.RolloutState {
	switch {
	case r.Paused:
		return api.RolloutPaused
	case r.gate != "":
		return api.RolloutAwaitingApproval
	default:
		return api.RolloutRunning
	}
}

// note shows what the rollout is doing, in Temporal and in the store.
func (r *rollout) note(ctx workflow.Context, step string) error {
	r.step = step
	if err := r.noting.Lock(ctx); err != nil {
		return err
	}
	defer r.noting.Unlock()
	r.show(ctx, r.state())
	_, err := local[nothing](ctx, code(r.step), flow.ActivityNote, flow.Note{
		Rollout: r.ref, State: r.state(), Step: r.step, Gate: r.gate, Approvals: r.Approvals, Closed: r.closed,
	})
	return err
}
