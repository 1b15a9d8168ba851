// Package embedded runs a real Temporal server on SQLite, and Temporal's UI,
// inside the worker. Neither has a login, so both listen on loopback.
package embedded

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"path/filepath"
	"strings"
	"time"

	uiserver "github.com/temporalio/ui-server/v2/server"
	uiconfig "github.com/temporalio/ui-server/v2/server/config"
	uioptions "github.com/temporalio/ui-server/v2/server/server_options"
	"go.temporal.io/server/common/authorization"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/membership/static"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/temporal"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Namespace is the Temporal namespace of Slipway's workflows.
const Namespace = "slipway"

// Options say where the server keeps its data and listens. A port of 0 is any free one.
type Options struct {
	Data        string
	Address, UI string
	Log         *zap.Logger
}

// Server is a running Temporal server and UI.
type Server struct {
	// Address is the server's HOST:PORT, and UI the UI's URL.
	Address, UI string

	server temporal.Server
	ui     *uiserver.Server
	level  zap.AtomicLevel
}

// Start starts the server and its UI.
func Start(ctx context.Context, o Options) (*Server, error) {
	at, err := reserve(ctx, o.Address, "127.0.0.1:0", "127.0.0.1:0", o.UI)
	if err != nil {
		return nil, fmt.Errorf("%w: choose another address with --ui or --embedded-temporal", err)
	}
	services := map[primitives.ServiceName]netip.AddrPort{
		primitives.FrontendService: at[0], primitives.HistoryService: at[1], primitives.MatchingService: at[2],
	}
	database, err := prepare(ctx, o.Data)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", filepath.Join(o.Data, DatabaseFile), err)
	}

	// Temporal's own worker service runs schedules, archival and batch jobs, which Slipway has none of.
	var names []string
	// It insists on an address for that service all the same, and never dials it.
	hosts := map[primitives.ServiceName]static.Hosts{primitives.WorkerService: static.SingleLocalHost("127.0.0.1:0")}
	for name, address := range services {
		names, hosts[name] = append(names, string(name)), static.SingleLocalHost(address.String())
	}
	s := &Server{Address: at[0].String(), UI: "http://" + at[3].String(), level: zap.NewAtomicLevelAt(zapcore.ErrorLevel)}
	s.server, err = temporal.NewServer(
		temporal.WithConfig(serverConfig(database, services)),
		temporal.ForServices(names),
		temporal.WithStaticHosts(hosts),
		temporal.WithDynamicConfigClient(settings()),
		temporal.WithLogger(lazyTags{log.NewZapLogger(o.Log.WithOptions(zap.IncreaseLevel(s.level)))}),
		temporal.WithCustomMetricsHandler(metrics.NoopMetricsHandler),
		temporal.WithAuthorizer(authorization.NewNoopAuthorizer()),
		temporal.WithClaimMapper(func(*config.Config) authorization.ClaimMapper { return authorization.NewNoopClaimMapper() }),
	)
	if err == nil {
		err = s.server.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start Temporal: %w", err)
	}

	s.ui = uiserver.NewServer(uioptions.WithConfigProvider(&uiconfig.Config{
		TemporalGRPCAddress: s.Address, Host: uiHost(at[3].Addr()), Port: int(at[3].Port()),
		EnableUI: true, DefaultNamespace: Namespace, CORS: uiconfig.CORS{CookieInsecure: true},
		HideLogs: true, DisableNewsFetch: true, BatchActionsDisabled: true, StartWorkflowDisabled: true,
		// A reset would carry out a rollout that the store holds as ended.
		WorkflowResetDisabled: true,
	}))
	go func() {
		if err := s.ui.Start(); err != nil {
			o.Log.Error("The Temporal UI stopped", zap.Error(err))
		}
	}()
	return s, nil
}

// lazyTags hides a logger's With, so that Temporal keeps tags as they are until it logs. Zap would give each queue 20 KB of buffers.
type lazyTags struct{ log.Logger }

// Stop stops both, waiting at most timeout. Temporal is safe to cut short.
func (s *Server) Stop(timeout time.Duration) {
	s.level.SetLevel(zapcore.FatalLevel) // Its services complain of each other as they go.
	s.ui.Stop()
	stopped := make(chan struct{})
	go func() {
		_ = s.server.Stop()
		close(stopped)
	}()
	select {
	case <-stopped:
	case <-time.After(timeout):
	}
}

// reserve finds the addresses free, and lets them go again: Temporal and its UI
// take no listeners, and end the process if they cannot bind.
func reserve(ctx context.Context, addresses ...string) ([]netip.AddrPort, error) {
	bound := make([]netip.AddrPort, len(addresses))
	for i, address := range addresses {
		l, err := listen(ctx, address)
		if err != nil {
			return nil, err
		}
		defer l.Close()
		if bound[i], err = netip.ParseAddrPort(l.Addr().String()); err != nil {
			return nil, err
		}
	}
	return bound, nil
}

// listen picks port 0 from below the system's own range: there, any outgoing
// connection could take the port before Temporal binds it.
func listen(ctx context.Context, address string) (l net.Listener, err error) {
	host, anyPort := strings.CutSuffix(address, ":0")
	if !anyPort {
		return new(net.ListenConfig).Listen(ctx, "tcp", address)
	}
	for range 100 {
		port := 10000 + rand.IntN(10000) //nolint:gosec // Not a secret.
		if l, err = new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprintf("%s:%d", host, port)); err == nil {
			break
		}
	}
	return l, err
}

// uiHost brackets an IPv6 address, as the UI joins host and port with a bare colon.
func uiHost(addr netip.Addr) string {
	if addr.Is6() {
		return "[" + addr.String() + "]"
	}
	return addr.String()
}
