package worker

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/hub/store"
)

// keyPatience outlasts keyHold, and the time that Kubernetes takes to update a mounted Secret.
const keyPatience = 3 * time.Minute

func (o *options) keyRotateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rotate",
		Short: "Seal the store with the last key of the key file",
		Long: "Seal the store with the last key of the key file, while the workers run. It waits until\n" +
			"every worker has that key, switches them all at once, and seals what is stored again.\n" +
			"If it is cut short, run it again. Give it the worker's flags or variables.",
		Example: "  slipway-worker key new --append --key-file hub.key   # Every worker's file gets the same line.\n  slipway-worker key rotate --key-file hub.key",
		Args:    cobra.NoArgs,
		RunE: o.withStore(func(cmd *cobra.Command, s *store.Store, keys *seal.Keys) error {
			ids := keys.IDs()
			if len(ids) == 1 {
				return fmt.Errorf("%s holds only one key: add the new one with `slipway-worker key new --append`", o.keyFile())
			}
			id, progress := ids[len(ids)-1], cmd.ErrOrStderr()
			if err := useKey(cmd.Context(), s, id, progress); err != nil {
				return err
			}
			fmt.Fprintf(progress, "Key %s is in use.\n", id)
			err := s.Reseal(cmd.Context(), func(column string, values int) { fmt.Fprintf(progress, "Sealed again: %d in %s\n", values, column) })
			if err != nil {
				return fmt.Errorf("%w: keep every key, and run this again", err)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "The store needs only key %s, the last in %s.\nThe others can go, but older backups still need them.\n", id, o.keyFile())
			return err
		}),
	}
}

func useKey(ctx context.Context, s *store.Store, id string, progress io.Writer) error {
	deadline := time.Now().Add(keyPatience)
	for shown := ""; ; {
		without, err := s.UseKey(ctx, id)
		if err != nil || len(without) == 0 {
			return err
		}
		names := strings.Join(without, ", ")
		if time.Now().After(deadline) {
			return fmt.Errorf("nothing was changed, as these workers lack key %s: %s: add it to their key files", id, names)
		}
		if names != shown {
			shown = names
			fmt.Fprintf(progress, "Waiting for these workers to read key %s from their key files: %s\n", id, names)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("nothing was changed: %w", context.Cause(ctx))
		case <-time.After(500 * time.Millisecond):
		}
	}
}

// keyState is a line of `key list`.
type keyState struct {
	ID    string `json:"id"`
	State string `json:"state"`
	// Without names the running workers that lack the key.
	Without []string `json:"workersWithout,omitempty"`
}

func (o *options) keyListCommand() *cobra.Command {
	var wantsJSON func() bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "Say which keys the store needs",
		Long: "List the keys of the key file by ID, in its order. InUse seals what is written, Needed still seals\n" +
			"some of the store, and Unused can go. A key that the store needs and the file lacks is Missing.",
		Example: "  slipway-worker key list -o json",
		Args:    cobra.NoArgs,
		RunE: o.withStore(func(cmd *cobra.Command, s *store.Store, keys *seal.Keys) error {
			needed, err := s.KeyIDs(cmd.Context())
			if err != nil {
				return err
			}
			states := keyStates(keys.IDs(), needed)
			for i, key := range states {
				if states[i].Without, err = s.WorkersWithout(cmd.Context(), key.ID); err != nil {
					return err
				}
			}
			if wantsJSON() {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(states)
			}
			table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 3, ' ', 0)
			fmt.Fprintln(table, "KEY\tSTATE\tWORKERS WITHOUT IT")
			for _, key := range states {
				fmt.Fprintf(table, "%s\t%s\t%s\n", key.ID, key.State, strings.Join(key.Without, ", "))
			}
			return table.Flush()
		}),
	}
	wantsJSON = outputFlag(cmd)
	return cmd
}

func keyStates(held, needed []string) (states []keyState) {
	for _, id := range held {
		switch slices.Index(needed, id) {
		case -1:
			states = append(states, keyState{ID: id, State: "Unused"})
		case 0:
			states = append(states, keyState{ID: id, State: "InUse"})
		default:
			states = append(states, keyState{ID: id, State: "Needed"})
		}
	}
	for _, id := range needed {
		if !slices.Contains(held, id) {
			states = append(states, keyState{ID: id, State: "Missing"})
		}
	}
	return states
}
