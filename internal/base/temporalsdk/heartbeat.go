package temporalsdk

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"google.golang.org/grpc"
)

// Heartbeat shows that the activity of ctx lives, until stop is called. That is also how a cancellation arrives.
func Heartbeat(ctx context.Context, every time.Duration) (stop func()) {
	beating, stop := context.WithCancel(ctx)
	go func() {
		for {
			select {
			case <-beating.Done():
				return
			case <-time.After(every):
				activity.RecordHeartbeat(ctx)
			}
		}
	}()
	return stop
}

// Unwanted reports whether a heartbeat has learnt that nobody waits for the
// activity any more: it was cancelled, or its workflow or this attempt has ended.
func Unwanted(ctx context.Context) bool {
	cause := context.Cause(ctx)
	_, gone := errors.AsType[*serviceerror.NotFound](cause)
	return gone || temporal.IsCanceledError(cause)
}

// patient lets a heartbeat take as long as its activity's heartbeat timeout. The SDK
// allows half its throttle interval, or a second, and then cancels the activity.
// So a slow link or a busy hub would use up the attempts of work that goes well.
func patient(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	if method == workflowservice.WorkflowService_RecordActivityTaskHeartbeat_FullMethodName && activity.IsActivity(ctx) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), max(time.Second, activity.GetInfo(ctx).HeartbeatTimeout))
		defer cancel()
	}
	return invoke(ctx, method, request, reply, conn, options...)
}
