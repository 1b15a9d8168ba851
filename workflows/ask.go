package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

// askWorkflow has each cluster's agent post its answer to the store, and returns why some did not.
func askWorkflow(ctx workflow.Context, in flow.Ask) ([]flow.Failure, error) {
	futures := make([]workflow.Future, len(in.Clusters))
	for i, question := range in.Clusters {
		futures[i] = agent{workspace: in.Workspace, cluster: question.Cluster, timing: in.Timing}.ask(ctx, question)
	}
	var failures []flow.Failure
	for i, future := range futures {
		if reason := reasonOf(future.Get(ctx, nil)); reason != "" {
			failures = append(failures, flow.Failure{Cluster: in.Clusters[i].Cluster, Why: string(reason)})
		}
	}
	return failures, ctx.Err()
}

// ask gives up early, since a person is waiting.
func (a agent) ask(ctx workflow.Context, question flow.Question) workflow.Future {
	options := func(step string) workflow.ActivityOptions {
		options := a.options(step, stageTimeout)
		options.RetryPolicy.MaximumAttempts = 3
		options.RetryPolicy.NonRetryableErrorTypes = []string{unknownActivity}
		return options
	}
	switch {
	case question.Inspect != nil:
		return start(ctx, options("Inspect on"), flow.Inspect, *question.Inspect)
	case question.Repair != nil:
		return start(ctx, options("Repair on"), flow.Repair, *question.Repair)
	default:
		return start(ctx, options("Diff on"), flow.Compare, question.Diff)
	}
}
