package workflows

import (
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// dispatcher runs one source's rollouts. The store says what there is to do,
// and a signal only says when to look, so a lost signal or workflow loses nothing.
type dispatcher struct {
	source flow.Source
	// children are the running rollouts.
	children []*child
	// fetching and fetched are as in progress.
	fetching bool
	fetched  int
	// changed means that a rollout or a fetch has ended since the queue was read.
	changed bool
}

type child struct {
	flow.Queued
	future     workflow.ChildWorkflowFuture
	superseded bool
}

func sourceWorkflow(ctx workflow.Context, source flow.Source) error {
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
		// Before the next rollout starts: a source whose rollouts take over from each other never ends.
		if d.idle() && workflow.GetInfo(ctx).GetContinueAsNewSuggested() {
			return workflow.NewContinueAsNewError(ctx, flow.WorkflowSource, source)
		}
	}
}

func (d *dispatcher) idle() bool { return len(d.children) == 0 && !d.fetching }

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
	p := progress{fetching: d.fetching, fetched: d.fetched}
	for _, c := range d.children {
		p.running = append(p.running, c.Number)
	}
	queue, err := local[flow.Queue](ctx, "Read the queue", flow.ActivityQueue, d.source)
	if err != nil {
		return err
	}
	for _, order := range decide(queue, p) {
		ref := d.source.Rollout(order.rollout.Number)
		switch order.verb {
		case startIt:
			d.start(ctx, order.rollout)
		case dropIt:
			if err := finishFor(ctx, ref, supersededBy(d.source, order.by.Number)); err != nil {
				return err
			}
		case supersedeIt:
			d.supersede(ctx, order)
		case fetchIt:
			d.fetchSuccessor(ctx, ref, queue.Timing)
		}
	}
	return nil
}

// fetchSuccessor works in the background, so that a remote that hangs holds up no undo or catch-up.
func (d *dispatcher) fetchSuccessor(ctx workflow.Context, ref flow.Rollout, timing wire.Timing) {
	d.fetching = true
	workflow.Go(ctx, func(ctx workflow.Context) {
		switch fetched, err := fetch(ctx, ref, timing); {
		case err != nil: // The workflow is cancelled.
		case fetched.End != nil:
			// If this fails, the rollout stays in the queue and is tried again.
			_ = finishFor(ctx, ref, *fetched.End)
		default:
			d.fetched = ref.Number
		}
		d.fetching, d.changed = false, true
	})
}

func (d *dispatcher) supersede(ctx workflow.Context, order order) {
	i := slices.IndexFunc(d.children, func(c *child) bool { return c.Number == order.rollout.Number })
	if i < 0 || d.children[i].superseded {
		return
	}
	old := d.children[i]
	old.superseded = true
	// The signal fails only if the rollout has just ended by itself.
	_ = old.future.SignalChildWorkflow(ctx, flow.SignalSupersede, order.by.Number).Get(ctx, nil)
}

func (d *dispatcher) start(ctx workflow.Context, queued flow.Queued) {
	ref := d.source.Rollout(queued.Number)
	options := workflow.ChildWorkflowOptions{
		WorkflowID:          ref.WorkflowID(),
		StaticSummary:       fmt.Sprintf("Rollout %s (%s)", code(ref.String()), queued.Kind),
		WaitForCancellation: true,
		TypedSearchAttributes: temporal.NewSearchAttributes(
			flow.AttributeWorkspace.ValueSet(ref.Workspace), flow.AttributeSource.ValueSet(ref.Name),
		),
	}
	c := &child{Queued: queued, future: workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, options), flow.WorkflowRollout, ref)}
	d.children = append(d.children, c)

	watching, _ := workflow.NewDisconnectedContext(ctx)
	workflow.Go(watching, func(ctx workflow.Context) {
		if c.future.GetChildWorkflowExecution().Get(ctx, nil) != nil {
			// Its run under an earlier, terminated workflow of this source has yet to close.
			_ = workflow.Sleep(ctx, time.Second)
		} else if c.future.Get(ctx, nil) != nil {
			// A rollout that was terminated could not record its end. If this
			// fails too, it stays in the queue and is started again.
			end := flow.End{State: api.RolloutAborted, Step: "its workflow was terminated in Temporal"}
			_ = finishFor(ctx, ref, end)
		}
		d.children = slices.DeleteFunc(d.children, func(other *child) bool { return other == c })
		d.changed = true
	})
}

// finishFor records and announces the end of a rollout that has no workflow to do so.
func finishFor(ctx workflow.Context, ref flow.Rollout, end flow.End) error {
	recorded, err := local[flow.Finish](ctx, "Record the end", flow.ActivityFinish, flow.Finish{Rollout: ref, End: end})
	if recorded.Untold > 0 {
		announce(ctx, "end", flow.Notice{Rollout: ref, Event: flow.EventEnded, Step: recorded.Step, Receivers: recorded.Untold})
	}
	return err
}

func supersededBy(source flow.Source, number int) flow.End {
	if number == 0 {
		return flow.End{State: api.RolloutSuperseded, Step: "its removals are no longer pending"}
	}
	return flow.End{State: api.RolloutSuperseded, Step: "superseded by " + source.Rollout(number).String()}
}
