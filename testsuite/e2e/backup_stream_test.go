package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/testkit/process"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

func TestAHubWithNoShellIsRekeyedBackedUpAndRestored(t *testing.T) {
	t.Parallel()
	fleet := harness.NewWithOwnHub(t)
	fleet.JoinToken("kept")
	file, scratch := filepath.Join(fleet.Hub.Data, "hub.key"), t.TempDir()
	old, err := os.ReadFile(file)
	require.NoError(t, err)
	writeKeys(t, file, strings.TrimSpace(string(old))) // As some editors leave it.
	assert.Contains(t, fleet.Maintain("key", "new", "--append", "--data", scratch).Stderr, "no key was added")
	added := fleet.MustMaintain("key", "new", "--append").Stdout
	assert.Contains(t, fleet.MustMaintain("key", "prune").Stdout, "no old key", "the new one has yet to be used")
	fleet.MustMaintain("key", "rotate")
	assert.Contains(t, fleet.Maintain("key", "prune", "--key-file", file).Stderr, "no key was dropped")
	keys := listKeys(t, fleet)
	require.Len(t, keys, 2)
	assert.Equal(t, []string{"Unused", "InUse"}, []string{keys[0].State, keys[1].State})
	assert.Contains(t, added, keys[1].ID)

	backUp := func(to *os.File) (string, error) {
		defer to.Close()
		var stderr strings.Builder
		cmd := fleet.MaintainCommand(t.Context(), "backup", "-")
		cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, "TMPDIR="+scratch), to, &stderr
		err := cmd.Run()
		return stderr.String(), err
	}
	if runtime.GOOS == "linux" { // There, this end of a new pseudo-terminal is a terminal too.
		terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
		require.NoError(t, err)
		said, err := backUp(terminal)
		require.Error(t, err)
		assert.Contains(t, said, "stdout is a terminal")
	}
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	require.NoError(t, reader.Close())
	_, err = backUp(writer)
	require.Error(t, err, "nobody reads it")
	archive, err := os.Create(filepath.Join(t.TempDir(), "slipway.tar"))
	require.NoError(t, err)
	said, err := backUp(archive)
	require.NoError(t, err, said)
	assert.Contains(t, said, "holds the hub's key")
	left, err := os.ReadDir(scratch)
	require.NoError(t, err)
	assert.Empty(t, left)

	fleet.JoinToken("forgotten")
	fleet.Hub.Kill()
	require.NoError(t, os.Remove(file))
	out, err := exec.CommandContext(t.Context(), "tar", "-xf", archive.Name(), "-C", fleet.Hub.Data).CombinedOutput()
	require.NoError(t, err, string(out))
	info, err := os.Stat(file)
	require.NoError(t, err)
	assert.Zero(t, info.Mode().Perm()&0o077)
	fleet.StartHub()
	clusters := harness.JSON[[]api.Cluster](fleet, "cluster", "list")
	require.Len(t, clusters, 1)
	assert.Equal(t, "kept", clusters[0].Name)
}

// Other versions are simulated, in the store's table of migrations.
func TestOnlyAWorkerMigratesAndOlderOnesThenExit(t *testing.T) {
	t.Parallel()
	fleet := harness.NewWithOwnHub(t)
	db := filepath.Join(fleet.Hub.Data, "slipway.db")
	change := func(statement string) { querySQLite(t, db, statement) }
	change("DELETE FROM goose_db_version WHERE version_id > 0")
	for _, args := range [][]string{{"key", "list"}, {"key", "rotate"}, {"ca", "status"}, {"admin-config"}} {
		assert.Contains(t, fleet.Maintain(args...).Stderr, "upgrade the hub first", args)
	}
	fleet.MustMaintain("backup", filepath.Join(t.TempDir(), "backup"))
	assert.Equal(t, []string{"0"}, querySQLite(t, db, "SELECT max(version_id) FROM goose_db_version"))

	change("INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, 1)")
	fleet.Await("the worker gives up", func() bool { return !fleet.Hub.Running() })
	require.Error(t, fleet.Hub.Process().Wait())
	assert.Regexp(t, `has migrated the store: its format is version 9999, .* run a newer slipway-worker`, process.Tail(fleet.Hub.Log, 1))
}
