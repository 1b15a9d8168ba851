package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

func TestARunawayChartFailsOnlyItsOwnRelease(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	edge := fleet.Add("edge")
	edge.Start("--memory-limit", "512Mi")
	folder := fleet.Folder(
		harness.App("web", "helm: {values: {message: hello}}"),
		harness.App("counts", "helm: {values: {message: hello, side: 20000}}"),
		remotes.Files{"counts/templates/grid.yaml": `{{ range until (int (mul .Values.side .Values.side)) }}{{ end }}`},
		harness.App("heavy", "helm: {values: {message: hello}}"),
		remotes.Files{"heavy/dump.sql": strings.Repeat("0", 95<<20)})
	const stopped = "rendering was stopped at its limit of 192 MiB of memory"

	plan := fleet.Run("plan", folder, "--name", "shop", "--all", "--diff")
	assert.Contains(t, plan.Output(), stopped)

	result := fleet.Run("deploy", folder, "--name", "shop", "--all")
	require.Equal(t, 1, result.Code, result)
	assert.Contains(t, result.Output(), "its largest part is dump.sql")
	assert.Contains(t, edge.AwaitReported("counts", wire.StateFailed, wire.ReasonRenderFailed).Message, stopped)
	assert.Equal(t, map[string]int{"web": 1}, edge.Deployed(harness.Namespace))
	assert.Equal(t, "hello", edge.Message("web"))
}
