// Package plan decides what a rollout does: what changes on each cluster, in
// which waves, which removals wait for a person, and which clusters have
// fallen behind. It is pure, so a preview and a rollout always agree.
package plan

import (
	"slices"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// Action is what a plan does to one release.
type Action string

// The actions.
const (
	Install   Action = "install"
	Upgrade   Action = "upgrade"
	Unchanged Action = "unchanged"
	Remove    Action = "remove"
	// Broken leaves the release as it is, because its bundle could not be planned.
	Broken Action = "broken"
)

// Step is one release's part in a change.
type Step struct {
	Bundle  string
	Release assignment.Release
	Action  Action
	Problem *problem.Problem
}

// Intent is what a rollout wants of one cluster.
type Intent struct {
	// Want is what the revision gives the cluster.
	Want []revision.Outcome
	// Spare, if set, picks bundles that stay as they are, wanted or not.
	Spare func(bundle string) bool
	// Forget stops managing what is not wanted, where otherwise it is removed.
	Forget bool
	// Keep is what the source now says of keeping objects.
	Keep assignment.Keep
	// CreatedSince is given to the new removals. See assignment.Removal.
	CreatedSince int64
}

// Change is the way from a cluster's record to an intent. Every wanted bundle
// and every recorded release has a step, unless it is forgotten.
type Change struct {
	Steps []Step

	from   Record
	intent Intent
	// fresh are the wanted assignments, kept the recorded ones that stay, and
	// dropped those that go.
	fresh          []revision.Outcome
	kept, dropped  []Entry
	broken, paused []string
}

// Compare works out a cluster's change. A release is removed only when its
// bundle is not wanted at all, or wants another release: never because a
// bundle is broken, paused or spared.
func Compare(from Record, intent Intent) Change {
	c := Change{from: from, intent: intent, Steps: make([]Step, 0, len(intent.Want)), fresh: make([]revision.Outcome, 0, len(intent.Want))}
	var frozen []revision.Outcome
	for _, want := range intent.Want {
		// Sparing a bundle does not mend it.
		stillBroken := want.Problem != nil && slices.ContainsFunc(from.Problems, func(p problem.Problem) bool { return p.Bundle == want.Bundle })
		switch {
		case c.spared(want.Bundle) && !stillBroken:
		case want.Problem != nil:
			c.broken = append(c.broken, want.Bundle)
			c.Steps = append(c.Steps, Step{Bundle: want.Bundle, Action: Broken, Problem: want.Problem})
			frozen = append(frozen, want)
		case want.Paused:
			c.paused = append(c.paused, want.Bundle)
			frozen = append(frozen, want)
		default:
			c.fresh = append(c.fresh, want)
		}
	}

	recorded := make(map[assignment.Release]*Entry, len(from.Entries))
	for i := range from.Entries {
		recorded[from.Entries[i].Release] = &from.Entries[i]
	}
	assigned := make(map[assignment.Release]bool, len(c.fresh))
	for _, want := range c.fresh {
		release := want.Assignment.Release
		assigned[release] = true
		c.Steps = append(c.Steps, Step{Bundle: want.Bundle, Release: release, Action: action(recorded[release], want.Assignment)})
	}

	for _, entry := range from.Entries {
		if !assigned[entry.Release] {
			c.place(entry, frozen)
		}
	}
	for _, removal := range from.Retiring {
		if !assigned[removal.Release] && !intent.Forget {
			c.Steps = append(c.Steps, Step{Bundle: removal.Bundle, Release: removal.Release, Action: Remove})
		}
	}
	return c
}

// place decides the fate of a recorded release that nothing assigns afresh.
func (c *Change) place(entry Entry, frozen []revision.Outcome) {
	// A bundle whose config cannot be read may have any name, so its folder counts too.
	held := slices.ContainsFunc(frozen, func(want revision.Outcome) bool {
		return want.Bundle == entry.Bundle || (want.Dir == entry.Dir && !c.isFresh(entry.Bundle))
	})
	switch {
	case held:
		c.kept = append(c.kept, entry)
	case c.spared(entry.Bundle):
		c.kept = append(c.kept, entry)
		c.Steps = append(c.Steps, Step{Bundle: entry.Bundle, Release: entry.Release, Action: Unchanged})
	case !c.intent.Forget:
		c.dropped = append(c.dropped, entry)
		c.Steps = append(c.Steps, Step{Bundle: entry.Bundle, Release: entry.Release, Action: Remove})
	}
}

func (c *Change) spared(bundle string) bool { return c.intent.Spare != nil && c.intent.Spare(bundle) }

func (c *Change) isFresh(bundle string) bool {
	return slices.ContainsFunc(c.fresh, func(want revision.Outcome) bool { return want.Bundle == bundle })
}

func action(recorded *Entry, want assignment.Assignment) Action {
	switch {
	case recorded == nil:
		return Install
	case recorded.Digest == want.Digest && recorded.Bundle == want.Bundle:
		return Unchanged
	default:
		return Upgrade
	}
}

// Concerns reports whether the cluster has, or is to have, anything of the source.
func (c *Change) Concerns() bool { return len(c.intent.Want) > 0 || !c.from.Empty() }

// Removals returns the steps that remove a release.
func (c *Change) Removals() []Step {
	var removals []Step
	for _, step := range c.Steps {
		if step.Action == Remove {
			removals = append(removals, step)
		}
	}
	return removals
}

// Count adds the change's steps to a total. It leaves out Removals, of which a
// rollout may carry out only some.
func (c *Change) Count(total *api.Changes) {
	for _, step := range c.Steps {
		switch step.Action {
		case Install:
			total.Install++
		case Upgrade:
			total.Upgrade++
		case Unchanged:
			total.Unchanged++
		case Broken:
			total.Broken++
		case Remove:
		}
	}
}
