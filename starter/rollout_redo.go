package starter

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/starter/internal/client"
)

func (a *app) rolloutRetryCommand() *cobra.Command {
	return a.scopedCommand((*client.Client).Retry, &cobra.Command{
		Use:   "retry ROLLOUT",
		Short: "Roll a rollout's revision out again",
		Long: `Roll a rollout's revision out again, as a new rollout, and wait for it as deploy
does. It brings back what undos of that rollout took away. Releases that are
already in place are left alone.`,
		Example: `  slipway rollout retry shop/7 --failed
  slipway rollout retry shop --cluster eu-1 --bundle shop-web`,
	})
}

func (a *app) rolloutUndoCommand() *cobra.Command {
	return a.scopedCommand((*client.Client).Undo, &cobra.Command{
		Use:   "undo ROLLOUT",
		Short: "Take back what a rollout changed",
		Long: `Take back what a rollout changed, last wave first, from stored content. The undo
is a rollout itself, and is waited for as deploy's is. It uninstalls only releases
that the rollout created. A bundle stays undone until a commit changes it, or the
rollout is retried.`,
		Example: `  slipway rollout undo shop/7
  slipway rollout undo shop/7 --cluster eu-1 --failed`,
	})
}

// scopedCommand completes a command that starts a rollout from all or part of another.
func (a *app) scopedCommand(start func(*client.Client, context.Context, string, int, api.Scope) (api.Rollout, error), cmd *cobra.Command) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = arguments(1, 1), a.completeArgs(rolloutNames)
	var scope api.Scope
	cmd.Flags().StringSliceVar(&scope.Clusters, "cluster", nil, "only on the cluster with this `NAME` (repeatable)")
	cmd.Flags().StringSliceVar(&scope.Bundles, "bundle", nil, "only the bundle with this `NAME` (repeatable)")
	cmd.Flags().BoolVar(&scope.Failed, "failed", false, "only the releases that failed")
	variable(cmd, "cluster", "only-cluster")
	completeFlag(cmd, "cluster", a.complete(clusterNames))
	w := a.startFlags(cmd)
	cmd.RunE = a.withRollout(func(ctx context.Context, h *client.Client, r api.Rollout) error {
		started, err := start(h, ctx, r.Source, r.Number, scope)
		if err != nil {
			return err
		}
		return w.wait(ctx, h, started)
	})
	return cmd
}
