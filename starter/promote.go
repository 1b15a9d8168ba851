package starter

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/starter/internal/client"
)

func (a *app) promoteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "promote ROLLOUT --to SOURCE",
		Short: "Send a version that succeeded in one source through another's waves",
		Long: `Send exactly the commit, charts and images of a rollout that succeeded through the
waves of another source, and wait as deploy does. That source must name the first
in its 'from'. Nothing is fetched. A source's name alone means its newest version
that can be promoted.`,
		Example: `  slipway promote staging/7 --to prod
  slipway promote staging --to prod --reason 'release 42'`,
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeArgs(rolloutNames),
	}
	to := cmd.Flags().String("to", "", "the `SOURCE` to promote to")
	variable(cmd, "to", "promote-to")
	completeFlag(cmd, "to", a.complete(sourceNames))
	w := a.startFlags(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		upstream, number, err := parseRolloutName(args[0])
		if err != nil {
			return err
		}
		if *to == "" {
			return usagef("say which source to promote to, with --to")
		}
		r, err := h.Promote(ctx, *to, api.Promote{Source: upstream, Rollout: number})
		if err != nil {
			return err
		}
		return w.wait(ctx, h, r)
	})
	return cmd
}
