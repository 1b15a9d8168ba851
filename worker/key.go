package worker

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/worker/internal/identity"
)

type keyOptions struct {
	file string
	// made says that this process made the key.
	made bool
}

func (k *keyOptions) register(flags *pflag.FlagSet) {
	flags.StringVar(&k.file, "key-file", "", "`file` with the hub's key, from \"slipway-worker key new\" (default hub.key in the data folder, made at the first start)")
}

func (k *keyOptions) check() error {
	if k.file == "" {
		return nil
	}
	_, err := identity.ReadKeys(k.file)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("--key-file %s does not exist: put the hub's key there, or for a new hub make one with `slipway-worker key new`", k.file)
	}
	if err != nil {
		return fmt.Errorf("--key-file: %w", err)
	}
	return nil
}

func (o *options) keyFile() string {
	return cmp.Or(o.key.file, filepath.Join(o.data, identity.KeyFile))
}

// loadKeys reads the hub's keys. Fresh means that the store holds nothing yet,
// so a key may be made, though never in a file that the operator named.
func (o *options) loadKeys(fresh bool) (*seal.Keys, error) {
	path := o.keyFile()
	keys, err := identity.ReadKeys(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return keys, err
	}
	if !fresh || o.key.file != "" {
		return nil, fmt.Errorf("%s is missing, and the store cannot be read without it: restore it from a backup, or name it with --key-file", path)
	}
	o.key.made = true
	return identity.MakeKey(path)
}

func (o *options) keyCommand() *cobra.Command {
	key := &cobra.Command{Use: "key", Short: "Manage the key that seals the store", Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	key.AddCommand(o.keyNewCommand(), o.keyRotateCommand(), o.keyListCommand(), o.keyPruneCommand())
	return key
}

func (o *options) keyNewCommand() *cobra.Command {
	var add bool
	cmd := &cobra.Command{
		Use:   "new",
		Short: "Print a new key, or add one to the key file",
		Long: "Print a new key, for the file that --key-file names. Nothing is read or changed.\n" +
			"With --append, add it to the hub's key file, which must exist, and print only its ID.",
		Example: "  (umask 077; slipway-worker key new > hub.key)\n  slipway-worker key new --append",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if add {
				return o.runE(o.appendKey)(cmd, args)
			}
			_, err := fmt.Fprint(cmd.OutOrStdout(), seal.NewKey())
			return err
		},
	}
	cmd.Flags().BoolVar(&add, "append", false, "add the key to the key file, and do not print it")
	return cmd
}

func (o *options) appendKey(cmd *cobra.Command, _ []string) error {
	id, err := identity.AppendKey(o.keyFile())
	if err != nil {
		return fmt.Errorf("no key was added: %w: --data or --key-file must name the hub's key where it can be written", err)
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "Added key %s to %s. Back it up, and run `slipway-worker key rotate`.\n", id, o.keyFile())
	return err
}
