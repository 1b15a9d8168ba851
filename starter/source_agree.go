package starter

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/starter/internal/client"
	"github.com/slipway-cd/slipway/starter/internal/view"
)

func (a *app) sourceAgreeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "agree NAME",
		Short: "Let a source apply a commit that loses something on the hub",
		Long: `A source that manages workspaces holds a commit that would drop a safeguard, or
undo a change by hand. This lists the losses, asks, and fetches the source again.
The agreement holds for that commit and those losses alone.`,
		Example:           "  slipway source agree root --workspace fleet-local --yes",
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeArgs(sourceNames),
	}
	yes := yesFlag(cmd, "the losses")
	w := a.startFlags(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		s, err := h.Source(ctx, args[0])
		if err != nil {
			return err
		}
		if s.Held == nil {
			return fmt.Errorf("the source %s waits for no agreement", args[0])
		}
		a.log.Print(view.Losses(a.log.Look, *s.Held))
		if err := a.agree(ctx, *yes, "Apply it?"); err != nil {
			return err
		}
		r, err := h.Agree(ctx, args[0], api.Agree{ID: s.Held.ID})
		if err != nil {
			return err
		}
		return w.wait(ctx, h, r)
	})
	return cmd
}
