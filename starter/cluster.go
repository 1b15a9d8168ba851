package starter

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/starter/internal/client"
	"github.com/slipway-cd/slipway/starter/internal/view"
)

func (a *app) clusterCommand() *cobra.Command {
	cmd := group("cluster", "Add, approve, label, pause and remove clusters",
		a.clusterAddCommand(), a.clusterListCommand(), a.clusterLabelCommand(), a.clusterTokenCommand(),
		a.clusterApproveCommand(), a.clusterDenyCommand(), a.clusterRevokeCommand(),
		a.clusterPauseCommand(), a.clusterResumeCommand(), a.clusterRemoveCommand())
	cmd.Example = `  slipway cluster add eu-1 --label env=prod
  slipway cluster list`
	return cmd
}

func (a *app) clusterListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the clusters",
		Example: `  slipway cluster list
  slipway cluster list -o json`,
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	out := outputFlag(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, _ []string) error {
		clusters, err := h.Clusters(ctx)
		switch {
		case err != nil:
			return err
		case len(clusters) == 0 && !out.json():
			a.noClusters()
			return nil
		}
		return a.report(out, clusters, view.Clusters(a.out.Look, time.Now(), clusters))
	})
	return cmd
}

func (a *app) noClusters() {
	a.sayf("Workspace %s has no clusters.", a.workspace)
	a.suggest("Add one with", "cluster", "add", "NAME")
}

func (a *app) clusterPauseCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "pause NAME",
		Short:             "Leave a cluster as it is until it is resumed",
		Example:           "  slipway cluster pause eu-1",
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeArgs(clusterNames),
		RunE: a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
			return a.confirm(h.PauseCluster(ctx, args[0], true), "Paused cluster %s.", args[0])
		}),
	}
}

func (a *app) clusterResumeCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "resume NAME",
		Short:             "Let a paused cluster catch up",
		Example:           "  slipway cluster resume eu-1",
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeArgs(clusterNames),
		RunE: a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
			return a.confirm(h.PauseCluster(ctx, args[0], false), "Resumed cluster %s.", args[0])
		}),
	}
}
