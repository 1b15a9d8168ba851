package prune

import (
	"math"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/plan"
	"github.com/slipway-cd/slipway/internal/protocol/api"
)

// undoable is how many of a source's revisions can be undone in a row, however old they are.
const undoable = 5

// history is what deciding needs to know of one source.
type history struct {
	removed bool
	passes  plan.Passes
	// rollouts are oldest first.
	rollouts []rollout
}

type rollout struct {
	number int
	kind   api.RolloutKind
	state  api.RolloutState
	// ended is zero while it is under way.
	ended time.Time
	// origin is the rollout that first carried its revision.
	origin          int
	planned, undone bool
	// reached is known only of the catch-ups that have expired.
	reached []reach
}

// reach is a revision's coming to a cluster that is still in the fleet.
type reach struct {
	cluster string
	origin  int
}

func (r rollout) expired(before time.Time) bool { return !r.ended.IsZero() && r.ended.Before(before) }

func (r rollout) fresh() bool { return r.kind == api.KindDeploy || r.kind == api.KindFollow }

// stands reports whether it brought a revision that has not been taken back.
func (r rollout) stands() bool { return r.fresh() && r.planned && !r.undone }

// floor returns the number from which rollouts are kept. Keeping all that follow
// one keeps what its undo reads: the catch-ups that spread its revision, and the
// newer rollouts that forbid it.
func (h history) floor(before time.Time) int {
	floor, wanted := math.MaxInt, undoable
	for _, r := range slices.Backward(h.rollouts) {
		if r.kind == api.KindRemove {
			wanted = 0 // No undo goes back past a removal.
		}
		if r.stands() && wanted > 0 {
			floor, wanted = r.number, wanted-1
		}
		if !r.expired(before) {
			floor = r.number
		}
	}
	for {
		lower := h.lastProven(floor) + 1
		for _, r := range h.rollouts {
			// A retry or an undo is planned from the rollout that first carried its revision.
			if r.number >= lower && (r.kind == api.KindRetry || r.kind == api.KindUndo) {
				lower = min(lower, max(r.origin, 1))
			}
		}
		if lower >= floor {
			return floor
		}
		floor = lower
	}
}

// lastProven returns the newest rollout before this one at which every undo
// stops, or zero. An undo may go back past those in between, as they never passed their gates.
func (h history) lastProven(before int) int {
	proven := h.passes.CompleteBefore(before)
	forgotten := 0
	if proven == 0 && h.passes.Full() {
		forgotten = h.passes[len(h.passes)-1].Rollout
	}
	for _, r := range h.rollouts {
		removed := r.kind == api.KindRemove && (r.state == api.RolloutSucceeded || r.state == api.RolloutFailed)
		if r.number < before && (removed || (r.number < forgotten && r.stands() && r.state != api.RolloutSuperseded)) {
			proven = max(proven, r.number)
		}
	}
	return proven
}

// prunable returns the rollouts that nothing needs, oldest first: all below the
// floor, and above it those that expired with nothing that an undo or a retry reads.
func (h history) prunable(before time.Time, floor int) []int {
	// An undo goes back to what the first catch-up replaced, and a retry looks at what failed in the last.
	first, last, latest := map[reach]int{}, map[reach]int{}, 0
	for _, r := range h.rollouts {
		for _, reach := range r.reached {
			if last[reach] = r.number; first[reach] == 0 {
				first[reach] = r.number
			}
		}
		if r.kind != api.KindCatchUp && !h.removed {
			latest = r.number
		}
	}
	var numbers []int
	for _, r := range h.rollouts {
		needed := true
		switch {
		case !r.expired(before), r.number == latest:
		case r.number < floor:
			needed = false
		case r.fresh():
			needed = r.planned
		case r.kind == api.KindCatchUp:
			needed = slices.ContainsFunc(r.reached, func(reach reach) bool {
				return reach.origin >= floor && (first[reach] == r.number || last[reach] == r.number)
			})
		}
		if !needed {
			numbers = append(numbers, r.number)
		}
	}
	return numbers
}
