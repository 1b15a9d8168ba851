package e2e

import (
	"archive/zip"
	"database/sql"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/converter"
	_ "modernc.org/sqlite" // The driver.

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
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
	awaitAtItsGate(t, fleet, waiting)
	r := fleet.Rollout(waiting)
	require.Equal(t, []string{"canary", "production"}, waveNames(r))
	assert.Equal(t, map[api.Outcome]int{api.OutcomeReady: 1}, r.Waves[0].Clusters)
	assert.Equal(t, map[api.Outcome]int{api.OutcomePending: 1}, r.Waves[1].Clusters)
	assert.Equal(t, "wave-production", r.GateID)
	settled := fleet.Rollout(fmt.Sprintf("shop/%d", r.Number-1))
	require.Len(t, settled.Approvals, 1)
	assert.Equal(t, "the canary looks well", settled.Approvals[0].Reason)

	// The recorded API servers are gone, so a new one takes the place of one.
	// The canary stays offline, and would fail its wave if that were judged again.
	store := fleet.NewMember(fleet.Borrow(), "store", strings.TrimSpace(fleet.Must("cluster", "token", "store", "--replace").Stdout))
	store.Start()
	store.AwaitAppMessage("shop", "settled")
	fleet.Must("rollout", "approve", waiting)
	store.AwaitAppMessage("shop", "waiting")
	fleet.Must("rollout", "watch", waiting)
	fleet.Must("rollout", "undo", waiting, "--cluster", "store")
	assert.Equal(t, "settled", store.Message("shop"))
	fleet.Must("deploy", fleet.Folder(saying("shop", "upgraded")), "--name", "shop", "--all", "--yes")
	assert.Equal(t, "upgraded", store.Message("shop"))
}

// awaitAtItsGate waits until one workflow of this version's, and no other, holds a rollout at its gate.
// That is the recorded workflow itself, unless its task queue has been retired.
func awaitAtItsGate(t *testing.T, fleet *harness.Fleet, name string) {
	var runs []*workflowpb.WorkflowExecutionInfo
	fleet.Await(name+" waits in a workflow of this version's", func() bool {
		found, err := fleet.Temporal().ListWorkflowExecutions(t.Context(), &workflowservice.ListWorkflowExecutionsRequest{
			Namespace: harness.TemporalNamespace, Query: `SlipwaySource = "shop" AND SlipwayState = "AwaitingApproval"`,
		})
		require.NoError(t, err)
		runs = slices.DeleteFunc(found.GetExecutions(), func(run *workflowpb.WorkflowExecutionInfo) bool {
			return run.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_TERMINATED && slices.Contains(flow.RetiredQueues(), run.GetTaskQueue())
		})
		return len(runs) == 1 && runs[0].GetTaskQueue() == flow.TaskQueue
	})
	assert.Equal(t, enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING, runs[0].GetStatus())
	require.Equal(t, api.RolloutAwaitingApproval, fleet.Rollout(name).State)
}

func TestANoticeOnARetiredQueueIsStillSent(t *testing.T) {
	t.Parallel()
	fleet := harness.NewWithOwnHub(t)
	const step = "left behind by an earlier release"
	var heard atomic.Bool
	receiver := remotes.Serve(remotes.Options{}, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), step) {
			heard.Store(true)
		}
	}))
	t.Cleanup(receiver.Close)
	fleet.Must("credential", "set", "hooks", "--signing-key-file", fleet.Documents("a made-up secret"))
	fleet.Join("edge")
	s := newStaged(t, fleet, "site")
	s.say("hello")
	s.deploy(0, fmt.Sprintf("notify: [{webhook: {url: %q, credential: hooks}}]", receiver.URL))

	id := rollout.SourceID{Workspace: fleet.Workspace, Name: "site"}.Rollout(1)
	input, err := converter.GetDefaultDataConverter().ToPayloads(flow.Notice{Rollout: id, Event: flow.EventEnded, Step: step, Receivers: 1})
	require.NoError(t, err)
	_, err = fleet.Temporal().StartWorkflowExecution(t.Context(), &workflowservice.StartWorkflowExecutionRequest{
		Namespace: harness.TemporalNamespace, WorkflowId: "notify/left-behind", Input: input,
		WorkflowType: &commonpb.WorkflowType{Name: flow.WorkflowNotify}, TaskQueue: &taskqueuepb.TaskQueue{Name: flow.RetiredQueues()[0]},
	})
	require.NoError(t, err)
	require.NoError(t, fleet.Hub.Stop())
	fleet.StartHub()
	fleet.Await("the receiver is told", heard.Load)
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
