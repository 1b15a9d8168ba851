package starter

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/starter/internal/client"
	"github.com/slipway-cd/slipway/starter/internal/view"
)

func (a *app) rolloutWatchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "watch (ROLLOUT | SOURCE [--commit SHA])",
		Short: "Wait for a rollout, and exit as deploy would",
		Long: `Show a rollout's progress until it ends or needs approval, and exit as deploy
would. The watch carries on while the hub restarts.

With --commit, wait for a rollout of that commit or a later one to begin, and move
on to the next if a newer commit takes over.`,
		Example: `  slipway rollout watch shop/7
  slipway rollout watch shop --commit "$(git rev-parse HEAD)"`,
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeArgs(rolloutNames),
	}
	commit := cmd.Flags().String("commit", "", "wait for the commit with this `SHA`, or a later one")
	w := a.waitFlags(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		name := args[0]
		switch {
		case *commit != "" && strings.Contains(name, "/"):
			return usagef("--commit chooses the rollout: name only the source")
		case *commit != "":
			return w.waitForCommit(ctx, h, name, *commit)
		}
		r, err := namedRollout(ctx, h, name)
		if err != nil {
			return err
		}
		return w.wait(ctx, h, r)
	})
	return cmd
}

func (w *waiter) waitForCommit(ctx context.Context, h *client.Client, source, commit string) error {
	// The hub's 404 for "no such rollout yet" is waited out, so a misspelt source is caught here.
	names, err := sourceNames(ctx, h, nil)
	if err != nil {
		return err
	} else if !slices.Contains(names, source) {
		return usagef("there is no source %q in the workspace %s: see `slipway source list`", source, w.workspace)
	}
	ctx, cancel := waitContext(ctx, w.timeout)
	defer cancel()
	for after := 0; ; {
		r, err := w.findCommit(ctx, h, source, commit, after)
		if err != nil && ctx.Err() != nil {
			w.sayf("%s No rollout of %s with commit %s is under way.", stoppedWaiting(ctx, w.timeout), source, commit)
			w.suggest("See why with", "source", "list")
			return exitFailed
		} else if err != nil {
			return err
		}
		if r, err = w.watch(ctx, h, r); err != nil || r.State != api.RolloutSuperseded {
			return w.conclude(ctx, h, r, err)
		}
		w.log.Print(view.Result(w.log.Look, r))
		after = r.Number
	}
}

// findCommit waits for a rollout that has the commit, and a number above after.
func (w *waiter) findCommit(ctx context.Context, h *client.Client, source, commit string, after int) (api.Rollout, error) {
	var r api.Rollout
	said := false
	err := w.poll(ctx, func() (bool, error) {
		var err error
		if r, err = h.FindRollout(ctx, source, commit); err != nil && transport.StatusOf(err) != http.StatusNotFound {
			return false, err
		}
		if r.Number <= after && !said {
			w.sayf("Waiting for %s to start on commit %s or a later one.", source, commit)
			said = true
		}
		return r.Number > after, nil
	})
	return r, err
}
