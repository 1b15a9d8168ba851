package e2e

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// fillDisk simulates a full disk with a limit on the size of the worker's
// files, which needs no privileges. It is harsher: overwriting fails too.
func fillDisk(t *testing.T, fleet *harness.Fleet) (free func()) {
	t.Helper()
	pid := fleet.Hub.Process().PID()
	var before unix.Rlimit
	require.NoError(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, &before))
	require.NoError(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 0, Max: before.Max}, nil))
	return func() { require.NoError(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &before, nil)) }
}

func TestAFullDiskFailsCleanlyAndLosesNothing(t *testing.T) {
	t.Parallel()
	fleet := harness.NewWithOwnHub(t)
	edge := fleet.Join("edge")
	running, gated := newStaged(t, fleet, "running"), newStaged(t, fleet, "gated")
	gated.say("approved")
	waiting := gated.deploy(3, approvedByAPerson)
	running.push(serving("running", "one"))
	release := edge.Hold(harness.Namespace, "running")
	underWay := running.start("")
	fleet.Await("the release is installed", func() bool { return edge.Deployment(harness.Namespace, "running") != nil })

	free := fillDisk(t, fleet)
	release()
	for _, args := range [][]string{
		{"cluster", "add", "refused"},
		{"deploy", fleet.Folder(saying("refused", "no")), "--name", "refused", "--all"},
		{"rollout", "approve", waiting},
	} {
		result := fleet.Run(args...)
		assert.Equal(t, 1, result.Code, result)
		assert.Contains(t, result.Stderr, "is full", result)
	}
	// Check-ins cannot be recorded, so this lasts until every heartbeat has been missed too.
	fleet.AwaitState("edge", api.ClusterOffline)
	assert.Equal(t, api.RolloutAwaitingApproval, fleet.Rollout(waiting).State, "reading still works")
	free()

	running.watch(0, underWay)
	assert.Equal(t, api.RolloutAwaitingApproval, fleet.Rollout(waiting).State)
	assert.Empty(t, edge.Message("gated"))
	fleet.AwaitState("edge", api.ClusterOnline)
	fleet.Must("rollout", "approve", waiting)
	gated.watch(0, waiting)
	assert.Equal(t, map[string]int{"running": 1, "gated": 1}, edge.Deployed(harness.Namespace))
	assert.Len(t, harness.JSON[[]api.Cluster](fleet, "cluster", "list"), 1)
	assert.Len(t, harness.JSON[[]api.Source](fleet, "source", "list"), 2)

	require.NoError(t, fleet.Hub.Stop(), "it is the worker that was started first")
	for _, file := range []string{"slipway.db", "temporal.db"} {
		assert.Equal(t, []string{"ok"}, querySQLite(t, filepath.Join(fleet.Hub.Data, file), "PRAGMA integrity_check"), file)
	}
}
