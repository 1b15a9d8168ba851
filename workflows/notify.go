package workflows

import (
	"fmt"
	"strconv"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

func (r *rollout) notify(ctx workflow.Context, event flow.Event, step string) {
	// A catch-up is routine: only one that needs a person is news.
	routine := r.Kind == api.KindCatchUp && event != flow.EventApproval && r.shown != api.RolloutFailed
	if r.Receivers == 0 || routine {
		return
	}
	r.notices++
	announce(ctx, strconv.Itoa(r.notices), flow.Notice{Rollout: r.ref, Event: event, Step: step, Receivers: r.Receivers})
}

// announce hands an event to a workflow that outlives its caller, so that no
// receiver can hold a rollout. The id tells it from the rollout's other events.
func announce(ctx workflow.Context, id string, notice flow.Notice) {
	ref := notice.Rollout
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	ctx = workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID:        fmt.Sprintf("notify/%s/%s/%s", ref.Workspace, ref, id),
		StaticSummary:     fmt.Sprintf("Tell the receivers of %s: %s", code(ref.String()), notice.Event),
		ParentClosePolicy: enumspb.PARENT_CLOSE_POLICY_ABANDON,
	})
	if err := workflow.ExecuteChildWorkflow(ctx, flow.WorkflowNotify, notice).GetChildWorkflowExecution().Get(ctx, nil); err != nil {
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
		}, flow.ActivityNotify, notice))
	}
	var failure error
	for _, future := range sent {
		if err := future.Get(ctx, nil); err != nil {
			failure = err
		}
	}
	return failure
}
