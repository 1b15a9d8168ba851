package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/worker/internal/embedded"
	"github.com/slipway-cd/slipway/worker/internal/identity"
)

func (o *options) backupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup DIR|-",
		Short: "Copy the built-in store to a new folder or a tar, while the worker runs",
		Long: "Copy the built-in store, as of one moment, to a new folder. The command restore\n" +
			"puts it back. The backup holds the key and admin.yaml, unless\n" +
			"the key is kept apart with --key-file. For PostgreSQL, use pg_dump.\n\n" +
			"With -, the files go to stdout as a tar. That needs room for a copy of the store in TMPDIR.",
		Example: "  slipway-worker backup /mnt/backups/slipway-$(date +%F)\n" +
			"  (umask 077; kubectl exec deployment/slipway -- slipway-worker backup - > slipway.tar)",
		Args: cobra.ExactArgs(1),
		RunE: o.runE(func(cmd *cobra.Command, args []string) error {
			var err error
			to, report := args[0], cmd.OutOrStdout()
			if to == "-" {
				to, report = "stdout", cmd.ErrOrStderr()
				err = o.streamBackup(cmd.Context(), cmd.OutOrStdout())
			} else {
				err = o.backUp(cmd.Context(), filepath.Clean(to))
			}
			if err != nil {
				return fmt.Errorf("no backup was made: %w", err)
			}
			advice := "It holds the hub's key and the admin's token: guard it like the data folder."
			if o.key.file != "" {
				advice = "It cannot be restored without the key in " + o.key.file + ": back that up separately."
			}
			_, err = fmt.Fprintf(report, "Backed up to %s. %s\n", to, advice)
			return err
		}),
	}
}

// backUp builds the backup under another name, so that a folder with its name is whole.
func (o *options) backUp(ctx context.Context, dir string) error {
	if _, err := os.Lstat(dir); err == nil {
		return fmt.Errorf("%s exists: name a new folder", dir)
	}
	draft, err := o.draftBackup(ctx, filepath.Dir(dir), "."+filepath.Base(dir)+".partial-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	files, err := os.ReadDir(draft)
	if err != nil {
		return err
	}
	for _, file := range files {
		if err := flush(filepath.Join(draft, file.Name())); err != nil {
			return err
		}
	}
	if err := flush(draft); err != nil {
		return err
	}
	if err := os.Rename(draft, dir); err != nil {
		return err
	}
	return flush(filepath.Dir(dir))
}

// draftBackup puts a backup's files in a new folder, named as by [os.MkdirTemp]. A failure leaves none.
func (o *options) draftBackup(ctx context.Context, parent, prefix string) (string, error) {
	if err := o.refuseCopied(); err != nil {
		return "", err
	}
	if o.database != "" {
		return "", errors.New("the store is in PostgreSQL: back it up with pg_dump, and keep the key file too")
	}
	path := filepath.Join(o.data, storeFile)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("%w: name the worker's data folder with --data", err)
	}
	files, keys, err := o.besideTheStore()
	if err != nil {
		return "", err
	}
	draft, err := os.MkdirTemp(parent, prefix)
	if err != nil {
		return "", err
	}
	for name, content := range files {
		err = cmp.Or(err, os.WriteFile(filepath.Join(draft, name), content, 0o600))
	}
	if err == nil {
		err = store.Copy(ctx, path, filepath.Join(draft, storeFile), keys)
	}
	// Copied over a data folder, these replace what is newer than the backup.
	// SQLite would apply the log to the wrong store, and Temporal go on with rollouts that it does not know.
	for _, name := range []string{storeFile + "-wal", embedded.DatabaseFile} {
		err = cmp.Or(err, os.WriteFile(filepath.Join(draft, name), nil, 0o600))
	}
	if err != nil {
		return "", errors.Join(err, os.RemoveAll(draft))
	}
	return draft, nil
}

// besideTheStore returns a backup's small files by name, and the keys.
func (o *options) besideTheStore() (map[string][]byte, *seal.Keys, error) {
	// SQLite fills this file, and keeps its mode.
	files := map[string][]byte{storeFile: nil}
	keys, err := o.loadKeys(false)
	if err != nil || o.key.file != "" {
		return files, keys, err
	}
	if files[identity.KeyFile], err = os.ReadFile(o.keyFile()); err != nil {
		return nil, nil, err
	}
	config, err := os.ReadFile(filepath.Join(o.data, api.ConfigFile))
	if err == nil {
		files[api.ConfigFile] = config
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	return files, keys, nil
}

func flush(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
