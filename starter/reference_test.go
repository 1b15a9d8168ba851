package starter

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/testkit/manual"
)

//go:generate go test . -run TestReferenceIsCurrent -update

const referenceIntro = `<!-- Written from the commands' help by "go generate ./starter". -->

# The slipway command

Results go to stdout and progress to stderr. Whatever reports takes ´-o json´.
On a terminal, output is coloured unless ´NO_COLOR´ is set, and fitted to the width.
´slipway completion --help´ sets up completion of commands and names.

| Exit code | Meaning |
|---|---|
| 0 | Done. |
| 1 | Failed, aborted, superseded, interrupted, or not finished in time. |
| 2 | Bad usage or input. |
| 3 | Waiting for approval. |

Every flag has a variable, which the flag outranks. A repeatable flag's variable
holds a value per line. An empty variable counts as unset; an empty flag is an error.

The hub is found through the first of ´--config´, ´SLIPWAY_TOKEN´ (from
´slipway token create´), ´SLIPWAY_CONFIG´, the ´slipway/login.yaml´ that
´slipway login´ saves under ´$XDG_CONFIG_HOME´ or ´~/.config´, and ´slipway/admin.yaml´ under
´$XDG_DATA_HOME´ or ´~/.local/share´, where a local worker writes it.
´HTTPS_PROXY´ and ´NO_PROXY´ are honoured.

`

func allCommands(cmd *cobra.Command) []*cobra.Command {
	var all []*cobra.Command
	for _, child := range cmd.Commands() {
		all = append(append(all, child), allCommands(child)...)
	}
	return all
}

func testRoot() *cobra.Command { return newApp(nil, io.Discard, io.Discard).rootCommand() }

func reference() string {
	root := testRoot()
	var index, pages strings.Builder
	for _, cmd := range allCommands(root) {
		about := manual.Prose(cmd.Long)
		if about == "" {
			about = cmd.Short + "."
		}
		heading := "###"
		if cmd.Parent() == root {
			heading = "##"
			fmt.Fprintf(&index, "| [`%s`](#slipway-%[1]s) | %s. |\n", cmd.Name(), cmd.Short)
		}
		fmt.Fprintf(&pages, "\n%s %s\n\n", heading, cmd.CommandPath())
		if cmd.HasSubCommands() {
			fmt.Fprintf(&pages, "%s\n", about)
			continue
		}
		example := strings.ReplaceAll("\n"+cmd.Example, "\n  ", "\n")
		fmt.Fprintf(&pages, "`%s %s`\n\n%s\n\n```sh%s\n```\n%s", cmd.Parent().CommandPath(), cmd.Use, about, example, manual.Flags(cmd.LocalFlags()))
	}
	return strings.ReplaceAll(referenceIntro, "´", "`") + "Every command takes these flags:\n" + manual.Flags(root.PersistentFlags()) +
		"\n| Command | Purpose |\n|---|---|\n" + index.String() + pages.String()
}

func TestReferenceIsCurrent(t *testing.T) {
	manual.KeepPage(t, "cli.md", reference())
}

func TestEveryCommandHasExamplesThatUseItsFlags(t *testing.T) {
	for _, cmd := range allCommands(testRoot()) {
		assert.Contains(t, cmd.Example, cmd.CommandPath())
		for line := range strings.Lines(strings.ReplaceAll(cmd.Example, "\\\n", "")) {
			_, rest, found := strings.Cut(line, cmd.CommandPath()+" ")
			if !found || cmd.HasSubCommands() {
				continue
			}
			if end := strings.IndexAny(rest, ")|"); end >= 0 {
				rest = rest[:end]
			}
			assert.NoError(t, cmd.ParseFlags(strings.Fields(rest)), line)
		}
	}
}
