package e2e

import (
	"archive/zip"
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	_ "modernc.org/sqlite" // The driver.

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// recordedData holds a data folder of each version that -record was run on.
// Their keys and tokens were made for them, and open nothing else.
const recordedData = "testdata/data"

// querySQLite runs a statement on a worker's database, and returns its one column.
func querySQLite(t *testing.T, path, query string) (column []string) {
	t.Helper()
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(30000)")
	require.NoError(t, err)
	defer db.Close()
	rows, err := db.QueryContext(t.Context(), query)
	require.NoError(t, err)
	defer rows.Close()
	for rows.Next() {
		var value string
		require.NoError(t, rows.Scan(&value))
		column = append(column, value)
	}
	require.NoError(t, rows.Err())
	return column
}

// schemasIn describes both databases, in a form that is the same whether a column was created or added.
func schemasIn(t *testing.T, data string) (schemas []string) {
	t.Helper()
	for _, file := range []string{"slipway.db", "temporal.db"} {
		schemas = append(schemas, querySQLite(t, filepath.Join(data, file), `
			SELECT concat_ws(' ', s.name, c.name, c.type, c."notnull", c.pk) FROM sqlite_schema s, pragma_table_xinfo(s.name) c WHERE s.type = 'table'
			UNION SELECT concat_ws(' ', s.name, c.seqno, c.name) FROM sqlite_schema s, pragma_index_info(s.name) c WHERE s.type = 'index'
			UNION SELECT concat_ws(' ', type, name) FROM sqlite_schema`)...)
	}
	return schemas
}

func TestEveryRecordedDataFolderOpensWhole(t *testing.T) {
	t.Parallel()
	if *recordAs != "" {
		require.True(t, t.Run("record", recordVersion))
	}
	archives, err := filepath.Glob(filepath.Join(recordedData, "*.zip"))
	require.NoError(t, err)
	require.NotEmpty(t, archives)
	for _, archive := range archives {
		t.Run(filepath.Base(archive), func(t *testing.T) {
			fleet := harness.NewWithOwnHub(t, "--retention", "0")
			fleet.Workspace = recordedWorkspace
			fleet.Hub.Kill()
			fresh := schemasIn(t, fleet.Hub.Data)
			files, err := zip.OpenReader(archive)
			require.NoError(t, err)
			defer files.Close()
			require.NoError(t, os.RemoveAll(fleet.Hub.Data))
			require.NoError(t, os.CopyFS(fleet.Hub.Data, files))
			fleet.StartHub()
			assert.ElementsMatch(t, fresh, schemasIn(t, fleet.Hub.Data), "a schema has changed without a migration")
			resealRecordedHub(t, fleet)
			useRecordedHub(t, fleet)
		})
	}
}

// resealRecordedHub rotates the key, which opens every sealed value of every table.
func resealRecordedHub(t *testing.T, fleet *harness.Fleet) {
	file := filepath.Join(fleet.Hub.Data, "hub.key")
	old, err := os.ReadFile(file)
	require.NoError(t, err)
	replacement := fleet.MustMaintain("key", "new").Stdout
	writeKeys(t, file, string(old), replacement)
	fleet.MustMaintain("key", "rotate")
	require.NoError(t, fleet.Hub.Stop())
	writeKeys(t, file, replacement)
	fleet.StartHub()
}

// useRecordedHub goes on where recordShop stopped. It relies on nothing that age removes.
func useRecordedHub(t *testing.T, fleet *harness.Fleet) {
	labels := map[string]map[string]string{}
	for _, c := range harness.JSON[[]api.Cluster](fleet, "cluster", "list") {
		labels[c.Name] = c.Labels
	}
	assert.Equal(t, "canary", labels["canary"]["ring"])
	assert.Equal(t, "production", labels["store"]["ring"])
	assert.Contains(t, fleet.Must("credential", "list").Stdout, "hooks")
	assert.Contains(t, fleet.Must("token", "list").Stdout, "pipeline")
	assert.Equal(t, "shop", harness.JSON[api.Status](fleet, "status", "canary").Clusters[0].Releases[0].Bundle)
	rollouts := harness.JSON[[]api.Rollout](fleet, "rollout", "list", "shop")
	for _, r := range rollouts {
		fleet.Must("rollout", "show", r.Name())
	}
	waiting := fleet.ListedSource("shop").Latest.Name()
	require.Equal(t, api.RolloutAwaitingApproval, fleet.Rollout(waiting).State)
	run := func() string {
		return fleet.History(fleet.RolloutID(waiting), "")[0].GetWorkflowExecutionStartedEventAttributes().GetOriginalExecutionRunId()
	}
	recorded := run()
	found, err := fleet.Temporal().ListWorkflowExecutions(t.Context(), &workflowservice.ListWorkflowExecutionsRequest{
		Namespace: harness.TemporalNamespace, Query: `SlipwaySource = "shop" AND SlipwayState = "AwaitingApproval"`,
	})
	require.NoError(t, err)
	assert.Len(t, found.GetExecutions(), 1)

	// The recorded API servers are gone, so a new one takes the place of one.
	store := fleet.NewMember(fleet.Borrow(), "store", strings.TrimSpace(fleet.Must("cluster", "token", "store", "--replace").Stdout))
	store.Start()
	store.AwaitAppMessage("shop", "settled")
	fleet.Must("rollout", "approve", waiting)
	store.AwaitAppMessage("shop", "waiting")
	fleet.Must("rollout", "watch", waiting)
	assert.Equal(t, recorded, run(), "the recorded workflow itself went on")
	fleet.Must("rollout", "undo", waiting, "--cluster", "store")
	assert.Equal(t, "settled", store.Message("shop"))
	fleet.Must("deploy", fleet.Folder(saying("shop", "upgraded")), "--name", "shop", "--all")
	assert.Equal(t, "upgraded", store.Message("shop"))
}

func TestAWorkerRefusesDataNewerThanItself(t *testing.T) {
	t.Parallel()
	fleet := harness.NewWithOwnHub(t)
	fleet.Hub.Kill()
	querySQLite(t, filepath.Join(fleet.Hub.Data, "temporal.db"), "PRAGMA user_version = 9999")
	assert.Regexp(t, `temporal.db: its format is version 9999, .* run a newer slipway-worker`, fleet.RefusedStart(&fleet.Hub.Daemon))
	querySQLite(t, filepath.Join(fleet.Hub.Data, "slipway.db"), "INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, 1)")
	assert.Regexp(t, `slipway.db: its format is version 9999, .* run a newer slipway-worker`, fleet.RefusedStart(&fleet.Hub.Daemon))
}
