package starter

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/starter/internal/client"
	"github.com/slipway-cd/slipway/starter/internal/view"
)

// changesWait bounds the wait for changes that nobody asked for by name. They come from agents and Git.
const changesWait = 30 * time.Second

func (a *app) rolloutShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show ROLLOUT",
		Short: "Show a rollout, what it has yet to change, and its failures by cause",
		Long: `Show a rollout, and its failures grouped by cause. For each wave that it has yet
to finish, show what it changes against what that wave runs now: the commits, the
releases, and their charts and images.`,
		Example: `  slipway rollout show shop/7
  slipway rollout show shop/7 --diff
  slipway rollout show shop -o json`,
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeArgs(rolloutNames),
	}
	diff := cmd.Flags().Bool("diff", false, "compare with the live objects, with secrets masked")
	out := outputFlag(cmd)
	cmd.RunE = a.withRollout(func(ctx context.Context, h *client.Client, r api.Rollout) error {
		r, err := h.Rollout(ctx, r.Source, r.Number, true)
		if err != nil {
			return err
		}
		if !*diff {
			r.ToChange = a.briefChanges(ctx, h, r)
		} else if r.ToChange, err = h.Changes(ctx, r.Source, r.Number, true); err != nil {
			return err
		}
		text := view.Rollout(a.out.Look, time.Now(), r)
		if len(r.ToChange) > 0 {
			text += "\n" + view.WaveChanges(a.out.Look, r.ToChange)
		}
		err = a.report(out, r, text)
		if r.State == api.RolloutAwaitingApproval {
			a.suggestApproval("\nApprove it with", r)
		}
		return err
	})
	return cmd
}

// briefChanges returns what a rollout has yet to change, or says why that is not known.
func (a *app) briefChanges(ctx context.Context, h *client.Client, r api.Rollout) []api.WaveChanges {
	if r.State.Ended() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, changesWait)
	defer cancel()
	changes, err := h.Changes(ctx, r.Source, r.Number, false)
	if err != nil {
		a.sayf("Cannot show what %s changes: %v", r.Name(), err)
	}
	return changes
}
