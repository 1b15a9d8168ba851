package worker

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/worker/internal/background"
	"github.com/slipway-cd/slipway/worker/internal/console"
	"github.com/slipway-cd/slipway/worker/internal/identity"
	"github.com/slipway-cd/slipway/worker/internal/operators"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

func (h *hub) routeOperators(mux *web.Mux, p *planner.Planner, loops *background.Loops) *operators.API {
	routes := &operators.API{Store: h.store, Planner: p, Temporal: h.temporal, Loops: loops, Advertise: h.advertise, CA: h.ca, Link: h.link}
	routes.Route(mux)
	p.Manage = routes.Manage
	return routes
}

func (h *hub) routeConsole(mux *web.Mux) {
	pages := &console.Console{API: mux, Log: h.log}
	if h.options.temporal.Address == "" {
		pages.TemporalUI = h.ui
	}
	pages.Route(mux)
}

// writeAdminConfig returns what the log says of where to find an admin's config.
func (h *hub) writeAdminConfig(ctx context.Context, address string) (string, error) {
	path, err := identity.WriteAdminConfig(ctx, h.store, h.options.data, address, h.ca)
	return cmp.Or(path, "none here: `slipway-worker admin-config` prints one"), err
}

func (o *options) adminCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "admin-config",
		Short: "Print a config for the CLI, with a new admin's token",
		Long: "Print a config for the CLI, with a new token that is an admin's in all workspaces and never\n" +
			"expires. Other tokens stay as they are. Give it the flags or variables of a worker, which may\n" +
			"be running: it needs the store and the key, and takes the hub's address from --advertise.",
		Example: "  (umask 077; slipway-worker admin-config > admin.yaml)",
		Args:    cobra.NoArgs,
		RunE: o.withStore(func(cmd *cobra.Command, s *store.Store, _ *seal.Keys) error {
			return o.printAdminConfig(cmd.Context(), s, cmd.OutOrStdout(), cmd.ErrOrStderr())
		}),
	}
}

func (o *options) printAdminConfig(ctx context.Context, s *store.Store, stdout, stderr io.Writer) error {
	address := o.advertise
	if address == "" {
		bound, err := net.ResolveTCPAddr("tcp", o.listen)
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		_, address = addresses(o.listen, bound)
	}
	ca, err := identity.LoadCA(ctx, s)
	if err != nil {
		return err
	}
	name, secret, err := identity.NewAdmin(ctx, s)
	if err != nil {
		return err
	}
	text, err := yaml.Marshal(api.Config{Address: address, CA: ca.PEM(), Token: secret})
	if err != nil {
		return err
	}
	if _, err := stdout.Write(text); err != nil {
		return err
	}
	fmt.Fprintf(stderr, "Created the token %s, which never expires. To end it: slipway token revoke %[1]s\n", name)
	return nil
}
