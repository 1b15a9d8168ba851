package workflows

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// rollout carries out one plan.
type rollout struct {
	ref flow.Rollout
	// Begun holds Paused and Approvals, which updates change.
	flow.Begun
	plan    flow.Plan
	tallies []flow.Tally

	step string
	// gate is what waits for approval, if anything does.
	gate string
	// closed is what waits for its window, if anything does.
	closed flow.Closed
	// shown is the state in the search attribute.
	shown api.RolloutState
	// noting keeps notes in order.
	noting  workflow.Mutex
	notices int

	// end is set once, by whatever first decides it. cancel then stops the work.
	end    *flow.End
	cancel workflow.CancelFunc
}

func rolloutWorkflow(ctx workflow.Context, ref flow.Rollout) error {
	r := &rollout{ref: ref, noting: workflow.NewMutex(ctx)}
	work, cancel := workflow.WithCancel(ctx)
	r.cancel = cancel
	if err := r.listen(ctx); err != nil {
		return err
	}

	end, err := r.run(work)
	switch {
	case ctx.Err() != nil:
		end = flow.End{State: api.RolloutAborted, Step: "its workflow was cancelled in Temporal"}
	case err != nil && r.end == nil:
		workflow.GetLogger(ctx).Error("The rollout cannot go on", "error", err)
		end = failed("the hub could not go on: its log and the workflow's history say why")
	}
	r.stop(end)
	return r.finish(ctx)
}

func (r *rollout) run(ctx workflow.Context) (flow.End, error) {
	switch end, err := r.prepare(ctx); {
	case err != nil:
		return flow.End{}, err
	case end != nil:
		return *end, nil
	}
	r.notify(ctx, flow.EventStarted, describe(r.plan.Changes))

	// A catch-up asks last, so that one cluster's removals hold no other's installs.
	askFirst := r.Kind != api.KindCatchUp
	if askFirst {
		if err := r.approve(ctx, r.plan.Objection); err != nil {
			return flow.End{}, err
		}
	}

	failedWaves := 0
	for i, wave := range r.plan.Waves {
		objection, err := r.runWave(ctx, i)
		if err != nil {
			return flow.End{}, err
		}
		if n, limit := total(r.tallies)[api.OutcomeFailed], r.plan.MaxUnavailable; limit > 0 && n >= limit {
			return failed("wave %s failed its gate: %s failed in all, and maxUnavailable is %d", wave.Name, count(n, "cluster"), limit), nil
		}
		if objection != "" {
			if failedWaves++; failedWaves > r.plan.MaxFailedWaves {
				end := failed("wave %s failed its gate: %s", wave.Name, objection)
				end.Undo = r.plan.UndoOnFailure
				return end, nil
			}
		} else if _, err := local[nothing](ctx, "Wave "+code(wave.Name)+" passed its gate", flow.ActivityPass, r.wave(i)); err != nil {
			return flow.End{}, err
		}
	}

	delivered := total(r.tallies)
	if err := r.remove(ctx, !askFirst); err != nil {
		return flow.End{}, err
	}
	return conclude(r.plan, r.Kind, delivered, total(r.tallies)), nil
}

// prepare takes the rollout as far as its plan, or to an early end.
func (r *rollout) prepare(ctx workflow.Context) (*flow.End, error) {
	var err error
	if r.Begun, err = local[flow.Begun](ctx, "Read the request", flow.ActivityBegin, r.ref); err != nil {
		return nil, err
	}
	if r.Ended {
		// Finish keeps the end that is recorded.
		return &flow.End{State: api.RolloutAborted}, nil
	}
	r.show(ctx, r.state())

	if r.Kind.Fresh() {
		fetched, err := fetch(ctx, r.ref, r.Timing)
		if err != nil {
			return nil, err
		}
		r.showCommit(ctx, fetched.Commit)
		if fetched.End != nil {
			return fetched.End, nil
		}
	} else {
		r.showCommit(ctx, r.Commit)
	}

	if r.plan, err = call[flow.Plan](ctx, onHub("Plan", r.Timing), flow.ActivityPlan, r.ref); err != nil {
		return nil, err
	}
	for i, wave := range r.plan.Waves {
		r.tallies = append(r.tallies, flow.Tally{Wave: i, Clusters: map[api.Outcome]int{api.OutcomePending: wave.Clusters}})
	}
	return r.plan.End, nil
}

// fetch waits out the store, but gives a remote only a few tries. A source that follows tries again later by itself.
func fetch(ctx workflow.Context, ref flow.Rollout, timing wire.Timing) (flow.Fetched, error) {
	options := onHub("Fetch "+ref.String(), timing)
	options.RetryPolicy = &temporal.RetryPolicy{InitialInterval: time.Second, MaximumInterval: 15 * time.Second}
	fetched, err := call[flow.Fetched](ctx, options, flow.ActivityFetch, ref)
	if err != nil && ctx.Err() == nil {
		return flow.Fetched{End: new(failed("the source could not be fetched"))}, nil
	}
	return fetched, err
}

// remove runs after the last gate, and only on clusters where all else is ready.
func (r *rollout) remove(ctx workflow.Context, ask bool) error {
	due, err := local[[]int](ctx, "The last gate is passed", flow.ActivityComplete, r.ref)
	if err != nil || len(due) == 0 {
		return err
	}
	if ask {
		if err := r.approve(ctx, r.plan.Objection); err != nil {
			return err
		}
	}
	for i, wave := range r.plan.Waves {
		var positions []int
		for _, p := range due {
			if p >= wave.First && p < wave.First+wave.Clusters {
				positions = append(positions, p)
			}
		}
		step := "removing releases from " + count(len(positions), "cluster")
		if _, err := r.work(ctx, step, flow.Batch{WaveOf: r.wave(i), Positions: positions, Remove: true}); err != nil {
			return err
		}
	}
	return nil
}

// stop ends the rollout, unless its end is already decided.
func (r *rollout) stop(end flow.End) {
	if r.end == nil {
		r.end = &end
	}
	r.cancel()
}

// finish records the end even after a cancellation, and makes Temporal's view of the workflow agree.
func (r *rollout) finish(ctx workflow.Context) error {
	cancelled := ctx.Err()
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	if err := workflow.Await(ctx, func() bool { return workflow.AllHandlersFinished(ctx) }); err != nil {
		return err
	}
	recorded, err := local[flow.Finish](ctx, "Record the end", flow.ActivityFinish, flow.Finish{Rollout: r.ref, End: *r.end})
	if err != nil {
		return fmt.Errorf("record the rollout's end: %w", err)
	}
	r.step = recorded.Step
	r.show(ctx, recorded.State)
	r.notify(ctx, flow.EventEnded, recorded.Step)
	if recorded.State == api.RolloutFailed {
		return temporal.NewNonRetryableApplicationError(recorded.Step+firstFailures(r.tallies), "RolloutFailed", nil)
	}
	return cancelled
}

func (r *rollout) wave(i int) flow.WaveOf { return flow.WaveOf{Rollout: r.ref, Wave: i} }

func failed(format string, args ...any) flow.End {
	return flow.End{State: api.RolloutFailed, Step: fmt.Sprintf(format, args...)}
}
