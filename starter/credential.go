package starter

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/starter/internal/client"
	"github.com/slipway-cd/slipway/starter/internal/view"
)

func (a *app) credentialCommand() *cobra.Command {
	cmd := group("credential", "Store the secrets for Git, registries, SOPS and webhooks",
		a.changing(a.credentialSetCommand()), a.credentialListCommand(), a.changing(a.credentialRemoveCommand()))
	cmd.Example = `  slipway credential set sops --age-keys-file keys.txt
  slipway credential list`
	return cmd
}

func (a *app) credentialListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "list",
		Short:             "List the credentials, without their secrets",
		Example:           "  slipway credential list",
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	out := outputFlag(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, _ []string) error {
		credentials, err := h.Credentials(ctx)
		switch {
		case err != nil:
			return err
		case len(credentials) == 0 && !out.json():
			a.sayf("Workspace %s has no credentials.", a.workspace)
			return nil
		}
		return a.report(out, credentials, view.Credentials(a.out.Look, credentials))
	})
	return cmd
}

func (a *app) credentialRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "remove NAME",
		Short:             "Remove a credential",
		Example:           "  slipway credential remove github",
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeArgs(credentialNames),
		RunE: a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
			return a.confirm(h.RemoveCredential(ctx, args[0]), "Removed", "credential", args[0])
		}),
	}
}
