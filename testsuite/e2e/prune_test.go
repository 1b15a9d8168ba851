package e2e

import (
	"database/sql"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// The passing of time is simulated: the times in the store are moved back while the hub is stopped.
func TestPruningKeepsWhatUndosAndCatchUpsNeed(t *testing.T) {
	t.Parallel()
	fleet := harness.NewWithOwnHub(t)
	edge, s := fleet.Join("edge"), newStaged(t, fleet, "web")
	fleet.Must("deploy", fleet.Folder(saying("uploaded", "as it was")), "--name", "uploaded", "--all")
	version := func(n int) string { return fmt.Sprintf("version-%d", n) }
	for n := 1; n <= 7; n++ {
		s.say(version(n))
		require.Equal(t, s.numbered(n), s.deploy(0, ""))
	}

	require.NoError(t, fleet.Hub.Stop())
	require.Contains(t, storedContent(t, fleet), version(1))
	letAMonthPass(t, fleet)
	fleet.Git.SetDown(true)
	fleet.StartHub()
	fleet.Await("the hub has pruned", func() bool {
		log, err := os.ReadFile(fleet.Hub.Log)
		require.NoError(t, err)
		return strings.Contains(string(log), "Pruned the store")
	})

	content := storedContent(t, fleet)
	assert.NotContains(t, content, version(1))
	assert.Contains(t, content, version(2), "the oldest undo goes back to it")
	assert.Len(t, harness.JSON[[]api.Rollout](fleet, "rollout", "list", "web"), 5)
	assert.Contains(t, fleet.Run("rollout", "undo", "web/2").Stderr, "no rollout")

	for n := 7; n > 2; n-- {
		assert.Greater(t, s.exits(0, "rollout", "undo", s.numbered(n)).Number, 7)
		s.awaitMessage(edge, version(n-1))
	}
	late := fleet.Join("late")
	s.awaitMessage(late, version(2))
	late.AwaitAppMessage("uploaded", "as it was")
	fleet.Must("source", "sync", "uploaded")
}

func letAMonthPass(t *testing.T, fleet *harness.Fleet) {
	t.Helper()
	db, err := sql.Open("sqlite", filepath.Join(fleet.Hub.Data, "slipway.db"))
	require.NoError(t, err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), `
		UPDATE blobs SET stored_at = stored_at - 31 * 86400000;
		UPDATE rollouts SET started_at = started_at - 31 * 86400000, ended_at = ended_at - 31 * 86400000 WHERE ended_at > 0;
		DELETE FROM objects WHERE kind = 'pruning'`)
	require.NoError(t, err)
}

// storedContent returns every blob in the hub's store, decrypted.
func storedContent(t *testing.T, fleet *harness.Fleet) string {
	t.Helper()
	key, err := os.ReadFile(filepath.Join(fleet.Hub.Data, "hub.key"))
	require.NoError(t, err)
	keys, err := seal.Parse(string(key))
	require.NoError(t, err)
	s, err := store.Open(t.Context(), filepath.Join(fleet.Hub.Data, "slipway.db"), keys)
	require.NoError(t, err)
	defer s.Close()
	digests, err := s.BlobsBefore(t.Context(), fleet.Workspace, time.Now().Add(time.Hour), "", math.MaxInt32)
	require.NoError(t, err)
	var all strings.Builder
	for _, d := range digests {
		data, err := s.Blob(t.Context(), fleet.Workspace, d)
		require.NoError(t, err)
		all.Write(data)
	}
	return all.String()
}
