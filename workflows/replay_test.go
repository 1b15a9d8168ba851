package workflows

import (
	"compress/gzip"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

// Each folder of testdata/histories holds what the real worker of one version
// ran. recordVersion in testsuite/e2e adds one. docs/architecture.md says what to do
// when a change to a workflow fails here.

// histories returns the recorded histories of some task queues, by file.
func histories(t *testing.T, queues ...string) map[string]*historypb.History {
	t.Helper()
	paths, err := filepath.Glob("testdata/histories/*/*.json.gz")
	require.NoError(t, err)
	all := map[string]*historypb.History{}
	for _, path := range paths {
		file, err := os.Open(path)
		require.NoError(t, err)
		text, err := gzip.NewReader(file)
		require.NoError(t, err, path)
		h, err := client.HistoryFromJSON(text, client.HistoryJSONOptions{})
		require.NoError(t, err, path)
		require.NoError(t, file.Close())
		queue := started(h).GetTaskQueue().GetName()
		require.Contains(t, append(flow.RetiredQueues(), flow.TaskQueue), queue, "no worker would run %s, and none would end it", path)
		if slices.Contains(queues, queue) {
			all[path] = h
		}
	}
	require.NotEmpty(t, all, "nothing is recorded on %q", queues)
	return all
}

func started(h *historypb.History) *historypb.WorkflowExecutionStartedEventAttributes {
	return h.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes()
}

// registry passes each workflow to a function in place of registering it.
type registry struct {
	worker.WorkflowRegistry
	register func(fn any, options workflow.RegisterOptions)
}

func (r registry) RegisterWorkflowWithOptions(fn any, options workflow.RegisterOptions) {
	r.register(fn, options)
}

func replay(replayer worker.WorkflowReplayer, h *historypb.History) error {
	return replayer.ReplayWorkflowHistoryWithOptions(log.NewStructuredLogger(slog.New(slog.DiscardHandler)), h, worker.ReplayWorkflowHistoryOptions{
		OriginalExecution: workflow.Execution{ID: started(h).GetWorkflowId(), RunID: started(h).GetOriginalExecutionRunId()},
	})
}

func TestRecordedHistoriesReplay(t *testing.T) {
	for path, h := range histories(t, flow.TaskQueue) {
		t.Run(strings.TrimPrefix(path, "testdata/histories/"), func(t *testing.T) {
			replayer := worker.NewWorkflowReplayer()
			Register(replayer)
			assert.NoError(t, replay(replayer, h), "this would break a workflow that is under way during an upgrade: "+
				"put the change behind workflow.GetVersion or, if this version was never released, record it again with -record.replace")
		})
	}
}

// The histories of a retired queue need not replay, because no worker polls that queue: it ends their
// workflows, and goes on from the store. TestEveryRecordedDataFolderOpensWhole in testsuite/e2e shows that.
func TestARetiredQueueIsNeverRunAgain(t *testing.T) {
	assert.NotContains(t, flow.RetiredQueues(), flow.TaskQueue)
	replayer := worker.NewWorkflowReplayer()
	Register(replayer)
	seen := map[string]bool{}
	for path, h := range histories(t, flow.RetiredQueues()...) {
		kind := started(h).GetWorkflowType().GetName()
		switch seen[kind] = true; kind {
		case flow.WorkflowRollout:
			assert.Error(t, replay(replayer, h), "%s replays, so its queue need not be retired", path)
		case flow.WorkflowNotify:
			// It is started again with the same input.
			var notice flow.Notice
			require.NoError(t, converter.GetDefaultDataConverter().FromPayloads(started(h).GetInput(), &notice), path)
			assert.Contains(t, started(h).GetWorkflowId(), notice.Rollout.Workspace+"/"+notice.Rollout.String()+"/", path)
			assert.Positive(t, notice.Receivers, path)
		}
	}
	assert.True(t, seen[flow.WorkflowRollout] && seen[flow.WorkflowNotify])
}

func TestEveryWorkflowHasARecordedHistory(t *testing.T) {
	recorded := map[string]bool{}
	for _, h := range histories(t, flow.TaskQueue) {
		recorded[started(h).GetWorkflowType().GetName()] = true
	}
	Register(registry{register: func(_ any, options workflow.RegisterOptions) {
		assert.True(t, recorded[options.Name], "have recordVersion in testsuite/e2e run a %s workflow, and record again", options.Name)
	}})
}

func TestReplayNoticesAChangedWorkflow(t *testing.T) {
	replayer := worker.NewWorkflowReplayer()
	replayer.RegisterWorkflowWithOptions(func(ctx workflow.Context, id rollout.ID) error {
		if err := workflow.Sleep(ctx, time.Second); err != nil {
			return err
		}
		return rolloutWorkflow(ctx, id)
	}, workflow.RegisterOptions{Name: flow.WorkflowRollout})
	rollouts := 0
	for path, h := range histories(t, flow.TaskQueue) {
		if started(h).GetWorkflowType().GetName() == flow.WorkflowRollout {
			rollouts++
			assert.ErrorContains(t, replay(replayer, h), "TMPRL1100", path)
		}
	}
	assert.Positive(t, rollouts)
}
