package workflows

import (
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

// notify announces an event. The id tells it from the rollout's other events.
func (r *run) notify(ctx workflow.Context, event flow.Event, id, step string) {
	routine := r.traits.Background && event != flow.EventApproval && r.shown != rollout.Failed
	if r.receivers > 0 && !routine {
		announce(ctx, id, flow.Notice{Rollout: r.id, Event: event, Step: step, Receivers: r.receivers})
	}
}

// announce hands an event to a workflow that outlives its caller, so that no receiver can hold a rollout.
func announce(ctx workflow.Context, id string, notice flow.Notice) {
	ref := notice.Rollout
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	ctx = workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID:        fmt.Sprintf("notify/%s/%s/%s", ref.Workspace, ref, id),
		StaticSummary:     fmt.Sprintf("Tell the receivers of %s: %s", code(ref.String()), notice.Event),
		ParentClosePolicy: enumspb.PARENT_CLOSE_POLICY_ABANDON,
	})
	err := workflow.ExecuteChildWorkflow(ctx, flow.WorkflowNotify, notice).GetChildWorkflowExecution().Get(ctx, nil)
	if err != nil && !temporal.IsWorkflowExecutionAlreadyStartedError(err) {
		workflow.GetLogger(ctx).Warn("Cannot start a notification", "error", err)
	}
}

func notifyWorkflow(ctx workflow.Context, notice flow.Notice) error {
	var sent []workflow.Future
	for notice.Receiver = range notice.Receivers {
		sent = append(sent, start(ctx, workflow.ActivityOptions{
			Summary:                fmt.Sprintf("Tell receiver %d", notice.Receiver+1),
			StartToCloseTimeout:    time.Minute,
			ScheduleToCloseTimeout: 30 * time.Minute,
			RetryPolicy:            &temporal.RetryPolicy{MaximumInterval: 5 * time.Minute},
		}, flow.Notify, notice))
	}
	var failure error
	for _, future := range sent {
		if err := future.Get(ctx, nil); err != nil {
			failure = err
		}
	}
	return failure
}
