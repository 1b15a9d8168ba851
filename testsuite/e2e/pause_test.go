package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

func TestAPauseHoldsAsSoonAsItsCommandReturns(t *testing.T) {
	t.Parallel()
	// Longer than any wait, so no regular check-in can be counted on to bring the pause.
	fleet := harness.NewWithOwnHub(t, "--check-in-interval", (2 * harness.Patience).String())
	edge := fleet.Join("edge")
	fleet.Must("deploy", "--name", "site", "--all", fleet.Folder(harness.App("web", "correctDrift: {enabled: true}", "helm: {values: {message: wanted}}")))
	staysEdited := func() {
		t.Helper()
		fleet.Await("the agent has either left the edit or undone it", func() bool {
			return edge.Reported("web").State == wire.StateModified || edge.Message("web") != "edited"
		})
		assert.Equal(t, "edited", edge.Message("web"))
	}
	restart := func(meanwhile func()) {
		require.NoError(t, edge.Agent.Stop())
		meanwhile()
		edge.Start()
	}

	for _, subject := range [][2]string{{"cluster", "edge"}, {"source", "site"}} {
		fleet.Must(subject[0], "pause", subject[1])
		tamper(t, edge, "web", "edited")
		staysEdited()
		// A start is this test's only way to make the agent check in.
		restart(func() { fleet.Must(subject[0], "resume", subject[1]) })
		edge.AwaitAppMessage("web", "wanted")
		edge.AwaitReported("web", wire.StateReady, "")
	}

	restart(func() {
		fleet.Must("cluster", "pause", "edge")
		tamper(t, edge, "web", "edited")
	})
	staysEdited()
	require.NoError(t, edge.Agent.Stop())
	assert.Equal(t, "edited", edge.Message("web"))
}
