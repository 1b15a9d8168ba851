package harness

import (
	"slices"
	"strings"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/retry"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	historypb "go.temporal.io/api/history/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
)

// TemporalNamespace is the embedded Temporal's.
const TemporalNamespace = "slipway"

// Temporal returns a client of the hub's embedded Temporal, with no gateway between.
// The client asks again when Temporal is busy, as the SDK does: a workflow that is closing refuses signals.
func (f *Fleet) Temporal() workflowservice.WorkflowServiceClient {
	f.t.Helper()
	whileBusy := retry.UnaryClientInterceptor(
		retry.WithCodes(codes.ResourceExhausted), retry.WithBackoff(retry.BackoffLinear(tick)), retry.WithMax(uint(Patience/tick)))
	conn, err := grpc.NewClient(f.Hub.Temporal, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithUnaryInterceptor(whileBusy))
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = conn.Close() })
	return workflowservice.NewWorkflowServiceClient(conn)
}

// RolloutID returns the workflow ID of a rollout such as "shop/1".
func (f *Fleet) RolloutID(rollout string) string { return "rollout/" + f.Workspace + "/" + rollout }

// Workflows lists the runs of the fleet's workspace. Temporal's list lags a little behind.
func (f *Fleet) Workflows() []*workflowpb.WorkflowExecutionInfo {
	f.t.Helper()
	temporal := f.Temporal()
	var runs []*workflowpb.WorkflowExecutionInfo
	request := &workflowservice.ListWorkflowExecutionsRequest{Namespace: TemporalNamespace}
	for {
		page, err := temporal.ListWorkflowExecutions(f.t.Context(), request)
		require.NoError(f.t, err)
		for _, run := range page.Executions {
			if slices.Contains(strings.Split(run.Execution.WorkflowId, "/"), f.Workspace) {
				runs = append(runs, run)
			}
		}
		if request.NextPageToken = page.NextPageToken; len(page.NextPageToken) == 0 {
			return runs
		}
	}
}

// History is the events of one run.
type History []*historypb.HistoryEvent

// History returns a run's events so far. An empty runID means the workflow's latest run.
func (f *Fleet) History(workflowID, runID string) History {
	f.t.Helper()
	temporal := f.Temporal()
	var events History
	request := &workflowservice.GetWorkflowExecutionHistoryRequest{
		Namespace: TemporalNamespace, Execution: &commonpb.WorkflowExecution{WorkflowId: workflowID, RunId: runID},
	}
	for {
		page, err := temporal.GetWorkflowExecutionHistory(f.t.Context(), request)
		require.NoError(f.t, err)
		events = append(events, page.History.Events...)
		if request.NextPageToken = page.NextPageToken; len(page.NextPageToken) == 0 {
			return events
		}
	}
}

// Activity is one activity of a history.
type Activity struct {
	Type, ID, Queue string
	// Summary is what the Temporal UI shows, as JSON.
	Summary string
	// Scheduled and Completed are event numbers. Completed is 0 unless it succeeded.
	Scheduled, Completed int64
}

// Activities returns the activities in the order that they were scheduled.
func (h History) Activities() []Activity {
	var activities []Activity
	index := map[int64]int{}
	for _, event := range h {
		if scheduled := event.GetActivityTaskScheduledEventAttributes(); scheduled != nil {
			index[event.EventId] = len(activities)
			activities = append(activities, Activity{
				Type: scheduled.ActivityType.Name, ID: scheduled.ActivityId, Queue: scheduled.TaskQueue.Name,
				Summary: string(event.GetUserMetadata().GetSummary().GetData()), Scheduled: event.EventId,
			})
		}
		if completed := event.GetActivityTaskCompletedEventAttributes(); completed != nil {
			activities[index[completed.ScheduledEventId]].Completed = event.EventId
		}
	}
	return activities
}
