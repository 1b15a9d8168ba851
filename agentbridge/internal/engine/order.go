package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/agentbridge/internal/monitor"
	"github.com/slipway-cd/slipway/internal/base/mask"
	"github.com/slipway-cd/slipway/internal/cluster/drift"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// This file takes a person's orders to repair to the owners, which alone write to their releases.

// orderWait is how long a repair waits for the owners.
const orderWait = 2 * time.Minute

// repairOrder asks one owner for one repair.
type repairOrder struct {
	by string
	// expired is closed once nobody waits. The order is then dropped, so that no write comes as a surprise.
	expired <-chan struct{}
	answer  chan wire.ReleaseRepair

	// These are the owner's own.
	tried  bool
	result wire.ReleaseRepair
}

// Repair has the owners of the chosen releases put drifted and missing objects back, once.
func (e *Engine) Repair(ctx context.Context, request wire.RepairRequest) ([]wire.ReleaseRepair, error) {
	e.AskForPauses(ctx) // A pause may have ended since the last check-in.
	waiting, cancel := context.WithTimeout(ctx, orderWait)
	defer cancel()
	var (
		repairs []wire.ReleaseRepair
		answers []chan wire.ReleaseRepair
	)
	e.mu.Lock()
	for o := range e.owners() {
		if cmp.Or(request.Source, o.source) != o.source || cmp.Or(request.Bundle, o.bundle) != o.bundle {
			continue
		}
		order := &repairOrder{
			by: request.By, expired: waiting.Done(), answer: make(chan wire.ReleaseRepair, 1),
			result: wire.ReleaseRepair{Source: o.source, Bundle: o.bundle, Release: o.release},
		}
		repairs, answers = append(repairs, order.result), append(answers, order.answer)
		if o.status.State == wire.StateApplying {
			order.end(o.status, false) // Helm may run for minutes, and writes the objects itself.
			continue
		}
		o.orders = append(o.orders, order)
		o.wake()
	}
	e.mu.Unlock()

	for i, answer := range answers {
		select {
		case repairs[i] = <-answer:
		case <-waiting.Done():
			if repairs[i].Skipped = "the agent did not finish with it in time"; len(answer) > 0 {
				repairs[i] = <-answer
			}
		}
	}
	slices.SortFunc(repairs, func(a, b wire.ReleaseRepair) int {
		return cmp.Or(cmp.Compare(a.Bundle, b.Bundle), cmp.Compare(a.Source, b.Source))
	})
	return repairs, ctx.Err()
}

// takeOrder makes the oldest order that someone still waits for the owner's present one. The caller holds mu.
func (o *owner) takeOrder() {
	if o.order != nil && o.order.isExpired() {
		o.order = nil
	}
	o.orders = slices.DeleteFunc(o.orders, (*repairOrder).isExpired)
	if o.order == nil && len(o.orders) > 0 {
		o.order, o.orders = o.orders[0], o.orders[1:]
	}
}

// endOrder answers the present order, if there is one, once the report shows what came of it.
func (o *owner) endOrder() {
	if o.order == nil {
		return
	}
	e := o.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	o.order.end(o.status, e.pauses.cover(o.source))
	if o.order = nil; len(o.orders) > 0 {
		o.wake()
	}
}

func (r *repairOrder) isExpired() bool {
	select {
	case <-r.expired:
		return true
	default:
		return false
	}
}

func (r *repairOrder) carriedOut(corrections []monitor.Correction, known mask.Set) {
	r.tried = true
	for _, c := range corrections {
		list := &r.result.Repaired
		switch {
		case errors.Is(c.Err, drift.ErrExempt):
			list = &r.result.Exempt
		case c.Err != nil:
			list, c.Drift.Message = &r.result.Failed, c.Drift.Message+": "+c.Err.Error()
		}
		*list = append(*list, presentableObject(c.Drift, known))
	}
}

// end sends the answer. The release's status says why an order was not tried.
func (r *repairOrder) end(status wire.ReleaseStatus, paused bool) {
	switch {
	case r.tried:
	case paused:
		r.result.Skipped = "its source or cluster is paused: resume it first"
	default:
		r.result.Skipped = fmt.Sprintf("it is %s: %s", status.State, status.Message)
	}
	r.answer <- r.result
}
