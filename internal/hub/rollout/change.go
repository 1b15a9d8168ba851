package rollout

import (
	"slices"

	"github.com/slipway-cd/slipway/internal/base/problem"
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
	Want Want
	// At is the position that Want is of.
	At Position
	// Spare, if set, picks bundles that stay as they are, wanted or not.
	Spare func(bundle string) bool
	// Forget stops managing what is not wanted, where otherwise it is removed.
	Forget bool
	// Reported is the generation that the cluster last said it has.
	Reported int64
	// Keep is what the source now says of keeping objects.
	Keep assignment.Keep
	// Bounds are what the source's policies now ask of the agent.
	Bounds []assignment.Bound
}

// Change is the way from a cluster's record to an intent. Every wanted bundle
// and every recorded release has a step, unless it is forgotten.
type Change struct {
	Steps []Step

	from   Record
	intent Intent
	// fresh are the wanted assignments, kept the recorded ones that stay, and
	// dropped those that go.
	fresh          []Wanted
	kept, dropped  []Entry
	broken, paused []string
}

// Compare works out a cluster's change. A release is removed only when its
// bundle is not wanted at all, or wants another release: never because a
// bundle is broken, paused or spared.
func Compare(from Record, intent Intent) Change {
	intent.Want.Bundles = intent.Want.Due(from)
	c := Change{from: from, intent: intent, Steps: make([]Step, 0, len(intent.Want.Bundles)), fresh: make([]Wanted, 0, len(intent.Want.Bundles))}
	var frozen []Wanted
	for _, want := range intent.Want.Bundles {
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
func (c *Change) place(entry Entry, frozen []Wanted) {
	// A bundle whose config cannot be read may have any name, so its folder counts too.
	held := slices.ContainsFunc(frozen, func(want Wanted) bool {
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
	return slices.ContainsFunc(c.fresh, func(want Wanted) bool { return want.Bundle == bundle })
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
func (c *Change) Concerns() bool { return len(c.intent.Want.Bundles) > 0 || !c.from.Empty() }

// Altered returns the bundles that are installed or upgraded.
func (c *Change) Altered() []Wanted {
	return slices.DeleteFunc(slices.Clone(c.fresh), func(w Wanted) bool {
		return slices.Contains(c.Steps, Step{Bundle: w.Bundle, Release: w.Assignment.Release, Action: Unchanged})
	})
}

// Alters reports whether any release is installed, upgraded or dropped.
func (c *Change) Alters() bool {
	return len(c.dropped) > 0 || slices.ContainsFunc(c.Steps, func(s Step) bool { return s.Action == Install || s.Action == Upgrade })
}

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

// Among counts the releases of which some removals are a share: those, and the others that are assigned and
// have arrived. Removals that are pending apart from these do not count, since they may be carried out first.
func (c *Change) Among(removals []assignment.Release) int {
	count := len(removals)
	for _, entry := range c.from.Entries {
		if !entry.missed(c.intent.Reported) && !slices.Contains(removals, entry.Release) {
			count++
		}
	}
	return count
}

// Undoes reports whether it is an undo that removes a step's release.
func (c *Change) Undoes(step Step) bool {
	if i := slices.IndexFunc(c.from.Retiring, func(r assignment.Removal) bool { return r.Release == step.Release }); i >= 0 {
		return c.from.Retiring[i].CreatedSince != 0
	}
	_, held := c.intent.Want.Held[step.Bundle]
	return held
}

// Count adds the change's steps to a total. It leaves out Removals, of which a
// rollout may carry out only some.
func (c *Change) Count(total *Changes) {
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
