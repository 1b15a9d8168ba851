package workflows

import (
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

const (
	// batchSize is how many clusters one workflow takes. With more its history
	// grows slow, and then meets Temporal's limits.
	batchSize = 100
	// longestCheck is over the three tries of one check on one cluster. Each try has its own
	// deadline, and must reach it: checks that are cut short give the gate nothing to judge.
	longestCheck = 16 * time.Minute
)

// runWave delivers to a wave's clusters, and returns its gate's objection, if it has one.
func (r *rollout) runWave(ctx workflow.Context, i int) (string, error) {
	wave := r.plan.Waves[i]
	if wave.Approval {
		if err := r.approve(ctx, "wave "+wave.Name); err != nil {
			return "", err
		}
	}
	step := "rolling out to " + count(wave.Clusters, "cluster")
	if len(r.plan.Waves) > 1 {
		step += " in wave " + wave.Name
	}
	batch := flow.Batch{WaveOf: r.wave(i)}
	for p := range wave.Clusters {
		batch.Positions = append(batch.Positions, wave.First+p)
	}
	adoptions, err := r.work(ctx, step, batch)
	if err != nil {
		return "", err
	}
	// An approval covers only what was shown, and a bundle's difference is known only once its dependencies are ready.
	for len(adoptions) > 0 {
		if err := r.approve(ctx, r.adoptionGate(wave)); err != nil {
			return "", err
		}
		batch.Positions, batch.Approved = nil, adoptions
		for _, a := range adoptions {
			batch.Positions = append(batch.Positions, a.Position)
		}
		if adoptions, err = r.work(ctx, step, batch); err != nil {
			return "", err
		}
	}
	return r.passGate(ctx, i)
}

// adoptionGate returns a gate that is still closed. An approval from before a restart saw other differences.
func (r *rollout) adoptionGate(wave flow.Wave) string {
	first := "changing objects that Fleet installed, in wave " + wave.Name
	gate := first
	for part := 2; r.approved(gate); part++ {
		gate = fmt.Sprintf("%s (part %d)", first, part)
	}
	return gate
}

// work sees some of a wave's clusters through, however often a pause or a
// closing window holds them, and returns those that wait to adopt releases.
func (r *rollout) work(ctx workflow.Context, step string, batch flow.Batch) (adoptions []flow.Adoption, err error) {
	if len(batch.Positions) == 0 {
		return nil, nil
	}
	batch.Timing, batch.Limit = r.Timing, max(1, r.plan.Waves[batch.Wave].MaxConcurrent)
	for len(batch.Positions) > 0 {
		if err := r.awaitOpen(ctx, batch.WaveOf); err != nil {
			return nil, err
		}
		if err := r.note(ctx, step); err != nil {
			return nil, err
		}
		var rest flow.Remainder
		if last := r.plan.Waves[len(r.plan.Waves)-1]; last.First+last.Clusters <= batchSize {
			rest, err = runBatch(ctx, batch, func(t flow.Tally) { r.showTally(ctx, t) })
		} else {
			rest, err = r.delegate(ctx, batch)
		}
		if err != nil {
			return nil, err
		}
		batch.Positions, adoptions = rest.Held, append(adoptions, rest.Adoptions...)
	}
	return adoptions, r.tally(ctx, batch.WaveOf)
}

// delegate hands a large wave to child workflows. They run in lanes, which share the wave's limit.
func (r *rollout) delegate(ctx workflow.Context, whole flow.Batch) (rest flow.Remainder, failure error) {
	lanes, chunks := divide(whole.Positions, whole.Limit)
	group := workflow.NewWaitGroup(ctx)
	for lane := range lanes {
		group.Go(ctx, func(ctx workflow.Context) {
			for len(chunks) > 0 && len(rest.Held) == 0 && failure == nil {
				batch := whole
				batch.Positions, batch.Limit, chunks = chunks[0], (whole.Limit+lane)/lanes, chunks[1:]
				var left flow.Remainder
				err := r.startBatch(ctx, batch).Get(ctx, &left)
				if err == nil {
					err = r.tally(ctx, whole.WaveOf)
				}
				if failure == nil {
					failure = err
				}
				rest.Held, rest.Adoptions = append(rest.Held, left.Held...), append(rest.Adoptions, left.Adoptions...)
			}
		})
	}
	group.Wait(ctx)
	rest.Held = append(rest.Held, slices.Concat(chunks...)...)
	return rest, failure
}

// divide cuts positions into even batches, the same number for each lane, so that no lane's share of the limit lies idle.
func divide(positions []int, limit int) (lanes int, chunks [][]int) {
	n := len(positions)
	lanes = (min(limit, n) + batchSize - 1) / batchSize
	total := (n + lanes*batchSize - 1) / (lanes * batchSize) * lanes
	for i := range total {
		size := (n + i) / total
		chunks, positions = append(chunks, positions[:size]), positions[size:]
	}
	return lanes, chunks
}

func (r *rollout) startBatch(ctx workflow.Context, batch flow.Batch) workflow.Future {
	batch.Approved = slices.DeleteFunc(slices.Clone(batch.Approved), func(a flow.Adoption) bool { return !slices.Contains(batch.Positions, a.Position) })
	wave := r.plan.Waves[batch.Wave]
	first, last := batch.Positions[0]-wave.First+1, batch.Positions[len(batch.Positions)-1]-wave.First+1
	ctx = workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID:    fmt.Sprintf("%s/batch/%d", r.ref.WorkflowID(), batch.Positions[0]),
		StaticSummary: fmt.Sprintf("Wave %s, clusters %d to %d", code(wave.Name), first, last),
	})
	return workflow.ExecuteChildWorkflow(ctx, flow.WorkflowBatch, batch)
}

