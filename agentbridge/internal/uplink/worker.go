package uplink

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	grpcbackoff "google.golang.org/grpc/backoff"

	"github.com/slipway-cd/slipway/internal/base/temporalsdk"
	"github.com/slipway-cd/slipway/internal/base/version"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

const (
	// An Apply holds its slot while it waits, so there are enough for many sources at once.
	activitySlots = 256
	// minKeepalive is the shortest interval that gRPC allows, and maxKeepalive keeps balancers from dropping a quiet link.
	minKeepalive = 10 * time.Second
	maxKeepalive = 30 * time.Second
	// settledAfter is longer than any start takes, so a worker that fails later had been working.
	settledAfter = 5 * time.Minute
	// stopGrace is how long a stopping worker has to tell the hub of its activities.
	stopGrace = 2 * time.Second
)

var errOffline = errors.New("the last check-in has failed")

// Left alone, the SDK reads the whole program at start to compute this.
func init() { worker.SetBinaryChecksum(version.String()) } //nolint:gochecknoinits // The setting is global.

// keepWorking keeps one Temporal worker polling. It replaces the worker when it
// stops, and when check-ins recover: its connection went through the same
// outage, and may be open yet dead.
func (l *Link) keepWorking(ctx context.Context, engine Engine) {
	select {
	case <-ctx.Done():
	case <-l.recovered:
	}
	var workers sync.WaitGroup
	defer workers.Wait()
	var retry retries
	for ctx.Err() == nil {
		began := time.Now()
		session, stop := context.WithCancel(ctx)
		failed := make(chan error, 1)
		workers.Go(func() { failed <- l.work(session, engine) })
		select {
		case <-ctx.Done():
		case <-l.recovered:
			retry = retries{}
		case err := <-failed:
			took := time.Since(began)
			if took > settledAfter {
				retry, took = retries{}, 0
			}
			if ctx.Err() == nil {
				l.log.Warn("the Temporal worker stopped: starting another", zap.Error(err))
			}
			select {
			case <-ctx.Done():
			case <-l.recovered:
			case <-time.After(retry.failed(took, l.interval())):
			}
		}
		stop()
	}
}

// work runs one worker on a connection of its own, until it fails or ctx ends.
func (l *Link) work(ctx context.Context, engine Engine) error {
	temporal, err := temporalsdk.Dial(ctx, l.clientOptions(), l.log.Named("temporal"))
	if err != nil {
		return fmt.Errorf("dial the gateway: %w", err)
	}
	hangUp := sync.OnceFunc(temporal.Close)
	defer hangUp()
	// Starting and stopping both call the hub. Closing the connection bounds them.
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, hangUp) })()

	fatal := make(chan error, 1)
	// The gateway sets the namespace and the queue, whatever is sent.
	w := worker.New(temporal, "cluster", worker.Options{
		DisableWorkflowWorker:              true,
		MaxConcurrentActivityTaskPollers:   1,
		MaxConcurrentActivityExecutionSize: activitySlots,
		MaxHeartbeatThrottleInterval:       time.Second,
		BackgroundActivityContext:          ctx,
		WorkerStopTimeout:                  stopGrace,
		OnFatalError:                       func(err error) { fatal <- err },
	})
	activities{link: l, engine: engine}.register(w)
	if err := w.Start(); err != nil {
		return fmt.Errorf("start: %w", err)
	}
	select {
	case err := <-fatal:
		return err // The SDK stops the worker itself.
	case <-ctx.Done():
		w.Stop()
		return ctx.Err()
	}
}

func (l *Link) clientOptions() client.Options {
	// Pings follow the check-in interval, as a large fleet lengthens that to spare its hub.
	keepalive := min(max(l.interval(), minKeepalive), maxKeepalive)
	return client.Options{
		HostPort:                "passthrough:///hub",
		Identity:                l.agent.Instance,
		WorkerHeartbeatInterval: -1,
		// There is no TLS here, as the WebSocket around it has it.
		ConnectionOptions: client.ConnectionOptions{
			// The SDK would give up on a handshake that a busy hub is about to finish.
			GetSystemInfoTimeout: 2 * keepalive,
			KeepAliveTime:        keepalive,
			KeepAliveTimeout:     keepalive,
			DialOptions: []grpc.DialOption{
				grpc.WithNoProxy(),
				grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
					// The worker is replaced when check-ins recover, so this handshake would only add to the hub's load.
					if !l.Online() {
						return nil, errOffline
					}
					return l.client.Load().Dial(ctx, wire.PathGateway)
				}),
				grpc.WithConnectParams(grpc.ConnectParams{
					Backoff:           grpcbackoff.Config{BaseDelay: reconnect.First, Multiplier: 1.6, Jitter: 0.2, MaxDelay: keepalive},
					MinConnectTimeout: keepalive,
				}),
			},
		},
	}
}
