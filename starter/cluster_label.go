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
		Use:   "label (NAME | --selector SELECTOR) (KEY=VALUE | KEY-)...",
		Short: "Set and unset clusters' labels",
		Long: `Set and unset clusters' labels. What the new labels change goes out as one
rollout, through the gates of the clusters' waves. The releases that it changes are
listed, and you are asked first if any is upgraded or removed. With no terminal
and no --yes, nothing then changes and the exit code is 3.`,
		Example: `  slipway cluster label eu-1 ring=canary
  slipway cluster label eu-1 env=staging ring- --yes
  slipway cluster label --selector region=eu tier=gold`,
		Args:              arguments(1, math.MaxInt),
		ValidArgsFunction: a.completeArgs(clusterNames),
	}
	yes := yesFlag(cmd, "the upgrades and removals")
	selector, out := clusterSelectorFlag(cmd), outputFlag(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		var name string
		if *selector == "" {
			name, args = args[0], args[1:]
		}
		if len(args) == 0 {
			return usagef("an argument is missing: %s", cmd.UseLine())
		}
		relabel, err := parseRelabel(args)
		if err != nil {
			return err
		}
		relabel.Selector = *selector
		// The first request only looks. The hub asks again if a rollout has added to the removals since.
		for relabel.DryRun = true; ; relabel.DryRun = false {
			result, err := h.LabelClusters(ctx, name, relabel)
			if err != nil {
				return err
			}
			if result.Done {
				defer a.sayStarted(result.Rollouts)
				return a.report(out, result, labelled(name, result))
			}
			a.log.Print(view.Relabelled(a.log.Look, cmp.Or(name, "these clusters"), result))
			harmless := len(result.Removals)+len(result.Upgrades) == 0
			if refusal := a.agree(ctx, *yes || harmless, "Change the labels?"); refusal != nil {
				return cmp.Or(a.report(out, result, ""), refusal)
			}
			relabel.Confirm = result.Removals
		}
	})
	return cmd
}

func labelled(name string, result api.Relabelled) string {
	if name == "" {
		return "Labelled " + clustersNamed(result.Clusters) + "."
	}
	return "Labelled cluster " + name + ": " + cmp.Or(view.Labels(result.Labels), "no labels")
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
