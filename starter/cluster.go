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
		a.changing(a.clusterAddCommand()), a.clusterListCommand(), a.clusterShowCommand(), a.changing(a.clusterLabelCommand()), a.changing(a.clusterTokenCommand()),
		a.changing(a.clusterApproveCommand()), a.changing(a.clusterDenyCommand()), a.changing(a.clusterRevokeCommand()),
		a.changing(a.clusterPauseCommand()), a.changing(a.clusterResumeCommand()), a.changing(a.clusterRemoveCommand()))
	cmd.Example = `  slipway cluster add eu-1 --label env=prod
  slipway cluster list`
	return cmd
}

func (a *app) clusterListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the clusters",
		Example: `  slipway cluster list
  slipway cluster list --selector env=prod -o json`,
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	selector, out := clusterSelectorFlag(cmd), outputFlag(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, _ []string) error {
		clusters, err := h.Clusters(ctx, *selector)
		switch {
		case err != nil:
			return err
		case len(clusters) == 0 && !out.json() && *selector != "":
			a.sayf("No cluster matches.")
			return nil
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

func (a *app) clusterShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "show NAME",
		Short:             "Show a cluster's labels, groups, Schedules and waves",
		Example:           "  slipway cluster show eu-1",
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeArgs(clusterNames),
	}
	out := outputFlag(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		c, err := h.Cluster(ctx, args[0])
		if err != nil {
			return err
		}
		return a.report(out, c, view.ClusterDetail(a.out.Look, time.Now(), c))
	})
	return cmd
}

// clusterSelectorFlag has a variable apart from deploy's, which must not choose the clusters to pause.
func clusterSelectorFlag(cmd *cobra.Command) *string {
	selector := cmd.Flags().StringP("selector", "l", "", "the clusters whose labels match a `SELECTOR`")
	variable(cmd, "selector", "cluster-selector")
	return selector
}
