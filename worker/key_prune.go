package worker

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/worker/internal/identity"
)

func (o *options) keyPruneCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "prune",
		Short: "Drop the old keys from the data folder, after a rotation",
		Long: "Drop the keys that a rotation has left Unused from hub.key in the data folder. Each backup holds\n" +
			"the keys that it needs. With --key-file or --database none does, so edit the file yourself.",
		Example: "  slipway-worker key prune",
		Args:    cobra.NoArgs,
		RunE: o.withStore(func(cmd *cobra.Command, s *store.Store, keys *seal.Keys) error {
			if o.key.file != "" || o.database != "" {
				return errors.New("no key was dropped, as older backups need them and hold no copy: save the keys that `key list` calls Unused, and delete their lines yourself")
			}
			needed, err := s.KeyIDs(cmd.Context())
			if err != nil {
				return err
			}
			// A key after one that is needed is waiting for its rotation.
			held := keys.IDs()
			firstNeeded := slices.IndexFunc(held, func(id string) bool { return slices.Contains(needed, id) })
			if firstNeeded < 1 {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), "There is no old key to drop.")
				return err
			}
			old := held[:firstNeeded]
			if err := identity.DropKeys(o.keyFile(), old); err != nil {
				return fmt.Errorf("drop the old keys: %w", err)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Dropped %s from %s.\n", strings.Join(old, ", "), o.keyFile())
			return err
		}),
	}
}
