package rollout

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// reader works out one cluster's bundles.
type reader struct {
	History
	library Library
	cluster Cluster
}

// group is the bundles that every pin treats alike.
type group struct {
	// until has Pin.until for each of the history's pins.
	until []Position
	// undos are those whose pins have been followed.
	undos []int
}

func (r reader) groups() (all []*group, groupOf func(bundle string) *group) {
	byUntil, byBundle := map[string]*group{}, map[string]*group{}
	names := []string{anyBundle}
	for _, p := range r.Pins {
		names = append(names, p.named()...)
	}
	for _, bundle := range names {
		var until []Position
		for _, p := range r.Pins {
			until = append(until, p.until(r.cluster.ID, bundle))
		}
		key := fmt.Sprint(until)
		if byUntil[key] == nil {
			byUntil[key] = &group{until: until}
			all = append(all, byUntil[key])
		}
		byBundle[bundle] = byUntil[key]
	}
	return all, func(bundle string) *group { return cmp.Or(byBundle[bundle], byBundle[anyBundle]) }
}

// follow returns the version from which one input comes, once the group's pins have taken it back.
// Track picks a position's number for that input, and holds says whether a pin takes it back in a version. A nil group has no pins.
func (r reader) follow(g *group, version int, track func(Position) int, holds func(p Pin, version int, until Position) bool) int {
	// lifted holds the pins that a person has lifted since one which has been followed. Going back by that one does not revive them.
	lifted := map[int]bool{}
	for g != nil {
		var newest *Pin
		for i, p := range r.Pins {
			if version < p.Of || version >= g.until[i].Revision || lifted[i] || !holds(p, version, g.until[i]) {
				continue
			}
			if !slices.Contains(g.undos, p.Undo) {
				g.undos = append(g.undos, p.Undo)
			}
			if newest == nil || p.Of >= newest.Of {
				newest = &r.Pins[i]
			}
		}
		if newest == nil {
			break
		}
		for i, p := range r.Pins {
			// What a later retry or deploy has really brought back is not the followed pin's to take away.
			end := g.until[i].Revision
			broughtBack := p.askedFrom(end) && newest.Of < end && end <= version && holds(p, version, g.until[i])
			lifted[i] = lifted[i] || broughtBack || p.askedAfter(*newest, version)
		}
		version = track(r.back(*newest, r.cluster))
	}
	return version
}

func (r reader) revisionOf(g *group, at Position) int {
	return r.follow(g, at.Revision, func(p Position) int { return p.Revision }, func(p Pin, _ int, _ Position) bool { return r.Version(p.Of).HasRevision() })
}

// kept returns what a cluster kept of a bundle that is broken under a group's pins: the last that was not broken.
func (r reader) kept(broken Wanted, at Position, g *group) ([]Wanted, error) {
	for {
		if at = r.clearedBefore(r.cluster.Cluster, at.Inputs); at.Revision == 0 && r.Floor != 0 {
			return []Wanted{broken}, nil // The history no longer says.
		}
		older, err := r.assign(at, g)
		if err != nil {
			return nil, err
		}
		older = slices.DeleteFunc(older, func(w Wanted) bool { return w.Bundle != broken.Bundle })
		if len(older) == 0 || older[0].Problem == nil {
			return older, nil
		}
	}
}

// assign returns all the bundles that a position gives under one group's pins. Each input
// follows the pins by itself, so an undo leaves alone those that its version did not change.
func (r reader) assign(at Position, g *group) ([]Wanted, error) {
	return r.assignFrom(r.revisionOf(g, at), at.Inputs, func(in input) int {
		return r.follow(g, at.Inputs, func(p Position) int { return p.Inputs }, func(p Pin, version int, until Position) bool {
			// An input that is as the undone version had it goes back even if that version only lifted an older pin on it.
			untouched := r.back(p, r.cluster).Inputs != 0 && in.stampIn(version) == in.stampIn(p.Of)
			// A bundle reads all of a resource, so any change of one ends the pin, also for clusters that join later.
			return untouched || (in.own && version < until.Inputs && r.changedBy(p, in))
		})
	})
}

// input is a cluster's labels, its values, or a resource.
type input struct {
	stampIn func(version int) Stamp
	// own means that it is the cluster's.
	own bool
}

