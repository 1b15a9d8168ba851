// Package activities is the hub's side effects: fetching, planning, recording
// assignments and outcomes, judging health, and notifying. Each activity reads,
// calls a rule of package rollout or planner, and writes. Each is safe to
// repeat, and keeps users' text in the store, out of its result and error.
package activities

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"

	"github.com/slipway-cd/slipway/internal/base/temporalsdk"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// hub is what the activities work with.
type hub struct {
	temporal client.Client
	store    *store.Store
	planner  *planner.Planner
	timing   wire.Timing
	link     func(rollout.ID) string
	changes  func(context.Context, rollout.Rollout) ([]string, error)
}

// Register adds the hub's activities to a worker. For notifications, link returns the
// address of a rollout's page, and changes says what its next wave would get.
func Register(r worker.ActivityRegistry, temporal client.Client, p *planner.Planner, link func(rollout.ID) string, changes func(context.Context, rollout.Rollout) ([]string, error)) {
	h := &hub{temporal: temporal, store: p.Store, planner: p, timing: p.Timing, link: link, changes: changes}
	register(r, flow.ReadQueue, h.readQueue)
	register(r, flow.Begin, h.begin)
	register(r, flow.ReadOrders, h.readOrders)
	register(r, flow.NoteStep, h.noteStep)
	register(r, flow.LookUpWindow, h.lookUpWindow)
	register(r, flow.RecordOutcomes, h.recordOutcomes)
	register(r, flow.CountClusters, h.countClusters)
	register(r, flow.BeginSoak, h.beginSoak)
	register(r, flow.RecordVerdict, h.recordVerdict)
	register(r, flow.Complete, p.Complete)
	register(r, flow.RecordEnd, h.recordEnd)
	register(r, flow.Notify, h.notify)

	beat := p.Timing.CheckIn.Std() / 2
	register(r, flow.MakeVersion, heartbeating(beat, h.makeVersion))
	register(r, flow.MakePlan, heartbeating(beat, h.plan))
	register(r, flow.Record, heartbeating(beat, newPace(p.Store, p.Timing).limit(h.record)))
	register(r, flow.AwaitOnline, heartbeating(beat, h.awaitOnline))
	register(r, flow.AwaitEnd, heartbeating(beat, h.awaitEnd))
	register(r, flow.WatchHealth, heartbeating(beat, h.watchHealth))
	register(r, flow.JudgeHealth, heartbeating(beat, h.judgeHealth))
	register(r, flow.RunChecks, heartbeating(beat, h.runChecks))
}

func register[In, Out any](r worker.ActivityRegistry, name flow.Activity[In, Out], fn func(context.Context, In) (Out, error)) {
	r.RegisterActivityWithOptions(func(ctx context.Context, in In) (Out, error) {
		out, err := fn(ctx, in)
		return out, forTemporal(err)
	}, activity.RegisterOptions{Name: string(name)})
}

// forTemporal says whether to try again after the errors that are routine, and keeps them out of the log.
func forTemporal(err error) error {
	routine := temporal.ApplicationErrorOptions{Category: temporal.ApplicationErrorCategoryBenign}
	switch {
	case errors.Is(err, planner.ErrMoved):
		return temporal.NewApplicationErrorWithOptions(err.Error(), "Moved", routine)
	case errors.Is(err, planner.ErrEnded):
		routine.NonRetryable = true
		return temporal.NewApplicationErrorWithOptions(err.Error(), flow.ErrorEnded, routine)
	default:
		return err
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
