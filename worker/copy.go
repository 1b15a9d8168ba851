package worker

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/hub/store"
)

// copyMark, in the data folder, says that the built-in store has been copied. Agents and
// tokens fit both stores, so a worker on the old one would pass for the hub, and its writes be lost.
const copyMark = "copied"

func (o *options) copyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "copy --to URL",
		Short: "Copy a stopped hub from its built-in store to PostgreSQL",
		Long: "Copy all of the built-in store to an empty PostgreSQL database, and verify the copy. Stop the worker first.\n" +
			"A copy that is cut short leaves no rows in the database: run it again. After one that succeeds, no\n" +
			"worker starts on the built-in store, unless you give the copy up with --abandon.",
		Example: "  PGPASSWORD=... slipway-worker copy --to postgres://slipway@db.example.com/slipway",
		Args:    cobra.NoArgs,
		PreRunE: func(*cobra.Command, []string) error {
			if o.database != "" {
				return errors.New("copy reads the built-in store: leave out --database and SLIPWAY_DATABASE, and name the new database with --to")
			}
			return nil
		},
	}
	to := cmd.Flags().String("to", "", "the postgres:// `URL` of an empty database")
	abandon := cmd.Flags().Bool("abandon", false, "go back to the built-in store, and lose what workers have recorded in the copy")
	cmd.MarkFlagsMutuallyExclusive("to", "abandon")
	cmd.RunE = o.withAnyStore(func(cmd *cobra.Command, s *store.Store, keys *seal.Keys) error {
		if *abandon {
			return o.abandonCopy(cmd)
		}
		return o.copyTo(cmd, s, keys, *to)
	})
	return cmd
}

func (o *options) copyTo(cmd *cobra.Command, s *store.Store, keys *seal.Keys, url string) error {
	if err := store.CheckURL(url); err != nil {
		return fmt.Errorf("--to: %w", err)
	}
	// What a running worker wrote after the copy would be lost.
	data, unlock, err := lockData(o.data)
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := s.Fit(cmd.Context(), keys); err != nil {
		return err
	}
	rows, err := s.Transfer(cmd.Context(), url)
	if err != nil {
		return fmt.Errorf("copy the hub to %s: %w", store.Describe(url), err)
	}
	if err := cmp.Or(os.WriteFile(filepath.Join(data, copyMark), nil, 0o600), flush(data)); err != nil {
		return fmt.Errorf("the copy is whole, but nothing keeps a worker from starting on the built-in store: %w", err)
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "Copied and verified %d rows. Start workers at the hub's address, with the same URL in --database, with --temporal, and with --key-file %s.\n",
		rows, o.keyFile())
	return err
}

func (o *options) abandonCopy(cmd *cobra.Command) error {
	if err := os.RemoveAll(filepath.Join(o.data, copyMark)); err != nil {
		return fmt.Errorf("abandon the copy: %w", err)
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), "A worker can start on the built-in store again. First stop all workers on the copy, and drop its database.")
	return err
}

func (o *options) copied() bool {
	_, err := os.Stat(filepath.Join(o.data, copyMark))
	return err == nil
}

func (o *options) refuseCopied() error {
	if o.database == "" && o.copied() {
		return fmt.Errorf("the hub in %s has been copied to PostgreSQL: give --database, or go back with `slipway-worker copy --abandon`", o.data)
	}
	return nil
}
