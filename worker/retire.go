package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

const (
	// A worker looks for retired workflows as it starts, and again after waits that double from
	// firstLook to lastLook. Temporal's list lags, and an old worker may start one in its last moments.
	firstLook = time.Second
	lastLook  = time.Hour
	// retireTimeout bounds one look. The next one goes on from there.
	retireTimeout = time.Minute
)

// retireWorkflows ends the workflows that an earlier release left on its task queue. They hold the IDs
// of this release's, which the sweep then starts from the store. Any number of workers may do this at once.
func (h *hub) retireWorkflows(ctx context.Context) {
	for wait := firstLook; wait <= lastLook; wait *= 2 {
		for _, queue := range flow.RetiredQueues() {
			found, err := h.retireQueue(ctx, queue)
			switch {
			case ctx.Err() != nil:
				return
			case err != nil:
				h.log.Error("Cannot end an earlier release's workflows", zap.String("queue", queue), zap.Error(err))
				wait = min(wait, retireTimeout)
			case found:
				wait = firstLook
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

// retireQueue retires one page of a queue's open workflows, and reports whether there were any.
func (h *hub) retireQueue(ctx context.Context, queue string) (found bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, retireTimeout)
	defer cancel()
	open, err := h.temporal.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{
		Query: fmt.Sprintf("TaskQueue = %q AND ExecutionStatus = 'Running'", queue),
	})
	if err != nil {
		return false, fmt.Errorf("list them: %w", err)
	}
	for _, run := range open.GetExecutions() {
		// Another worker, or the end of its parent, may have closed it since.
		failure := h.retire(ctx, run)
		if _, closed := errors.AsType[*serviceerror.NotFound](failure); failure != nil && !closed {
			err = errors.Join(err, fmt.Errorf("end %s: %w", run.GetExecution().GetWorkflowId(), failure))
		}
		found = found || failure == nil
	}
	return found, err
}

// retire terminates one run, and never its successor. The rollout does not count as
// aborted: only the run's parent would record that, and no worker runs that any more.
func (h *hub) retire(ctx context.Context, run *workflowpb.WorkflowExecutionInfo) error {
	id, runID := run.GetExecution().GetWorkflowId(), run.GetExecution().GetRunId()
	if err := h.temporal.TerminateWorkflow(ctx, id, runID, "the hub was upgraded, and goes on in a new workflow"); err != nil {
		return err
	}
	h.log.Info("Ended an earlier release's workflow", zap.String("workflow", id))
	if run.GetType().GetName() != flow.WorkflowNotify {
		return nil
	}

	// A notice is not in the store, so the worker that ended its workflow starts it again.
	events := h.temporal.GetWorkflowHistory(ctx, id, runID, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	if !events.HasNext() {
		return errors.New("its history is empty")
	}
	started, err := events.Next()
	if err != nil {
		return fmt.Errorf("read its notice: %w", err)
	}
	var notice flow.Notice
	if err := converter.GetDefaultDataConverter().FromPayloads(started.GetWorkflowExecutionStartedEventAttributes().GetInput(), &notice); err != nil {
		return fmt.Errorf("decode its notice: %w", err)
	}
	if _, err := h.temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: id, TaskQueue: flow.TaskQueue}, flow.WorkflowNotify, notice); err != nil {
		return fmt.Errorf("send its notice again: %w", err)
	}
	return nil
}
