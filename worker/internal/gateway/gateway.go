// Package gateway is all of Temporal that an agent can reach. Temporal's own
// access control stops at the namespace, so the gateway speaks its API to
// agents, implements only what an activity worker needs, and builds every
// request anew: it sets the namespace and the queue, forwards no headers, and
// signs task tokens for the cluster that polled them.
package gateway

import (
	"context"
	"net"
	"sync"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

const (
	maxMessageBytes = 512 << 10
	maxStreams      = 64
	// bufferBytes is small, as there may be thousands of connections that say little.
	bufferBytes = 4 << 10
)

// Options are what a gateway works with.
type Options struct {
	Store     *store.Store
	Keys      *seal.Keys
	Temporal  workflowservice.WorkflowServiceClient
	Namespace string
	Timing    wire.Timing
}

// Gateway serves gRPC on the connections that it is handed.
type Gateway struct {
	server  *grpc.Server
	conns   *listener
	service *service
	// open has every *agentConn that is served.
	open sync.Map
}

// New starts a gateway.
func New(o Options) *Gateway {
	s := &service{Options: o}
	g := &Gateway{
		service: s,
		conns:   &listener{next: make(chan net.Conn), closed: make(chan struct{})},
		server: grpc.NewServer(
			grpc.UnaryInterceptor(s.guard),
			grpc.MaxRecvMsgSize(maxMessageBytes), grpc.MaxConcurrentStreams(maxStreams),
			grpc.ReadBufferSize(bufferBytes), grpc.WriteBufferSize(bufferBytes),
			// Pings keep proxies from dropping a quiet link, and end the poll of a dead one before it takes a task.
			grpc.KeepaliveParams(keepalive.ServerParameters{Time: o.Timing.CheckIn.Std(), Timeout: max(o.Timing.Offline(), 5*time.Second)}),
			grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
		),
	}
	workflowservice.RegisterWorkflowServiceServer(g.server, s)
	go func() { _ = g.server.Serve(g.conns) }() // It ends only with Stop.
	return g
}

// Attach serves the agent that has just presented a cluster's credential on
// socket, and closes socket when it is done.
func (g *Gateway) Attach(ctx context.Context, socket net.Conn, c store.Cluster, sessionHash digest.Digest) {
	from := holder{c.ID, c.CredentialHash, sessionHash, &tasks{session: sessionHash}}
	conn := &agentConn{Conn: socket, holder: from, gateway: g, checked: c.CredentialHash}
	g.open.Store(conn, nil)
	select {
	case g.conns.next <- conn:
	case <-g.conns.closed:
		conn.Close()
	case <-ctx.Done():
		conn.Close()
	}
}

// Stop closes every connection.
func (g *Gateway) Stop() { g.server.Stop() }

// listener turns handed-over connections into what gRPC serves.
type listener struct {
	next   chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.next:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *listener) Addr() net.Addr { return holder{} }
