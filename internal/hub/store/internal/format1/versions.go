package format1

import (
	"slices"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

const (
	// maxPasses is how many passes format 1 kept.
	maxPasses = 20
	// newest is how many of a source's rollouts become versions, beside those that have a pass.
	newest = 50
)

// Input is all that converting a source reads, but for its records and members.
type Input struct {
	Source
	Removed bool
	Policy  source.Rollout
	// Rollouts are oldest first, and counted.
	Rollouts []Rollout
	// Clusters is by ID, and Inputs names them with the workspace's resources.
	Clusters map[string]Cluster
	Inputs   digest.Digest
}

// Conversion converts one source. Call Cluster for each of its clusters, and then History.
type Conversion struct {
	in      Input
	history rollout.History
	// removal is the rollout that last removed the source. No version is older.
	removal int
	// origins has the origin of each version.
	origins map[int]int
	// undone has, for each undo, the versions that it took back, oldest first.
	undone map[int][]int
	// reaches has the clusters of each undo and narrowed retry.
	reaches map[int][]reach
	// bundles are all that the source's records name.
	bundles map[string]bool
}

// Convert works out a source's versions.
func Convert(in Input) *Conversion {
	c := &Conversion{in: in, origins: map[int]int{}, undone: map[int][]int{}, reaches: map[int][]reach{}, bundles: map[string]bool{}}
	var gated []Rollout
	for _, r := range in.Rollouts {
		switch {
		case r.Kind == rollout.KindRemove:
			c.removal, gated = r.ID.Number, nil
		case r.bringsVersion() && !in.Removed:
			gated = append(gated, r)
		}
	}
	if excess := len(gated) - newest; excess > 0 {
		gated = gated[excess:]
		c.history.Floor = gated[0].ID.Number
	}
	for _, r := range gated {
		c.add(r.ID.Number, r.Origin, r.plan().Clearances(nil))
		c.history.Change(r.ID.Number, func(v *rollout.Version) { v.Superseded = r.State == rollout.Superseded && r.UndoneBy == 0 })
	}
	withdrawn := c.findUndone()
	for _, pass := range in.Passes {
		c.clear(pass, withdrawn)
	}
	for _, r := range gated {
		if !r.State.Ended() && !withdrawn[r.ID.Number] {
			c.pass(r.ID.Number, r.judged())
		}
	}
	c.history.Floor = max(c.history.Floor, c.floor())
	return c
}

// bringsVersion is false for one that has no plan yet. That one makes its version when it starts again.
func (r Rollout) bringsVersion() bool { return r.Traits().Gated && r.Plan != nil }

func (c *Conversion) rollout(number int) (Rollout, bool) {
	i, found := slices.BinarySearchFunc(c.in.Rollouts, number, func(r Rollout, number int) int { return r.ID.Number - number })
	if !found {
		return Rollout{}, false
	}
	return c.in.Rollouts[i], true
}

func (c *Conversion) add(number int, origin Origin, waves []rollout.Clearance) {
	c.origins[number] = origin.Rollout
	c.history.Versions = append(c.history.Versions, rollout.Version{Number: number, Revision: origin.revision(), Inputs: c.in.Inputs, Waves: waves})
	slices.SortFunc(c.history.Versions, func(a, b rollout.Version) int { return a.Number - b.Number })
}

// standing returns the versions of an origin, before a rollout, that have not been withdrawn.
func (c *Conversion) standing(origin, before int, withdrawn map[int]bool) []int {
	var numbers []int
	for _, v := range c.history.Versions {
		if c.origins[v.Number] == origin && v.Number < before && !withdrawn[v.Number] {
			numbers = append(numbers, v.Number)
		}
	}
	return numbers
}

// findUndone notes what each undo took back, and returns the versions whose passes a whole one withdrew.
func (c *Conversion) findUndone() map[int]bool {
	withdrawn := map[int]bool{}
	for _, r := range c.in.Rollouts {
		if r.Kind != rollout.KindUndo {
			continue
		}
		versions := c.standing(r.Origin.Rollout, r.ID.Number, withdrawn)
		c.undone[r.ID.Number] = versions
		if r.Scope.Narrowed() {
			continue
		}
		for _, number := range versions {
			withdrawn[number] = true
			if r.Plan != nil {
				c.history.Change(number, func(v *rollout.Version) { v.UndoneBy = r.ID.Number })
			}
		}
	}
	return withdrawn
}

// clear shares out a pass, which an origin's retries had in common with it. Each version gets
// the waves that its own rollout is known to have passed. If none passed them all, the oldest does.
func (c *Conversion) clear(pass Pass, withdrawn map[int]bool) {
	versions := c.standing(pass.Rollout, c.history.Next(), withdrawn)
	if len(versions) == 0 {
		c.addForgotten(pass)
		return
	}
	accounted := false
	for _, number := range versions {
		r, _ := c.rollout(number)
		c.history.Change(number, func(v *rollout.Version) { v.Revision = pass.revision() })
		switch {
		case pass.Complete && r.State == rollout.Succeeded:
			c.complete(number)
			accounted = true
		case pass.Complete:
			c.pass(number, r.judged())
		default:
			c.pass(number, min(r.judged(), len(pass.Targets)))
			accounted = accounted || r.judged() >= len(pass.Targets)
		}
	}
	switch {
	case accounted:
	case pass.Complete:
		c.complete(versions[0])
	default:
		c.pass(versions[0], len(pass.Targets))
	}
}

// addForgotten adds the version of a pass whose rollout was pruned, or is not among the newest.
func (c *Conversion) addForgotten(pass Pass) {
	if c.history.Version(pass.Rollout).Number != 0 {
		return
	}
	if pass.Complete {
		pass.Targets = []target.Target{{Name: "all", Criteria: target.All()}}
	}
	waves := make([]rollout.Clearance, len(pass.Targets))
	for i, t := range pass.Targets {
		waves[i] = rollout.Clearance{Name: t.Name, Selection: rollout.Selection{Criteria: t.Criteria}, Passed: true}
	}
	c.add(pass.Rollout, pass.Origin, waves)
	c.history.Change(pass.Rollout, func(v *rollout.Version) { v.Complete = pass.Complete })
}

// pass clears a version for its first waves, but for those that failed.
func (c *Conversion) pass(number, waves int) {
	r, _ := c.rollout(number)
	c.history.Change(number, func(v *rollout.Version) {
		for i, verdict := range r.verdicts(min(waves, len(v.Waves))) {
			v.Waves[i].Passed = v.Waves[i].Passed || verdict.Passed()
		}
	})
}

func (c *Conversion) complete(number int) {
	c.history.Change(number, func(v *rollout.Version) {
		v.Complete = true
		for i := range v.Waves {
			v.Waves[i].Passed = true
		}
	})
}

// floor returns the oldest version whose way back is known for every cluster, or zero for all of them.
// An undo with no way back would uninstall.
func (c *Conversion) floor() int {
	passes := c.in.Passes
	pruned := slices.ContainsFunc(passes, func(p Pass) bool { _, stored := c.rollout(p.Rollout); return !stored })
	if !pruned && len(passes) < maxPasses {
		return 0
	}
	for _, pass := range slices.Backward(passes) {
		if pass.Complete {
			return pass.Rollout + 1
		}
	}
	return c.history.Next()
}

// latest returns the revision that was fetched last.
func (c *Conversion) latest() rollout.Revision {
	var latest rollout.Revision
	for _, v := range c.history.Versions {
		if v.Revision.Fetched >= latest.Fetched {
			latest = v.Revision
		}
	}
	return latest
}
