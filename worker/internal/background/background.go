// Package background is what a worker does with nobody asking: it polls the
// sources that follow, rolls out changed inputs, starts catch-ups, sees that every rollout in the
// store has a workflow, and tells receivers of incidents. It runs outside Temporal, so that a fleet at rest adds
// nothing to any history. Any number of workers may run it at once.
package background

import (
	"context"
	"errors"
	"sync"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

const wakeTimeout = 10 * time.Second

// Loops are a worker's background loops.
type Loops struct {
	// Console is the address that messages of incidents link to, if it is set before Run.
	Console string

	store    *store.Store
	planner  *planner.Planner
	temporal client.Client
	log      *zap.Logger

	sweepSoon, pollSoon, sendSoon chan struct{}
	mu                            sync.Mutex
	// asked holds the workspaces that Sweep has named.
	asked map[string]bool
}

// New returns the loops. Run runs them.
func New(p *planner.Planner, temporal client.Client, log *zap.Logger) *Loops {
	return &Loops{
		store: p.Store, planner: p, temporal: temporal, log: log,
		sweepSoon: make(chan struct{}, 1), pollSoon: make(chan struct{}, 1), sendSoon: make(chan struct{}, 1),
		asked: map[string]bool{},
	}
}

// Run runs the loops until ctx ends.
func (l *Loops) Run(ctx context.Context) {
	var loops sync.WaitGroup
	loops.Go(func() { l.sweepLoop(ctx) })
	loops.Go(func() { l.pollLoop(ctx) })
	loops.Go(func() { l.incidentLoop(ctx) })
	loops.Go(func() { l.sendLoop(ctx) })
	loops.Wait()
}

// Sweep has a workspace swept soon. It only saves time: each is swept every check-in interval.
func (l *Loops) Sweep(workspace string) {
	l.mu.Lock()
	l.asked[workspace] = true
	l.mu.Unlock()
	nudge(l.sweepSoon)
}

// Poll has the sources that are due polled now.
func (l *Loops) Poll() { nudge(l.pollSoon) }

func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Wake tells a source's workflow to look at the store, starting it if need be.
// It cannot fail its caller: the next sweep finds what was not taken up.
func (l *Loops) Wake(ctx context.Context, src rollout.SourceID) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), wakeTimeout)
	defer cancel()
	_, err := l.temporal.SignalWithStartWorkflow(ctx, flow.SourceWorkflowID(src), flow.SignalWake, nil, startOptions(src), flow.WorkflowSource, src)
	l.report(ctx, "Cannot wake a source's workflow", src, err)
}

// revive starts a source's workflow if it is not running, and otherwise adds nothing to its history.
func (l *Loops) revive(ctx context.Context, src rollout.SourceID) error {
	options := startOptions(src)
	options.WorkflowIDConflictPolicy = enumspb.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING
	_, err := l.temporal.ExecuteWorkflow(ctx, options, flow.WorkflowSource, src)
	return err
}

func startOptions(src rollout.SourceID) client.StartWorkflowOptions {
	return client.StartWorkflowOptions{
		ID: flow.SourceWorkflowID(src), TaskQueue: flow.TaskQueue, StaticSummary: "Order the rollouts of `" + src.Name + "`",
	}
}

func (l *Loops) report(ctx context.Context, message string, src rollout.SourceID, err error) {
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		l.log.Error(message, zap.String("workspace", src.Workspace), zap.String("source", src.Name), zap.Error(err))
	}
}
