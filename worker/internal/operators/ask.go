package operators

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

// inquiry is the questions that one request puts to agents. They post their answers to
// the store, under its ID, since an answer may quote values and must enter no history.
type inquiry struct {
	*API
	id, workspace string
	// route bounds the wait. Kind, subject and summary name the workflow.
	route                  api.Route
	kind, subject, summary string
}

func (a *API) newInquiry(route api.Route, workspace, kind, subject, summary string) inquiry {
	return inquiry{API: a, id: transport.NewSecret(), workspace: workspace, route: route, kind: kind, subject: subject, summary: summary}
}

// put returns once the agents have answered, with the reason of each that has not.
func (q inquiry) put(ctx context.Context, questions ...flow.Question) ([]flow.Failure, error) {
	run, err := q.Temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: fmt.Sprintf("%s/%s/%s/%s", q.kind, q.workspace, q.subject, q.id), TaskQueue: flow.TaskQueue,
		WorkflowExecutionTimeout: q.route.TimeLimit(), StaticSummary: q.summary + " `" + q.subject + "`",
	}, flow.WorkflowAsk, flow.Ask{Workspace: q.workspace, Clusters: questions, Timing: q.Planner.Timing})
	var failures []flow.Failure
	if err == nil {
		err = run.Get(ctx, &failures)
	}
	if err != nil {
		return nil, fmt.Errorf("ask the agents for a %s: %w", q.kind, err)
	}
	return failures, nil
}

// putOne returns one agent's answer, which it leaves nowhere.
func (q inquiry) putOne(ctx context.Context, c store.Cluster, question flow.Question) (wire.Diffs, error) {
	if !q.Planner.Online(c, time.Now()) {
		return wire.Diffs{}, unanswered(c, wire.ReasonOffline)
	}
	defer q.forget(ctx)
	if err := q.Store.Update(ctx, func(tx *store.Tx) error { return tx.AskDiff(ctx, c.ID, q.id, nil, time.Now()) }); err != nil {
		return wire.Diffs{}, fmt.Errorf("make room for the answer of the cluster %s: %w", c.Name, err)
	}
	question.Cluster = c.Name
	failures, err := q.put(ctx, question)
	if err != nil {
		return wire.Diffs{}, err
	}
	if len(failures) > 0 {
		return wire.Diffs{}, unanswered(c, wire.Reason(failures[0].Why))
	}
	answer, err := q.Store.Diff(ctx, c.ID, q.id)
	if err != nil {
		return answer, fmt.Errorf("read the answer of the cluster %s: %w", c.Name, err)
	}
	return answer, nil
}

func unanswered(c store.Cluster, reason wire.Reason) error {
	switch reason {
	case wire.ReasonOffline:
		return conflict("the cluster %s is not online, and only its agent can do this: see `slipway status %[1]s`", c.Name)
	case wire.ReasonAgentTooOld:
		return conflict("the agent of the cluster %s (version %s) is too old for this command: upgrade it", c.Name, c.Agent.Version)
	default:
		return web.Refuse(http.StatusBadGateway, "the agent of the cluster %s gave no answer (%s): try again, or read its log", c.Name, reason)
	}
}

// forget drops the answers, and what the agents were let to read for them.
func (q inquiry) forget(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), concludeTimeout)
	defer cancel()
	// What this fails to drop, a later inquiry does. None lasts longer than a plan's.
	_ = q.Store.Update(ctx, func(tx *store.Tx) error {
		return tx.DropDiffs(ctx, q.id, time.Now().Add(-api.PlanSource.TimeLimit()))
	})
}
