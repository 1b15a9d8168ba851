package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

// diffWorkflow has each cluster's agent post its diff to the store, and returns why some did not.
func diffWorkflow(ctx workflow.Context, in flow.Diff) ([]flow.Failure, error) {
	futures := make([]workflow.Future, len(in.Clusters))
	for i, task := range in.Clusters {
		options := agent{workspace: in.Workspace, cluster: task.Cluster, timing: in.Timing}.options("Diff on", stageTimeout)
		options.RetryPolicy.MaximumAttempts = 3 // A person is waiting.
		futures[i] = start(ctx, options, flow.Compare, task.Request)
	}
	var failures []flow.Failure
	for i, future := range futures {
		if reason := reasonOf(future.Get(ctx, nil)); reason != "" {
			failures = append(failures, flow.Failure{Cluster: in.Clusters[i].Cluster, Why: string(reason)})
		}
	}
	return failures, ctx.Err()
}
