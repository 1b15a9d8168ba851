package workflows

import (
	"fmt"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

// batchSize is how many clusters one workflow takes. With more its history
// grows slow, and then meets Temporal's limits.
const batchSize = 100

// delegate hands a large wave to child workflows. They run in lanes, which share the wave's limit.
func (r *run) delegate(ctx workflow.Context, whole flow.Batch) (rest flow.Remainder, failure error) {
	lanes, chunks := divide(whole.Members, whole.Limit)
	group := workflow.NewWaitGroup(ctx)
	for lane := range lanes {
		group.Go(ctx, func(ctx workflow.Context) {
			for len(chunks) > 0 && !rest.Stopped() && failure == nil {
				batch := whole
				batch.Members, batch.Limit, chunks = chunks[0], (whole.Limit+lane)/lanes, chunks[1:]
				var left flow.Remainder
				err := r.startBatch(ctx, batch).Get(ctx, &left)
				if err == nil {
					err = r.count(ctx, whole.WaveID)
				}
				if failure == nil {
					failure = err
				}
				rest.Held, rest.Asking = append(rest.Held, left.Held...), append(rest.Asking, left.Asking...)
			}
		})
	}
	group.Wait(ctx)
	rest.Held = append(rest.Held, slices.Concat(chunks...)...)
	return rest, failure
}

// divide cuts members into even batches, the same number for each lane, so that no lane's share of the limit lies idle.
func divide(members []int, limit int) (lanes int, chunks [][]int) {
	n := len(members)
	lanes = (min(limit, n) + batchSize - 1) / batchSize
	total := (n + lanes*batchSize - 1) / (lanes * batchSize) * lanes
	for i := range total {
		size := (n + i) / total
		chunks, members = append(chunks, members[:size]), members[size:]
	}
	return lanes, chunks
}

func (r *run) startBatch(ctx workflow.Context, batch flow.Batch) workflow.Future {
	batch.Approved = slices.DeleteFunc(slices.Clone(batch.Approved), func(h flow.Hold) bool { return !slices.Contains(batch.Members, h.Member) })
	wave, offset := r.plan.Waves[batch.Wave], r.plan.First(batch.Wave)
	first, last := batch.Members[0]-offset+1, batch.Members[len(batch.Members)-1]-offset+1
	ctx = workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID:    fmt.Sprintf("%s/batch/%d", flow.RolloutWorkflowID(r.id), batch.Members[0]),
		StaticSummary: fmt.Sprintf("Wave %s, clusters %d to %d", code(wave.Name), first, last),
	})
	return workflow.ExecuteChildWorkflow(ctx, flow.WorkflowBatch, batch)
}
