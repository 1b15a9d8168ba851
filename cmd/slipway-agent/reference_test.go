package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/agentbridge"
	"github.com/slipway-cd/slipway/internal/testkit/manual"
)

//go:generate go test . -run TestReferenceIsCurrent -update

func TestReferenceIsCurrent(t *testing.T) {
	output, err := os.Create(filepath.Join(t.TempDir(), "help"))
	require.NoError(t, err)
	defer output.Close()
	args, stdout := os.Args, os.Stdout
	os.Args, os.Stdout = []string{"slipway-agent", "--help"}, output
	code := agentbridge.Main()
	os.Args, os.Stdout = args, stdout
	require.Zero(t, code)

	help, err := os.ReadFile(output.Name())
	require.NoError(t, err)
	manual.KeepTable(t, "agent.md", "flags", manual.FlagsOfHelp(string(help)))
}
