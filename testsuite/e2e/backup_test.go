package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/programs"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

const approvedByAPerson = "waves: [{name: all, approval: true}]"

// restoreStory backs a hub up, rolls on, and has restore lose the hub and bring it back.
func restoreStory(t *testing.T, fleet *harness.Fleet, backUp, restore func()) {
	edge := fleet.Join("edge")
	settled, gated, moved := newStaged(t, fleet, "settled"), newStaged(t, fleet, "gated"), newStaged(t, fleet, "moved")
	settled.push(serving("settled", "one"))
	settled.deploy(0, "")
	settled.push(serving("settled", "two"))
	toUndo := settled.deploy(0, "")
	moved.push(serving("moved", "one"))
	moved.deploy(0, "")
	gated.say("wanted")
	waiting := gated.deploy(3, approvedByAPerson)
	backUp()

	// The backup knows nothing of this. Temporal is left with a rollout whose number the store will give again.
	moved.push(serving("moved", "two"), serving("added", "two"))
	moved.deploy(0, "")
	gated.say("forgotten")
	forgotten := gated.deploy(3, approvedByAPerson)
	site := newPromiseSite(t, fleet)
	unchanged, agent := site.unchangedSince(edge), edge.Agent.Process()

	restore()
	edge.AwaitReported("added", wire.StateUnassigned, "")
	unchanged("a restore")
	assert.Equal(t, api.RolloutSucceeded, fleet.Rollout(toUndo).State)

	fleet.Await("the rollout that waited can be approved", func() bool { return fleet.Run("rollout", "approve", waiting).Code == 0 })
	gated.awaitMessage(edge, "wanted")
	gated.watch(0, waiting)
	gated.say("next")
	require.Equal(t, forgotten, gated.deploy(0, ""))
	assert.Equal(t, "next", edge.Message("gated"))

	fleet.Git.SetDown(true)
	fleet.Must("rollout", "undo", toUndo)
	fleet.Git.SetDown(false)
	assert.Equal(t, "one", edge.Message("settled"))
	moved.deploy(0, "")
	assert.Equal(t, map[string]int{"settled": 3, "gated": 2, "moved": 2, "added": 1}, edge.Deployed(harness.Namespace))
	assert.Empty(t, site.deleted(edge))
	assert.True(t, agent.Running(), "the agent ran throughout, with no new token")
}

func TestABackupOfARunningHubBringsItBack(t *testing.T) {
	t.Parallel()
	fleet := harness.NewWithOwnHub(t)
	backup := filepath.Join(t.TempDir(), "a backup?")
	copyBack := func(but string) {
		files, err := os.ReadDir(backup)
		require.NoError(t, err)
		require.NoError(t, os.MkdirAll(fleet.Hub.Data, 0o700))
		for _, file := range files {
			content, err := os.ReadFile(filepath.Join(backup, file.Name()))
			require.NoError(t, err)
			if file.Name() != but {
				require.NoError(t, os.WriteFile(filepath.Join(fleet.Hub.Data, file.Name()), content, 0o600))
			}
		}
	}
	backUp := func() {
		assert.Contains(t, fleet.MustMaintain("backup", backup).Stdout, "holds the hub's key")
		assert.Contains(t, fleet.Maintain("backup", backup).Stderr, "exists: name a new folder")
		for _, name := range []string{"", "hub.key", "admin.yaml", "slipway.db"} {
			info, err := os.Stat(filepath.Join(backup, name))
			require.NoError(t, err)
			assert.Zero(t, info.Mode().Perm()&0o077, "others can read %q", name)
		}

		apart := filepath.Join(t.TempDir(), "apart")
		another := fleet.Documents(fleet.MustMaintain("key", "new").Stdout)
		assert.Contains(t, fleet.Maintain("backup", apart, "--key-file", another).Stderr, "no backup was made: the store is sealed with another key")
		left, err := os.ReadDir(filepath.Dir(apart))
		require.NoError(t, err)
		assert.Empty(t, left)
		fleet.MustMaintain("backup", apart, "--key-file", filepath.Join(backup, "hub.key"))
		assert.FileExists(t, filepath.Join(apart, "slipway.db"))
		assert.NoFileExists(t, filepath.Join(apart, "hub.key"))
		assert.NoFileExists(t, filepath.Join(apart, "admin.yaml"))
	}
	restoreStory(t, fleet, backUp, func() {
		fleet.Hub.Kill()
		crashed, key := fleet.Hub.Data+".crashed", filepath.Join(fleet.Hub.Data, "hub.key")
		require.NoError(t, os.Rename(fleet.Hub.Data, crashed))
		copyBack("hub.key")
		assert.Contains(t, fleet.RefusedStart(&fleet.Hub.Daemon), "hub.key is missing")
		require.NoError(t, os.WriteFile(key, []byte(fleet.MustMaintain("key", "new").Stdout), 0o600))
		assert.Contains(t, fleet.RefusedStart(&fleet.Hub.Daemon), "another key")

		// The worst place to restore to is not an empty folder, but one with a newer log and a newer Temporal.
		require.NoError(t, os.RemoveAll(fleet.Hub.Data))
		require.NoError(t, os.Rename(crashed, fleet.Hub.Data))
		require.NoError(t, os.Remove(key))
		require.NoError(t, os.Remove(fleet.Hub.Config()))
		copyBack("")
		fleet.StartHub()
	})
}

