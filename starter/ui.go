package starter

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/starter/internal/client"
	"github.com/slipway-cd/slipway/starter/internal/relay"
)

func (a *app) uiCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ui [SOURCE | ROLLOUT]",
		Short: "Open the console in a browser, signed in",
		Long: `Open the hub's console in a browser, signed in as the CLI is, and with no warning
about the hub's certificate. It serves the console on loopback until Ctrl-C.

It prints a link with a key. Whoever has that link on this machine acts as you,
for as long as the command runs. $BROWSER names the program that opens it.`,
		Example: `  slipway ui
  slipway ui shop/7
  slipway ui --no-open --port 7480`,
		Args:              arguments(0, 1),
		ValidArgsFunction: a.completeArgs(rolloutNames),
	}
	var o relay.Options
	cmd.Flags().Uint16Var(&o.Port, "port", 0, "listen on this `PORT`, and not on any free one")
	variable(cmd, "port", "ui-port")
	cmd.Flags().BoolVar(&o.Numeric, "numeric", false, "link to 127.0.0.1, for a browser that knows no names under .localhost; other local servers that it visits then see the key")
	noOpen := cmd.Flags().Bool("no-open", false, "only print the link")
	out := outputFlag(cmd)
	cmd.RunE = a.withHub(func(ctx context.Context, h *client.Client, args []string) (err error) {
		if o.Start, err = startPage(api.Pages(a.workspace), args); err != nil {
			return err
		}
		// A hub that is down, or a token that has ended, is better told here than in a browser.
		if _, err := h.WhoAmI(ctx); err != nil {
			return err
		}
		r, err := relay.Listen(ctx, h.Transport(), o)
		if err != nil {
			return usagef("%w: choose another port with --port", err)
		}
		if err := a.report(out, map[string]string{"link": r.Link()}, r.Link()); err != nil {
			return err
		}
		if !*noOpen {
			forget, err := r.Open()
			defer forget()
			if err != nil {
				a.sayf("Open that link yourself: %v.", err)
			}
		}
		a.sayf("The console is at that link until Ctrl-C.")
		return r.Serve(ctx)
	})
	return cmd
}

func startPage(pages api.Pages, args []string) (string, error) {
	if len(args) == 0 {
		return pages.Home(), nil
	}
	source, number, err := parseRolloutName(args[0])
	if number == 0 {
		return pages.Source(source), err
	}
	return pages.Rollout(source, number), err
}
