package starter

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/starter/internal/client"
	"github.com/slipway-cd/slipway/starter/internal/view"
)

func (a *app) clusterPauseCommand() *cobra.Command {
	return a.pausingCommand(true, "Paused", &cobra.Command{
		Use:   "pause (NAME | --selector SELECTOR)",
		Short: "Leave clusters as they are until they are resumed",
		Example: `  slipway cluster pause eu-1
  slipway cluster pause --selector region=eu --reason INC-2041`,
	})
}

func (a *app) clusterResumeCommand() *cobra.Command {
	return a.pausingCommand(false, "Resumed", &cobra.Command{
		Use:   "resume (NAME | --selector SELECTOR)",
		Short: "Let paused clusters catch up",
		Example: `  slipway cluster resume eu-1
  slipway cluster resume --selector region=eu`,
	})
}

func (a *app) pausingCommand(paused bool, done string, cmd *cobra.Command) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = arguments(0, 1), a.completeArgs(clusterNames)
	selector, out := clusterSelectorFlag(cmd), outputFlag(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		if (len(args) == 0) == (*selector == "") {
			return usagef("give either a cluster's name or --selector: %s", cmd.UseLine())
		}
		result, err := h.PauseClusters(ctx, cmp.Or(args...), api.PauseSome{Pause: api.Pause{Paused: paused}, Selector: *selector})
		if err != nil {
			return err
		}
		return a.report(out, result, done+" "+clustersNamed(result.Clusters)+".")
	})
	return cmd
}

// clustersNamed reads like "cluster eu-1", or "2 clusters (eu-1, eu-2)".
func clustersNamed(names []string) string {
	if len(names) == 1 {
		return "cluster " + names[0]
	}
	return view.Count(len(names), "cluster") + " (" + view.Names(names) + ")"
}
