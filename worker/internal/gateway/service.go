package gateway

import (
	"context"
	"errors"
	"sync"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	namespacepb "go.temporal.io/api/namespace/v1"
	"go.temporal.io/api/serviceerror"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"
	ws "go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

// callTimeout is a little over Temporal's long poll.
const callTimeout = 70 * time.Second

// service answers Unimplemented to every call that it does not name.
type service struct {
	ws.UnimplementedWorkflowServiceServer
	Options
	// abandoned has the *tasks of closed connections, by their clusters' IDs.
	abandoned sync.Map
}

type callerKey struct{}

// guard checks the credential on every call, so that revoking it needs no message to any worker.
func (s *service) guard(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	cluster, err := s.authenticate(ctx)
	if err != nil {
		return nil, err
	}
	response, err := handler(context.WithValue(ctx, callerKey{}, cluster), request)
	if err != nil {
		return nil, serviceerror.ToStatus(err).Err()
	}
	return response, nil
}

func holderOf(ctx context.Context) (from holder) {
	if p, ok := peer.FromContext(ctx); ok {
		from, _ = p.Addr.(holder)
	}
	return from
}

func (s *service) authenticate(ctx context.Context) (store.Cluster, error) {
	cluster, err := holderOf(ctx).cluster(ctx, s.Store)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return cluster, status.Error(codes.Unauthenticated, "this agent's credential is revoked")
	case err != nil:
		return cluster, status.Error(codes.Unavailable, "the hub's store does not answer")
	}
	return cluster, nil
}

func caller(ctx context.Context) store.Cluster {
	cluster, _ := ctx.Value(callerKey{}).(store.Cluster)
	return cluster
}

func identity(c store.Cluster) string { return "agent/" + c.Workspace + "/" + c.Name }

// answering returns Temporal's token for a task, if this cluster was given it, and the caller's identity.
func (s *service) answering(ctx context.Context, signed []byte) (token []byte, who string, err error) {
	c := caller(ctx)
	token, ok := s.Keys.Verify(c.ID, signed)
	if !ok {
		return nil, "", status.Error(codes.PermissionDenied, "this task was not given to this cluster")
	}
	return token, identity(c), nil
}

// GetSystemInfo offers no capabilities, so that an agent's SDK keeps to the basic calls.
func (s *service) GetSystemInfo(context.Context, *ws.GetSystemInfoRequest) (*ws.GetSystemInfoResponse, error) {
	return &ws.GetSystemInfoResponse{Capabilities: &ws.GetSystemInfoResponse_Capabilities{ActivityFailureIncludeHeartbeat: true}}, nil
}

// DescribeNamespace agrees with whatever name the agent uses, and tells nothing of the real one.
func (s *service) DescribeNamespace(_ context.Context, r *ws.DescribeNamespaceRequest) (*ws.DescribeNamespaceResponse, error) {
	return &ws.DescribeNamespaceResponse{
		NamespaceInfo: &namespacepb.NamespaceInfo{Name: r.GetNamespace(), State: enumspb.NAMESPACE_STATE_REGISTERED},
	}, nil
}

func (s *service) RecordWorkerHeartbeat(context.Context, *ws.RecordWorkerHeartbeatRequest) (*ws.RecordWorkerHeartbeatResponse, error) {
	return &ws.RecordWorkerHeartbeatResponse{}, nil
}

func (s *service) ShutdownWorker(context.Context, *ws.ShutdownWorkerRequest) (*ws.ShutdownWorkerResponse, error) {
	return &ws.ShutdownWorkerResponse{}, nil
}

func (s *service) PollActivityTaskQueue(ctx context.Context, r *ws.PollActivityTaskQueueRequest) (*ws.PollActivityTaskQueueResponse, error) {
	c, from := caller(ctx), holderOf(ctx)
	s.retryAbandoned(ctx, from)
	task, err := s.Temporal.PollActivityTaskQueue(ctx, &ws.PollActivityTaskQueueRequest{
		Namespace: s.Namespace, Identity: identity(c),
		TaskQueue: &taskqueuepb.TaskQueue{Name: flow.ClusterQueue(c.Workspace, c.Name), Kind: enumspb.TASK_QUEUE_KIND_NORMAL},
	})
	if err != nil || len(task.GetTaskToken()) == 0 {
		return &ws.PollActivityTaskQueueResponse{}, err
	}
	// The credential may have been revoked during the poll. The task then times out, and is retried.
	if _, err := s.authenticate(ctx); err != nil {
		return nil, err
	}
	from.tasks.add(task.GetTaskToken())
	task.TaskToken, task.WorkflowNamespace = s.Keys.Sign(c.ID, task.GetTaskToken()), r.GetNamespace()
	return task, nil
}

func (s *service) RecordActivityTaskHeartbeat(ctx context.Context, r *ws.RecordActivityTaskHeartbeatRequest) (*ws.RecordActivityTaskHeartbeatResponse, error) {
	token, who, err := s.answering(ctx, r.GetTaskToken())
	if err != nil {
		return nil, err
	}
	return s.Temporal.RecordActivityTaskHeartbeat(ctx, &ws.RecordActivityTaskHeartbeatRequest{
		Namespace: s.Namespace, Identity: who, TaskToken: token, Details: r.GetDetails(),
	})
}

func (s *service) RespondActivityTaskCompleted(ctx context.Context, r *ws.RespondActivityTaskCompletedRequest) (*ws.RespondActivityTaskCompletedResponse, error) {
	token, who, err := s.answering(ctx, r.GetTaskToken())
	if err != nil {
		return nil, err
	}
	holderOf(ctx).tasks.answered(token)
	return s.Temporal.RespondActivityTaskCompleted(ctx, &ws.RespondActivityTaskCompletedRequest{
		Namespace: s.Namespace, Identity: who, TaskToken: token, Result: r.GetResult(),
	})
}

func (s *service) RespondActivityTaskFailed(ctx context.Context, r *ws.RespondActivityTaskFailedRequest) (*ws.RespondActivityTaskFailedResponse, error) {
	token, who, err := s.answering(ctx, r.GetTaskToken())
	if err != nil {
		return nil, err
	}
	// An agent does not get to say how long a rollout waits for it.
	if info := r.GetFailure().GetApplicationFailureInfo(); info != nil {
		info.NextRetryDelay = nil
	}
	holderOf(ctx).tasks.answered(token)
	return s.Temporal.RespondActivityTaskFailed(ctx, &ws.RespondActivityTaskFailedRequest{
		Namespace: s.Namespace, Identity: who, TaskToken: token, Failure: r.GetFailure(),
	})
}

func (s *service) RespondActivityTaskCanceled(ctx context.Context, r *ws.RespondActivityTaskCanceledRequest) (*ws.RespondActivityTaskCanceledResponse, error) {
	token, who, err := s.answering(ctx, r.GetTaskToken())
	if err != nil {
		return nil, err
	}
	holderOf(ctx).tasks.answered(token)
	return s.Temporal.RespondActivityTaskCanceled(ctx, &ws.RespondActivityTaskCanceledRequest{
		Namespace: s.Namespace, Identity: who, TaskToken: token,
	})
}
