package starter

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/applyfile"
	"github.com/slipway-cd/slipway/starter/internal/client"
	"github.com/slipway-cd/slipway/starter/internal/view"
)

func (a *app) providerCommand() *cobra.Command {
	cmd := group("provider", "Let people and CI jobs sign in through OpenID Connect",
		a.changing(a.providerSetCommand()), a.providerListCommand(), a.changing(a.providerRemoveCommand()))
	cmd.Example = `  slipway provider set github -f github.yaml
  slipway provider list`
	return cmd
}

func (a *app) providerSetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set NAME -f FILE",
		Short: "Add a provider, or replace its settings and rules",
		Long: `Add a provider, or replace its settings and rules. New rules hold at once, also
for those who are signed in. The client's secret is kept if it is not given
again. Another issuer, client or audience ends the provider's sessions.`,
		Example: `  slipway provider set corp -f corp.yaml --client-secret-file secret.txt
  slipway provider set github -f github.yaml`,
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeArgs(providerNames),
	}
	file := cmd.Flags().StringP("file", "f", "", "the `FILE` with the issuer and the rules, or - for stdin")
	variable(cmd, "file", "provider-file")
	secretFile := cmd.Flags().String("client-secret-file", "", "the `FILE` with the client's secret, or - for stdin")
	out := outputFlag(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		if *file == "" {
			return usagef("give the provider's file with -f")
		}
		data, err := a.readFile(*file)
		if err != nil {
			return usagef("%s: %s", *file, reason(err))
		}
		provider, problems := applyfile.ParseProvider(applyfile.File{Name: *file, Data: data})
		if err := a.printProblems(problems); err != nil {
			return err
		}
		if *secretFile != "" {
			if provider.People == nil {
				return usagef("only a provider for people has a client's secret: leave --client-secret-file out")
			}
			if provider.People.ClientSecret, err = a.readClientSecret(*secretFile); err != nil {
				return err
			}
		}
		set, err := h.SetProvider(ctx, args[0], provider)
		if err != nil {
			return err
		}
		return a.report(out, set, view.Providers(a.out.Look, []api.Provider{set}))
	})
	return cmd
}

func (a *app) readClientSecret(file string) (string, error) {
	data, err := a.readFile(file)
	if err != nil {
		// The name is not repeated: it may be the secret, given by mistake.
		return "", usagef("--client-secret-file: %s", reason(err))
	}
	secret := strings.TrimSpace(string(data))
	if secret == "" {
		return "", usagef("--client-secret-file: the file is empty")
	}
	return secret, nil
}

func (a *app) providerListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "list",
		Short:             "List the providers with their rules, without their secrets",
		Example:           "  slipway provider list",
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	out := outputFlag(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, _ []string) error {
		providers, err := h.Providers(ctx)
		switch {
		case err != nil:
			return err
		case len(providers) == 0 && !out.json():
			a.sayf("The hub has no provider, so only tokens work.")
			return nil
		}
		return a.report(out, providers, view.Providers(a.out.Look, providers))
	})
	return cmd
}

func (a *app) providerRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "remove NAME",
		Short:             "Remove a provider, and end its sessions at once",
		Example:           "  slipway provider remove corp",
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeArgs(providerNames),
		RunE: a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
			return a.confirm(h.RemoveProvider(ctx, args[0]), "Removed", "provider", args[0])
		}),
	}
}

func providerNames(ctx context.Context, h *client.Client, _ []string) ([]string, error) {
	providers, err := h.Providers(ctx)
	return namesOf(providers, func(p api.Provider) string { return p.Name }), err
}
