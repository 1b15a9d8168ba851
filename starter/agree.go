package starter

import (
	"bufio"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/starter/internal/screen"
	"github.com/slipway-cd/slipway/starter/internal/view"
)

// yesFlag is for a command that may ask a question.
func yesFlag(cmd *cobra.Command, what string) *bool {
	return cmd.Flags().BoolP("yes", "y", false, "agree to "+what+" without being asked")
}

// agree returns nil if the person agrees to what has just been shown, and otherwise the command's exit code.
func (a *app) agree(ctx context.Context, yes bool, question string) error {
	switch {
	case yes:
		return nil
	case !a.interactive:
		a.sayf("Nothing was changed. To agree, run the command again with --yes.")
		return exitApproval
	case !a.ask(ctx, question):
		a.sayf("Nothing was changed.")
		return exitFailed
	default:
		return nil
	}
}

// sendAgreed sends a request. If the hub says that it would lose something, that is shown, and the request is sent again once it is agreed to.
func sendAgreed[T any](ctx context.Context, a *app, yes bool, send func(agreed bool) (T, error)) (T, error) {
	answer, err := send(false)
	if transport.StatusOf(err) != api.StatusNeedsAgreement {
		return answer, err
	}
	a.log.Print(a.log.Hang(a.log.Paint(screen.Notice, "warning:")+" ", screen.Clean(err.Error())))
	if err := a.agree(ctx, yes, "Go on?"); err != nil {
		return answer, err
	}
	return send(true)
}

// agreeToUninstall lists what a removal uninstalls, and asks on a terminal. Elsewhere --uninstall itself is the answer.
func (a *app) agreeToUninstall(ctx context.Context, yes bool, clusters []api.ClusterStatus) error {
	list := view.Uninstalling(a.log.Look, clusters)
	a.log.Print(list)
	return a.agree(ctx, yes || list == "" || !a.interactive, "Uninstall these?")
}

// ask takes anything but a yes, and Ctrl-C, as a no.
func (a *app) ask(ctx context.Context, question string) bool {
	_, _ = fmt.Fprint(a.log, question+" [y/N] ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(a.stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		a.log.Print("\n")
		return false
	}
}
