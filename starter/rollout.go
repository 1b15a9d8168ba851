package starter

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/starter/internal/client"
	"github.com/slipway-cd/slipway/starter/internal/view"
)

func (a *app) rolloutCommand() *cobra.Command {
	cmd := group("rollout", "Watch, approve, stop, retry and undo rollouts",
		a.rolloutListCommand(), a.rolloutShowCommand(), a.rolloutWatchCommand(), a.changing(a.rolloutApproveCommand()),
		a.changing(a.rolloutPauseCommand()), a.changing(a.rolloutResumeCommand()), a.changing(a.rolloutAbortCommand()),
		a.changing(a.rolloutRetryCommand()), a.changing(a.rolloutUndoCommand()))
	cmd.Long = `Watch, approve, stop, retry and undo rollouts.

A rollout is named by its source and number, like shop/7. A source's name alone
means its latest rollout, except to approve.`
	cmd.Example = `  slipway rollout list
  slipway rollout watch shop
  slipway rollout undo shop/7`
	return cmd
}

// parseRolloutName returns the number zero for a source's name alone.
func parseRolloutName(name string) (source string, number int, err error) {
	source, digits, numbered := strings.Cut(name, "/")
	if numbered {
		number, err = strconv.Atoi(digits)
	}
	if source == "" || err != nil || numbered && number < 1 {
		return "", 0, usagef("%q is not a rollout: name it like shop/7, as `slipway rollout list` does", name)
	}
	return source, number, nil
}

// withRollout runs a command on the rollout that its argument names.
func (a *app) withRollout(run func(context.Context, *client.Client, api.Rollout) error) func(*cobra.Command, []string) error {
	return a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		r, err := namedRollout(ctx, h, args[0])
		if err != nil {
			return err
		}
		return run(ctx, h, r)
	})
}

func namedRollout(ctx context.Context, h *client.Client, name string) (api.Rollout, error) {
	source, number, err := parseRolloutName(name)
	switch {
	case err != nil:
		return api.Rollout{}, err
	case number == 0:
		return h.FindRollout(ctx, source, "")
	default:
		return h.Rollout(ctx, source, number, false)
	}
}

func (a *app) rolloutListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list [SOURCE]",
		Short: "List rollouts, newest first",
		Example: `  slipway rollout list
  slipway rollout list shop --limit 50
  slipway rollout list --cluster eu-1 --since 2d`,
		Args:              arguments(0, 1),
		ValidArgsFunction: a.completeArgs(sourceNames),
	}
	limit := cmd.Flags().Int("limit", 20, "show at most `N` rollouts, up to 1000")
	var filter client.RolloutFilter
	cmd.Flags().StringVar(&filter.Cluster, "cluster", "", "only those whose plan has the cluster with this `NAME`")
	cmd.Flags().Var(momentValue{&filter.Since}, "since", "only those started since a `TIME`, like 2027-01-31T09:00, or that long ago, like 2h")
	cmd.Flags().Var(momentValue{&filter.Until}, "until", "only those started by a `TIME`")
	variable(cmd, "cluster", "list-cluster")
	completeFlag(cmd, "cluster", a.complete(clusterNames))
	out := outputFlag(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		if *limit < 1 {
			return usagef("--limit must be at least 1")
		}
		filter.Source = cmp.Or(args...)
		rollouts, err := h.Rollouts(ctx, filter, *limit)
		switch {
		case err != nil:
			return err
		case len(rollouts) == 0 && !out.json():
			a.sayf("Found no rollouts in workspace %s.", a.workspace)
			return nil
		}
		return a.report(out, rollouts, view.Rollouts(a.out.Look, time.Now(), rollouts))
	})
	return cmd
}

func (a *app) rolloutPauseCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "pause ROLLOUT",
		Short:             "Keep a rollout from starting on more clusters",
		Example:           "  slipway rollout pause shop/7",
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeArgs(rolloutNames),
		RunE: a.withRollout(func(ctx context.Context, h *client.Client, r api.Rollout) error {
			return a.confirm(h.PauseRollout(ctx, r.Source, r.Number, true), "Paused", "rollout", r.Name())
		}),
	}
}

func (a *app) rolloutResumeCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "resume ROLLOUT",
		Short:             "Let a paused rollout carry on",
		Example:           "  slipway rollout resume shop/7",
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeArgs(rolloutNames),
		RunE: a.withRollout(func(ctx context.Context, h *client.Client, r api.Rollout) error {
			return a.confirm(h.PauseRollout(ctx, r.Source, r.Number, false), "Resumed", "rollout", r.Name())
		}),
	}
}

func (a *app) rolloutAbortCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "abort ROLLOUT",
		Short:             "End a rollout, and leave what it has deployed",
		Example:           "  slipway rollout abort shop/7",
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeArgs(rolloutNames),
		RunE: a.withRollout(func(ctx context.Context, h *client.Client, r api.Rollout) error {
			if err := a.confirm(h.Abort(ctx, r.Source, r.Number), "Aborted", "rollout", r.Name()); err != nil {
				return err
			}
			a.suggest("Take back what it deployed with", "rollout", "undo", r.Name())
			return nil
		}),
	}
}
