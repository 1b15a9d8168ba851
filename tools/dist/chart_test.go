package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v3/pkg/chart/loader"

	"github.com/slipway-cd/slipway/internal/testkit/programs"
)

func TestAChartsPackageHoldsWhatHelmWouldPutInIt(t *testing.T) {
	helm, err := programs.Find(t.Context(), "helm")
	require.NoError(t, err)
	for _, name := range []string{"slipway-agent", "slipway-worker"} {
		dir, ours, helms := filepath.Join("..", "..", "deploy", name), t.TempDir(), t.TempDir()
		require.NoError(t, staged(ours, func(s *stage) error { return packChart(s, dir, "v1.2.3") }))
		out, err := exec.CommandContext(t.Context(), helm, "package", dir, "--version", "1.2.3", "--app-version", "v1.2.3", "--destination", helms).CombinedOutput()
		require.NoError(t, err, string(out))

		assert.Equal(t, filesOf(t, helms), filesOf(t, ours))
	}
}

// filesOf returns the files of the one package in dir, under its name.
func filesOf(t *testing.T, dir string) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, entries, 1)
	chart, err := loader.LoadFile(filepath.Join(dir, entries[0].Name()))
	require.NoError(t, err)
	files := map[string]string{}
	for _, file := range chart.Raw {
		files[entries[0].Name()+"/"+file.Name] = string(file.Data)
	}
	return files
}
