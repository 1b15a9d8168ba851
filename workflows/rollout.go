package workflows

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// run is one workflow's work on a rollout. It goes on from what the store holds, so it may not be the first.
type run struct {
	id        rollout.ID
	traits    rollout.Traits
	timing    wire.Timing
	receivers int
	commit    string

	plan     rollout.Plan
	verdicts []rollout.Verdict
	// soak is the one that an earlier workflow began.
	soak rollout.Soak
	// tallies and failures are by wave.
	tallies  []rollout.Tally
	failures [][]flow.Failure
	// deletions are those that were approved in the wave at work.
	deletions []digest.Digest

	// orders are as they were last read, and wakes counts those reads.
	orders flow.Orders
	wakes  int

	step string
	// gate is the one that it waits at, if any, and shown the state in the search attribute.
	gate  rollout.Gate
	shown rollout.State
}

func rolloutWorkflow(ctx workflow.Context, id rollout.ID) error {
	r := &run{id: id}
	work, stop := workflow.WithCancel(ctx)
	end, err := r.carryOut(work, stop)
	stop()
	switch {
	case ctx.Err() != nil:
		end = rollout.End{State: rollout.Aborted, Step: "its workflow was cancelled in Temporal"}
	case err != nil:
		// If the rollout has ended in the store, that end stands.
		end = rollout.Failure("the hub could not go on: its log and the workflow's history say why")
	}
	if err != nil && !temporal.IsCanceledError(err) && !hasEnded(err) {
		workflow.GetLogger(ctx).Error("The rollout cannot go on", "error", err)
	}
	return r.finish(ctx, end)
}

// errEnded stops the work on a rollout that has ended in the store.
var errEnded = temporal.NewNonRetryableApplicationError("the rollout has ended", flow.ErrorEnded, nil)

func hasEnded(err error) bool {
	failure, ok := errors.AsType[*temporal.ApplicationError](err)
	return ok && failure.Type() == flow.ErrorEnded
}

// carryOut takes the rollout to its end. Stop cuts its context short.
func (r *run) carryOut(ctx workflow.Context, stop workflow.CancelFunc) (rollout.End, error) {
	begun, err := local(ctx, "Read the request", flow.Begin, r.id)
	if err != nil {
		return rollout.End{}, fmt.Errorf("read the request: %w", err)
	}
	r.traits, r.timing, r.receivers, r.orders = begun.Traits, begun.Timing, begun.Receivers, begun.Orders
	if r.orders.Ended {
		return rollout.End{}, errEnded
	}
	workflow.Go(ctx, func(ctx workflow.Context) { r.listen(ctx, stop) })
	r.show(ctx, r.state())

	early, err := r.prepare(ctx, begun)
	if err != nil {
		return rollout.End{}, err
	}
	if early != nil {
		return *early, nil
	}
	r.notify(ctx, flow.EventStarted, "start", r.plan.Changes.String())

	for {
		if end, halted := r.plan.Halts(r.verdicts, r.tallies); halted {
			return end, nil
		}
		if len(r.verdicts) == len(r.plan.Waves) {
			break
		}
		if err := r.runWave(ctx, len(r.verdicts)); err != nil {
			return rollout.End{}, err
		}
	}

	delivered := rollout.Total(r.tallies)
	if err := r.remove(ctx); err != nil {
		return rollout.End{}, err
	}
	return r.plan.Conclude(r.traits.Reach, delivered, rollout.Total(r.tallies)), nil
}

// prepare takes the rollout as far as its plan, or to an early end.
func (r *run) prepare(ctx workflow.Context, begun flow.Begun) (*rollout.End, error) {
	made := flow.Made{Commit: begun.Commit}
	if begun.AwaitsVersion {
		var err error
		if made, err = makeVersionOf(ctx, r.id, r.timing); err != nil {
			return nil, err
		}
	}
	r.showCommit(ctx, made.Commit)
	if made.End != nil {
		return made.End, nil
	}

	planned, err := call(ctx, onHub("Plan", r.timing), flow.MakePlan, r.id)
	if err != nil {
		return nil, fmt.Errorf("plan: %w", err)
	}
	r.plan, r.verdicts, r.soak = planned.Plan, planned.Verdicts, planned.Soak
	r.tallies, r.failures = planned.Tallies, make([][]flow.Failure, len(planned.Tallies))
	return planned.End, nil
}

// makeVersionOf waits out the store, but gives a remote only a few tries. A source that follows tries again later by itself.
func makeVersionOf(ctx workflow.Context, id rollout.ID, timing wire.Timing) (flow.Made, error) {
	options := onHub("Make the version of "+code(id.String()), timing)
	options.RetryPolicy = &temporal.RetryPolicy{InitialInterval: time.Second, MaximumInterval: 15 * time.Second}
	made, err := call(ctx, options, flow.MakeVersion, id)
	if err != nil && ctx.Err() == nil {
		return flow.Made{End: new(rollout.Failure("the source could not be fetched"))}, nil
	}
	return made, err
}

// remove runs after the last wave, and only on clusters where all else is ready.
func (r *run) remove(ctx workflow.Context) error {
	complete := func() ([]int, error) { return local(ctx, "The last wave is done", flow.Complete, r.id) }
	due, err := complete()
	// What an undo leaves for clusters that are away is its own to ask about.
	if err == nil && !r.approved(r.plan.LastGate) && (len(due) > 0 || r.traits.Urgent) {
		if err := r.awaitApproval(ctx, r.plan.LastGate); err != nil {
			return err
		}
		due, err = complete()
	}
	if err != nil {
		return fmt.Errorf("look up the removals: %w", err)
	}
	for i := range r.plan.Waves {
		first, next := r.plan.First(i), r.plan.First(i+1)
		members := slices.DeleteFunc(slices.Clone(due), func(m int) bool { return m < first || m >= next })
		step := "removing releases from " + rollout.Count(len(members), "cluster")
		if _, err := r.work(ctx, step, flow.Batch{WaveID: r.id.Wave(i), Members: members, Remove: true}); err != nil {
			return err
		}
	}
	return nil
}

// finish records the end even after a cancellation, and makes Temporal's view of the workflow agree.
func (r *run) finish(ctx workflow.Context, end rollout.End) error {
	cancelled := ctx.Err()
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	recorded, err := local(ctx, "Record the end", flow.RecordEnd, flow.Finish{Rollout: r.id, End: end})
	if err != nil {
		return fmt.Errorf("record the rollout's end: %w", err)
	}
	r.step, r.receivers = recorded.Step, recorded.Receivers
	r.show(ctx, recorded.State)
	r.notify(ctx, flow.EventEnded, "end", recorded.Step)
	if recorded.State == rollout.Failed {
		return temporal.NewNonRetryableApplicationError(recorded.Step+firstFailures(r.failures), "RolloutFailed", nil)
	}
	return cancelled
}
