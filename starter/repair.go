package starter

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/starter/internal/client"
	"github.com/slipway-cd/slipway/starter/internal/view"
)

func (a *app) repairCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "repair CLUSTER [BUNDLE]",
		Short: "Put drifted and missing objects back, once",
		Long: `Put a cluster's drifted and missing objects back as their releases have them, once,
with or without correctDrift. It makes no Helm revision, runs no hook, and does
not wait for health. An object with the annotation slipway.dev/exempt is left.

It exits with 1 if an object cannot be put back, or a release is skipped because
it is paused or does not run its assignment.`,
		Example: `  slipway repair eu-1
  slipway repair eu-1 shop-web --reason INC-2041`,
		Args:              arguments(1, 2),
		ValidArgsFunction: a.completeArgs(clusterNames, bundleNames),
	}
	source, out := a.sourceFlag(cmd, "repair only the bundles of this `SOURCE`"), outputFlag(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		args = append(args, "")
		repaired, err := h.Repair(ctx, args[0], api.Repair{Bundle: args[1], Source: *source})
		if err != nil {
			return err
		}
		if err := a.report(out, repaired, view.Repaired(a.out.Look, repaired)); err != nil {
			return err
		}
		if n := repaired.Counts(); n.Failed+n.Skipped > 0 {
			return exitFailed
		}
		return nil
	})
	return cmd
}
