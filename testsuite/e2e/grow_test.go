package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/converter"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

func TestAHubIsCopiedToPostgreSQLAndCarriesOn(t *testing.T) {
	t.Parallel()
	fleet, stack := harness.NewWithOwnHub(t), harness.NewStack(t, 1)
	database, err := stack.Postgres.NewDatabase(t.Context())
	require.NoError(t, err)
	canary, prod := fleet.Join("canary", "ring=canary"), fleet.Join("prod")
	s, token := newStaged(t, fleet, "grown"), fleet.Must("token", "create", "ci", "--role", "deployer").Stdout
	s.say("one")
	first := s.deploy(0, canaryFirst)
	s.say("two")
	waiting := s.exits(3, s.args(approvedProduction)...)
	site := newPromiseSite(t, fleet)
	unchanged := []func(string){site.unchangedSince(canary), site.unchangedSince(prod)}
	assert.Contains(t, fleet.Maintain("copy", "--to", database).Stderr, "stop it")
	fleet.Hub.Kill()

	db, err := pgx.Connect(t.Context(), database)
	require.NoError(t, err)
	defer db.Close(t.Context())
	exec := func(sql string) {
		_, err := db.Exec(t.Context(), sql)
		require.NoError(t, err)
	}
	count := func(from string) (n int) {
		require.NoError(t, db.QueryRow(t.Context(), "SELECT count(*) FROM "+from).Scan(&n))
		return n
	}
	exec("CREATE TABLE orders ()")
	assert.Contains(t, fleet.Maintain("copy", "--to", database).Stderr, `not a hub's, such as "orders"`)
	exec("DROP TABLE orders")
	assert.Contains(t, fleet.Maintain("copy", "--database", database).Stderr, "name the new database with --to")
	for _, mistake := range [][]string{{"copy"}, {"copy", "--data"}} {
		refused := fleet.Maintain(append(mistake, "postgres://slipway:hunter2@db.invalid/slipway")...)
		assert.Equal(t, 2, refused.Code)
		assert.NotContains(t, refused.Stdout+refused.Stderr, "hunter2")
	}
	fleet.MustMaintain("copy", "--to", database)
	assert.Contains(t, fleet.Maintain("copy", "--to", database).Stderr, "already holds a hub")
	for _, onTheOldStore := range [][]string{{"--listen", fleet.Hub.Address, "--ui", "127.0.0.1:0"}, {"key", "prune"}, {"backup", "-"}} {
		assert.Contains(t, fleet.Maintain(onTheOldStore...).Stderr, "has been copied to PostgreSQL")
	}
	fleet.MustMaintain("copy", "--abandon")

	// With the tables emptied again, a copy is killed while it waits for one of the last.
	exec(`DO $$ DECLARE t text; BEGIN FOR t IN SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename <> 'goose_db_version'
		LOOP EXECUTE format('TRUNCATE %I CASCADE', t); END LOOP; END $$`)
	exec("BEGIN; LOCK TABLE audit")
	cut := fleet.MaintainCommand(t.Context(), "copy", "--to", database)
	require.NoError(t, cut.Start())
	fleet.Await("the copy has reached the audit log", func() bool { return count("pg_locks WHERE NOT granted AND relation = 'audit'::regclass") > 0 })
	require.NoError(t, cut.Process.Kill())
	require.Error(t, cut.Wait())
	exec("ROLLBACK")
	assert.Zero(t, count("clusters"))
	early := fleet.Maintain("--listen", fleet.Hub.Address, "--database", database, "--temporal", stack.Temporal.Address)
	assert.Contains(t, early.Stderr, "the database is empty, and")
	fleet.StartHub()
	assert.Equal(t, api.RolloutSucceeded, fleet.Rollout(first).State, "the old hub is whole")
	fleet.Hub.Kill()

	assert.Contains(t, fleet.MustMaintain("copy", "--to", database).Stdout, "Copied and verified")
	worker := stack.NewWorker("grown")
	worker.Address, worker.Args = fleet.Hub.Address, append(worker.Args, "--listen", fleet.Hub.Address, "--database", database,
		"--temporal", stack.Temporal.Address, "--temporal-namespace", harness.TemporalNamespace, "--key-file", filepath.Join(fleet.Hub.Data, "hub.key"))
	require.NoError(t, worker.Start(t.Context()))

	fleet.Await("the rollout waits at its gate", func() bool { return fleet.Rollout(waiting.Name()).GateID == waiting.GateID })
	assert.Equal(t, api.RolloutSucceeded, fleet.Rollout(first).State)
	for _, check := range unchanged {
		check("a copy")
	}
	approved := runWithToken(t, fleet, token, "rollout", "approve", waiting.Name(), "--gate", waiting.GateID)
	require.Zero(t, approved.Code, approved.String())
	s.watch(0, waiting.Name())
	assert.Equal(t, []string{"two", "two"}, messagesOf(s.name, canary, prod))
	s.exits(0, "rollout", "undo", waiting.Name())
	assert.Equal(t, []string{"one", "one"}, messagesOf(s.name, canary, prod))
}

