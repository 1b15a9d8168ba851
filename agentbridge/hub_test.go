package agentbridge

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	namespacepb "go.temporal.io/api/namespace/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/converter"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// fakeHub serves an agent's routes, and a gateway whose tasks a test makes.
type fakeHub struct {
	workflowservice.UnimplementedWorkflowServiceServer
	net.Listener

	server  *httptest.Server
	streams chan net.Conn
	tasks   chan *workflowservice.PollActivityTaskQueueResponse
	answers chan proto.Message
	closed  chan struct{}

	mu sync.Mutex
	hubState
}

type hubState struct {
	// tokens maps each join secret to the credential that spent it.
	tokens     map[string]string
	credential string
	// loseJoins carries joins out, and answers as a broken proxy would.
	loseJoins bool
	// renew asks for a renewal. With loseRenewals it is carried out unanswered, and with dropRenewals not at all.
	renew, loseRenewals, dropRenewals bool
	renewals                          int
	ca                                digest.Digest
	blobs                             map[string][]byte
	last                              wire.CheckIn
	report                            *wire.Report
	checkIns, reports                 int
	joins, refusals                   int
	heartbeats, dials                 int
	// A heartbeat is answered after heartbeatTakes, and with workflowEnded as Temporal then does.
	heartbeatTakes time.Duration
	workflowEnded  bool
}

func newFakeHub(t *testing.T) *fakeHub {
	h := &fakeHub{
		streams: make(chan net.Conn), closed: make(chan struct{}),
		tasks: make(chan *workflowservice.PollActivityTaskQueueResponse), answers: make(chan proto.Message, 16),
		hubState: hubState{tokens: map[string]string{}, blobs: map[string][]byte{}},
	}
	h.server = httptest.NewTLSServer(h)
	h.Listener = h.server.Listener
	gateway := grpc.NewServer(grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}))
	workflowservice.RegisterWorkflowServiceServer(gateway, h)
	go func() { _ = gateway.Serve(h) }()
	t.Cleanup(func() {
		gateway.Stop()
		h.server.Close()
	})
	return h
}

