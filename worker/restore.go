package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/worker/internal/embedded"
	"github.com/slipway-cd/slipway/worker/internal/identity"
)

// A restore uses these names in the data folder.
const (
	// restoreDraft holds the backup while it is read and checked.
	restoreDraft = "restore.partial"
	// restoreMark exists while the folder may hold some of the old hub's files, and some of the backup's.
	restoreMark = "restore.unfinished"
)

func (o *options) restoreCommand() *cobra.Command {
	var replace bool
	cmd := &cobra.Command{
		Use:   "restore DIR|-",
		Short: "Put a backup in the data folder, while no hub runs there",
		Long: "Put a backup in the data folder: its folder, or with - its tar from stdin. Nothing changes unless\n" +
			"the backup is whole and the key opens it. The worker must be stopped, or run with --maintenance.",
		Example: "  slipway-worker restore /mnt/backups/slipway-2026-03-01\n" +
			"  kubectl exec -i deployment/slipway -- slipway-worker restore --replace - < slipway.tar",
		Args: cobra.ExactArgs(1),
		RunE: o.runE(func(cmd *cobra.Command, args []string) error {
			if err := o.restore(cmd.Context(), args[0], cmd.InOrStdin(), replace); err != nil {
				return fmt.Errorf("the backup was not restored: %w", err)
			}
			next := "Start the worker."
			if o.temporal.Address != "" {
				next = "Terminate the workflows that Temporal still runs, as they are newer than the store. Then start the worker."
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "Restored to %s. %s\n", o.data, next)
			return err
		}),
	}
	cmd.Flags().BoolVar(&replace, "replace", false, "delete the hub that the data folder holds")
	return cmd
}

func (o *options) restore(ctx context.Context, from string, stdin io.Reader, replace bool) error {
	if o.database != "" {
		return errors.New("the store is in PostgreSQL: restore it with pg_restore")
	}
	data, unlock, err := lockData(o.data)
	if err != nil {
		return fmt.Errorf("%w; in a container, run the worker with --maintenance", err)
	}
	defer unlock()
	for _, name := range []string{storeFile, identity.KeyFile} {
		if _, err := os.Stat(filepath.Join(data, name)); err == nil && !replace {
			return fmt.Errorf("%s holds a hub's %s: give --replace to lose all that is not in the backup", data, name)
		}
	}

	draft := filepath.Join(data, restoreDraft)
	if err := cmp.Or(os.RemoveAll(draft), os.Mkdir(draft, 0o700)); err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	if err := readBackup(ctx, from, stdin, draft); err != nil {
		return err
	}
	if err := o.checkBackup(ctx, draft); err != nil {
		return err
	}
	// A key that is kept apart stays so.
	if o.key.file != "" {
		if err := os.RemoveAll(filepath.Join(draft, identity.KeyFile)); err != nil {
			return err
		}
	}
	return swapIn(draft, data)
}

// checkBackup tries the backup's store with the key that a worker would use once it is in place.
func (o *options) checkBackup(ctx context.Context, draft string) error {
	path := filepath.Join(draft, storeFile)
	if _, err := os.Stat(path); err != nil {
		return fmt.Errorf("it holds no %s: give what `slipway-worker backup` wrote, and give kubectl or docker -i", storeFile)
	}
	keys, err := identity.ReadKeys(cmp.Or(o.key.file, filepath.Join(draft, identity.KeyFile)))
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("it holds no key, as it was made with --key-file: give this command and the worker that file")
	}
	if err != nil {
		return err
	}
	return store.CheckCopy(ctx, path, keys)
}

// swapIn replaces the hub in data with the one in draft. If it is cut short, the mark stays.
func swapIn(draft, data string) error {
	mark := filepath.Join(data, restoreMark)
	if err := cmp.Or(os.WriteFile(mark, nil, 0o600), flush(data)); err != nil {
		return err
	}
	// SQLite would apply its log to the wrong store, and Temporal go on with rollouts that the store does not know.
	temporal := embedded.DatabaseFile
	for _, name := range []string{storeFile + "-wal", storeFile + "-shm", temporal, temporal + "-wal", temporal + "-shm", copyMark} {
		if err := os.Remove(filepath.Join(data, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, name := range []string{storeFile, identity.KeyFile, api.ConfigFile} {
		if err := os.Rename(filepath.Join(draft, name), filepath.Join(data, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := flush(data); err != nil {
		return err
	}
	return cmp.Or(os.Remove(mark), flush(data))
}

func refuseHalfRestored(data string) error {
	if _, err := os.Stat(filepath.Join(data, restoreMark)); err == nil {
		return fmt.Errorf("a restore to %s was cut short: run `slipway-worker restore --replace` again", data)
	}
	return nil
}
