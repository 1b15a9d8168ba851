package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

const (
	// maxReturns is how often a cluster may drop out and come back within one batch.
	maxReturns = 3
	// removalGroup bounds a payload, in which each cluster's removals are listed.
	removalGroup = 10
)

// batch works through some clusters of a wave, Limit at a time. A cluster's
// assignments are recorded only when its turn comes, so whatever stops the
// rollout leaves the others untouched.
type batch struct {
	flow.Batch
	// progress is told how the wave stands.
	progress func(flow.Progress)

	todo []int
	// working counts the clusters that hold a place, and awaited the groups of offline ones.
	working, awaited int
	returns          map[int]int
	arriving         *arrivals
	rest             flow.Remainder
	err              error
}

func batchWorkflow(ctx workflow.Context, in flow.Batch) (flow.Remainder, error) {
	return runBatch(ctx, in, func(t flow.Progress) { workflow.SetCurrentDetails(ctx, "In this wave: "+t.Tally.String()) })
}

func runBatch(ctx workflow.Context, in flow.Batch, progress func(flow.Progress)) (flow.Remainder, error) {
	b := &batch{Batch: in, progress: progress, todo: slices.Clone(in.Members), returns: map[int]int{}}
	canStart := func() bool { return len(b.todo) > 0 && b.working < b.Limit && !b.rest.Stopped() }
	for b.err == nil {
		if err := workflow.Await(ctx, func() bool { return canStart() || b.working+b.awaited == 0 || b.err != nil }); err != nil {
			return flow.Remainder{}, err
		}
		if !canStart() {
			break
		}
		b.fail(b.startSome(ctx))
	}
	b.rest.Held = append(b.rest.Held, b.todo...)
	slices.Sort(b.rest.Held)
	return b.rest, b.err
}

func (b *batch) startSome(ctx workflow.Context) error {
	n, summary := min(len(b.todo), b.Limit-b.working), "Record the assignments of "
	if b.Remove {
		n, summary = min(n, removalGroup), "Look up the removals of "
	}
	group := flow.Turns{WaveID: b.WaveID, Members: b.todo[:n:n], Remove: b.Remove}
	b.todo = b.todo[n:]
	recorded, err := call(ctx, onHub(summary+rollout.Count(n, "cluster"), b.Timing), flow.Record, group)
	if err != nil {
		return err
	}
	b.rest.Held = append(b.rest.Held, recorded.Held...)
	b.await(ctx, recorded.Offline)
	for _, task := range recorded.Tasks {
		b.working++
		workflow.Go(ctx, func(ctx workflow.Context) {
			b.fail(b.runTask(ctx, task))
			b.working--
		})
	}
	return nil
}

func (b *batch) runTask(ctx workflow.Context, task flow.Task) error {
	approved := flow.Hold{Member: task.Member}
	if i := slices.IndexFunc(b.Approved, func(h flow.Hold) bool { return h.Member == task.Member }); i >= 0 {
		approved = b.Approved[i]
	}
	for _, release := range approved.Releases {
		task.Delivery.Approved = append(task.Delivery.Approved, release.Approval())
	}
	agent := agent{workspace: b.Rollout.Workspace, cluster: task.Cluster, timing: b.Timing}
	report := flow.Report{Member: rollout.MemberID{Rollout: b.Rollout, Index: task.Member}, Remove: b.Remove}
	if b.Remove {
		report.Generation = task.Removals.Generation
		report.Result, report.Reason = agent.remove(ctx, task)
	} else {
		report.Generation = task.Delivery.Generation
		report.Result, report.Reason = agent.deliver(ctx, task)
	}

	hold := holdAfter(approved, report.Result)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case len(hold.Releases) > len(approved.Releases):
		b.rest.Asking = append(b.rest.Asking, hold)
		return nil
	case report.Reason == wire.ReasonOffline && b.returns[task.Member] >= maxReturns:
		// The agent checks in, but never takes its activities.
		report.Reason = wire.ReasonHubError
	}
	if report.Succeeded() {
		return b.reportReady(ctx, task.Cluster, report)
	}
	if err := b.report(ctx, notReady(task.Cluster, report), report); err != nil {
		return err
	}
	if report.Reason == wire.ReasonOffline {
		b.await(ctx, []int{task.Member})
	}
	return nil
}

// arrivals are the clusters that one workflow task finds ready.
type arrivals struct {
	clusters []string
	reports  []flow.Report
	stored   workflow.Future
}

// reportReady lets clusters that are ready together share a transaction, a tally and a line on the timeline.
func (b *batch) reportReady(ctx workflow.Context, cluster string, report flow.Report) error {
	if b.arriving == nil {
		stored, set := workflow.NewFuture(ctx)
		b.arriving = &arrivals{stored: stored}
		// It runs after the tasks that can go on now.
		workflow.Go(ctx, func(ctx workflow.Context) {
			a := b.arriving
			b.arriving = nil
			set.SetError(b.report(ctx, areReady(a.clusters), a.reports...))
		})
	}
	a := b.arriving
	a.clusters, a.reports = append(a.clusters, cluster), append(a.reports, report)
	return a.stored.Get(ctx, nil)
}

func (b *batch) report(ctx workflow.Context, summary string, reports ...flow.Report) error {
	progress, err := local(ctx, summary, flow.RecordOutcomes, reports)
	if err != nil {
		return err
	}
	b.progress(progress)
	b.todo = append(b.todo, progress.Again...)
	return nil
}

// await gives offline clusters a moment to check in, without holding a place
// for them. Those that do get another turn; the rest are left to a catch-up.
func (b *batch) await(ctx workflow.Context, members []int) {
	members = slices.DeleteFunc(members, func(p int) bool { return b.returns[p] >= maxReturns })
	if len(members) == 0 {
		return
	}
	b.awaited++
	workflow.Go(ctx, func(ctx workflow.Context) {
		options := onHub("Wait a moment for "+rollout.Count(len(members), "offline cluster"), b.Timing)
		back, err := call(ctx, options, flow.AwaitOnline, flow.Turns{WaveID: b.WaveID, Members: members})
		b.fail(err)
		for _, p := range back {
			b.returns[p]++
		}
		b.todo = append(b.todo, back...)
		b.awaited--
	})
}

func (b *batch) fail(err error) {
	if b.err == nil {
		b.err = err
	}
}