func TestAnAgentThatRestartsInItsPodDoesNotWaitForItsOwnLease(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	edge, pod := fleet.Add("edge"), t.TempDir()
	edge.Start("--run-dir", pod, "--lease-duration", "1h")
	s := newStaged(t, fleet, "crashed")
	second := fleet.NewMember(edge.Cluster, "edge", "")
	second.Start("--run-dir", pod, "--lease-duration", "1h")
	fleet.Await("a second agent in the same pod stands by", func() bool { return second.TimesLogged("another agent holds the Lease") > 0 })

	edge.Agent.Kill()
	edge.Start()
	s.say("one")
	s.deploy(0, "")
	assert.Equal(t, "one", edge.Message(s.name))
	assert.Empty(t, second.Writes())
}

func TestASourcesHistoryStartsAfreshBesideARolloutThatWaits(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	edge := fleet.Join("edge")
	s := newStaged(t, fleet, "long")
	source := flow.SourceWorkflowID(rollout.SourceID{Workspace: fleet.Workspace, Name: s.name})
	runOf := func(id string) string {
		described, err := fleet.Temporal().DescribeWorkflowExecution(t.Context(), &workflowservice.DescribeWorkflowExecutionRequest{
			Namespace: harness.TemporalNamespace, Execution: &commonpb.WorkflowExecution{WorkflowId: id},
		})
		require.NoError(t, err)
		return described.GetWorkflowExecutionInfo().GetExecution().GetRunId()
	}
	// Large signals stand for the catch-ups that would fill the history.
	ballast, err := converter.GetDefaultDataConverter().ToPayloads(strings.Repeat("a", 1<<20))
	require.NoError(t, err)
	fill := func(waiting api.Rollout) {
		sourceRun, rolloutRun := runOf(source), runOf(fleet.RolloutID(waiting.Name()))
		fleet.Await("the source's workflow continues as new", func() bool {
			_, err := fleet.Temporal().SignalWorkflowExecution(t.Context(), &workflowservice.SignalWorkflowExecutionRequest{
				Namespace: harness.TemporalNamespace, WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: source}, SignalName: flow.SignalWake, Input: ballast,
			})
			require.NoError(t, err)
			return runOf(source) != sourceRun
		})
		assert.Equal(t, rolloutRun, runOf(fleet.RolloutID(waiting.Name())), "the rollout was not started again")
	}

	s.say("one")
	waiting := s.exits(3, s.args(approvedByAPerson)...)
	fill(waiting)
	s.approve(waiting)
	assert.Equal(t, "one", edge.Message(s.name))

	s.say("two")
	waiting = s.exits(3, s.args(approvedByAPerson)...)
	fill(waiting)
	_, err = fleet.Temporal().TerminateWorkflowExecution(t.Context(), &workflowservice.TerminateWorkflowExecutionRequest{
		Namespace: harness.TemporalNamespace, WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: fleet.RolloutID(waiting.Name())},
	})
	require.NoError(t, err)
	assert.Contains(t, s.awaitEnd(waiting.Name()).Step, "terminated")
}
