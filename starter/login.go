package starter

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/starter/internal/ci"
	"github.com/slipway-cd/slipway/starter/internal/client"
	"github.com/slipway-cd/slipway/starter/internal/screen"
	"github.com/slipway-cd/slipway/starter/internal/view"
)

// loginPause is the least time between two looks at a code that waits for a person.
const loginPause = 500 * time.Millisecond

func (a *app) loginCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "login [URL]",
		Short: "Sign in to a hub, as a person or as a CI job",
		Long: `Sign in to a hub, and save the session for later commands. Without a URL, it is
the hub of the last login.

A person is shown a code to confirm in a browser, which may be on any machine.
A job of GitHub Actions trades its own identity token, and needs the permission
id-token: write. Any other job gives its token in SLIPWAY_ID_TOKEN.`,
		Example: `  slipway login https://hub.example.com:7443
  slipway login https://hub.example.com:7443 --ca-file hub-ca.pem`,
		Args:              arguments(0, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	audience := cmd.Flags().String("audience", "", "the `AUDIENCE` to ask GitHub Actions for (default: the URL)")
	out := outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		h, err := client.OpenForLogin(strings.TrimSuffix(cmp.Or(args...), "/"), a.config, a.caFile)
		if err != nil {
			return codedError{err, exitBadInput}
		}
		// The hub is not asked for the audience: one that lied would get a token that is meant for another service.
		idToken, err := ci.IDToken(cmd.Context(), cmp.Or(*audience, h.Address()))
		if err != nil {
			return codedError{err, exitBadInput}
		}
		var issued api.IssuedSession
		if idToken != "" {
			issued, err = h.LogInJob(cmd.Context(), idToken)
		} else {
			issued, err = a.logInPerson(cmd.Context(), h)
		}
		if err != nil {
			return err
		}
		file, err := h.SaveSession(issued)
		if err != nil {
			return err
		}
		if err := a.report(out, issued.Caller, fmt.Sprintf("Signed in as %s, until %s.", issued.Caller.Name, localTime(issued.Caller.Expires))); err != nil {
			return err
		}
		a.sayf("You are %s. The session is in %s.", issued.Caller.Grants, file)
		if warning := issued.Caller.Warning; warning != "" {
			a.sayf("Warning: %s.", warning)
		}
		if a.token() != "" {
			a.sayf("%s is set, and comes first: unset it to use the session.", client.TokenVariable)
		}
		return nil
	}
	return cmd
}

func (a *app) logInPerson(ctx context.Context, h *client.Client) (issued api.IssuedSession, err error) {
	login, err := h.StartLogin(ctx)
	if err != nil {
		return issued, err
	}
	a.log.Printf("Open %s in a browser, and enter the code %s", login.URL, a.log.Paint(screen.Strong, login.Code))
	err = a.pollEvery(ctx, loginPause, func() (bool, error) {
		issued, err = h.FinishLogin(ctx, login.Secret)
		return err == nil && !issued.Waiting, err
	})
	return issued, err
}

func (a *app) logoutCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "logout",
		Short:             "End your session at once, and delete its file",
		Example:           "  slipway logout",
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.withHub(func(ctx context.Context, h *client.Client, _ []string) error {
			if !h.SignedIn() {
				return usagef("you are not signed in, but use a token: an admin ends that with `slipway token revoke`")
			}
			// If the hub cannot be told, the file stays, so that the command can be run again.
			if err := h.SignOut(ctx); err != nil && transport.StatusOf(err) != http.StatusUnauthorized {
				return err
			}
			return a.confirm(h.ForgetSession(), "Signed out of", "hub", h.Address())
		}),
	}
}

func (a *app) whoamiCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:               "whoami",
		Short:             "Show who the hub takes you for, and your roles",
		Example:           "  slipway whoami",
		Args:              arguments(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	out := outputFlag(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, _ []string) error {
		caller, err := h.WhoAmI(ctx)
		if err != nil {
			return err
		}
		return a.report(out, caller, view.Caller(a.out.Look, time.Now(), h.Address(), caller))
	})
	return cmd
}
