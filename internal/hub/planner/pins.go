package planner

import (
	"context"
	"maps"
	"slices"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// pin adds the undo's pin to the job's history, and returns the clusters whose records it changes.
func (j *Job) pin(ctx context.Context, f *Fleet, of past, areas []rollout.Area) ([]store.Cluster, error) {
	without := j.history().Clone()
	targets := map[string]target.Cluster{}
	for _, c := range f.staying() {
		targets[c.ID] = f.Target(c)
	}
	pin := without.NewPin(j.Rollout.ID.Number, of.version, slices.Collect(maps.Values(of.members)), targets)
	pin.Exempt = j.Source.Spec.Rollout.UndoExempt
	if j.Rollout.Scope.Narrowed() {
		pin.Scope = slices.Concat(areas, of.beyond(f, areas))
	}
	var later []int
	for _, v := range without.Versions {
		if v.Number > of.version.Number {
			later = append(later, v.Number)
		}
	}
	var err error
	if pin.Lifts, err = j.laterChanges(ctx, f, of.version); err != nil {
		return nil, err
	}
	if err := j.liftInputs(ctx, without, &pin, f.staying(), later); err != nil {
		return nil, err
	}
	with := without.Clone()
	with.AddPin(pin)

	reported, err := j.planner.Store.Reported(ctx, j.Source.ID)
	if err != nil {
		return nil, err
	}
	var concerned []store.Cluster
	inScope := slices.DeleteFunc(f.staying(), func(c store.Cluster) bool {
		return len(pin.Scope) > 0 && !slices.ContainsFunc(pin.Scope, func(a rollout.Area) bool { return a.HasCluster(c.ID) })
	})
	for effect, err := range each(inScope, func(c store.Cluster) (effect, error) { return j.effectOf(ctx, c, reported[c.ID], without, with) }) {
		if err != nil {
			return nil, err
		}
		if len(effect.now) > 0 {
			concerned = append(concerned, effect.cluster)
		}
		pin.Changed = append(pin.Changed, slices.Concat(effect.now, effect.later)...)
		slices.Sort(pin.Changed)
		pin.Changed = slices.Compact(pin.Changed)
	}
	pin.Later = without.Next()
	j.history().AddPin(pin)
	return concerned, nil
}

// beyond returns what a narrowed undo must hold on the clusters that the version never reached: whatever it takes back in a
// wave that had not passed it. A later rollout would otherwise bring those clusters something that no wave has been judged on.
func (p past) beyond(f *Fleet, areas []rollout.Area) []rollout.Area {
	reached := idsOf(f.staying(), func(c store.Cluster) bool { return p.members[c.ID].Reached() || p.version.Clears(f.Target(c)) })
	var beyond []rollout.Area
	for _, area := range areas {
		unpassed := func(c store.Cluster) bool { return area.HasCluster(c.ID) && !p.version.Clears(f.Target(c)) }
		if len(area.Clusters) > 0 && len(reached) > 0 && slices.ContainsFunc(f.staying(), unpassed) {
			beyond = append(beyond, rollout.Area{Clusters: reached, Others: true, Bundles: area.Bundles})
		}
	}
	return beyond
}

// liftInputs lets go of the bundles whose undone inputs have been changed again, in some versions of a history.
func (j *Job) liftInputs(ctx context.Context, history rollout.History, pin *rollout.Pin, clusters []store.Cluster, versions []int) error {
	type changed struct {
		cluster string
		bundles []string
	}
	for _, version := range versions {
		at, seen := history.HeadAt(version), *pin
		var all []changed
		for found, err := range each(clusters, func(c store.Cluster) (changed, error) {
			h, err := j.holding(ctx, c, rollout.Reported{})
			if err != nil {
				return changed{}, err
			}
			bundles, err := history.InputsChanged(j.library.within(ctx), seen, h.seen, at)
			return changed{c.ID, bundles}, err
		}) {
			if err != nil {
				return err
			}
			all = append(all, found)
		}
		for _, found := range all {
			pin.LiftInputs(found.cluster, found.bundles, version)
		}
	}
	return nil
}

// effect is the bundles that a new pin holds on a cluster: where the cluster is, and at the newest versions.
type effect struct {
	cluster    store.Cluster
	now, later []string
}

func (j *Job) effectOf(ctx context.Context, c store.Cluster, reported rollout.Reported, without, with rollout.History) (effect, error) {
	h, err := j.holding(ctx, c, reported)
	if err != nil {
		return effect{}, err
	}
	// An earlier undo of the same version must not hide what this one holds too.
	without = without.Clone()
	without.Pins = slices.DeleteFunc(without.Pins, func(p rollout.Pin) bool { return p.Of == j.Rollout.Version })
	with = with.Clone()
	with.Pins = slices.DeleteFunc(with.Pins, func(p rollout.Pin) bool { return p.Of == j.Rollout.Version && p.Undo != j.Rollout.ID.Number })
	heldAt := func(at rollout.Position) ([]string, error) {
		if !with.Keeps(at) || at.Inputs < j.Rollout.Version {
			return nil, nil
		}
		held, err := j.differences(ctx, h, view{without, at}, view{with, at})
		if err != nil || len(with.Anchors) == 0 {
			return held, err
		}
		// What an anchor hides for now must stay undone once that is lifted.
		hidden, err := j.differences(ctx, h, view{unanchored(without), at}, view{unanchored(with), at})
		return append(held, hidden...), err
	}
	e := effect{cluster: c}
	if e.now, err = heldAt(h.From.Standing.At); err != nil {
		return e, err
	}
	head := with.Head()
	// A rollout of inputs brings the newest ones to the revision that the cluster has, which may have other bundles.
	for _, revision := range slices.Compact([]int{head.Revision, h.From.Standing.At.Revision, j.should(h).Revision}) {
		at := rollout.Position{Revision: revision, Inputs: head.Inputs}
		if at == h.From.Standing.At {
			continue
		}
		held, err := heldAt(at)
		if err != nil {
			return e, err
		}
		e.later = append(e.later, held...)
	}
	return e, nil
}

func unanchored(h rollout.History) rollout.History {
	h.Anchors = nil
	return h
}

// laterChanges returns a lift for the bundles that commits after a version have really changed.
func (j *Job) laterChanges(ctx context.Context, f *Fleet, of rollout.Version) ([]rollout.Lift, error) {
	if !of.HasRevision() {
		return nil, nil
	}
	history := j.history()
	var lifts []rollout.Lift
	last := of.Revision
	for _, v := range append(slices.Clone(history.Versions), rollout.Version{Number: history.Next(), Revision: history.Latest}) {
		if v.Number <= of.Number || !v.HasRevision() {
			continue
		}
		bundles, err := j.changedBundles(ctx, f, last, v.Revision)
		if err != nil {
			return nil, err
		}
		if last = v.Revision; len(bundles) > 0 {
			lifts = append(lifts, rollout.Lift{Area: rollout.Area{Bundles: bundles}, From: v.Number})
		}
	}
	return lifts, nil
}

// unpin lifts what undos of the version hold, on the clusters in scope that it reached, and returns those.
func (j *Job) unpin(ctx context.Context, f *Fleet, of past, areas []rollout.Area) ([]store.Cluster, error) {
	history := j.history()
	standings, err := j.planner.Store.Standings(ctx, j.Source.ID)
	if err != nil {
		return nil, err
	}
	reached := slices.DeleteFunc(f.staying(), func(c store.Cluster) bool {
		inScope := slices.ContainsFunc(areas, func(a rollout.Area) bool { return a.HasCluster(c.ID) })
		return !inScope || !of.reached(c.ID, f.Target(c), standings[c.ID]) || !history.Keeps(standings[c.ID].At)
	})
	var lifted []rollout.Area
	for _, area := range areas {
		ids := idsOf(reached, func(c store.Cluster) bool { return area.HasCluster(c.ID) })
		switch {
		case len(area.Clusters) == 0 && of.version.ClearsAll():
			// Clusters that join later are in scope too.
			lifted = append(lifted, area)
		case len(ids) > 0:
			lifted = append(lifted, rollout.Area{Clusters: ids, Bundles: area.Bundles})
		}
	}
	history.LiftNow(j.olderPins(history.TakesBack(of.version)), lifted)
	return reached, nil
}

// olderPins narrows a test to the pins of undos that were asked for before the job's rollout, which may have waited since.
func (j *Job) olderPins(which func(rollout.Pin) bool) func(rollout.Pin) bool {
	return func(p rollout.Pin) bool { return p.Undo < j.Rollout.ID.Number && which(p) }
}
