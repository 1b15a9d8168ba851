package starter

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/starter/internal/client"
	"github.com/slipway-cd/slipway/starter/internal/view"
)

// formatConfig prints a token as a file for --config.
const formatConfig = "config"

func (a *app) tokenCommand() *cobra.Command {
	cmd := group("token", "Give people, CI and new clusters access to the hub",
		a.changing(a.tokenCreateCommand()), a.tokenListCommand(), a.changing(a.tokenRotateCommand()), a.changing(a.tokenRevokeCommand()))
	cmd.Example = `  slipway token create ci --role deployer
  slipway token list`
	return cmd
}

func (a *app) tokenListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "list",
		Short:             "List the tokens within your workspaces, without their secrets",
		Example:           "  slipway token list",
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	out := outputFlag(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, _ []string) error {
		tokens, err := h.Tokens(ctx)
		if err != nil {
			return err
		}
		return a.report(out, tokens, view.Tokens(a.out.Look, time.Now(), tokens))
	})
	return cmd
}

func (a *app) tokenRotateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rotate NAME",
		Short: "Give a token a new secret, and print it",
		Long: `Give a token a new secret, print it, and renew the token for as long as it was
created for, but not beyond the end of the token in use. So a token cannot
prolong itself. The old secret works beside the new one until the overlap ends.
If it is the token of the config file in use, that file gets the new secret.`,
		Example: `  slipway token rotate admin
  slipway token rotate ci --overlap 0`,
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeArgs(tokenNames),
	}
	var overlap duration.Duration
	durationFlag(cmd, &overlap, "overlap", 24*time.Hour, "how long the old secret still works; 0 for one that has leaked")
	out := outputFlag(cmd, formatConfig)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		token, err := h.RotateToken(ctx, args[0], api.Rotation{Overlap: overlap})
		if err != nil {
			return err
		}
		if token.OverlapEnds.IsZero() {
			a.sayf("Rotated token %s. The old secret no longer works.", token.Name)
		} else {
			a.sayf("Rotated token %s. The old secret works until %s.", token.Name, localTime(token.OverlapEnds))
		}
		if token.Own && a.token() == "" {
			a.saveToken(h, token)
		}
		return a.printIssued(out, token)
	})
	return cmd
}

// saveToken only warns of a failure: the secret is shown once, so it must still be printed.
func (a *app) saveToken(h *client.Client, token api.IssuedToken) {
	config, err := api.DecodeConfig(token.Text)
	file := "the config file"
	if err == nil {
		file, err = h.SaveToken(config)
	}
	if err != nil {
		a.sayf("Keep the new secret: %s still holds the old one (%v).", file, err)
		return
	}
	a.sayf("Saved the new secret in %s.", file)
}

func (a *app) tokenRevokeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "revoke NAME",
		Short: "End a token at once",
		Long: `End a token at once, on every worker. The tokens that it created, and the
clusters that it enrolled, stay.`,
		Example:           "  slipway token revoke ci",
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeArgs(tokenNames),
		RunE: a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
			return a.confirm(h.RevokeToken(ctx, args[0]), "Revoked", "token", args[0])
		}),
	}
}

func (a *app) printIssued(out *output, token api.IssuedToken) error {
	if token.Expires.IsZero() {
		a.sayf("This token is shown once, and never expires.")
	} else {
		a.sayf("This token is shown once, and expires on %s.", localTime(token.Expires))
	}
	switch {
	case token.Role == api.RoleEnrol:
		a.sayf("Start each cluster's agent with: slipway-agent --join TOKEN --name NAME")
	case out.format == formatConfig:
		config, err := api.DecodeConfig(token.Text)
		if err != nil {
			return err
		}
		text, err := yaml.Marshal(config)
		a.out.Print(string(text))
		return err
	default:
		a.sayf("To use it, set %s to it.", client.TokenVariable)
	}
	return a.report(out, token, token.Text)
}

func localTime(t time.Time) string { return t.Local().Format("2006-01-02 at 15:04 MST") }

func tokenNames(ctx context.Context, h *client.Client, _ []string) ([]string, error) {
	tokens, err := h.Tokens(ctx)
	return namesOf(tokens, func(t api.Token) string { return cobra.CompletionWithDesc(t.Name, string(t.Role)) }), err
}
