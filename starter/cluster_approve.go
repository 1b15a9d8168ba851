package starter

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/base/program"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/starter/internal/client"
	"github.com/slipway-cd/slipway/starter/internal/view"
)

func (a *app) clusterApproveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "approve (NAME... | --all | --selector SELECTOR)",
		Short: "Admit machines that claim clusters with an enrolment token",
		Long: `Admit machines that claim clusters with an enrolment token. A machine that gives
the name of a cluster which the hub has already gets nothing until it is approved.
It then has that cluster's labels and values, and not the token's.

A cluster that several machines claim, or that has had an agent before, needs
--claim, with the code from the log of the right machine's agent. With --all and
--selector such clusters are listed and left waiting, and the exit code is 3.`,
		Example: `  slipway cluster approve eu-1 eu-2
  slipway cluster approve --selector region=eu
  slipway cluster approve eu-3 --claim 4kq7mz2xhd`,
		Args:              arguments(0, math.MaxInt),
		ValidArgsFunction: a.complete(claimedNames),
	}
	var admit api.Admit
	cmd.Flags().BoolVar(&admit.All, "all", false, "approve every claim in the workspace")
	cmd.Flags().StringVarP(&admit.Selector, "selector", "l", "", "approve the claims to clusters whose labels match a `SELECTOR`")
	cmd.Flags().StringVar(&admit.Claim, "claim", "", "the `CODE` of the claim to approve")
	variable(cmd, "all", "approve-all")
	variable(cmd, "selector", "approve-selector")
	program.Alternatives(cmd, "all", "selector")
	out := outputFlag(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		if admit.Selector != "" {
			// The hub would take a blank one for all.
			if _, err := parseSelector(admit.Selector); err != nil {
				return err
			}
		}
		admit.Clusters = args
		admitted, err := h.ApproveClaims(ctx, admit)
		if err != nil {
			return err
		}
		text := "Approved no clusters."
		if n := len(admitted.Approved); n > 0 {
			text = "Approved " + view.Count(n, "cluster") + ":\n" + view.Claims(a.out.Look, time.Now(), admitted.Approved)
		}
		if err := a.report(out, admitted, text); err != nil || len(admitted.Held) == 0 {
			return err
		}
		a.sayf("These still wait, as several machines claim the cluster, or it has had an agent before:")
		a.log.Print(view.Claims(a.log.Look, time.Now(), admitted.Held))
		a.suggest("Find the code in the log of the right machine's agent, and run", "cluster", "approve", admitted.Held[0].Cluster, "--claim", "CODE")
		return exitApproval
	})
	return cmd
}

func (a *app) clusterDenyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "deny NAME",
		Short: "Turn down the machines that claim a cluster",
		Long: `Turn down the machines that claim a cluster. Their agents exit, and are refused
when they restart. To keep out whoever holds the enrolment token, revoke that.`,
		Example: `  slipway cluster deny eu-1
  slipway cluster deny eu-3 --claim 4kq7mz2xhd`,
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeArgs(claimedNames),
	}
	code := cmd.Flags().String("claim", "", "the `CODE` of the only claim to turn down")
	out := outputFlag(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		denied, err := h.DenyClaims(ctx, args[0], api.Deny{Claim: *code})
		if err != nil {
			return err
		}
		return a.report(out, denied, "Denied "+view.Count(len(denied), "claim")+":\n"+view.Claims(a.out.Look, time.Now(), denied))
	})
	return cmd
}

// claimedNames gives the clusters that have a claim, and are not in args yet.
func claimedNames(ctx context.Context, h *client.Client, args []string) ([]string, error) {
	clusters, err := h.Clusters(ctx, "")
	clusters = slices.DeleteFunc(clusters, func(c api.Cluster) bool { return len(c.Claims) == 0 || slices.Contains(args, c.Name) })
	return namesOf(clusters, func(c api.Cluster) string { return c.Name }), err
}
