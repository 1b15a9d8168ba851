package workflows

import (
	"slices"

	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

// step is what a source's workflow does about one rollout.
type step struct {
	verb    verb
	rollout flow.Queued
}

type verb int

const (
	startRollout verb = iota
	// makeVersion makes the version of a rollout that is to take over. That ends the one that is running.
	makeVersion
	// endObsolete ends a rollout that waits for an approval which nothing needs any more.
	endObsolete
)

// underWay is what a source's workflow has started.
type underWay struct {
	// running are the rollouts whose workflows are open. Some may have ended in the store.
	running []flow.Queued
	// making means that a successor's version is being made.
	making bool
}

// nextSteps orders a source's rollouts. Catch-ups start at once, beside anything. Undos and removals go one at a time,
// before the narrowed retries that were asked for later, and before any gated rollout that has yet to start. Of the gated
// ones, only one runs. The newest takes over once its version has been made, and no sooner: a mistyped
// path or a Git outage must not leave a fleet half done.
func nextSteps(queue flow.Queue, started underWay) []step {
	var (
		steps   []step
		waiting []flow.Queued
		urgent  bool
	)
	for _, r := range queue.Rollouts {
		running := slices.ContainsFunc(started.running, func(other flow.Queued) bool { return other.Number == r.Number })
		switch {
		case r.Obsolete:
			steps = append(steps, step{endObsolete, r})
		case running:
		case r.Gated:
			waiting = append(waiting, r)
		case r.Background || !urgent:
			steps = append(steps, step{startRollout, r})
		}
		urgent = urgent || (r.Urgent && !r.Idle)
	}
	if len(waiting) == 0 || urgent {
		return steps
	}

	current := slices.ContainsFunc(started.running, func(r flow.Queued) bool { return r.Gated })
	oldest, newest := waiting[0], waiting[len(waiting)-1]
	// With LetFinish, the version is made once the running rollout has ended, so that only the newest of those that waited runs.
	takesOver := current
	if queue.LetFinish {
		takesOver = !current && !oldest.Begun && len(waiting) > 1
	}
	switch {
	case started.making && (current || oldest.AwaitsVersion || queue.LetFinish):
		return steps
	case takesOver && newest.AwaitsVersion:
		return append(steps, step{makeVersion, newest})
	case current:
		return steps
	default:
		return append(steps, step{startRollout, oldest})
	}
}
