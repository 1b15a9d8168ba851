package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

func TestARestoreChangesNothingUnlessItCanBeWhole(t *testing.T) {
	t.Parallel()
	fleet := harness.NewWithOwnHub(t)
	fleet.JoinToken("kept")
	backup := filepath.Join(t.TempDir(), "backup")
	fleet.MustMaintain("backup", backup)
	tar := fleet.MustMaintain("backup", "-").Stdout
	fleet.JoinToken("forgotten")
	assert.Contains(t, fleet.Maintain("restore", "--replace", backup).Stderr, "another slipway-worker is using")
	fleet.Hub.Kill()

	read := func(dir string) remotes.Files {
		files := remotes.Files{}
		require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				files[name] = readText(t, filepath.Join(dir, name))
			}
			return err
		}))
		return files
	}
	before, good := read(fleet.Hub.Data), read(backup)
	with := func(name, content string) string { return fleet.Folder(good, remotes.Files{name: content}) }
	store, otherKey := good["slipway.db"], fleet.MustMaintain("key", "new").Stdout
	keyless, newer := fleet.Folder(remotes.Files{"slipway.db": store}), fleet.Folder(good)
	querySQLite(t, filepath.Join(newer, "slipway.db"), "INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, 1)")

	assert.Contains(t, fleet.Maintain("restore", backup).Stderr, "give --replace")
	for _, tt := range []struct{ from, stdin, want string }{
		{from: "-", want: "give kubectl or docker -i"},
		{from: "-", stdin: tar[:len(tar)/2], want: "copy slipway.db: unexpected EOF"},
		{from: "-", stdin: strings.Repeat("no tar ", 200), want: "not a plain tar"},
		{from: with("slipway.db", store[:len(store)/2]), want: "the store is damaged"},
		{from: with("slipway.db", ""), want: "read the store's format"},
		{from: with("slipway.db-wal", "a log"), want: `"slipway.db-wal" is not a file of a backup`},
		{from: with("notes.txt", ""), want: `"notes.txt" is not a file of a backup`},
		{from: with("hub.key", otherKey), want: "another key"},
		{from: keyless, want: "it holds no key"},
		{from: newer, want: "run a newer slipway-worker"},
	} {
		cmd := fleet.MaintainCommand(t.Context(), "restore", "--replace", tt.from)
		cmd.Stdin = strings.NewReader(tt.stdin)
		out, err := cmd.CombinedOutput()
		require.Error(t, err, tt.want)
		assert.Contains(t, string(out), tt.want)
		require.True(t, assert.ObjectsAreEqual(before, read(fleet.Hub.Data)), "the data folder changed: %s", tt.want)
	}

	// A key that is kept apart is not put in the data folder.
	apart := t.TempDir()
	fleet.MustMaintain("restore", backup, "--data", apart, "--key-file", filepath.Join(backup, "hub.key"))
	assert.FileExists(t, filepath.Join(apart, "slipway.db"))
	assert.NoFileExists(t, filepath.Join(apart, "hub.key"))

	// A folder in a file's place stops a restore halfway, as a power cut would.
	require.NoError(t, os.Remove(fleet.Hub.Config()))
	require.NoError(t, os.Mkdir(fleet.Hub.Config(), 0o700))
	assert.Equal(t, 1, fleet.Maintain("restore", "--replace", backup).Code)
	assert.Contains(t, fleet.RefusedStart(&fleet.Hub.Daemon), "was cut short")
	require.NoError(t, os.Remove(fleet.Hub.Config()))

	fleet.MustMaintain("restore", "--replace", backup)
	fleet.StartHub()
	clusters := harness.JSON[[]api.Cluster](fleet, "cluster", "list")
	require.Len(t, clusters, 1)
	assert.Equal(t, "kept", clusters[0].Name)
}
