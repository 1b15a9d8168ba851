package workflows

import (
	"errors"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

const (
	// stageTimeout also pads the longest that an agent's releases can take.
	stageTimeout = 5 * time.Minute
	// maxStagings is how often values are staged again after they went missing.
	maxStagings = 3
	maxAttempts = 8
	// unknownActivity is the type of the error with which an older agent refuses a newer activity.
	unknownActivity = "ActivityNotRegisteredError"
)

// agent runs activities on one cluster's queue.
type agent struct {
	workspace, cluster string
	timing             wire.Timing
}

// deliver stages a cluster's values, and only then applies its releases.
func (a agent) deliver(ctx workflow.Context, task flow.Task) (result wire.Result, reason wire.Reason) {
	for range maxStagings {
		err := start(ctx, a.options("Stage values on", stageTimeout), flow.StageValues, task.Delivery).Get(ctx, nil)
		if err == nil {
			result, err = accounted(call(ctx, a.options("Apply on", stageTimeout+task.Timeout.Std()), flow.Apply, task.Delivery))
		}
		if reason = reasonOf(err); reason != wire.ReasonNotStaged {
			break
		}
	}
	return result, reason
}

func (a agent) remove(ctx workflow.Context, task flow.Task) (wire.Result, wire.Reason) {
	result, err := accounted(call(ctx, a.options("Remove from", stageTimeout+task.Timeout.Std()), flow.Remove, task.Removals))
	return result, reasonOf(err)
}

// accounted returns an activity's account of each bundle, which comes in its error if some have failed.
func accounted(result wire.Result, err error) (wire.Result, error) {
	if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok && failure.Type() == wire.BundlesFailed {
		err = failure.Details(&result)
	}
	return result, err
}

// options bound every wait: for the agent to take the activity, for each sign of life, and for the whole.
func (a agent) options(step string, timeout time.Duration) workflow.ActivityOptions {
	return workflow.ActivityOptions{
		Summary:                step + " " + code(a.cluster),
		TaskQueue:              flow.ClusterQueue(a.workspace, a.cluster),
		ScheduleToStartTimeout: a.timing.Offline(),
		HeartbeatTimeout:       a.timing.Offline(),
		StartToCloseTimeout:    timeout,
		RetryPolicy: &temporal.RetryPolicy{
			InitialInterval: a.timing.CheckIn.Std() / 10, MaximumInterval: 2 * a.timing.CheckIn.Std(), MaximumAttempts: maxAttempts,
		},
	}
}

// reasonOf says in a word why an agent's activity has no result.
func reasonOf(err error) wire.Reason {
	if err == nil {
		return ""
	}
	// A timeout comes first: its cause is the failure of an earlier attempt.
	if timeout, ok := errors.AsType[*temporal.TimeoutError](err); ok && timeout.TimeoutType() != enumspb.TIMEOUT_TYPE_START_TO_CLOSE {
		return wire.ReasonOffline
	}
	if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		if failure.Type() == unknownActivity {
			return wire.ReasonAgentTooOld
		}
		if failure.Type() != "" {
			return wire.Reason(failure.Type())
		}
	}
	return wire.ReasonUnaccounted
}