func (h *fakeHub) Accept() (net.Conn, error) {
	select {
	case stream := <-h.streams:
		return stream, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *fakeHub) Close() error {
	close(h.closed)
	return nil
}

func (h *fakeHub) with(change func(*hubState)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change(&h.hubState)
}

func (h *fakeHub) state() (state hubState) {
	h.with(func(s *hubState) { state = *s })
	return state
}

// token returns a join token, which the hub honours only if it is valid.
func (h *fakeHub) token(valid bool) *wire.JoinToken {
	token := &wire.JoinToken{Hub: h.server.URL, CA: "unused", Secret: transport.NewSecret()}
	if valid {
		h.with(func(s *hubState) { s.tokens[token.Secret] = "" })
	}
	return token
}

func (h *fakeHub) put(data []byte, d digest.Digest, _ error) digest.Digest {
	h.with(func(s *hubState) { s.blobs[wire.PathBlobs+string(d)] = data })
	return d
}

func (h *fakeHub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	defer h.mu.Unlock()
	welcome := wire.Welcome{Cluster: "edge", Timing: wire.Timing{CheckIn: duration.Duration(200 * time.Millisecond)}}
	welcome.Renew, welcome.CA = h.renew, h.ca
	refuse := func() {
		h.refusals++
		w.WriteHeader(http.StatusUnauthorized)
		_ = json.NewEncoder(w).Encode(transport.Error{Message: "that is not valid here"})
	}
	switch {
	case r.URL.Path == wire.PathJoin:
		var join wire.Join
		_ = json.NewDecoder(r.Body).Decode(&join)
		if spentBy, known := h.tokens[join.Secret]; !known || spentBy != "" && spentBy != join.Credential {
			refuse()
			return
		}
		h.joins++
		if h.tokens[join.Secret], h.credential = join.Credential, join.Credential; h.loseJoins {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		_ = json.NewEncoder(w).Encode(welcome)
	case r.URL.Path == wire.PathRenew:
		var renewal wire.Renewal
		_ = json.NewDecoder(r.Body).Decode(&renewal)
		if h.renewals++; !slices.Contains(append(renewal.Former, renewal.Credential), h.credential) {
			refuse()
			return
		}
		if !h.dropRenewals {
			h.credential, h.renew = renewal.Credential, false
		}
		if h.dropRenewals || h.loseRenewals {
			w.WriteHeader(http.StatusBadGateway)
		}
	case r.Header.Get("Authorization") != "Bearer "+h.credential:
		refuse()
	case r.URL.Path == wire.PathCheckIn:
		h.last = wire.CheckIn{}
		_ = json.NewDecoder(r.Body).Decode(&h.last)
		if h.checkIns++; h.last.Report != nil {
			h.report = h.last.Report
			h.reports++
		}
		welcome.Resend = h.report == nil
		_ = json.NewEncoder(w).Encode(welcome)
	case strings.HasPrefix(r.URL.Path, wire.PathBlobs):
		_, _ = w.Write(h.blobs[r.URL.Path])
	case r.URL.Path == wire.PathGateway:
		if ws, err := websocket.Accept(w, r, nil); err == nil {
			h.dials++
			select {
			case h.streams <- transport.Stream(ws):
			case <-h.closed:
			}
		}
	}
}

// start hands an activity to the agent's next poll.
func (h *fakeHub) start(t *testing.T, activity string, input any) {
	t.Helper()
	payloads, err := converter.GetDefaultDataConverter().ToPayloads(input)
	require.NoError(t, err)
	select {
	case h.tasks <- &workflowservice.PollActivityTaskQueueResponse{
		TaskToken: []byte("token"), ActivityId: transport.NewSecret(), Input: payloads, Attempt: 1,
		ActivityType: &commonpb.ActivityType{Name: activity}, WorkflowType: &commonpb.WorkflowType{Name: "Rollout"},
		WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: "rollout", RunId: "run"},
		ScheduledTime:     timestamppb.Now(), StartedTime: timestamppb.Now(),
		StartToCloseTimeout: durationpb.New(time.Hour), HeartbeatTimeout: durationpb.New(time.Minute),
	}:
	case <-time.After(patience):
		t.Fatal("the agent does not poll")
	}
}

func (h *fakeHub) answer(t *testing.T) proto.Message {
	t.Helper()
	select {
	case answer := <-h.answers:
		return answer
	case <-time.After(patience):
		t.Fatal("the agent does not answer")
		return nil
	}
}

func (*fakeHub) GetSystemInfo(context.Context, *workflowservice.GetSystemInfoRequest) (*workflowservice.GetSystemInfoResponse, error) {
	return &workflowservice.GetSystemInfoResponse{Capabilities: &workflowservice.GetSystemInfoResponse_Capabilities{}}, nil
}

func (*fakeHub) DescribeNamespace(context.Context, *workflowservice.DescribeNamespaceRequest) (*workflowservice.DescribeNamespaceResponse, error) {
	return &workflowservice.DescribeNamespaceResponse{NamespaceInfo: &namespacepb.NamespaceInfo{}}, nil
}

func (h *fakeHub) PollActivityTaskQueue(ctx context.Context, _ *workflowservice.PollActivityTaskQueueRequest) (*workflowservice.PollActivityTaskQueueResponse, error) {
	select {
	case task := <-h.tasks:
		return task, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (h *fakeHub) RecordActivityTaskHeartbeat(ctx context.Context, _ *workflowservice.RecordActivityTaskHeartbeatRequest) (*workflowservice.RecordActivityTaskHeartbeatResponse, error) {
	select {
	case <-time.After(h.state().heartbeatTakes):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if h.state().workflowEnded {
		return nil, status.Error(codes.NotFound, "workflow execution already completed")
	}
	h.with(func(s *hubState) { s.heartbeats++ })
	return &workflowservice.RecordActivityTaskHeartbeatResponse{}, nil
}

func (h *fakeHub) RespondActivityTaskCompleted(_ context.Context, r *workflowservice.RespondActivityTaskCompletedRequest) (*workflowservice.RespondActivityTaskCompletedResponse, error) {
	h.answers <- r
	return &workflowservice.RespondActivityTaskCompletedResponse{}, nil
}

func (h *fakeHub) RespondActivityTaskFailed(_ context.Context, r *workflowservice.RespondActivityTaskFailedRequest) (*workflowservice.RespondActivityTaskFailedResponse, error) {
	h.answers <- r
	return &workflowservice.RespondActivityTaskFailedResponse{}, nil
}
