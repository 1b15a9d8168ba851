// Package uplink is the agent's side of the link: it joins, checks in, fetches
// blobs, and runs the activities that the hub's workflows ask of the cluster.
package uplink

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Engine is what the link drives. A simulated cluster can stand in for the real one.
type Engine interface {
	// Stage, Apply, Remove, Diff, Inspect and Repair do the work of the activities
	// of those names. The retries of one Apply activity share its id.
	Stage(ctx context.Context, delivery wire.Delivery) error
	Apply(ctx context.Context, id string, delivery wire.Delivery) (wire.Result, error)
	Remove(ctx context.Context, removals wire.Removals) (wire.Result, error)
	Diff(ctx context.Context, request wire.DiffRequest) (wire.Diffs, error)
	Inspect(ctx context.Context, request wire.InspectRequest) (wire.Inspection, error)
	Repair(ctx context.Context, request wire.RepairRequest) ([]wire.ReleaseRepair, error)
	// Report returns what runs now.
	Report() wire.Report
	// Changed is closed when the report may next have changed.
	Changed() <-chan struct{}
	// Pause puts the hub's pauses in force.
	Pause(ctx context.Context, all bool, sources []string) error
}

// Agent is how an agent introduces itself.
type Agent struct {
	ClusterUID        string
	Instance          string
	KubernetesVersion string
}

// Link is one agent's connection to its hub.
type Link struct {
	agent  Agent
	log    *zap.Logger
	client atomic.Pointer[Client]
	timing atomic.Pointer[wire.Timing]
	online atomic.Bool
	// fetches has a *context.CancelFunc for each Blob call under way.
	fetches  sync.Map
	expected atomic.Pointer[batch]
	// recovered has a signal after the first check-in that succeeds, and after each that follows a failure.
	recovered chan struct{}
	// asks takes a channel to close after the next check-in.
	asks chan chan struct{}

	// turn is held during a check-in, and guards the fields below.
	turn         chan struct{}
	acknowledged digest.Digest
	lastFailure  string
}

// NewLink returns a link that is not connected yet.
func NewLink(agent Agent, log *zap.Logger) *Link {
	l := &Link{agent: agent, log: log, recovered: make(chan struct{}, 1), asks: make(chan chan struct{}), turn: make(chan struct{}, 1)}
	l.timing.Store(&wire.DefaultTiming)
	return l
}

// Run checks in and serves activities until ctx ends. No fault of the hub or the network ends it.
func (l *Link) Run(ctx context.Context, client *Client, engine Engine) {
	l.client.Store(client)
	defer l.online.Store(false)
	var wg sync.WaitGroup
	wg.Go(func() { l.keepCheckingIn(ctx, engine) })
	wg.Go(func() { l.keepAnswering(ctx, engine) })
	wg.Go(func() { l.keepWorking(ctx, engine) })
	wg.Wait()
}

// Online reports whether the last check-in succeeded. Any goroutine may call it.
func (l *Link) Online() bool { return l.online.Load() }

func (l *Link) interval() time.Duration { return l.timing.Load().CheckIn.Std() }
