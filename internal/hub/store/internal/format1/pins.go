package format1

import (
	"fmt"
	"maps"
	"slices"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// reach is a cluster that an undo or a narrowed retry has changed, or is about to.
type reach struct {
	cluster string
	// bundles is empty for all.
	bundles []string
	// to is where an undo takes it.
	to rollout.Position
}

func (p *past) noteReaches() {
	for _, m := range p.members {
		r, stored := p.rollout(m.ID.Rollout.Number)
		back := r.Kind == rollout.KindUndo || r.Scope.Narrowed()
		if !stored || !back || (m.Before == nil && r.State.Ended()) {
			continue
		}
		reached := reach{cluster: p.id, bundles: m.Bundles}
		if m.Undo != nil && len(p.undone[r.ID.Number]) > 0 {
			reached.to = p.position(m.Undo.To.Standing.Origin, r.ID.Number)
			p.noteBundles(m.Undo.To.Record)
		}
		p.reaches[r.ID.Number] = append(p.reaches[r.ID.Number], reached)
	}
}

func (c *Conversion) noteBundles(record Record) {
	for _, entry := range record.Entries {
		c.bundles[entry.Bundle] = true
	}
}

// History returns the source's versions, with a pin for each undo that still matters.
// BundlesOf names the bundles of a stored revision.
func (c *Conversion) History(bundlesOf func(digest.Digest) ([]string, error)) (rollout.History, error) {
	for _, r := range c.in.Rollouts {
		reaches, undone := c.reaches[r.ID.Number], c.undone[r.ID.Number]
		switch {
		case r.Plan == nil, r.Scope.Narrowed() && len(reaches) == 0:
		case r.Kind == rollout.KindRetry && r.Scope.Narrowed():
			c.history.LiftNow(func(p rollout.Pin) bool { return c.origins[p.Of] == r.Origin.Rollout }, areasOf(reaches))
		case len(undone) > 0:
			if err := c.pin(r, c.history.Version(undone[0]), bundlesOf); err != nil {
				return rollout.History{}, fmt.Errorf("convert the undo %s: %w", r.ID, err)
			}
		}
	}
	// The records already are as the pins would have them.
	c.history.PinChanges, c.history.Latest = 0, c.latest()
	return c.history, nil
}

func (c *Conversion) pin(undo Rollout, of rollout.Version, bundlesOf func(digest.Digest) ([]string, error)) error {
	reaches := c.reaches[undo.ID.Number]
	later, lifted := c.after(undo)
	if lifted != 0 && !undo.Scope.Narrowed() {
		return nil // The clusters went back to older versions, and no wave is cleared for this one.
	}
	members, clusters := make([]rollout.Member, len(reaches)), map[string]target.Cluster{}
	for i, r := range reaches {
		members[i] = rollout.Member{ClusterID: r.cluster, Had: r.to, Generation: undo.Started.UnixMilli()}
		clusters[r.cluster] = c.in.Clusters[r.cluster].Cluster
	}
	pin := c.history.NewPin(undo.ID.Number, of, members, clusters)
	pin.Exempt, pin.Later = c.in.Policy.UndoExempt, later
	if undo.Scope.Narrowed() {
		pin.Scope = areasOf(reaches)
	}
	if lifted != 0 {
		pin.Lifts = []rollout.Lift{{From: lifted}}
	}

	// Format 1 does not say what the version changed on clusters that it never reached, so the pin
	// names every bundle. One that was not changed is the same either way, until a commit lifts the pin.
	brought, err := bundlesOf(of.Revision.Digest)
	if err != nil {
		return err
	}
	pin.Changed = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(brought, maps.Keys(c.bundles)))))
	c.history.AddPin(pin)
	return nil
}

// after returns the first version after an undo, and the first that brought back what it took, or zero.
// In format 1, any new commit did.
func (c *Conversion) after(undo Rollout) (later, lifted int) {
	later = c.history.Next()
	for _, v := range slices.Backward(c.history.Versions) {
		if v.Number < undo.ID.Number {
			break
		}
		later = v.Number
		if origin := c.origins[v.Number]; origin == v.Number || origin == undo.Origin.Rollout {
			lifted = v.Number
		}
	}
	return later, lifted
}

func areasOf(reaches []reach) []rollout.Area {
	var areas []rollout.Area
	for _, r := range reaches {
		i := slices.IndexFunc(areas, func(a rollout.Area) bool { return slices.Equal(a.Bundles, r.bundles) })
		if i < 0 {
			i, areas = len(areas), append(areas, rollout.Area{Bundles: r.bundles})
		}
		areas[i].Clusters = append(areas[i].Clusters, r.cluster)
	}
	for _, area := range areas {
		slices.Sort(area.Clusters)
	}
	return areas
}
