package gateway

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	ws "go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// failures stands for Temporal, and notes the tasks that are failed.
type failures struct {
	ws.WorkflowServiceClient
	tokens []string
}

func (f *failures) RespondActivityTaskFailed(_ context.Context, r *ws.RespondActivityTaskFailedRequest, _ ...grpc.CallOption) (*ws.RespondActivityTaskFailedResponse, error) {
	f.tokens = append(f.tokens, string(r.GetTaskToken()))
	return &ws.RespondActivityTaskFailedResponse{}, nil
}

func TestOnlyAClustersNextProcessEndsTheTasksThatWereLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		temporal := &failures{}
		s := &service{Options: Options{Temporal: temporal, Timing: wire.DefaultTiming}}
		connect := func(cluster string, session digest.Digest) holder {
			return holder{clusterID: cluster, sessionHash: session, tasks: &tasks{session: session}}
		}
		old := connect("edge", "old")
		old.tasks.add([]byte("done"))
		old.tasks.add([]byte("left"))
		old.tasks.answered([]byte("done"))

		s.retryAbandoned(t.Context(), connect("edge", "new"))
		assert.Empty(t, temporal.tokens, "the old process is still connected")
		s.noteClosed(old)
		s.retryAbandoned(t.Context(), connect("edge", "old"))
		s.retryAbandoned(t.Context(), connect("other", "new"))
		assert.Empty(t, temporal.tokens, "neither is the cluster's next process")

		s.retryAbandoned(t.Context(), connect("edge", "new"))
		s.retryAbandoned(t.Context(), connect("edge", "new"))
		assert.Equal(t, []string{"left"}, temporal.tokens)

		s.noteClosed(old)
		time.Sleep(wire.DefaultTiming.Offline() + time.Second)
		s.retryAbandoned(t.Context(), connect("edge", "new"))
		assert.Len(t, temporal.tokens, 1, "Temporal has timed them out by now")
	})
}
