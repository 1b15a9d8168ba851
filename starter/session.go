package starter

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/starter/internal/client"
	"github.com/slipway-cd/slipway/starter/internal/view"
)

func (a *app) sessionCommand() *cobra.Command {
	cmd := group("session", "See and end the sign-ins of people and CI jobs", a.sessionListCommand(), a.changing(a.sessionRevokeCommand()))
	cmd.Example = `  slipway session list
  slipway session revoke corp:dev@example.com`
	return cmd
}

func (a *app) sessionListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "list",
		Short:             "List who is signed in",
		Example:           "  slipway session list",
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	out := outputFlag(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, _ []string) error {
		sessions, err := h.Sessions(ctx)
		switch {
		case err != nil:
			return err
		case len(sessions) == 0 && !out.json():
			a.sayf("Nobody is signed in.")
			return nil
		}
		return a.report(out, sessions, view.Sessions(a.out.Look, time.Now(), sessions))
	})
	return cmd
}

func (a *app) sessionRevokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke NAME",
		Short: "End all sessions of a person or a job at once",
		Long: `End all sessions of a person or a job at once, on every worker, in browsers and
terminals alike. A person whom the provider still vouches for can sign in again.
The tokens that they have issued stay, and are listed.`,
		Example:           "  slipway session revoke corp:dev@example.com",
		Args:              arguments(1, 1),
		ValidArgsFunction: a.completeArgs(sessionNames),
	}
	out := outputFlag(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) error {
		revoked, err := h.RevokeSessions(ctx, args[0])
		if err != nil {
			return err
		}
		err = a.report(out, revoked, "Ended "+view.Count(revoked.Sessions, "session")+" of "+revoked.Name+".")
		if len(revoked.Tokens) > 0 {
			a.sayf("These tokens were issued by %s, and still work: %s. Rotate or revoke them.", revoked.Name, strings.Join(revoked.Tokens, ", "))
		}
		return err
	})
	return cmd
}

func sessionNames(ctx context.Context, h *client.Client, _ []string) ([]string, error) {
	sessions, err := h.Sessions(ctx)
	return namesOf(sessions, func(s api.Session) string { return s.Name }), err
}
