package starter

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/starter/internal/client"
	"github.com/slipway-cd/slipway/starter/internal/view"
)

func (a *app) rolloutApproveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "approve SOURCE/NUMBER",
		Short: "Open the gate that a rollout waits at",
		Long: `Open the gate that a rollout waits at, and record who did so and when. It takes
a rollout's full name, so that it cannot approve a newer one by mistake. With
--gate it opens that gate or none, so that a command which is run twice cannot
open the next. "rollout show" names the gate. A wave that names its approvers
waits until enough of them have approved.

For a hotfix, --override skips windows or soaks for the rest of this rollout.
It needs a --reason.`,
		Example: `  slipway rollout approve shop/7 --gate wave-production
  slipway rollout approve shop/8 --override window,soak --reason 'INC-2041'`,
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeArgs(rolloutNames),
	}
	known := []string{string(api.OverrideWindow), string(api.OverrideSoak)}
	overrides := cmd.Flags().StringSlice("override", nil, "the `WAITS` to skip: "+strings.Join(known, ", "))
	completeFlag(cmd, "override", cobra.FixedCompletions(known, cobra.ShellCompDirectiveNoFileComp))
	gate := cmd.Flags().String("gate", "", "open only the gate with this `ID`")
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		source, number, err := parseRolloutName(args[0])
		switch {
		case err != nil:
			return err
		case number == 0:
			return usagef("name the one rollout to approve, like %s/7; `slipway rollout list %[1]s` has the numbers", source)
		case len(*overrides) > 0 && strings.TrimSpace(a.reason) == "":
			return usagef("--override needs a --reason, which is recorded with it")
		}
		approve := api.Approve{GateID: *gate}
		for _, override := range *overrides {
			if !slices.Contains(known, override) {
				return usagef("--override %q is unknown: use %s", override, strings.Join(known, " or "))
			}
			approve.Override = append(approve.Override, api.Override(override))
		}
		if approve.GateID == "" {
			// The request names its gate, so that no repetition of it on the way can open another.
			r, err := h.Rollout(ctx, source, number, false)
			if err != nil {
				return err
			}
			approve.GateID = r.GateID
		}
		left, err := h.Approve(ctx, source, number, approve)
		if err != nil {
			return err
		}
		if left.Missing > 0 {
			err = a.report(&a.confirmation, confirmed{"recorded", "rollout", args[0]},
				fmt.Sprintf("Recorded for rollout %s, which still waits: %s.", args[0], view.Quorum(&left)))
		} else {
			err = a.confirm(nil, "Approved", "rollout", args[0])
		}
		if err != nil {
			return err
		}
		a.suggest("Watch it with", "rollout", "watch", args[0])
		return nil
	})
	return cmd
}

// suggestApproval shows the command that opens the gate at which a rollout waits.
func (a *app) suggestApproval(purpose string, r api.Rollout) {
	words := []string{"rollout", "approve", r.Name()}
	if r.GateID != "" {
		words = append(words, "--gate", r.GateID)
	}
	a.suggest(purpose, words...)
}
