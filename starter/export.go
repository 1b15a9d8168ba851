package starter

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/spec/applyfile"
	"github.com/slipway-cd/slipway/starter/internal/client"
	"github.com/slipway-cd/slipway/starter/internal/screen"
)

func (a *app) exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Print a workspace as YAML that apply takes back",
		Long: `Print a workspace's groups, clusters, Schedules, policies, ConfigMaps and sources as YAML that
apply takes back unchanged. Secrets and credentials are left out, and named on
stderr. Clusters' template values and a chart source's values are printed, so keep
passwords out of those. Pins, and pauses by a command, are not settings.`,
		Example: `  slipway export > default.yaml
  slipway export --workspace stores -o json`,
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	out := outputFlag(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, _ []string) error {
		export, err := h.Export(ctx)
		if err != nil {
			return err
		}
		format := applyfile.YAML
		if out.json() {
			format = applyfile.JSON
		}
		text, err := format(export.Objects)
		if err != nil {
			return err
		}
		if len(export.LeftOut) > 0 {
			a.sayf("Left out, as secret: %s.", screen.Clean(strings.Join(export.LeftOut, ", ")))
		}
		_, err = a.out.Write(text)
		return err
	})
	return cmd
}
