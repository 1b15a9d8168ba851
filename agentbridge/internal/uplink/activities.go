package uplink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/internal/base/temporalsdk"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

const postDiffsTimeout = time.Minute

var errPanicked = errors.New("the agent panicked")

// activities adapts an Engine to Temporal. No error's text gets past it.
type activities struct {
	link   *Link
	engine Engine
}

func (a activities) register(w worker.ActivityRegistry) {
	w.RegisterActivityWithOptions(a.stage, activity.RegisterOptions{Name: wire.ActivityStageValues})
	w.RegisterActivityWithOptions(a.apply, activity.RegisterOptions{Name: wire.ActivityApply})
	w.RegisterActivityWithOptions(a.remove, activity.RegisterOptions{Name: wire.ActivityRemove})
	w.RegisterActivityWithOptions(a.diff, activity.RegisterOptions{Name: wire.ActivityDiff})
	w.RegisterActivityWithOptions(a.inspect, activity.RegisterOptions{Name: wire.ActivityInspect})
	w.RegisterActivityWithOptions(a.repair, activity.RegisterOptions{Name: wire.ActivityRepair})
}

func (a activities) stage(ctx context.Context, delivery wire.Delivery) error {
	return a.run(ctx, delivery.Source, func() error { return a.engine.Stage(ctx, delivery) })
}

func (a activities) apply(ctx context.Context, delivery wire.Delivery) (wire.Result, error) {
	info := activity.GetInfo(ctx)
	var result wire.Result
	err := a.run(ctx, delivery.Source, func() (err error) {
		result, err = a.engine.Apply(ctx, info.WorkflowExecution.RunID+"/"+info.ActivityID, delivery)
		return err
	})
	return result, cmp.Or(err, failure(result))
}

func (a activities) remove(ctx context.Context, removals wire.Removals) (wire.Result, error) {
	var result wire.Result
	err := a.run(ctx, removals.Source, func() (err error) {
		result, err = a.engine.Remove(ctx, removals)
		return err
	})
	return result, cmp.Or(err, failure(result))
}

// failure turns an activity red in the Temporal UI if a bundle failed. It carries the result.
func failure(result wire.Result) error {
	if len(result.Failed) == 0 {
		return nil
	}
	first := result.Failed[0]
	message := fmt.Sprintf("%s failed: %s", first.Bundle, first.Reason)
	if more := len(result.Failed) - 1; more > 0 {
		message += fmt.Sprintf(" (and %d more)", more)
	}
	return temporal.NewNonRetryableApplicationError(message, wire.BundlesFailed, nil, result)
}

func (a activities) diff(ctx context.Context, request wire.DiffRequest) error {
	return a.answer(ctx, request.Source, request.ID, func() (wire.Diffs, error) { return a.engine.Diff(ctx, request) })
}

func (a activities) inspect(ctx context.Context, request wire.InspectRequest) error {
	return a.answer(ctx, request.Source, request.ID, func() (wire.Diffs, error) {
		inspection, err := a.engine.Inspect(ctx, request)
		return wire.Diffs{Inspection: &inspection}, err
	})
}

func (a activities) repair(ctx context.Context, request wire.RepairRequest) error {
	return a.answer(ctx, request.Source, request.ID, func() (wire.Diffs, error) {
		repairs, err := a.engine.Repair(ctx, request)
		return wire.Diffs{Repairs: repairs}, err
	})
}

// answer posts what work returns to the hub's store. It may quote values, so it must not be an activity's result.
func (a activities) answer(ctx context.Context, source, id string, work func() (wire.Diffs, error)) error {
	return a.run(ctx, source, func() error {
		diffs, err := work()
		if err != nil {
			return err
		}
		posting, cancel := context.WithTimeout(ctx, postDiffsTimeout)
		defer cancel()
		if err := a.link.client.Load().Call(posting, http.MethodPost, wire.PathDiffs+url.PathEscape(id), diffs, nil); err != nil {
			return &release.Error{Reason: wire.ReasonHubError, Permanent: refused(err), Err: err}
		}
		return nil
	})
}

// run heartbeats while work runs, checks in, and reduces an error to its Reason.
func (a activities) run(ctx context.Context, source string, work func() error) error {
	log := a.link.log.With(zap.String("activity", activity.GetInfo(ctx).ActivityType.Name), zap.String("source", source))
	defer temporalsdk.Heartbeat(ctx, a.link.interval()/2)()

	err := guarded(log, work)
	if reportErr := a.report(ctx); reportErr != nil && (err == nil || ctx.Err() != nil) {
		err = &release.Error{Reason: wire.ReasonHubError, Err: reportErr}
	}
	if err == nil {
		return nil
	}
	if temporalsdk.Unwanted(ctx) {
		return temporal.NewCanceledError()
	}
	cause, ok := errors.AsType[*release.Error](err)
	if !ok {
		cause = &release.Error{Reason: wire.ReasonAPIError}
	}
	log.Warn("the activity failed", zap.String("reason", string(cause.Reason)))
	return temporal.NewApplicationErrorWithOptions("the agent could not finish: `slipway status CLUSTER` has the details",
		string(cause.Reason), temporal.ApplicationErrorOptions{NonRetryable: cause.Permanent})
}

// report gets the text behind a result to the store before the result reaches the workflow.
func (a activities) report(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, max(a.link.timing.Load().Offline(), 30*time.Second))
	defer cancel()
	return reconnect.Retry(ctx, func() error { return a.link.checkIn(ctx, a.engine, false) })
}

// guarded keeps a panic's value, which may hold anything, from the SDK's log and the history.
func guarded(log *zap.Logger, work func() error) (err error) {
	defer func() {
		if recover() != nil {
			log.Error("the activity panicked", zap.StackSkip("stack", 1))
			err = errPanicked
		}
	}()
	return work()
}