// changedBy reports whether a pin's version changed an input, or brought back an undone change of it.
// A cluster with nothing before that version has no inputs to go back to.
func (r reader) changedBy(p Pin, in input) bool {
	seen := map[int]bool{}
	for pins := []Pin{p}; len(pins) > 0; pins = pins[1:] {
		of, before := pins[0].Of, r.back(pins[0], r.cluster).Inputs
		if before == 0 {
			continue
		}
		if in.stampIn(of) != in.stampIn(before) {
			return true
		}
		for _, older := range r.Pins {
			if older.Undo < of && !seen[older.Undo] && older.liftedBetween(before, of) {
				seen[older.Undo], pins = true, append(pins, older)
			}
		}
	}
	return false
}

// InputsChanged names the bundles for which the cluster's own inputs that a pin takes back have since been changed again, by a position.
// A change that a bundle does not read is none for that bundle.
func (h History) InputsChanged(library Library, p Pin, c Cluster, at Position) ([]string, error) {
	r := reader{History: h, library: library, cluster: c}
	// The cluster may run bundles of older revisions: the one that its wave is cleared for, and those that pins lead to.
	revisions := []int{at.Revision, h.Cleared(c.Cluster).Revision}
	if h.Version(p.Of).HasRevision() {
		revisions = append(revisions, h.back(p, c).Revision)
	}
	groups, _ := r.groups()
	for _, g := range groups {
		revisions = append(revisions, r.revisionOf(g, at))
	}
	slices.Sort(revisions)
	var bundles []string
	for _, revision := range slices.Compact(revisions) {
		var undoesInputs bool
		asUndone, err := r.assignFrom(revision, at.Inputs, func(in input) int {
			if !in.own || !r.changedBy(p, in) {
				return at.Inputs
			}
			undoesInputs = true
			return p.Of
		})
		if err != nil {
			return nil, err
		}
		if !undoesInputs {
			continue
		}
		now, err := r.assign(Position{Revision: revision, Inputs: at.Inputs}, nil)
		if err != nil {
			return nil, err
		}
		bundles = append(bundles, Differences(asUndone, now)...)
	}
	slices.Sort(bundles)
	return slices.Compact(bundles), nil
}

// choice picks the version from which one input comes.
type choice func(input) int

// assignFrom returns the bundles of a version's revision, with the inputs that another version has, each as it is chosen.
func (r reader) assignFrom(revision, inputs int, choose choice) ([]Wanted, error) {
	if revision == 0 {
		return nil, nil
	}
	v := r.Version(revision)
	if !v.HasRevision() {
		return nil, fmt.Errorf("the revision of version %d is no longer kept", revision)
	}
	c, resources, err := r.inputsOf(inputs, choose)
	if err != nil {
		return nil, err
	}
	bundles, err := r.library.Assign(v.Revision.Digest, c, resources)
	for i := range bundles {
		bundles[i].Version, bundles[i].Commit = v.Number, v.Revision.Commit
	}
	return bundles, err
}

func (r reader) inputsOf(version int, choose choice) (c target.Cluster, resources []assignment.Copy, err error) {
	open := func(number int) *Inputs {
		inputs, failure := r.library.Inputs(r.Version(number).Inputs)
		err = cmp.Or(err, failure)
		return cmp.Or(inputs, &Inputs{})
	}
	chosen := func(own bool, stamp func(*Inputs) Stamp) *Inputs {
		return open(choose(input{own: own, stampIn: func(version int) Stamp { return stamp(open(version)) }}))
	}
	labels := chosen(true, func(in *Inputs) Stamp { return in.of(r.cluster).Labels.Stamp }).of(r.cluster).Labels
	values := chosen(true, func(in *Inputs) Stamp { return in.of(r.cluster).Values.Stamp }).of(r.cluster).Values
	for key := range open(version).Resources {
		if resource, there := chosen(false, func(in *Inputs) Stamp { return in.Resources[key].Stamp }).Resources[key]; there {
			resources = append(resources, resource.Copy)
		}
	}
	c = r.cluster.Cluster
	c.Labels, c.Annotations, c.Groups, c.Values = labels.Labels, labels.Annotations, labels.Groups, values.JSON
	return c, resources, err
}
