package workflows

import (
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// dispatcher runs one source's rollouts. The store says what there is to do,
// and a signal only says when to look, so a lost signal or workflow loses nothing.
type dispatcher struct {
	source rollout.SourceID
	// children are the running rollouts.
	children []*child
	// making is as in underWay.
	making bool
	// changed means that a rollout has ended, or a version has been made, since the queue was read.
	changed bool
}

type child struct {
	// Queued is as the rollout was last told.
	flow.Queued
	future workflow.ChildWorkflowFuture
	// toldEnded means that it has been woken to find that it has ended.
	toldEnded bool
}

func sourceWorkflow(ctx workflow.Context, source rollout.SourceID) error {
	d := &dispatcher{source: source}
	wake := workflow.GetSignalChannel(ctx, flow.SignalWake)
	for {
		for wake.Len() > 0 {
			wake.Receive(ctx, nil)
		}
		d.changed = false
		if err := d.dispatch(ctx); err != nil {
			return d.drain(ctx, err)
		}
		woken := func() bool { return d.changed || wake.Len() > 0 }
		if d.idle() && !woken() {
			return nil
		}
		if err := workflow.Await(ctx, woken); err != nil {
			return d.drain(ctx, err)
		}
		// This comes before the next rollout starts, since a source whose rollouts take over from each other never ends.
		if d.idle() && workflow.GetInfo(ctx).GetContinueAsNewSuggested() {
			return workflow.NewContinueAsNewError(ctx, flow.WorkflowSource, source)
		}
	}
}

func (d *dispatcher) idle() bool { return len(d.children) == 0 && !d.making }

// drain lets the rollouts record their ends, which closing this workflow would cut short.
func (d *dispatcher) drain(ctx workflow.Context, cause error) error {
	if ctx.Err() != nil {
		ctx, _ = workflow.NewDisconnectedContext(ctx)
		if err := workflow.Await(ctx, func() bool { return len(d.children) == 0 }); err != nil {
			return err
		}
	}
	return cause
}

func (d *dispatcher) dispatch(ctx workflow.Context) error {
	// Taken first: a rollout that ends while the queue is read must not look as if it had never started.
	started := underWay{making: d.making}
	for _, c := range d.children {
		started.running = append(started.running, c.Queued)
	}
	queue, err := local(ctx, "Read the queue", flow.ReadQueue, d.source)
	if err != nil {
		return fmt.Errorf("read the rollouts of %s: %w", d.source.Name, err)
	}
	for _, c := range slices.Clone(d.children) {
		c.wakeIfTold(ctx, queue)
	}
	for _, step := range nextSteps(queue, started) {
		id := d.source.Rollout(step.rollout.Number)
		switch step.verb {
		case startRollout:
			d.start(ctx, step.rollout)
		case makeVersion:
			d.prepareSuccessor(ctx, id, queue.Timing)
		case endObsolete:
			end := rollout.End{State: rollout.Superseded, Step: "its removals are no longer pending"}
			if _, err := local(ctx, "Record the end", flow.RecordEnd, flow.Finish{Rollout: id, End: end}); err != nil {
				return fmt.Errorf("end %s: %w", id, err)
			}
			d.changed = true
		}
	}
	return nil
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
	// The signal fails only if the workflow has just closed.
	_ = c.future.SignalChildWorkflow(ctx, flow.SignalWake, nil).Get(ctx, nil)
}

// prepareSuccessor works in the background, so that a remote that hangs holds up no undo or catch-up.
func (d *dispatcher) prepareSuccessor(ctx workflow.Context, id rollout.ID, timing wire.Timing) {
	d.making = true
	workflow.Go(ctx, func(ctx workflow.Context) {
		if made, err := makeVersionOf(ctx, id, timing); err == nil && made.End != nil {
			finishFor(ctx, id, *made.End)
		}
		d.making, d.changed = false, true
	})
}

func (d *dispatcher) start(ctx workflow.Context, queued flow.Queued) {
	id := d.source.Rollout(queued.Number)
	options := workflow.ChildWorkflowOptions{
		WorkflowID:          flow.RolloutWorkflowID(id),
		StaticSummary:       fmt.Sprintf("Rollout %s (%s)", code(id.String()), queued.Kind),
		WaitForCancellation: true,
		TypedSearchAttributes: temporal.NewSearchAttributes(
			flow.AttributeWorkspace.ValueSet(id.Workspace), flow.AttributeSource.ValueSet(id.Name),
		),
	}
	c := &child{Queued: queued, future: workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, options), flow.WorkflowRollout, id)}
	d.children = append(d.children, c)

	watching, _ := workflow.NewDisconnectedContext(ctx)
	workflow.Go(watching, func(ctx workflow.Context) {
		if c.future.GetChildWorkflowExecution().Get(ctx, nil) != nil {
			// Its run under an earlier, terminated workflow of this source has yet to close.
			_ = workflow.Sleep(ctx, time.Second)
		} else if temporal.IsTerminatedError(c.future.Get(ctx, nil)) {
			finishFor(ctx, id, rollout.End{State: rollout.Aborted, Step: "its workflow was terminated in Temporal"})
		}
		d.children = slices.DeleteFunc(d.children, func(other *child) bool { return other == c })
		d.changed = true
	})
}

// finishFor records and announces the end of a rollout that has no workflow to do so.
// If that fails, the rollout stays in the queue and is taken up again.
func finishFor(ctx workflow.Context, id rollout.ID, end rollout.End) {
	recorded, err := local(ctx, "Record the end", flow.RecordEnd, flow.Finish{Rollout: id, End: end})
	if err == nil && recorded.Receivers > 0 {
		announce(ctx, "end", flow.Notice{Rollout: id, Event: flow.EventEnded, Step: recorded.Step, Receivers: recorded.Receivers})
	}
}
