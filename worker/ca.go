package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/worker/internal/identity"
)

const unseenDependents = "The hub cannot see who has a copy of the old CA: put what `slipway-worker ca show` prints in copies of admin.yaml,\n" +
	"in the configs from admin-config, and in the Git hosts and proxies that trust it. The admin.yaml in the data folder follows by itself."

func (o *options) caCommand() *cobra.Command {
	ca := &cobra.Command{
		Use:   "ca",
		Short: "Rotate the CA by which agents and the CLI know the hub",
		Long:  "Rotate the CA by which agents and the CLI know the hub. These commands take the worker's\nflags, and running workers take up their changes.",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	ca.AddCommand(o.caRotateCommand(), o.caStatusCommand(), o.caRetireCommand(), o.caShowCommand())
	return ca
}

// withCA makes a command that works on the hub's CA.
func (o *options) withCA(cmd *cobra.Command, run func(context.Context, *store.Store, *identity.CA) error) *cobra.Command {
	cmd.Args = cobra.NoArgs
	cmd.RunE = o.withStore(func(cmd *cobra.Command, s *store.Store, _ *seal.Keys) error {
		ca, err := identity.LoadCA(cmd.Context(), s)
		if err != nil {
			return err
		}
		return run(cmd.Context(), s, ca)
	})
	return cmd
}

func (o *options) caRotateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rotate",
		Short: "Make a new CA, and keep the old one working",
		Long: "Make a new CA. Agents save it at their next check-in, and new tokens pin it. Whatever knows\n" +
			"only the old one works until that is retired.",
		Example: "  slipway-worker ca rotate",
	}
	return o.withCA(cmd, func(ctx context.Context, s *store.Store, ca *identity.CA) error {
		if err := identity.RotateCA(ctx, s); err != nil {
			return err
		}
		time.Sleep(identity.Spread) // So that a token made after this command pins the new CA.
		if err := ca.Reload(ctx); err != nil {
			return fmt.Errorf("the CA was rotated, but: %w", err)
		}
		cmd.PrintErrln("Back up the store: agents will not trust a hub that is restored from before now.\n" +
			"See what still needs the old CA with `slipway-worker ca status`, and then end it with `slipway-worker ca retire`.")
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "The hub's CA is now %s.\n", ca.Pin().Short())
		return err
	})
}

func (o *options) caStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "List the agents and tokens that still need an old CA",
		Example: "  slipway-worker ca status\n  slipway-worker ca status -o json",
	}
	wantsJSON := outputFlag(cmd)
	return o.withCA(cmd, func(ctx context.Context, _ *store.Store, ca *identity.CA) error {
		r, err := ca.Rotation(ctx)
		switch out := cmd.OutOrStdout(); {
		case err != nil:
		case wantsJSON():
			err = json.NewEncoder(out).Encode(r)
		case len(r.Old) == 0:
			_, err = fmt.Fprintf(out, "The hub's CA is %s, and there is no old one.\n", r.CA.Short())
		default:
			_, err = fmt.Fprintf(out, "The hub's CA is %s. Agents and tokens that may need an old one: %d.\n", r.CA.Short(), len(r.Dependents))
			err = errors.Join(err, printDependents(out, r.Dependents))
			cmd.PrintErrln(unseenDependents)
		}
		return err
	})
}

func (o *options) caRetireCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "retire",
		Short:   "Delete every CA but the newest",
		Long:    "Delete every CA but the newest. This is refused while an agent or a token still needs one.",
		Example: "  slipway-worker ca retire",
	}
	force := cmd.Flags().Bool("lock-out", false, "retire even so: such an agent then needs a new join token")
	return o.withCA(cmd, func(ctx context.Context, s *store.Store, _ *identity.CA) error {
		r, err := identity.RetireCAs(ctx, s, *force)
		switch out := cmd.OutOrStdout(); {
		case errors.Is(err, identity.ErrDependents):
			return errors.Join(fmt.Errorf("%w: see to what is listed, or give --lock-out", err), printDependents(cmd.ErrOrStderr(), r.Dependents))
		case err != nil:
		case len(r.Old) == 0:
			_, err = fmt.Fprintln(out, "There is no old CA.")
		default:
			_, err = fmt.Fprintf(out, "Retired every CA but %s. Agents and tokens that this may have locked out: %d.\n", r.CA.Short(), len(r.Dependents))
			for _, d := range r.Dependents {
				_, _ = fmt.Fprintf(out, "  %s %s\n", d.Kind, path.Join(d.Workspace, d.Name))
			}
			cmd.PrintErrln(unseenDependents)
		}
		return err
	})
}

func (o *options) caShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "show",
		Short:   "Print the certificates of the CAs in PEM, newest first",
		Example: "  slipway-worker ca show > ca.pem",
	}
	return o.withCA(cmd, func(_ context.Context, _ *store.Store, ca *identity.CA) error {
		_, err := io.WriteString(cmd.OutOrStdout(), ca.PEM())
		return err
	})
}

func printDependents(w io.Writer, dependents []identity.Dependent) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, d := range dependents {
		_, _ = fmt.Fprintf(table, "  %s\t%s\t%s\n", d.Kind, path.Join(d.Workspace, d.Name), d.Remedy) // Flush tells of a failure.
	}
	return table.Flush()
}
