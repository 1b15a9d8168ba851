package starter

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/starter/internal/client"
)

func (a *app) rollbackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollback SOURCE --to (ROLLOUT | COMMIT | TIME)",
		Short: "Go back to a kept version in one step, and pin it",
		Long: `Return releases to a kept version in one step, from stored content, and wait as
deploy does. The version must have passed the waves of their clusters. The
source's settings stay. A rollout that is under way is aborted.

The releases stay pinned, so later commits pass them by until 'slipway unpin'.
'slipway source show' lists the versions and the pins.`,
		Example: `  slipway rollback shop --to shop/7 --reason INC-2041
  slipway rollback shop --to 0275768 --selector env=prod --bundle shop-web
  slipway rollback shop --to 2h`,
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeArgs(sourceNames),
	}
	to := cmd.Flags().String("to", "", "the `VERSION`: a rollout, a commit, a time like 2027-01-31T09:00, or how long ago, like 2h")
	releases, w := a.releasesFlags(cmd), a.startFlags(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		rollback, err := parseGoal(args[0], *to, time.Now())
		if err != nil {
			return err
		}
		rollback.Releases = *releases
		r, err := h.RollBack(ctx, args[0], rollback)
		if err != nil {
			return err
		}
		w.epilogue = func(api.Rollout) string { return "These releases are pinned, until `slipway unpin " + args[0] + "`.\n" }
		return w.wait(ctx, h, r)
	})
	return cmd
}

// shortCommit is the length of a commit as Git abbreviates it. Anything shorter is first tried as a number or a length of time.
const shortCommit = 7

func parseGoal(source, text string, now time.Time) (api.Rollback, error) {
	if text == "" {
		return api.Rollback{}, usagef("say what to go back to with --to: `slipway source show %s` lists the versions", source)
	}
	if strings.Contains(text, "/") {
		of, number, err := parseRolloutName(text)
		if err == nil && of != source {
			err = usagef("%s is not a rollout of the source %s: `slipway promote` takes a version from one source to another", text, source)
		}
		return api.Rollback{Rollout: number}, err
	}
	if number, err := strconv.Atoi(text); err == nil && number > 0 && len(text) < shortCommit {
		return api.Rollback{Rollout: number}, nil
	}
	couldBeCommit := len(text) >= shortCommit && strings.Trim(text, "0123456789abcdef") == ""
	if at, err := parseMoment(text, now); err == nil && !couldBeCommit {
		return api.Rollback{Time: at}, nil
	}
	return api.Rollback{Commit: text}, nil
}

func (a *app) pinCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pin SOURCE --reason TEXT",
		Short: "Hold releases as they are, whatever commits come",
		Long: `Hold releases as they are. Later commits and changed values pass them by, until
'slipway unpin' or the pin's expiry. Drift is still corrected.`,
		Example: `  slipway pin shop --bundle shop-db --reason 'migration runs'
  slipway pin shop --selector kind=store --for 3d --reason sale`,
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeArgs(sourceNames),
	}
	var pin api.NewPin
	durationFlag(cmd, &pin.TTL, "for", 0, "let the pin expire after this long")
	releases, w := a.releasesFlags(cmd), a.startFlags(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		pin.Releases = *releases
		r, err := h.Pin(ctx, args[0], pin)
		if err != nil {
			return err
		}
		return w.wait(ctx, h, r)
	})
	return cmd
}

func (a *app) unpinCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "unpin SOURCE",
		Short: "End pins and rollbacks, and roll out what they kept back",
		Long: `End the pins on some releases, those of rollbacks too. What they kept back goes out
as a rollout, through the gates of the waves that it changes. The command waits
for that as deploy does. It asks first if that would deploy again what was rolled back.`,
		Example: `  slipway unpin shop
  slipway unpin shop --cluster eu-1 --bundle shop-web`,
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeArgs(sourceNames),
	}
	releases, w := a.releasesFlags(cmd), a.startFlags(cmd)
	yes := yesFlag(cmd, "deploying again what was rolled back")
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		unpinned, err := sendAgreed(ctx, a, *yes, func(agreed bool) (api.Unpinned, error) {
			return h.Unpin(ctx, args[0], api.Unpin{Releases: *releases, Agreed: agreed})
		})
		if err != nil {
			return err
		}
		said := fmt.Sprintf("Unpinned %s.", args[0])
		if len(unpinned.Rollouts) == 0 {
			return a.report(w.output, unpinned, said+" No rollout has started.")
		}
		a.sayf("%s", said)
		r, err := h.Rollout(ctx, args[0], unpinned.Rollouts[0].Number, false)
		if err != nil {
			return err
		}
		return w.wait(ctx, h, r)
	})
	return cmd
}

// releasesFlags is for a command that acts on some of a source's releases.
func (a *app) releasesFlags(cmd *cobra.Command) *api.Releases {
	var releases api.Releases
	cmd.Flags().StringSliceVar(&releases.Clusters, "cluster", nil, "only on the cluster with this `NAME` (repeatable)")
	cmd.Flags().StringVarP(&releases.Selector, "selector", "l", "", "only on the clusters whose labels now match a `SELECTOR`")
	cmd.Flags().StringSliceVar(&releases.Bundles, "bundle", nil, "only the bundle with this `NAME` (repeatable)")
	variable(cmd, "cluster", "only-cluster")
	variable(cmd, "selector", "only-selector")
	completeFlag(cmd, "cluster", a.complete(clusterNames))
	return &releases
}
