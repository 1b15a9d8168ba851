package starter

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// changing gives a command that changes something its --reason, which withHub sends with every
// change. One that has no result of its own also gets -o, for confirm.
func (a *app) changing(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&a.reason, "reason", "", "why, as `TEXT` for the audit log")
	if cmd.Flags().Lookup("output") == nil {
		a.confirmation.bind(cmd)
	}
	return cmd
}

// confirmed is the result of a command that has nothing else to tell.
type confirmed struct {
	// Result is such as "paused", and Kind such as "source".
	Result string `json:"result"`
	Kind   string `json:"kind"`
	Name   string `json:"name"`
}

// confirm says that a change was made, unless making it failed. The verb is such as "Paused".
func (a *app) confirm(err error, verb, kind, name string) error {
	if err != nil {
		return err
	}
	return a.report(&a.confirmation, confirmed{strings.ToLower(verb), kind, name}, fmt.Sprintf("%s %s %s.", verb, kind, name))
}
