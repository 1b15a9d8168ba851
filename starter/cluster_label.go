package starter

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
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
rollout, through the gate of the cluster's wave. If that would remove releases,
they are listed and you are asked first. With no terminal and no --yes, nothing
changes and the exit code is 3.`,
		Example: `  slipway cluster label eu-1 ring=canary
  slipway cluster label eu-1 env=staging ring- --yes`,
		Args:              arguments(2, math.MaxInt),
		ValidArgsFunction: a.completeArgs(clusterNames),
	}
	yes := cmd.Flags().BoolP("yes", "y", false, "agree to the removals without being asked")
	out := outputFlag(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		relabel, err := parseRelabel(args[1:])
		if err != nil {
			return err
		}
		// The hub asks again if a rollout has added to the removals meanwhile.
		for {
			result, err := h.LabelCluster(ctx, args[0], relabel)
			if err != nil {
				return err
			}
			if result.Done {
				defer a.sayStarted(result.Rollouts)
				return a.report(out, result, "Labelled cluster "+args[0]+": "+cmp.Or(view.Labels(result.Labels), "no labels"))
			}
			a.sayf("The new labels remove %s from %s:", view.Count(len(result.Removals), "release"), args[0])
			a.log.Print(view.Releases(a.log.Look, result.Removals))
			if !*yes && !a.interactive {
				a.suggest("Nothing was changed. To agree", append(append([]string{"cluster", "label"}, args...), "--yes")...)
				return cmp.Or(a.report(out, result, ""), error(exitApproval))
			}
			if !*yes && !a.ask(ctx, "Change the labels?") {
				a.sayf("Nothing was changed.")
				return cmp.Or(a.report(out, result, ""), error(exitFailed))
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

// ask takes anything but a yes, and Ctrl-C, as a no.
func (a *app) ask(ctx context.Context, question string) bool {
	_, _ = fmt.Fprint(a.log, question+" [y/N] ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(a.stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		a.log.Print("\n")
		return false
	}
}
