package starter

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/protocol/words"
	"github.com/slipway-cd/slipway/starter/internal/client"
)

// hubRun is the body of a command that calls the hub.
type hubRun func(ctx context.Context, h *client.Client, args []string) error

func (a *app) withHub(run hubRun) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		h, err := a.connect()
		if err != nil {
			return err
		}
		h.Reason = a.reason
		return run(cmd.Context(), h, args)
	}
}

// token returns the token that stands in for a config file, if one does. It has
// no flag, which would show it to the machine's other users.
func (a *app) token() string {
	if a.given["config"] {
		return ""
	}
	return os.Getenv(client.TokenVariable)
}

func (a *app) connect() (h *client.Client, err error) {
	if token := a.token(); token != "" {
		h, err = client.OpenToken(token, a.caFile, a.workspace)
	} else {
		h, err = client.Open(a.config, a.caFile, a.workspace)
	}
	if err != nil {
		return nil, codedError{err, exitBadInput}
	}
	return h, nil
}

// suggest prints a command to run next. It reaches the same hub and workspace
// as this one, and is never wrapped, so that it can be pasted.
func (a *app) suggest(purpose string, arguments ...string) {
	a.log.Printf("%s: %s", purpose, words.Command(append(arguments, a.globals...)...))
}
