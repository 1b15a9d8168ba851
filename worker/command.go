package worker

import (
	"cmp"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/worker/internal/identity"
)

// runE checks the worker's flags for a command, and gives it a context that a signal ends.
func (o *options) runE(run func(*cobra.Command, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := o.complete(); err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		cmd.SetContext(ctx)
		return run(cmd, args)
	}
}

type storeCommand func(*cobra.Command, *store.Store, *seal.Keys) error

// withStore is runE for a command that works on the store of a hub that has run.
func (o *options) withStore(run storeCommand) func(*cobra.Command, []string) error {
	return o.withAnyStore(func(cmd *cobra.Command, s *store.Store, keys *seal.Keys) error {
		if err := o.refuseCopied(); err != nil {
			return err
		}
		return run(cmd, s, keys)
	})
}

// withAnyStore also opens a built-in store that has been copied.
func (o *options) withAnyStore(run storeCommand) func(*cobra.Command, []string) error {
	return o.runE(func(cmd *cobra.Command, _ []string) error {
		// Opening a store that is not there would make one.
		if exists, err := store.Exists(cmd.Context(), o.storeLocation()); err != nil || !exists {
			return cmp.Or(err, fmt.Errorf("%s: %w: give this command the hub's --data or --database", store.Describe(o.storeLocation()), identity.ErrUnused))
		}
		// Migrating it would end the workers that run on it.
		if err := store.CheckCurrent(cmd.Context(), o.storeLocation()); err != nil {
			return err
		}
		s, keys, err := o.openStore(cmd.Context())
		if err != nil {
			return err
		}
		defer s.Close()
		return run(cmd, s, keys)
	})
}

// outputFlag gives a command that reports its --output, and returns whether that asks for JSON.
func outputFlag(cmd *cobra.Command) (wantsJSON func() bool) {
	formats := []string{"text", "json"}
	format := cmd.Flags().StringP("output", "o", formats[0], "text or json")
	// The flag exists.
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if !slices.Contains(formats, *format) {
			return fmt.Errorf("--output %q is unknown: use text or json", *format)
		}
		return nil
	}
	return func() bool { return *format == "json" }
}
