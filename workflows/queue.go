package workflows

import (
	"slices"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

type verb int

const (
	startIt verb = iota
	// dropIt ends a rollout that has not started.
	dropIt
	// supersedeIt asks a running rollout to end.
	supersedeIt
	// fetchIt fetches the revision of a rollout that is to take over.
	fetchIt
)

// progress is what a source's workflow has under way.
type progress struct {
	running []int
	// fetching means that a successor's revision is being fetched. fetched is the last successor that has its own.
	fetching bool
	fetched  int
}

// order is one thing for a source's workflow to do.
type order struct {
	verb    verb
	rollout flow.Queued
	// by is the rollout that takes its place, if any does.
	by flow.Queued
}

// decide orders a source's rollouts. Catch-ups run at once, beside anything.
// The others run one at a time: undos and removals first and to their end,
// and of the rest only the newest. That one takes over only once it has been
// fetched: a mistyped path or a Git outage must not leave a fleet half done.
func decide(queue flow.Queue, p progress) []order {
	var (
		orders  []order
		current *flow.Queued
		waiting []flow.Queued
	)
	for _, r := range queue.Rollouts {
		switch started := slices.Contains(p.running, r.Number); {
		case r.Kind != api.KindCatchUp && started:
			current = &r
		case r.Kind != api.KindCatchUp:
			waiting = append(waiting, r)
		case !started:
			orders = append(orders, order{verb: startIt, rollout: r})
		case r.Obsolete:
			orders = append(orders, order{verb: supersedeIt, rollout: r})
		}
	}

	var next *flow.Queued
	for i, r := range waiting {
		// An undo does not displace the fix that was pushed while its rollout ran.
		newer := slices.IndexFunc(waiting[i+1:], func(n flow.Queued) bool { return n.Kind != api.KindUndo })
		switch {
		case !r.Kind.Urgent() && newer >= 0:
			orders = append(orders, order{verb: dropIt, rollout: r, by: waiting[i+1+newer]})
		case next == nil, r.Kind.Urgent() && !next.Kind.Urgent():
			next = &r
		}
	}

	switch {
	case next == nil, p.fetching && next.Kind.Fresh():
	case current == nil:
		orders = append(orders, order{verb: startIt, rollout: *next})
	case current.Kind.Urgent(), queue.LetFinish && !next.Kind.Urgent():
	case next.Kind.Fresh() && next.Number != p.fetched:
		orders = append(orders, order{verb: fetchIt, rollout: *next})
	default:
		orders = append(orders, order{verb: supersedeIt, rollout: *current, by: *next})
	}
	return orders
}
