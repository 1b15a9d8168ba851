package e2e

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// bareAgent holds a cluster's credential, and sends whatever the test likes.
type bareAgent struct {
	hub     *transport.Client
	gateway workflowservice.WorkflowServiceClient
	uid     string
}

func joinBare(t *testing.T, fleet *harness.Fleet, name string) bareAgent {
	t.Helper()
	token, err := wire.ParseJoinToken(fleet.JoinToken(name))
	require.NoError(t, err)
	join := wire.Join{Secret: token.Secret, Credential: transport.NewSecret(), ClusterUID: transport.NewSecret()}
	hub, err := transport.New(token.Hub, join.Credential, transport.Trust{Pin: token.CA})
	require.NoError(t, err)
	require.NoError(t, hub.Call(t.Context(), http.MethodPost, wire.PathJoin, join, nil))
	checkIn := wire.CheckIn{ClusterUID: join.ClusterUID, Instance: name, ReportDigest: digest.Of(nil), Report: &wire.Report{}}
	require.NoError(t, hub.Call(t.Context(), http.MethodPost, wire.PathCheckIn, checkIn, nil))

	conn, err := grpc.NewClient("passthrough:///hub", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return hub.Dial(ctx, wire.PathGateway) }))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return bareAgent{hub, workflowservice.NewWorkflowServiceClient(conn), join.ClusterUID}
}

func (a bareAgent) poll(ctx context.Context, queue string, wait time.Duration) (*workflowservice.PollActivityTaskQueueResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	return a.gateway.PollActivityTaskQueue(ctx, &workflowservice.PollActivityTaskQueueRequest{
		Namespace: harness.TemporalNamespace, TaskQueue: &taskqueuepb.TaskQueue{Name: queue},
	})
}

func errorOf[T any](_ T, err error) error { return err }

