package workflows

import (
	"fmt"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// dispatcher runs one source's rollouts. The store says what there is to do,
// and a signal only says when to look, so a lost signal or workflow loses nothing.
type dispatcher struct {
	source rollout.SourceID
	// timing is as the queue last had it.
	timing wire.Timing
	// children are the running rollouts.
	children []*child
	// making is as in underWay.
	making bool
	// changed means that a rollout has ended, or a version has been made, since the queue was read.
	changed bool
}

func sourceWorkflow(ctx workflow.Context, in flow.SourceRun) error {
	d := &dispatcher{source: in.SourceID, timing: in.Timing}
	for _, running := range in.Running {
		d.adopt(ctx, running)
	}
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
		if d.canHandOn() && workflow.GetInfo(ctx).GetContinueAsNewSuggested() {
			return workflow.NewContinueAsNewError(ctx, flow.WorkflowSource, flow.SourceRun{SourceID: d.source, Running: d.running(), Timing: d.timing})
		}
	}
}

func (d *dispatcher) idle() bool { return len(d.children) == 0 && !d.making }

// canHandOn reports whether a new run would know all that this one has begun.
func (d *dispatcher) canHandOn() bool {
	return !d.making && !slices.ContainsFunc(d.children, func(c *child) bool { return !c.started || c.closed })
}

func (d *dispatcher) running() (running []flow.Queued) {
	for _, c := range d.children {
		running = append(running, c.Queued)
	}
	return running
}

// drain lets the rollouts record their ends, if this workflow is cancelled.
func (d *dispatcher) drain(ctx workflow.Context, cause error) error {
	if ctx.Err() != nil {
		ctx, _ = workflow.NewDisconnectedContext(ctx)
		for _, c := range d.children {
			if c.adopted {
				workflow.RequestCancelExternalWorkflow(ctx, flow.RolloutWorkflowID(c.id), "")
			}
		}
		if err := workflow.Await(ctx, func() bool { return len(d.children) == 0 }); err != nil {
			return err
		}
	}
	return cause
}

func (d *dispatcher) dispatch(ctx workflow.Context) error {
	// Taken first: a rollout that ends while the queue is read must not look as if it had never started.
	started := underWay{making: d.making, running: d.running()}
	queue, err := local(ctx, "Read the queue", flow.ReadQueue, d.source)
	if err != nil {
		return fmt.Errorf("read the rollouts of %s: %w", d.source.Name, err)
	}
	d.timing = queue.Timing
	for _, c := range slices.Clone(d.children) {
		c.wakeIfTold(ctx, queue)
	}
	for _, step := range nextSteps(queue, started) {
		id := d.source.Rollout(step.rollout.Number)
		switch step.verb {
		case startRollout:
			d.start(ctx, step.rollout)
		case makeVersion:
			d.prepareSuccessor(ctx, id)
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

// prepareSuccessor works in the background, so that a remote that hangs holds up no undo or catch-up.
func (d *dispatcher) prepareSuccessor(ctx workflow.Context, id rollout.ID) {
	d.making = true
	workflow.Go(ctx, func(ctx workflow.Context) {
		if made, err := makeVersionOf(ctx, id, d.timing); err == nil && made.End != nil {
			finishFor(ctx, id, *made.End)
		}
		d.making, d.changed = false, true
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
