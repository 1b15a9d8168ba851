package starter

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/starter/internal/client"
	"github.com/slipway-cd/slipway/starter/internal/view"
)

func (a *app) deployCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "deploy (DIR | URL) (--all | --selector S | --cluster NAME...)",
		Short: "Roll a folder or a Git repository out to clusters",
		Long: `Set a source to exactly these arguments, roll it out, and wait for the end. A
folder is uploaded as it is; a URL is fetched by the hub.

If that would drop a gate, a receiver, an image or an account, or point the
source at another repository or folder, the losses are listed and you are asked.
With no terminal and no --yes, nothing changes and the exit code is 3.

Ctrl-C and --timeout end only the wait. If the rollout needs approval, the exit
code is 3. A cluster that is offline catches up when it is back, and fails the
command only with --require-all.`,
		Example: `  slipway deploy ./shop --cluster dev
  slipway deploy ./shop --all --image web=registry.example.com/web:1.4.0
  slipway deploy https://github.com/acme/shop --ref v1.4.0 --selector env=prod
  slipway deploy git@github.com:acme/platform.git --path 'apps/*' --all \
    --follow --rollout rollout.yaml`,
		Args:              arguments(1, 1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
	}
	spec := a.specFlags(cmd)
	replace := cmd.Flags().Bool("replace", false, "change the source even if it follows its repository")
	yes := yesFlag(cmd, "losing settings")
	w := a.startFlags(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		src, err := spec.source(ctx, h, args[0])
		if err != nil {
			return err
		}
		r, err := sendAgreed(ctx, a, *yes, func(agreed bool) (api.Rollout, error) {
			return h.Deploy(ctx, src.Name, api.Deploy{Spec: src.Spec, Replace: *replace, Named: spec.name != "", Agreed: agreed})
		})
		if err != nil {
			return err
		}
		w.epilogue = func(r api.Rollout) string {
			// The rollout has succeeded, whether or not its warnings can be read.
			status, _ := h.BriefStatus(ctx, client.Filter{Source: r.Source})
			return view.Warnings(a.out.Look, status.Clusters...)
		}
		return w.wait(ctx, h, r)
	})
	return cmd
}
