package starter

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/starter/internal/client"
	"github.com/slipway-cd/slipway/starter/internal/view"
)

func (a *app) auditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Show who changed what, newest first",
		Long: `Show who asked for each change, from where, and how it ended, newest first. It
is for admins. Entries are kept for 400 days, and hold no secrets or values.`,
		Example: `  slipway audit
  slipway audit --all-workspaces --limit 0 -o json`,
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	everywhere := cmd.Flags().Bool("all-workspaces", false, "show every workspace, and the changes that belong to no one workspace")
	limit := cmd.Flags().Uint("limit", 50, "show at most `N` entries, or 0 for all")
	variable(cmd, "limit", "audit-limit")
	out := outputFlag(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, _ []string) error {
		entries, err := h.Audit(ctx, *everywhere, int(*limit))
		switch {
		case err != nil:
			return err
		case len(entries) == 0 && !out.json():
			a.sayf("Nothing has been changed in workspace %s.", a.workspace)
			return nil
		}
		return a.report(out, entries, view.Audit(a.out.Look, time.Local, entries, *everywhere))
	})
	return cmd
}
