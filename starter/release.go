package starter

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/words"
	"github.com/slipway-cd/slipway/starter/internal/client"
	"github.com/slipway-cd/slipway/starter/internal/view"
)

func (a *app) releaseCommand() *cobra.Command {
	cmd := group("release", "Read a Helm release in its cluster, with secrets masked",
		a.releasePartCommand(api.GetValues, words.Values, &cobra.Command{
			Use:   "values CLUSTER BUNDLE",
			Short: "Print the values of the deployed revision",
			Long: `Print the values of the deployed revision as YAML, with valuesFrom merged in and
without the chart's defaults. Secrets are masked. The cluster must be online.`,
			Example: "  slipway release values eu-1 shop-web",
		}),
		a.releasePartCommand(api.GetManifest, words.Manifest, &cobra.Command{
			Use:   "manifest CLUSTER BUNDLE",
			Short: "Print the objects of the deployed revision",
			Long: `Print the objects of the deployed revision as YAML, without its hooks. Secrets, and
what the chart made from them, are masked. The cluster must be online.`,
			Example: "  slipway release manifest eu-1 shop-web",
		}),
		a.releasePartCommand(api.GetHistory, a.historyText, &cobra.Command{
			Use:   "history CLUSTER BUNDLE",
			Short: "List the Helm revisions that the cluster keeps",
			Long: `List the Helm revisions that the cluster keeps, each with its commit, chart and
images. It keeps two, unless helm.maxHistory says otherwise. The cluster must be online.`,
			Example: "  slipway release history eu-1 shop-web",
		}),
	)
	cmd.Example = `  slipway release values eu-1 shop-web
  slipway release history eu-1 shop-web`
	return cmd
}

func (a *app) historyText(detail api.ReleaseDetail) (string, error) {
	return view.History(a.out.Look, time.Now(), detail.History), nil
}

func (a *app) releasePartCommand(route api.Route, show func(api.ReleaseDetail) (string, error), cmd *cobra.Command) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = arguments(2, 2), a.completeArgs(clusterNames, bundleNames)
	source, out := a.sourceFlag(cmd, "the bundle's `SOURCE`, if several have one of that name"), outputFlag(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		detail, err := h.Release(ctx, route, args[0], args[1], *source)
		if err != nil {
			return err
		}
		if out.json() {
			return a.printJSON(detail)
		}
		text, err := show(detail)
		if err != nil {
			return err
		}
		if detail.Note != "" {
			a.sayf("%s", detail.Note)
		}
		a.out.Print(text)
		return nil
	})
	return cmd
}

// sourceFlag narrows a command to one source.
func (a *app) sourceFlag(cmd *cobra.Command, usage string) *string {
	source := cmd.Flags().String("source", "", usage)
	completeFlag(cmd, "source", a.complete(sourceNames))
	return source
}
