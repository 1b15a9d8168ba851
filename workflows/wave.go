package workflows

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

// heldPause is the longest wait for orders that have held some clusters back, but that the workflow has yet to hear.
const heldPause = time.Second

// runWave delivers to a wave's clusters, judges them, and records the verdict.
func (r *run) runWave(ctx workflow.Context, i int) error {
	if !r.soak.Of(i) {
		if err := r.awaitApproval(ctx, r.plan.Waves[i].Gate); err != nil {
			return err
		}
		if err := r.deliver(ctx, i); err != nil {
			return err
		}
	}
	verdict, err := r.judge(ctx, i)
	if err != nil {
		return err
	}
	summary := "Wave " + code(r.plan.Waves[i].Name) + " passed its gate"
	if !verdict.Passed() {
		summary = "Wave " + code(r.plan.Waves[i].Name) + " failed its gate"
	}
	judgement := flow.Judgement{WaveID: r.id.Wave(i), Verdict: verdict, Deletions: r.deletions}
	if _, err := local(ctx, summary, flow.RecordVerdict, judgement); err != nil {
		return fmt.Errorf("record the verdict on wave %d: %w", i, err)
	}
	r.verdicts, r.deletions = append(r.verdicts, verdict), nil
	return nil
}

func (r *run) deliver(ctx workflow.Context, i int) error {
	wave := r.plan.Waves[i]
	step := "rolling out to " + rollout.Count(wave.Size, "cluster")
	if len(r.plan.Waves) > 1 {
		step += " in wave " + wave.Name
	}
	batch := flow.Batch{WaveID: r.id.Wave(i)}
	for m, first := 0, r.plan.First(i); m < wave.Size; m++ {
		batch.Members = append(batch.Members, first+m)
	}
	// An approval covers only what was shown, and what a release would do is known only once its dependencies are ready.
	for {
		rest, err := r.work(ctx, step, batch)
		if err != nil || len(rest.Asking) == 0 {
			return err
		}
		if err := r.awaitApproval(ctx, rollout.HoldGate(wave.Name, reasonsOf(rest.Asking), r.orders.Approved)); err != nil {
			return err
		}
		r.deletions = withDeletions(r.deletions, rest.Asking)
		batch = afterApproval(batch, rest)
	}
}

// work sees some of a wave's clusters through, however often a pause or a closing
// window holds them. It returns those that wait for approval, and any that wait for those.
func (r *run) work(ctx workflow.Context, step string, batch flow.Batch) (flow.Remainder, error) {
	if len(batch.Members) == 0 {
		return flow.Remainder{}, nil
	}
	batch.Timing, batch.Limit = r.timing, max(1, r.plan.Waves[batch.Wave].MaxConcurrent)
	var asking []flow.Hold
	for {
		if err := r.awaitOpen(ctx, batch.WaveID); err != nil {
			return flow.Remainder{}, err
		}
		if err := r.note(ctx, flow.Note{Step: step}); err != nil {
			return flow.Remainder{}, err
		}
		rest, err := r.runMembers(ctx, batch)
		if err != nil {
			return flow.Remainder{}, err
		}
		batch.Members, asking = rest.Held, append(asking, rest.Asking...)
		if len(rest.Held) == 0 || rest.Failing() {
			return flow.Remainder{Held: rest.Held, Asking: asking}, r.count(ctx, batch.WaveID)
		}
		if _, err := workflow.AwaitWithTimeout(ctx, heldPause, func() bool { return r.orders.Paused }); err != nil {
			return flow.Remainder{}, err
		}
	}
}

// runMembers runs a small rollout's activities in its own workflow, so that they are on one timeline.
func (r *run) runMembers(ctx workflow.Context, batch flow.Batch) (flow.Remainder, error) {
	if r.plan.First(len(r.plan.Waves)) > batchSize {
		return r.delegate(ctx, batch)
	}
	return runBatch(ctx, batch, func(p flow.Progress) { r.showProgress(ctx, p) })
}

// awaitOpen waits until the rollout is not paused, and the wave's window is open.
func (r *run) awaitOpen(ctx workflow.Context, wave rollout.WaveID) error {
	for {
		if err := workflow.Await(ctx, func() bool { return !r.orders.Paused }); err != nil {
			return err
		}
		if r.orders.SkipWindows {
			return nil
		}
		wakes := r.wakes
		opens, err := local(ctx, "Look up the deploy window", flow.LookUpWindow, wave)
		if err != nil {
			return fmt.Errorf("look up the window: %w", err)
		}
		if opens.IsZero() {
			return nil
		}
		step := "waiting for its window, which opens at " + opens.Format(time.RFC3339)
		if err := r.note(ctx, flow.Note{Step: step, Closed: rollout.Closed{Wave: wave.Wave, Until: opens}}); err != nil {
			return err
		}
		// At least a second, in case the worker's clock is behind Temporal's.
		wait := max(time.Second, opens.Sub(workflow.Now(ctx)))
		options := workflow.AwaitOptions{Timeout: wait, TimerOptions: workflow.TimerOptions{Summary: "Wait for the deploy window"}}
		if _, err := workflow.AwaitWithOptions(ctx, options, func() bool { return r.wakes != wakes }); err != nil {
			return err
		}
	}
}

func (r *run) count(ctx workflow.Context, wave rollout.WaveID) error {
	progress, err := local(ctx, "Count the wave's clusters", flow.CountClusters, wave)
	if err != nil {
		return fmt.Errorf("count the clusters: %w", err)
	}
	r.showProgress(ctx, progress)
	return nil
}
