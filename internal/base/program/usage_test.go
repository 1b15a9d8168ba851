package program

import (
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAMistakeOnTheCommandLineShowsNoSecret(t *testing.T) {
	for typed, shown := range map[string]string{
		"postgres://slipway:hunter2@db/slipway":           `"postgres://slipway:***@db/slipway"`,
		"postgres://slipway:hunter2@/x@db/slipway":        `"postgres://slipway:***@db/slipway"`,
		"--count=https://slipway:hunter2@git.example/app": `"https://slipway:***@git.example/app"`,
		"-join=hunter2": "in -join=***",
		"begin":         `unknown command "begin"`,
	} {
		cmd := &cobra.Command{Use: "program", Args: cobra.NoArgs, SilenceErrors: true, SilenceUsage: true, Run: func(*cobra.Command, []string) {}}
		cmd.Flags().Int("count", 0, "")
		cmd.SetArgs([]string{typed})
		err := cmd.Execute()
		require.Error(t, err, typed)
		assert.ErrorContains(t, Usage(err), shown)
		assert.NotContains(t, Usage(err).Error(), "hunter2")
	}
}
