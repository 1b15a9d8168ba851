package telemetry

import (
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// States are all that a release can be in. Each is served even at zero, so that no series comes and goes.
var States = [...]wire.State{
	wire.StatePending, wire.StateWaiting, wire.StateApplying, wire.StateNotReady, wire.StateReady,
	wire.StateModified, wire.StateFailed, wire.StatePaused, wire.StateUnassigned,
}

// Releases sums up releases, in the same way on the hub and in a cluster.
type Releases struct {
	// Counts are in the order of States. A state that only a newer agent knows is not counted.
	Counts [len(States)]int
	// WaitingSince is the start of the oldest wait. It is zero if nothing waits.
	WaitingSince time.Time
}

// Count adds releases. One waits while it is on its way to Ready, unless its
// cluster is offline, which is a state of its own.
func (r *Releases) Count(statuses []wire.ReleaseStatus) {
	for _, status := range statuses {
		for i, state := range States {
			if status.State == state {
				r.Counts[i]++
			}
		}
		switch status.State {
		case wire.StatePending, wire.StateWaiting, wire.StateApplying, wire.StateNotReady:
			if status.Reason != wire.ReasonOffline {
				r.WaitingSince = Earlier(r.WaitingSince, status.Since)
			}
		default:
		}
	}
}

// Add adds another sum.
func (r *Releases) Add(other Releases) {
	for i, n := range other.Counts {
		r.Counts[i] += n
	}
	r.WaitingSince = Earlier(r.WaitingSince, other.WaitingSince)
}

// Earlier returns the earlier of two times, of which zero means none.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

// Age is the seconds since a time. It is 0 for none, and for one from a clock that is ahead.
func Age(since, now time.Time) float64 {
	if since.IsZero() {
		return 0
	}
	return max(0, now.Sub(since).Seconds())
}
