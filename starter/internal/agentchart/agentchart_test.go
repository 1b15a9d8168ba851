package agentchart

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/tree"
)

var update = flag.Bool("update", false, "copy the chart again")

func TestTheCopyIsCurrent(t *testing.T) {
	original, err := tree.Read(os.DirFS("../../../deploy/slipway-agent"), ".")
	require.NoError(t, err)
	delete(original, "fleet.yaml")
	delete(original, ".helmignore")
	if *update {
		require.NoError(t, os.RemoveAll("chart"))
		for name, data := range original {
			file := filepath.Join("chart", name)
			require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o755))
			require.NoError(t, os.WriteFile(file, data, 0o644))
		}
		return
	}
	const fix = "run: go generate ./starter/..."
	copied, err := tree.Read(files, "chart")
	require.NoError(t, err)
	require.Equal(t, original.Paths(), copied.Paths(), fix)
	for name, data := range original {
		assert.Equal(t, string(data), string(copied[name]), fix)
	}
}
