package workflows

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/mock"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// fetchTakes is how long a sourceWorld's remote takes to answer.
const fetchTakes = 10 * time.Minute

// sourceWorld is a world around a source's workflow. Each of its rollouts takes a day, unless it is superseded.
type sourceWorld struct {
	*world
	queue []flow.Queued
}

// newSourceWorld starts with a deploy in the queue, as number 1.
func newSourceWorld(t *testing.T) *sourceWorld {
	t.Helper()
	w := &sourceWorld{world: newWorld(t), queue: []flow.Queued{{Number: 1, Kind: api.KindDeploy}}}
	w.register(flow.ActivityQueue, func(context.Context, flow.Source) (flow.Queue, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		return flow.Queue{Rollouts: slices.Clone(w.queue), Timing: wire.DefaultTiming}, nil
	})
	w.register(flow.ActivityFetch, func(context.Context, flow.Rollout) (flow.Fetched, error) { return flow.Fetched{}, nil })
	w.env.RegisterWorkflowWithOptions(func(ctx workflow.Context, ref flow.Rollout) error {
		w.log("start %d", ref.Number)
		workflow.GetSignalChannel(ctx, flow.SignalSupersede).ReceiveWithTimeout(ctx, day, nil)
		w.log("end %d", ref.Number)
		w.strike(ref.Number)
		return nil
	}, workflow.RegisterOptions{Name: flow.WorkflowRollout, DisableAlreadyRegisteredCheck: true})
	w.env.OnActivity(flow.ActivityFetch, mock.Anything, mock.Anything).After(fetchTakes).Return(flow.Fetched{}, nil)
	return w
}

func (w *sourceWorld) ask(after time.Duration, number int, kind api.RolloutKind) {
	w.env.RegisterDelayedCallback(func() {
		w.mu.Lock()
		w.queue = append(w.queue, flow.Queued{Number: number, Kind: kind})
		w.mu.Unlock()
		w.env.SignalWorkflow(flow.SignalWake, nil)
	}, after)
}

func (w *sourceWorld) strike(number int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queue = slices.DeleteFunc(w.queue, func(q flow.Queued) bool { return q.Number == number })
}

func (w *sourceWorld) run() error {
	w.env.ExecuteWorkflow(flow.WorkflowSource, shop7.Source)
	return w.env.GetWorkflowError()
}

func TestASlowFetchHoldsUpNoUndoOrCatchUp(t *testing.T) {
	w := newSourceWorld(t)
	w.ask(time.Minute, 2, api.KindFollow)
	w.ask(2*time.Minute, 3, api.KindCatchUp)
	w.ask(3*time.Minute, 4, api.KindUndo)
	assert.NoError(t, w.run())
	assert.Equal(t, []string{"0s start 1", "2m0s start 3", "3m0s start 4", "24h3m0s start 2"}, w.seen("start"))
}

func TestASuccessorThatIsAbortedDuringItsFetchStopsNothing(t *testing.T) {
	w := newSourceWorld(t)
	w.ask(time.Minute, 2, api.KindFollow)
	w.env.RegisterDelayedCallback(func() { w.strike(2) }, 2*time.Minute)
	assert.NoError(t, w.run())
	assert.Equal(t, []string{"0s start 1", "24h0m0s end 1"}, w.events)
}

func TestASourceThatIsNeverIdleShedsItsHistory(t *testing.T) {
	w := newSourceWorld(t)
	w.env.SetContinueAsNewSuggested(true)
	w.ask(time.Minute, 2, api.KindFollow)
	err := w.run()
	assert.True(t, workflow.IsContinueAsNewError(err), err)
	assert.Equal(t, []string{"0s start 1", "11m0s end 1"}, w.events)
}
