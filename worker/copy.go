package worker

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/hub/store"
)

func (o *options) copyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "copy --to URL",
		Short: "Copy a stopped hub from its built-in store to PostgreSQL",
		Long: "Copy all of the built-in store to an empty PostgreSQL database, and verify the copy. Stop the worker first.\n" +
			"The data folder is left as it is. A copy that is cut short leaves the database empty: run it again.",
		Example: "  PGPASSWORD=... slipway-worker copy --to postgres://slipway@db.example.com/slipway",
		Args:    cobra.NoArgs,
	}
	to := cmd.Flags().String("to", "", "the postgres:// `URL` of an empty database")
	cmd.RunE = o.withStore(func(cmd *cobra.Command, s *store.Store, keys *seal.Keys) error {
		if o.database != "" {
			return errors.New("copy reads the built-in store: leave out --database and SLIPWAY_DATABASE, and name the new database with --to")
		}
		if err := store.CheckURL(*to); err != nil {
			return fmt.Errorf("--to: %w", err)
		}
		// What a running worker wrote after the copy would be lost.
		_, unlock, err := lockData(o.data)
		if err != nil {
			return err
		}
		defer unlock()
		if _, err := s.Fit(cmd.Context(), keys); err != nil {
			return err
		}
		rows, err := s.Transfer(cmd.Context(), *to)
		if err != nil {
			return fmt.Errorf("copy the hub to %s: %w", store.Describe(*to), err)
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Copied and verified %d rows. Start workers at the hub's address, with --database %s, --temporal and --key-file %s.\n",
			rows, store.Describe(*to), o.keyFile())
		return err
	})
	return cmd
}
