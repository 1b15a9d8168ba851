package starter

import (
	"context"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/starter/internal/client"
)

// deletable has each kind by what people call it, in lower case.
var deletable = map[string]api.ObjectKind{
	"group": api.KindGroup, "clustergroup": api.KindGroup, "schedule": api.KindSchedule, "secret": api.KindSecret, "configmap": api.KindConfigMap,
	"policy": api.KindPolicy, "fleetpolicy": api.KindFleetPolicy, "gitreporestriction": api.KindRestriction,
}

func (a *app) deleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete (group | schedule | policy | secret | configmap) NAME...",
		Short: "Remove groups, Schedules, policies, Secrets and ConfigMaps from the hub",
		Long: `Remove objects that were applied to the hub, all or none. One that a source or a
Schedule names, or that a bundle reads, is refused, so no release changes. The
clusters of a deleted Schedule are open from then on, and catch up. Fleet's
policies are of the kinds fleetpolicy and gitreporestriction.`,
		Example: `  slipway delete group stores
  slipway delete secret registry --reason rotated`,
		Args: arguments(2, math.MaxInt),
		ValidArgsFunction: a.completeArgs(func(context.Context, *client.Client, []string) ([]string, error) {
			return []string{"configmap", "group", "policy", "schedule", "secret"}, nil
		}),
	}
	dryRun := cmd.Flags().Bool("dry-run", false, "check everything, and change nothing")
	out := outputFlag(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		word := strings.TrimSuffix(strings.ToLower(args[0]), "s")
		kind, known := deletable[word]
		switch {
		case word == "source", word == "cluster", word == "credential":
			return usagef("a %s is removed with `slipway %[1]s remove %s`", word, args[1])
		case !known:
			return usagef("%q is no kind that can be deleted: %s", args[0], cmd.UseLine())
		}
		request := api.Delete{DryRun: *dryRun}
		for _, name := range args[1:] {
			request.Objects = append(request.Objects, api.ObjectRef{Kind: kind, Name: name})
		}
		deleted, err := h.Delete(ctx, request)
		if err != nil {
			return err
		}
		verb := "Deleted"
		if *dryRun {
			verb = "Would delete"
		}
		return a.report(out, deleted, verb+" "+string(kind)+" "+strings.Join(namesOf(deleted, func(o api.ObjectRef) string { return o.Name }), ", ")+".")
	})
	return cmd
}