// postgresTool runs one of PostgreSQL's clients, with the workers' password.
func postgresTool(t *testing.T, stack *harness.Stack, name string, args ...string) {
	t.Helper()
	server, err := programs.Find(t.Context(), "postgres")
	require.NoError(t, err)
	server, err = filepath.EvalSymlinks(server)
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), filepath.Join(filepath.Dir(server), name), args...)
	cmd.Env = stack.Workers[0].Env
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s: %s", name, out)
}

// databaseOf returns the URL of the database that a stack began with.
func databaseOf(t *testing.T, stack *harness.Stack) string {
	t.Helper()
	for _, variable := range stack.Workers[0].Env {
		if url, ok := strings.CutPrefix(variable, "SLIPWAY_DATABASE="); ok {
			return url
		}
	}
	require.FailNow(t, "the workers have no SLIPWAY_DATABASE")
	return ""
}

// These are the commands of docs/backup.md.
func TestADumpOfPostgreSQLAndTheKeyBringAHubBack(t *testing.T) {
	t.Parallel()
	fleet, stack := harness.NewWithWorkers(t, 1)
	worker, dump := stack.Workers[0], filepath.Join(t.TempDir(), "slipway.dump")
	backUp := func() { postgresTool(t, stack, "pg_dump", "--format=custom", "--file", dump, databaseOf(t, stack)) }
	restoreStory(t, fleet, backUp, func() {
		worker.Kill()
		require.NoError(t, os.RemoveAll(worker.Data))
		empty, err := stack.Postgres.NewDatabase(t.Context())
		require.NoError(t, err)
		postgresTool(t, stack, "pg_restore", "--no-owner", "--single-transaction", "--dbname", empty, dump)
		worker.Args = append(worker.Args, "--database", empty)

		// Temporal has lived on, with rollouts that the restored store does not know.
		const running = `TaskQueue = "slipway-2" AND ExecutionStatus = "Running"`
		temporal := func(args ...string) string {
			out, err := stack.Temporal.Run(t.Context(), append(args, "--namespace", harness.TemporalNamespace, "--query", running)...)
			require.NoError(t, err)
			return strings.TrimSpace(out)
		}
		require.NotEqual(t, "Total: 0", temporal("workflow", "count"))
		temporal("workflow", "terminate", "--reason", "restore", "--yes")
		fleet.Await("no workflow runs", func() bool { return temporal("workflow", "count") == "Total: 0" })

		keyless := worker.Daemon
		keyless.Env = append(slices.Clone(worker.Env), "SLIPWAY_KEY_FILE=")
		assert.Contains(t, fleet.RefusedStart(&keyless), "hub.key is missing")
		require.NoError(t, worker.Start(t.Context()))
	})
}
