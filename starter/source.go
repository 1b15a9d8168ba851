package starter

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/starter/internal/client"
	"github.com/slipway-cd/slipway/starter/internal/view"
)

func (a *app) sourceCommand() *cobra.Command {
	cmd := group("source", "List, show, sync, pause and remove sources",
		a.sourceListCommand(), a.sourceShowCommand(), a.changing(a.sourceSyncCommand()), a.changing(a.sourceAgreeCommand()),
		a.changing(a.sourcePauseCommand()), a.changing(a.sourceResumeCommand()), a.changing(a.sourceRemoveCommand()))
	cmd.Example = `  slipway source list
  slipway source sync shop`
	return cmd
}

func (a *app) sourceListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "list",
		Short:             "List the sources, each with its latest rollout",
		Example:           "  slipway source list",
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	out := outputFlag(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, _ []string) error {
		sources, err := h.Sources(ctx)
		switch {
		case err != nil:
			return err
		case len(sources) == 0 && !out.json():
			a.sayf("Workspace %s has no sources.", a.workspace)
			a.suggest("Add one with", "deploy", "DIR", "--all")
			return nil
		}
		return a.report(out, sources, view.Sources(a.out.Look, time.Now(), sources))
	})
	return cmd
}

func (a *app) sourceShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "show NAME",
		Short:             "Show a source's settings, pins and kept versions",
		Example:           "  slipway source show shop",
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeArgs(sourceNames),
	}
	out := outputFlag(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		s, err := h.Source(ctx, args[0])
		if err != nil {
			return err
		}
		return a.report(out, s, view.Source(a.out.Look, time.Now(), s))
	})
	return cmd
}

func (a *app) sourceSyncCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "sync NAME",
		Short:             "Fetch a source now, and roll it out",
		Example:           "  slipway source sync shop",
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeArgs(sourceNames),
	}
	w := a.startFlags(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		r, err := h.SyncSource(ctx, args[0])
		if err != nil {
			return err
		}
		return w.wait(ctx, h, r)
	})
	return cmd
}

func (a *app) sourcePauseCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "pause NAME",
		Short:             "Stop a source's rollouts, catch-ups and drift correction",
		Example:           "  slipway source pause shop",
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeArgs(sourceNames),
		RunE: a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
			return a.confirm(h.PauseSource(ctx, args[0], true), "Paused", "source", args[0])
		}),
	}
}

func (a *app) sourceResumeCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "resume NAME",
		Short:             "Let a paused source carry on",
		Example:           "  slipway source resume shop",
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeArgs(sourceNames),
		RunE: a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
			return a.confirm(h.PauseSource(ctx, args[0], false), "Resumed", "source", args[0])
		}),
	}
}

func (a *app) sourceRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove NAME",
		Short: "Remove a source",
		Long: `Remove a source. Its workloads keep running unless --uninstall is given. That
lists what goes, and asks on a terminal. It waits for no cluster that is offline
or paused: those uninstall when they are back. Whatever is left running is named.`,
		Example: `  slipway source remove shop
  slipway source remove shop --uninstall`,
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeArgs(sourceNames),
	}
	uninstall := cmd.Flags().Bool("uninstall", false, "uninstall the source's releases first")
	yes := yesFlag(cmd, "the uninstall, or a takeover of what is pinned,")
	w := a.startFlags(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		// Afterwards the hub no longer knows what the source ran.
		before, err := h.Status(ctx, client.Filter{Source: args[0]})
		if err != nil {
			return err
		}
		if *uninstall {
			if err := a.agreeToUninstall(ctx, *yes, before.Clusters); err != nil {
				return err
			}
		}
		r, err := sendAgreed(ctx, a, *yes, func(agreed bool) (api.Rollout, error) {
			return h.RemoveSource(ctx, args[0], api.Remove{Uninstall: *uninstall, Agreed: agreed})
		})
		if err != nil {
			return err
		}
		w.epilogue = func(r api.Rollout) string {
			left := slices.DeleteFunc(before.Clusters, func(c api.ClusterStatus) bool {
				return *uninstall && !c.Paused && !slices.Contains(r.Offline, c.Name)
			})
			running := view.Running(a.out.Look, left)
			if *uninstall && running != "" {
				running += "Each is uninstalled when its cluster is back.\n"
			}
			return running
		}
		return w.wait(ctx, h, r)
	})
	return cmd
}
