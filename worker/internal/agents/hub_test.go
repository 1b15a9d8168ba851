package agents

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/access"
	"github.com/slipway-cd/slipway/worker/internal/gateway"
	"github.com/slipway-cd/slipway/worker/internal/identity"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

const patience = time.Minute

// testHub is two workers' agent routes and gateways on one store. Temporal is simulated.
type testHub struct {
	workflowservice.WorkflowServiceClient

	t       *testing.T
	store   *store.Store
	workers [2]string
	cas     [2]*identity.CA
	// polls has each poll that reaches Temporal. Closing it answers with a task.
	polls chan chan struct{}
}

func newTestHub(t *testing.T) *testHub {
	t.Parallel()
	keys, err := seal.Parse(seal.NewKey())
	require.NoError(t, err)
	h := &testHub{t: t, polls: make(chan chan struct{}, 4)}
	h.store, err = store.Open(t.Context(), filepath.Join(t.TempDir(), "db"), keys)
	require.NoError(t, err)
	t.Cleanup(func() { _ = h.store.Close() })
	timing := wire.Timing{CheckIn: duration.Duration(100 * time.Millisecond)}
	for i := range h.workers {
		h.cas[i], err = identity.LoadCA(t.Context(), h.store)
		require.NoError(t, err)
		gate := gateway.New(gateway.Options{Store: h.store, Keys: keys, Temporal: h, Timing: timing})
		go gate.Run(t.Context())
		mux := web.NewMux(zap.NewNop())
		New(&planner.Planner{Store: h.store, Timing: timing}, gate, h.cas[i], func(string) {}, zap.NewNop()).Route(mux)
		server := httptest.NewUnstartedServer(mux)
		server.Listener = tls.NewListener(server.Listener, &tls.Config{GetCertificate: h.cas[i].Certificates("https://hub.test", nil)})
		server.Start()
		h.workers[i] = "https://" + server.Listener.Addr().String()
		t.Cleanup(server.Close)
		t.Cleanup(gate.Stop)
	}
	return h
}

func (h *testHub) PollActivityTaskQueue(ctx context.Context, _ *workflowservice.PollActivityTaskQueueRequest, _ ...grpc.CallOption) (*workflowservice.PollActivityTaskQueueResponse, error) {
	answer := make(chan struct{})
	h.polls <- answer
	select {
	case <-answer:
		return &workflowservice.PollActivityTaskQueueResponse{TaskToken: []byte("task")}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (h *testHub) update(change func(*store.Tx) error) {
	h.t.Helper()
	require.NoError(h.t, h.store.Update(h.t.Context(), change))
}

func (h *testHub) cluster(name string) store.Cluster {
	h.t.Helper()
	c, err := h.store.Cluster(h.t.Context(), "default", name)
	require.NoError(h.t, err)
	return c
}

func (h *testHub) put(c store.Cluster) {
	h.t.Helper()
	h.update(func(tx *store.Tx) error { return tx.PutCluster(h.t.Context(), c) })
}

// token stores a token whose secret is its name.
func (h *testHub) token(name string, role access.Role, expires time.Time) store.Token {
	h.t.Helper()
	t := store.Token{Name: name, Hash: wire.Hash(name), Role: role, Workspaces: []string{"default"}, Labels: map[string]string{"tier": "edge"}, Expires: expires}
	h.update(func(tx *store.Tx) error { return tx.PutToken(h.t.Context(), t) })
	return t
}

func (h *testHub) client(worker int, credential string, pin digest.Digest) *transport.Client {
	h.t.Helper()
	client, err := transport.New(h.workers[worker], credential, transport.Trust{Pin: pin})
	require.NoError(h.t, err)
	return client
}

func joinAs(name, secret string) wire.Join {
	return wire.Join{Secret: secret, Credential: transport.NewSecret(), ClusterUID: "uid", Name: name}
}

func (h *testHub) join(in wire.Join) (welcome wire.Welcome, err error) {
	err = h.client(0, "", h.cas[0].Pin()).Call(h.t.Context(), http.MethodPost, wire.PathJoin, in, &welcome)
	return welcome, err
}

func (h *testHub) checkIn(client *transport.Client, pin digest.Digest) (welcome wire.Welcome, err error) {
	in := wire.CheckIn{ClusterUID: "uid", CA: pin, ReportDigest: "report", Report: &wire.Report{}}
	err = client.Call(h.t.Context(), http.MethodPost, wire.PathCheckIn, in, &welcome)
	return welcome, err
}

// poll starts a long poll on a connection of its own, and returns once Temporal has it.
func (h *testHub) poll(client *transport.Client) (answer chan<- struct{}, ended <-chan error) {
	h.t.Helper()
	conn, err := grpc.NewClient("passthrough:///hub", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return client.Dial(ctx, wire.PathGateway) }))
	require.NoError(h.t, err)
	h.t.Cleanup(func() { _ = conn.Close() })
	done := make(chan error, 1)
	go func() {
		_, err := workflowservice.NewWorkflowServiceClient(conn).PollActivityTaskQueue(h.t.Context(), &workflowservice.PollActivityTaskQueueRequest{})
		done <- err
	}()
	return receive(h.t, h.polls), done
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatal("nothing came")
	}
	return value
}
