package worker

import (
	"testing"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/testkit/manual"
)

//go:generate go test . -run TestReferenceIsCurrent -update

func commandRows(parent *cobra.Command) [][]string {
	var rows [][]string
	for _, cmd := range parent.Commands() {
		if !cmd.HasSubCommands() {
			rows = append(rows, []string{"`" + parent.CommandPath() + " " + cmd.Use + "`", cmd.Short + "."})
		}
		rows = append(rows, commandRows(cmd)...)
	}
	return rows
}

func TestReferenceIsCurrent(t *testing.T) {
	root := new(options).rootCommand()
	manual.KeepTable(t, "hub.md", "flags", manual.Flags(root.LocalFlags()))
	manual.KeepTable(t, "hub.md", "commands", manual.Table([]string{"Command", "Purpose"}, commandRows(root)))
}
