// Package activities is the hub's side effects: fetching, planning, recording
// assignments and outcomes, judging health, and notifying. Each activity is
// safe to repeat, and keeps users' text in the store, out of its result and error.
package activities

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"

	"github.com/slipway-cd/slipway/internal/base/temporalsdk"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

// hub is what the activities work with.
type hub struct {
	*planner.Planner
	link func(flow.Rollout) string
}

// Register adds the hub's activities to a worker. Link returns the address of a rollout's page.
func Register(r worker.ActivityRegistry, p *planner.Planner, link func(flow.Rollout) string) {
	h := &hub{Planner: p, link: link}
	beat := p.Timing.CheckIn.Std() / 2
	for name, fn := range map[string]any{
		flow.ActivityQueue:    h.queue,
		flow.ActivityBegin:    h.begin,
		flow.ActivityNote:     h.note,
		flow.ActivityOpens:    h.opens,
		flow.ActivityReport:   func(ctx context.Context, in []flow.Report) (flow.Tally, error) { return h.report(ctx, in...) },
		flow.ActivityTally:    h.tally,
		flow.ActivityPass:     h.pass,
		flow.ActivityComplete: h.complete,
		flow.ActivityFinish:   h.finish,
		flow.ActivityNotify:   h.notify,

		flow.ActivityFetch:  heartbeating(beat, h.fetch),
		flow.ActivityPlan:   heartbeating(beat, h.plan),
		flow.ActivityRecord: heartbeating(beat, paced(h.record)),
		flow.ActivityAwait:  heartbeating(beat, h.await),
		flow.ActivitySoak:   heartbeating(beat, h.soak),
		flow.ActivityCheck:  heartbeating(beat, h.check),
	} {
		r.RegisterActivityWithOptions(fn, activity.RegisterOptions{Name: name})
	}
}

// heartbeating shows Temporal that the worker lives for as long as fn runs.
func heartbeating[In, Out any](every time.Duration, fn func(context.Context, In) (Out, error)) func(context.Context, In) (Out, error) {
	return func(ctx context.Context, in In) (Out, error) {
		defer temporalsdk.Heartbeat(ctx, every)()
		out, err := fn(ctx, in)
		if err != nil && ctx.Err() != nil {
			// Not every driver's error says that it was cut short, which Temporal must be told.
			err = ctx.Err()
		}
		return out, err
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
