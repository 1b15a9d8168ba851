package starter

import (
	"cmp"
	"context"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/starter/internal/client"
	"github.com/slipway-cd/slipway/starter/internal/view"
)

func (a *app) clusterLabelCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "label NAME (KEY=VALUE | KEY-)...",
		Short: "Set and unset a cluster's labels",
		Long: `Set and unset a cluster's labels. What the new labels change goes out as a
rollout, through the gate of the cluster's wave. The releases that it changes are
listed, and you are asked first if any is upgraded or removed. With no terminal
and no --yes, nothing then changes and the exit code is 3.`,
		Example: `  slipway cluster label eu-1 ring=canary
  slipway cluster label eu-1 env=staging ring- --yes`,
		Args:              arguments(2, math.MaxInt),
		ValidArgsFunction: a.completeArgs(clusterNames),
	}
	yes := yesFlag(cmd, "the upgrades and removals")
	out := outputFlag(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		relabel, err := parseRelabel(args[1:])
		if err != nil {
			return err
		}
		// The first request only looks. The hub asks again if a rollout has added to the removals since.
		for relabel.DryRun = true; ; relabel.DryRun = false {
			result, err := h.LabelCluster(ctx, args[0], relabel)
			if err != nil {
				return err
			}
			if result.Done {
				defer a.sayStarted(result.Rollouts)
				return a.report(out, result, "Labelled cluster "+args[0]+": "+cmp.Or(view.Labels(result.Labels), "no labels"))
			}
			a.log.Print(view.Relabelled(a.log.Look, args[0], result))
			harmless := len(result.Removals)+len(result.Upgrades) == 0
			if refusal := a.agree(ctx, *yes || harmless, "Change the labels?"); refusal != nil {
				return cmp.Or(a.report(out, result, ""), refusal)
			}
			relabel.Confirm = result.Removals
		}
	})
	return cmd
}

func parseRelabel(changes []string) (api.Relabel, error) {
	var relabel api.Relabel
	var pairs []string
	for _, change := range changes {
		if key, unset := strings.CutSuffix(change, "-"); unset && key != "" && !strings.Contains(key, "=") {
			relabel.Unset = append(relabel.Unset, key)
		} else {
			pairs = append(pairs, change)
		}
	}
	var err error
	if relabel.Set, err = parseLabels(pairs); err != nil {
		return relabel, err
	}
	for _, key := range relabel.Unset {
		if _, set := relabel.Set[key]; set {
			return relabel, usagef("the label %s is both set and unset: keep one", key)
		}
	}
	return relabel, nil
}
