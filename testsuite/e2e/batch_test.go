package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
	"github.com/slipway-cd/slipway/testsuite/internal/simulated"
)

// The clusters are simulated: their links and the hub are real, and they run no Helm.
func TestALargeFleetRollsOutInBatches(t *testing.T) {
	t.Parallel()
	// The default interval: the harness's would mistake a hub this busy for offline clusters.
	fleet := harness.NewWithOwnHub(t, "--check-in-interval", wire.DefaultTiming.CheckIn.String())
	clusters := make([]api.NewCluster, 120)
	for i := range clusters {
		clusters[i].Name = fmt.Sprintf("c%04d", i)
	}
	programs := t.TempDir()
	require.NoError(t, simulated.Build(t.Context(), programs))
	agents, err := simulated.Start(t.Context(), simulated.Options{Hub: fleet.Hub, Workspace: fleet.Workspace, Clusters: clusters, Programs: programs, Dir: fleet.Dir})
	require.NoError(t, err)
	t.Cleanup(agents.Kill)

	holdAll := func(version string) {
		t.Helper()
		held, err := agents.Values(t.Context())
		require.NoError(t, err)
		for _, c := range clusters {
			assert.JSONEq(t, fmt.Sprintf(`{"message": "%s for %s"}`, version, c.Name), string(held[c.Name]["web"]))
		}
	}
	site := func(version string) remotes.Files {
		return harness.App("web", "helm: {values: {message: '"+version+" for ${ .ClusterName }'}}")
	}

	repo := fleet.Repo("site", site("first"))
	fleet.Must("deploy", repo.URL, "--name", "site", "--all", "--require-all")
	holdAll("first")

	repo.Commit("Second", site("second"))
	policy := fleet.Folder(remotes.Files{"rollout.yaml": "waves: [{name: canary, clusterName: c0007}, {name: most, maxConcurrent: 90%}]"})
	fleet.Must("deploy", repo.URL, "--name", "site", "--all", "--require-all", "--rollout", filepath.Join(policy, "rollout.yaml"))
	holdAll("second")
	fleet.Must("rollout", "undo", "site/2")
	holdAll("first")

	assert.Equal(t, len(clusters), fleet.Rollout("site/1").Waves[0].Clusters[api.OutcomeReady])
	for _, activity := range fleet.History(fleet.RolloutID("site/1"), "").Activities() {
		require.False(t, strings.HasPrefix(activity.Queue, "cluster/"), "the rollout leaves its clusters to its batches")
	}
	applies := 0
	for _, activity := range fleet.History(fleet.RolloutID("site/1")+"/batch/0", "").Activities() {
		if activity.Type == wire.ActivityApply {
			applies++
		}
	}
	assert.InDelta(t, 75, applies, 25, "a batch has from 50 to 100 clusters")
}
