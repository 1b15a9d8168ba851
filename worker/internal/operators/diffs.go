package operators

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// diffBatch is how many clusters one workflow asks, which bounds its input.
const diffBatch = 50

// diffs has agents compare a preview with their live objects. What they are
// let to read for it, and what they answer, is dropped when the preview ends.
type diffs struct {
	*API
	id, workspace, source string
	tasks                 []flow.DiffTask
	asked                 []*previewed
}

func (a *API) newDiffs(workspace, source string) *diffs {
	return &diffs{API: a, id: transport.NewSecret(), workspace: workspace, source: source}
}

func (d *diffs) ask(ctx context.Context, change *planner.Change, p *previewed) error {
	next, err := change.Next(ctx)
	if err != nil {
		return err
	}
	request := wire.DiffRequest{ID: d.id, Source: d.source, Set: next.Record.Set, Removals: next.Record.Retiring}
	for _, step := range change.Steps {
		if step.Action == rollout.Install || step.Action == rollout.Upgrade {
			request.Bundles = append(request.Bundles, step.Bundle)
		}
	}
	d.tasks, d.asked = append(d.tasks, flow.DiffTask{Cluster: p.cluster.Name, Request: request}), append(d.asked, p)
	return d.Store.Update(ctx, func(tx *store.Tx) error {
		for name, data := range next.Blobs {
			if err := tx.PutBlob(ctx, d.workspace, name, data); err != nil {
				return err
			}
		}
		return tx.AskDiff(ctx, p.cluster.ID, d.id, next.Record.Blobs(), time.Now())
	})
}

// gather fills in each asked release's diff, or why it has none.
func (d *diffs) gather(ctx context.Context) error {
	silent := map[string]string{}
	for batch := range slices.Chunk(d.tasks, diffBatch) {
		run, err := d.Temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
			ID: fmt.Sprintf("diff/%s/%s/%s", d.workspace, d.source, d.id), TaskQueue: flow.TaskQueue,
			WorkflowExecutionTimeout: api.PlanSource.TimeLimit(), StaticSummary: "Diff a plan of `" + d.source + "`",
		}, flow.WorkflowDiff, flow.Diff{Workspace: d.workspace, Clusters: batch, Timing: d.Planner.Timing})
		var failures []flow.Failure
		if err == nil {
			err = run.Get(ctx, &failures)
		}
		if err != nil {
			return err
		}
		for _, f := range failures {
			silent[f.Cluster] = f.Why
		}
	}
	for _, p := range d.asked {
		answer, err := d.Store.Diff(ctx, p.cluster.ID, d.id)
		if err != nil {
			return err
		}
		for i := range p.releases {
			release := &p.releases[i]
			at := slices.IndexFunc(answer.Releases, func(r wire.ReleaseDiff) bool { return r.Release == release.Release })
			switch {
			case at >= 0:
				release.Diff, release.Error = answer.Releases[at].Diff, answer.Releases[at].Error
			case release.Error == "":
				release.Error = "the agent gave no diff: " + cmp.Or(silent[p.cluster.Name], string(wire.ReasonUnaccounted))
			}
		}
	}
	return nil
}

func (d *diffs) drop(ctx context.Context) {
	if len(d.tasks) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), concludeTimeout)
	defer cancel()
	// What this fails to drop, a later preview does.
	_ = d.Store.Update(ctx, func(tx *store.Tx) error {
		return tx.DropDiffs(ctx, d.id, time.Now().Add(-api.PlanSource.TimeLimit()))
	})
}
