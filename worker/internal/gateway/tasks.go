package gateway

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"

	failurepb "go.temporal.io/api/failure/v1"
	ws "go.temporal.io/api/workflowservice/v1"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// maxTasks is as many as an agent runs at once. The oldest of more are left to time out.
const maxTasks = 256

// tasks are those that went out on one connection, and have had no answer on it.
type tasks struct {
	// session names the agent's process.
	session digest.Digest

	mu     sync.Mutex
	tokens [][]byte
}

func (t *tasks) add(token []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tokens = append(t.tokens[max(0, len(t.tokens)+1-maxTasks):], token)
}

func (t *tasks) answered(token []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tokens = slices.DeleteFunc(t.tokens, func(other []byte) bool { return bytes.Equal(other, token) })
}

func (t *tasks) unanswered() [][]byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.tokens)
}

// noteClosed keeps a closed connection's tasks for as long as Temporal waits for their next heartbeat.
func (s *service) noteClosed(h holder) {
	if len(h.tasks.unanswered()) > 0 {
		s.abandoned.Store(h.clusterID, h.tasks)
		time.AfterFunc(s.Timing.Offline(), func() { s.abandoned.CompareAndDelete(h.clusterID, h.tasks) })
	}
}

// retryAbandoned fails the tasks that the cluster's last process left, so that Temporal gives them to the one that
// now polls. A process that only lost its connection goes on with its own. What this misses, as when the
// new process reaches another worker, is retried once its heartbeat is overdue.
func (s *service) retryAbandoned(ctx context.Context, h holder) {
	found, _ := s.abandoned.Load(h.clusterID)
	left, ok := found.(*tasks)
	if !ok || left.session == h.sessionHash || !s.abandoned.CompareAndDelete(h.clusterID, left) {
		return
	}
	failure := &failurepb.Failure{
		Message: "the agent was restarted",
		FailureInfo: &failurepb.Failure_ApplicationFailureInfo{
			ApplicationFailureInfo: &failurepb.ApplicationFailureInfo{Type: string(wire.ReasonOffline)},
		},
	}
	for _, token := range left.unanswered() {
		// Temporal refuses the token of an attempt that has ended.
		_, _ = s.Temporal.RespondActivityTaskFailed(ctx, &ws.RespondActivityTaskFailedRequest{
			Namespace: s.Namespace, Identity: identity(caller(ctx)), TaskToken: token, Failure: failure,
		})
	}
}
