package prune

import (
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
)

// undoable is how many of a source's versions can be undone in a row, however old they are.
const undoable = 5

// record is what deciding needs to know of one rollout.
type record struct {
	number int
	// version is the one that it brings, repeats or takes back.
	version    int
	background bool
	// ended is zero while it is under way.
	ended time.Time
}

func (r record) expired(before time.Time) bool { return !r.ended.IsZero() && r.ended.Before(before) }

// floor returns the oldest version that stays undoable: one of the newest few, or that of a rollout which has not expired.
// Rollouts are oldest first.
func floor(history rollout.History, rollouts []record, before time.Time) int {
	floor, wanted := history.Next(), undoable
	for _, v := range slices.Backward(history.Versions) {
		if wanted > 0 && len(v.Waves) > 0 && v.UndoneBy == 0 {
			floor, wanted = v.Number, wanted-1
		}
	}
	for _, r := range rollouts {
		if r.version != 0 && !r.expired(before) {
			floor = min(floor, r.version)
		}
	}
	return floor
}

// prunable returns the rollouts that have expired, and that no undo or retry reads. A source's latest stays too.
func prunable(src store.Source, rollouts []record, before time.Time) []int {
	latest := 0
	for _, r := range rollouts {
		if !r.background && !src.Removed {
			latest = r.number
		}
	}
	history := src.History
	var numbers []int
	for _, r := range rollouts {
		undoable := r.number >= history.Floor && history.Version(r.number).Number != 0
		// Its pin's warning tells people to retry it.
		pinned := slices.ContainsFunc(history.InForce(), func(p rollout.Pin) bool { return p.Of == r.number })
		if r.expired(before) && r.number != latest && !undoable && !pinned {
			numbers = append(numbers, r.number)
		}
	}
	return numbers
}