// awaitOpen waits until the rollout is not paused, and the wave's window is open.
func (r *rollout) awaitOpen(ctx workflow.Context, wave flow.WaveOf) error {
	defer func() { r.closed = flow.Closed{} }()
	moved := workflow.GetSignalChannel(ctx, flow.SignalWake)
	for {
		for moved.Len() > 0 {
			moved.Receive(ctx, nil)
		}
		if err := workflow.Await(ctx, func() bool { return !r.Paused }); err != nil {
			return err
		}
		if api.OverrideWindow.In(r.Approvals) {
			return nil
		}
		opens, err := local[time.Time](ctx, "Look up the deploy window", flow.ActivityOpens, wave)
		if err != nil || opens.IsZero() {
			return err
		}
		r.closed = flow.Closed{Wave: wave.Wave, Until: opens}
		if err := r.note(ctx, "waiting for its window, which opens at "+opens.Format(time.RFC3339)); err != nil {
			return err
		}
		// At least a second, in case the worker's clock is behind Temporal's.
		wait := max(time.Second, opens.Sub(workflow.Now(ctx)))
		options := workflow.AwaitOptions{Timeout: wait, TimerOptions: workflow.TimerOptions{Summary: "Wait for the deploy window"}}
		if _, err := workflow.AwaitWithOptions(ctx, options, func() bool { return moved.Len() > 0 || api.OverrideWindow.In(r.Approvals) }); err != nil {
			return err
		}
	}
}

func (r *rollout) tally(ctx workflow.Context, wave flow.WaveOf) error {
	t, err := local[flow.Tally](ctx, "Count the wave's clusters", flow.ActivityTally, wave)
	if err == nil {
		r.showTally(ctx, t)
	}
	return err
}

// passGate judges a wave after its delivery, after its soak, and after its checks.
func (r *rollout) passGate(ctx workflow.Context, i int) (string, error) {
	wave := r.plan.Waves[i]
	if objection := judge(wave, r.tallies[i]); objection != "" || !r.plan.Tolerant {
		return objection, nil
	}
	soak := flow.Soak{WaveOf: r.wave(i), From: workflow.Now(ctx)}
	if wave.Soak > 0 && !api.OverrideSoak.In(r.Approvals) {
		if err := r.soak(ctx, wave, soak); err != nil {
			return "", err
		}
	}
	objection, err := r.judgeAfter(ctx, i, onHub("Judge the health of wave "+code(wave.Name), r.Timing), flow.ActivitySoak, soak)
	if err != nil || objection != "" || wave.Checks == 0 {
		return objection, err
	}
	if err := r.note(ctx, "running the checks of wave "+wave.Name); err != nil {
		return "", err
	}
	options := onHub("Run the checks of wave "+code(wave.Name), r.Timing)
	longest := time.Duration(wave.Checks*wave.Clusters) * longestCheck
	options.StartToCloseTimeout += longest
	options.ScheduleToCloseTimeout += longest
	return r.judgeAfter(ctx, i, options, flow.ActivityCheck, r.wave(i))
}

func (r *rollout) judgeAfter(ctx workflow.Context, i int, options workflow.ActivityOptions, activity string, input any) (string, error) {
	t, err := call[flow.Tally](ctx, options, activity, input)
	if err != nil {
		return "", err
	}
	r.showTally(ctx, t)
	return judge(r.plan.Waves[i], t), nil
}

// soak waits out a wave's soak, unless it fails or is overridden first. One
// activity watches throughout, so a long soak adds no more history than a short one.
func (r *rollout) soak(ctx workflow.Context, wave flow.Wave, soak flow.Soak) error {
	until := soak.From.Add(wave.Soak.Std())
	if err := r.note(ctx, fmt.Sprintf("soaking wave %s until %s", wave.Name, until.UTC().Format(time.RFC3339))); err != nil {
		return err
	}
	ctx, stop := workflow.WithCancel(ctx)
	defer stop()

	options := onHub("Watch the health of wave "+code(wave.Name), r.Timing)
	options.StartToCloseTimeout, options.ScheduleToCloseTimeout = wave.Soak.Std()+storeOutage, 0
	options.RetryPolicy = &temporal.RetryPolicy{MaximumInterval: 15 * time.Second}
	soak.Watch = true
	watch := start(ctx, options, flow.ActivitySoak, soak)

	timer := workflow.AwaitOptions{Timeout: wave.Soak.Std(), TimerOptions: workflow.TimerOptions{Summary: "Soak wave " + code(wave.Name)}}
	if _, err := workflow.AwaitWithOptions(ctx, timer, func() bool { return watch.IsReady() || api.OverrideSoak.In(r.Approvals) }); err != nil {
		return err
	}
	if watch.IsReady() {
		return watch.Get(ctx, nil)
	}
	return nil
}
