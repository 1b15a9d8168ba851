// Package workflows is Slipway's orchestration: the order in which rollouts,
// waves, clusters and gates happen. It is deterministic and does no I/O.
//
// A source's workflow starts its rollouts (source.go, child.go). A rollout (rollout.go)
// takes its waves in turn (wave.go), and each wave's clusters in batches
// (batch.go). On each cluster it stages values, then applies (cluster.go). Then
// the wave is judged (gate.go). All that a workflow must not lose, and all that
// people tell it (orders.go), is in the store.
package workflows

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Register adds Slipway's workflows to a worker.
func Register(r worker.WorkflowRegistry) {
	r.RegisterWorkflowWithOptions(sourceWorkflow, workflow.RegisterOptions{Name: flow.WorkflowSource})
	r.RegisterWorkflowWithOptions(rolloutWorkflow, workflow.RegisterOptions{Name: flow.WorkflowRollout})
	r.RegisterWorkflowWithOptions(batchWorkflow, workflow.RegisterOptions{Name: flow.WorkflowBatch})
	r.RegisterWorkflowWithOptions(notifyWorkflow, workflow.RegisterOptions{Name: flow.WorkflowNotify})
	r.RegisterWorkflowWithOptions(askWorkflow, workflow.RegisterOptions{Name: flow.WorkflowAsk})
}

// storeOutage is how long a workflow waits for the store to come back.
const storeOutage = time.Hour

// storeRetries is quick at first, for a transaction that lost a race.
func storeRetries() *temporal.RetryPolicy {
	return &temporal.RetryPolicy{InitialInterval: 100 * time.Millisecond, MaximumInterval: 15 * time.Second}
}

// local runs an activity that only reads and writes the store. It costs no
// round trip, and one event of history.
func local[In, Out any](ctx workflow.Context, summary string, activity flow.Activity[In, Out], input In) (Out, error) {
	ctx = workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{
		Summary:                summary,
		StartToCloseTimeout:    30 * time.Second,
		ScheduleToCloseTimeout: storeOutage,
		RetryPolicy:            storeRetries(),
	})
	var result Out
	err := workflow.ExecuteLocalActivity(ctx, string(activity), input).Get(ctx, &result)
	return result, err
}

// onHub is the options of an activity that any worker runs. Heartbeats move it
// to another worker soon after its own dies.
func onHub(summary string, timing wire.Timing) workflow.ActivityOptions {
	return workflow.ActivityOptions{
		Summary:                summary,
		StartToCloseTimeout:    15 * time.Minute,
		ScheduleToCloseTimeout: storeOutage,
		HeartbeatTimeout:       timing.Offline(),
		RetryPolicy:            storeRetries(),
	}
}

func start[In, Out any](ctx workflow.Context, options workflow.ActivityOptions, activity flow.Activity[In, Out], input In) workflow.Future {
	return workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), string(activity), input)
}

func call[In, Out any](ctx workflow.Context, options workflow.ActivityOptions, activity flow.Activity[In, Out], input In) (Out, error) {
	var result Out
	err := start(ctx, options, activity, input).Get(ctx, &result)
	return result, err
}
