package workflows

import (
	"errors"
	"fmt"
	"slices"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// A rollout's workflow outlives the run of its source's that started it, so that the source's can continue
// as new while a gate waits. The next run adopts it: an activity then tells of its end, in place of Temporal.

// forever is longer than any gate waits. Temporal wants a limit on each activity.
const forever = 10 * 365 * 24 * time.Hour

// child is a rollout whose workflow is open.
type child struct {
	// Queued is as the rollout was last told.
	flow.Queued
	id rollout.ID
	// started means that its workflow exists, adopted that another run has started it, and closed that its end is being recorded.
	started, adopted, closed bool
	// toldEnded means that it has been woken to find that it has ended.
	toldEnded bool
}

// start runs a rollout's workflow, or adopts it if it runs already, as after the source's was terminated.
func (d *dispatcher) start(ctx workflow.Context, queued flow.Queued) {
	c := &child{Queued: queued, id: d.source.Rollout(queued.Number)}
	options := workflow.ChildWorkflowOptions{
		WorkflowID:          flow.RolloutWorkflowID(c.id),
		StaticSummary:       fmt.Sprintf("Rollout %s (%s)", code(c.id.String()), queued.Kind),
		WaitForCancellation: true,
		ParentClosePolicy:   enumspb.PARENT_CLOSE_POLICY_ABANDON,
		TypedSearchAttributes: temporal.NewSearchAttributes(
			flow.AttributeWorkspace.ValueSet(c.id.Workspace), flow.AttributeSource.ValueSet(c.id.Name),
		),
	}
	future := workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, options), flow.WorkflowRollout, c.id)
	d.follow(ctx, c, func(ctx workflow.Context) (terminated bool) {
		err := future.GetChildWorkflowExecution().Get(ctx, nil)
		if _, c.adopted = errors.AsType[*temporal.ChildWorkflowExecutionAlreadyStartedError](err); c.adopted {
			// Nobody has told it of what has changed. That comes first, since a run that continues as new may drop its signals.
			c.wake(ctx)
			// A newer rollout may be waiting to take over.
			c.started, d.changed = true, true
			return c.awaitEnd(ctx, d.timing)
		}
		c.started = true
		if err != nil {
			_ = workflow.Sleep(ctx, time.Second) // It stays in the queue, and is started again.
			return false
		}
		return temporal.IsTerminatedError(future.Get(ctx, nil))
	})
}

// adopt follows a rollout that the last run has handed on.
func (d *dispatcher) adopt(ctx workflow.Context, queued flow.Queued) {
	c := &child{Queued: queued, id: d.source.Rollout(queued.Number), started: true, adopted: true}
	d.follow(ctx, c, func(ctx workflow.Context) bool { return c.awaitEnd(ctx, d.timing) })
}

// follow keeps a rollout among the children until its workflow has closed.
func (d *dispatcher) follow(ctx workflow.Context, c *child, await func(workflow.Context) (terminated bool)) {
	d.children = append(d.children, c)
	watching, _ := workflow.NewDisconnectedContext(ctx)
	workflow.Go(watching, func(ctx workflow.Context) {
		if c.closed = await(ctx); c.closed {
			finishFor(ctx, c.id, rollout.End{State: rollout.Aborted, Step: "its workflow was terminated in Temporal"})
		}
		d.children = slices.DeleteFunc(d.children, func(other *child) bool { return other == c })
		d.changed = true
	})
}

func (c *child) awaitEnd(ctx workflow.Context, timing wire.Timing) (terminated bool) {
	options := onHub("Wait for the end of "+code(c.id.String()), timing)
	options.StartToCloseTimeout, options.ScheduleToCloseTimeout = forever, forever
	terminated, _ = call(ctx, options, flow.AwaitEnd, c.id) // After an error it stays in the queue, and is adopted again.
	return terminated
}

// wakeIfTold wakes a rollout that has been steered or ended since it was last told.
func (c *child) wakeIfTold(ctx workflow.Context, queue flow.Queue) {
	i := slices.IndexFunc(queue.Rollouts, func(r flow.Queued) bool { return r.Number == c.Number })
	switch {
	case i < 0 && !c.toldEnded:
		c.toldEnded = true
	case i >= 0 && queue.Rollouts[i].Steered != c.Steered:
		c.Steered = queue.Rollouts[i].Steered
	default:
		return
	}
	if workflow.Await(ctx, func() bool { return c.started }) == nil {
		c.wake(ctx)
	}
}

func (c *child) wake(ctx workflow.Context) {
	// The signal fails only if the workflow has just closed.
	_ = workflow.SignalExternalWorkflow(ctx, flow.RolloutWorkflowID(c.id), "", flow.SignalWake, nil).Get(ctx, nil)
}
