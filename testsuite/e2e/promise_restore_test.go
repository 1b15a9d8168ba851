package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// copyHub copies the hub's folder, and returns what puts that copy back.
func copyHub(t *testing.T, fleet *harness.Fleet) (restore func()) {
	t.Helper()
	backup := filepath.Join(t.TempDir(), "backup")
	require.NoError(t, fleet.Hub.Stop())
	require.NoError(t, os.CopyFS(backup, os.DirFS(fleet.Hub.Data)))
	fleet.StartHub()
	return func() {
		fleet.Hub.Kill()
		require.NoError(t, os.RemoveAll(fleet.Hub.Data))
		require.NoError(t, os.CopyFS(fleet.Hub.Data, os.DirFS(backup)))
		fleet.StartHub()
	}
}

func TestARestoredHubDoesNotBringBackWhatWasRolledBack(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct{ checkIn, age time.Duration }{
		"the backup has the cluster offline": {harness.CheckIn, 3 * harness.CheckIn},
		"the backup has the cluster online":  {checkIn: 15 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fleet := harness.NewWithOwnHub(t, "--check-in-interval", tc.checkIn.String())
			edge := fleet.Join("edge")
			s := newStaged(t, fleet, "shop")
			good := s.say("good")
			s.follow("pollingInterval: 1s")
			s.watchCommit(0, good)
			restore, backedUp := copyHub(t, fleet), time.Now()
			bad := s.say("bad")
			s.watchCommit(0, bad)
			s.exits(0, "rollback", s.name, "--to", good, "--reason", "it is bad")

			s.Await("the backup is old enough", func() bool { return time.Since(backedUp) > tc.age })
			require.NoError(t, edge.Agent.Stop())
			restore()
			restored := time.Now()
			s.Await("the hub has started on the cluster, or has had time to", func() bool {
				return strings.Contains(s.Run("rollout", "show", s.numbered(2)).Stdout, "1 running") || time.Since(restored) > tc.checkIn/2
			})
			edge.Start()
			s.watchCommit(1, bad)
			assert.Equal(t, "good", edge.Message(s.name))

			// A revert gives the very set that runs, which the hub adopts by itself.
			s.watchCommit(0, s.say("good"))
			s.watchCommit(0, s.say("mended"))
			assert.Equal(t, "mended", edge.Message(s.name))
		})
	}
}

func TestAnUninstallAfterARestoreNamesWhatItLeaves(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.NewWithOwnHub(t))
	edge := s.Join("edge")
	s.commit(s.workload("web", "old"))
	s.deploy(0)
	restore := copyHub(t, s.Fleet)
	s.commit(s.workload("web", "new"), s.workload("later", "new"))
	s.deploy(0)
	unchanged := s.unchangedSince(edge)

	require.NoError(t, edge.Agent.Stop())
	restore()
	s.AwaitState("edge", api.ClusterOffline)
	s.Must("source", "remove", "site", "--uninstall", "--yes")
	edge.Start()
	var catchUp harness.Result
	s.Await("the catch-up has failed", func() bool {
		catchUp = s.Run("rollout", "watch", "site/3")
		return catchUp.Code == 1 && s.Rollout("site/3").State == api.RolloutFailed
	})
	assert.Contains(t, catchUp.Output(), "the hub had no record of what the cluster runs")
	for _, bundle := range []string{"web", "later"} {
		assert.Contains(t, s.awaitStatus(edge, bundle, wire.StateUnassigned, "").Message, "not uninstalled")
	}
	unchanged("an uninstall of a set that the hub has lost")

	// Deployed again, both are the hub's to uninstall.
	s.deploy(0)
	s.Must("source", "remove", "site", "--uninstall", "--yes")
	assert.Empty(t, s.releases(edge))
}

func TestAClusterRemovalAfterARestoreNamesWhatItLeaves(t *testing.T) {
	t.Parallel()
	// With long intervals, the removal meets the backup's report of a cluster that counts as online.
	s := newPromiseSite(t, harness.NewWithOwnHub(t, "--check-in-interval", "15s"))
	edge := s.Join("edge")
	s.commit(s.workload("web", "old"))
	s.deploy(0)
	restore := copyHub(t, s.Fleet)
	s.commit(s.workload("web", "new"), s.workload("later", "new"))
	s.deploy(0)
	require.NoError(t, edge.Agent.Stop())
	restore()
	early := s.Begin("cluster", "remove", "edge", "--uninstall", "--yes")
	s.Await("the hub has the request", func() bool { return strings.Contains(s.Must("audit").Stdout, "cluster remove") })
	edge.Start()
	assert.Contains(t, early().Stderr, "does not know what the cluster edge runs")

	s.deploy(0, "--path", "web")
	removed := s.Must("cluster", "remove", "edge", "--uninstall", "--yes")
	assert.Regexp(t, `(?s)Left running:.*apps/later`, removed.Stdout)
	assert.Equal(t, []string{"later"}, s.releases(edge))
}