func TestACredentialOpensOnlyItsOwnCluster(t *testing.T) {
	t.Parallel()
	// With this interval the owner's task waits for as long as the test needs.
	fleet := harness.NewWithOwnHub(t, "--check-in-interval", "5m")
	ctx, workflowID := t.Context(), fleet.RolloutID("site/1")
	owner := joinBare(t, fleet, "owner")
	repo := fleet.Repo("site", harness.App("web", "helm: {values: {message: for-the-owner}}"))
	neighbour := joinBare(t, fleet, "neighbour")
	elsewhere := fleet.In(t)
	elsewhere.Workspace = "elsewhere"
	others := map[string]bareAgent{"a neighbour": neighbour, "a namesake in another workspace": joinBare(t, elsewhere, "owner")}

	fleet.Must("deploy", repo.URL, "--name", "site", "--cluster", "owner", "--detach")
	var staging harness.Activity
	fleet.Await("the owner's task is on its queue", func() bool {
		for _, run := range fleet.Workflows() {
			for _, staging = range fleet.History(run.Execution.WorkflowId, "").Activities() {
				if staging.Type == wire.ActivityStageValues {
					return true
				}
			}
		}
		return false
	})

	for who, other := range others {
		task, err := other.poll(ctx, staging.Queue, 4*time.Second)
		assert.Contains(t, []codes.Code{codes.OK, codes.DeadlineExceeded}, status.Code(err), "%s polls: %v", who, err)
		assert.Empty(t, task.GetTaskToken(), "%s got the owner's task", who)
	}

	task, err := owner.poll(ctx, staging.Queue, time.Minute)
	require.NoError(t, err)
	require.Equal(t, wire.ActivityStageValues, task.GetActivityType().GetName())
	var delivery wire.Delivery
	require.NoError(t, json.Unmarshal(task.Input.Payloads[0].Data, &delivery))
	setPath := wire.PathBlobs + string(delivery.Set)
	set, err := owner.hub.Do(ctx, http.MethodGet, setPath, nil)
	require.NoError(t, err)
	assert.Equal(t, delivery.Set, digest.Of(set))
	batchFor := func(hub *transport.Client) (blobs wire.Blobs) {
		require.NoError(t, hub.Call(ctx, http.MethodPost, wire.PathBatch, []digest.Digest{delivery.Set, "none"}, &blobs))
		return blobs
	}
	assert.Equal(t, wire.Blobs{delivery.Set: set}, batchFor(owner.hub))

	const namespace = harness.TemporalNamespace
	heartbeat := &workflowservice.RecordActivityTaskHeartbeatRequest{Namespace: namespace, TaskToken: task.TaskToken}
	for who, other := range others {
		_, err := other.hub.Do(ctx, http.MethodGet, setPath, nil)
		assert.Equal(t, http.StatusNotFound, transport.StatusOf(err), "%s reads the owner's values: %v", who, err)
		assert.Empty(t, batchFor(other.hub), "%s reads the owner's values in a batch", who)

		g := other.gateway
		for call, err := range map[string]error{
			"heartbeat": errorOf(g.RecordActivityTaskHeartbeat(ctx, heartbeat)),
			"complete":  errorOf(g.RespondActivityTaskCompleted(ctx, &workflowservice.RespondActivityTaskCompletedRequest{Namespace: namespace, TaskToken: task.TaskToken})),
			"fail":      errorOf(g.RespondActivityTaskFailed(ctx, &workflowservice.RespondActivityTaskFailedRequest{Namespace: namespace, TaskToken: task.TaskToken})),
			"cancel":    errorOf(g.RespondActivityTaskCanceled(ctx, &workflowservice.RespondActivityTaskCanceledRequest{Namespace: namespace, TaskToken: task.TaskToken})),
		} {
			assert.Equal(t, codes.PermissionDenied, status.Code(err), "%s uses the owner's task token to %s: %v", who, call, err)
		}
	}

	// Not even the cluster that a rollout is about gets more than its tasks.
	g, execution := owner.gateway, &commonpb.WorkflowExecution{WorkflowId: workflowID}
	for call, err := range map[string]error{
		"complete by ID": errorOf(g.RespondActivityTaskCompletedById(ctx, &workflowservice.RespondActivityTaskCompletedByIdRequest{
			Namespace: namespace, WorkflowId: workflowID, ActivityId: staging.ID,
		})),
		"read a history": errorOf(g.GetWorkflowExecutionHistory(ctx, &workflowservice.GetWorkflowExecutionHistoryRequest{Namespace: namespace, Execution: execution})),
		"list workflows": errorOf(g.ListWorkflowExecutions(ctx, &workflowservice.ListWorkflowExecutionsRequest{Namespace: namespace})),
		"terminate":      errorOf(g.TerminateWorkflowExecution(ctx, &workflowservice.TerminateWorkflowExecutionRequest{Namespace: namespace, WorkflowExecution: execution})),
		"poll for workflow tasks": errorOf(g.PollWorkflowTaskQueue(ctx, &workflowservice.PollWorkflowTaskQueueRequest{
			Namespace: namespace, TaskQueue: &taskqueuepb.TaskQueue{Name: staging.Queue},
		})),
		"start a workflow": errorOf(g.StartWorkflowExecution(ctx, &workflowservice.StartWorkflowExecutionRequest{
			Namespace: namespace, WorkflowId: "mine", RequestId: "1",
			WorkflowType: &commonpb.WorkflowType{Name: "Rollout"}, TaskQueue: &taskqueuepb.TaskQueue{Name: staging.Queue},
		})),
	} {
		assert.Equal(t, codes.Unimplemented, status.Code(err), "%s: %v", call, err)
	}
	method, path := api.GetStatus.With(fleet.Workspace)
	assert.Equal(t, http.StatusUnauthorized, transport.StatusOf(owner.hub.Call(ctx, method, path, nil, nil)))

	assert.NoError(t, errorOf(owner.gateway.RecordActivityTaskHeartbeat(ctx, heartbeat)), "the task is still the owner's, and open")
}
