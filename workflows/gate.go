package workflows

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

// longestCheck is over the three tries of one check on one cluster. Each try has its own
// deadline, and must reach it: checks that are cut short give the gate nothing to judge.
const longestCheck = 16 * time.Minute

// judge judges a wave after its delivery, after its soak, and after its checks.
func (r *run) judge(ctx workflow.Context, i int) (rollout.Verdict, error) {
	wave := r.plan.Waves[i]
	if verdict := r.plan.Judge(i, r.tallies); !verdict.Passed() || !r.plan.Tolerant || wave.Size == 0 {
		return verdict, nil
	}
	if err := r.soakWave(ctx, i); err != nil {
		return rollout.Verdict{}, err
	}
	verdict, err := r.judgeAfter(ctx, i, onHub("Judge the health of wave "+code(wave.Name), r.timing), flow.JudgeHealth)
	if err != nil {
		return rollout.Verdict{}, err
	}
	if !verdict.Passed() || wave.Checks == 0 {
		return verdict, nil
	}
	if err := r.note(ctx, flow.Note{Step: "running the checks of wave " + wave.Name}); err != nil {
		return rollout.Verdict{}, err
	}
	options := onHub("Run the checks of wave "+code(wave.Name), r.timing)
	longest := time.Duration(wave.Checks*wave.Size) * longestCheck
	options.StartToCloseTimeout += longest
	options.ScheduleToCloseTimeout += longest
	return r.judgeAfter(ctx, i, options, flow.RunChecks)
}

func (r *run) judgeAfter(ctx workflow.Context, i int, options workflow.ActivityOptions, activity flow.Activity[rollout.WaveID, flow.Progress]) (rollout.Verdict, error) {
	progress, err := call(ctx, options, activity, r.id.Wave(i))
	if err != nil {
		return rollout.Verdict{}, fmt.Errorf("judge wave %d: %w", i, err)
	}
	r.showProgress(ctx, progress)
	return r.plan.Judge(i, r.tallies), nil
}

// soakWave waits out a wave's soak, unless it fails or is overridden first. One
// activity watches throughout, so a long soak adds no more history than a short one.
func (r *run) soakWave(ctx workflow.Context, i int) error {
	wave := r.plan.Waves[i]
	until, err := local(ctx, "Begin the soak", flow.BeginSoak, flow.SoakUntil{WaveID: r.id.Wave(i), Until: workflow.Now(ctx).Add(wave.Soak.Std())})
	if err != nil {
		return fmt.Errorf("begin the soak of wave %d: %w", i, err)
	}
	left := until.Sub(workflow.Now(ctx))
	if left <= 0 || r.orders.SkipSoaks {
		return nil
	}
	if err := r.note(ctx, flow.Note{Step: fmt.Sprintf("soaking wave %s until %s", wave.Name, until.UTC().Format(time.RFC3339))}); err != nil {
		return err
	}
	ctx, stop := workflow.WithCancel(ctx)
	defer stop()

	options := onHub("Watch the health of wave "+code(wave.Name), r.timing)
	options.StartToCloseTimeout, options.ScheduleToCloseTimeout = left+storeOutage, 0
	options.RetryPolicy = &temporal.RetryPolicy{MaximumInterval: 15 * time.Second}
	watch := start(ctx, options, flow.WatchHealth, r.id.Wave(i))

	timer := workflow.AwaitOptions{Timeout: left, TimerOptions: workflow.TimerOptions{Summary: "Soak wave " + code(wave.Name)}}
	if _, err := workflow.AwaitWithOptions(ctx, timer, func() bool { return watch.IsReady() || r.orders.SkipSoaks }); err != nil {
		return err
	}
	if watch.IsReady() {
		return watch.Get(ctx, nil)
	}
	return nil
}
