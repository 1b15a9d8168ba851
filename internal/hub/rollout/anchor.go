package rollout

import (
	"slices"
	"time"
)

// Anchor is the pin that a person makes with `pin` or `rollback`. Unlike an undo's
// Pin, it holds a whole version, and no commit lifts it.
type Anchor struct {
	// Rollout is the one that made it.
	Rollout int `json:"rollout"`
	Terms
	// Area is where it holds, apart from the Exempt bundles.
	Area   Area     `json:"area,omitzero"`
	Exempt []string `json:"exempt,omitempty"`

	// Version bounds the position of a cluster that Had does not list: it is the newest up to this that its wave has passed.
	Version int     `json:"version"`
	Had     []Berth `json:"had,omitempty"`
	// Pins are those of the undos that count at these positions. They are copies, so that no later undo or retry moves what is held.
	Pins  []Pin  `json:"pins,omitempty"`
	Lifts []Lift `json:"lifts,omitempty"`
}

// Terms say who has asked for an anchor, why, and for how long.
type Terms struct {
	By     string `json:"by"`
	Reason string `json:"reason,omitempty"`
	// Until is zero if it never expires.
	Until time.Time `json:"until,omitzero"`
}

// Berth is the position at which an anchor holds some clusters.
type Berth struct {
	At Position `json:"at"`
	// Clusters are IDs, in order.
	Clusters []string `json:"clusters"`
}

// Keep holds a cluster at a position.
func (a *Anchor) Keep(cluster string, at Position) {
	i := slices.IndexFunc(a.Had, func(b Berth) bool { return b.At == at })
	if i < 0 {
		i, a.Had = len(a.Had), append(a.Had, Berth{At: at})
	}
	a.Had[i].Clusters = withID(a.Had[i].Clusters, cluster)
}

// LeaveOut takes some bundles of one cluster out of an anchor that is being made.
func (a *Anchor) LeaveOut(cluster string, bundles []string) {
	i := slices.IndexFunc(a.Lifts, func(l Lift) bool { return slices.Equal(l.Bundles, bundles) })
	if i < 0 {
		i, a.Lifts = len(a.Lifts), append(a.Lifts, Lift{Area: Area{Bundles: bundles}})
	}
	a.Lifts[i].Clusters = withID(a.Lifts[i].Clusters, cluster)
}

func withID(ids []string, id string) []string {
	at, _ := slices.BinarySearch(ids, id)
	return slices.Insert(ids, at, id)
}

// PositionOf returns where an anchor holds a cluster.
func (h History) PositionOf(a Anchor, c Cluster) Position {
	for _, berth := range a.Had {
		if _, listed := slices.BinarySearch(berth.Clusters, c.ID); listed {
			return berth.At
		}
	}
	return h.clearedBefore(c.Cluster, a.Version+1)
}

// holdsUnless reports whether the anchor takes in a release, and has no lift of it that counts.
func (a Anchor) holdsUnless(counts func(Lift) bool, cluster, bundle string) bool {
	lifted := slices.ContainsFunc(a.Lifts, func(l Lift) bool { return l.has(cluster, bundle) && counts(l) })
	return a.Area.has(cluster, bundle) && !slices.Contains(a.Exempt, bundle) && !lifted
}

// Holds reports whether the anchor keeps a release from the next version.
func (a Anchor) Holds(cluster, bundle string) bool {
	return a.holdsUnless(func(Lift) bool { return true }, cluster, bundle)
}

// anyCluster is the ID of no cluster, and so stands for all those that an anchor does not name.
const anyCluster = ""

// HoldsIn reports whether it Holds any release within an area.
func (a Anchor) HoldsIn(area Area) bool {
	among := func(names, others []string, standIn string) []string {
		if names = slices.Concat(names, others); len(names) == 0 {
			return []string{standIn}
		}
		return names
	}
	bundles := among(a.Area.Bundles, area.Bundles, anyBundle)
	return slices.ContainsFunc(among(a.Area.Clusters, area.Clusters, anyCluster), func(cluster string) bool {
		return slices.ContainsFunc(bundles, func(bundle string) bool { return area.has(cluster, bundle) && a.Holds(cluster, bundle) })
	})
}

// InForce reports whether it Holds anything.
func (a Anchor) InForce() bool { return a.HoldsIn(Area{}) }

// Expired reports whether it is in force past its time.
func (a Anchor) Expired(now time.Time) bool {
	return !a.Until.IsZero() && !now.Before(a.Until) && a.InForce()
}

// outlasts reports whether the terms end no sooner than others.
func (t Terms) outlasts(other Terms) bool {
	return t.Until.IsZero() || (!other.Until.IsZero() && !t.Until.Before(other.Until))
}

// replaces reports whether the anchor leaves another nothing to say. One that was made for other releases or another
// reason stays while it is in force, so that whoever unpins can see all that this would end.
func (a Anchor) replaces(other Anchor) bool {
	repeats := a.Reason == other.Reason && a.Area.includes(other.Area) && other.Area.includes(a.Area)
	spent := a.Area.includes(other.Area) && !other.InForce()
	return len(a.Lifts) == 0 && slices.Equal(a.Exempt, other.Exempt) && (spent || (repeats && a.outlasts(other.Terms)))
}

// includes reports whether an anchor's area has all of another's releases.
func (a Area) includes(other Area) bool {
	within := func(inner, outer []string, has func(string) bool) bool {
		return len(outer) == 0 || (len(inner) > 0 && !slices.ContainsFunc(inner, func(name string) bool { return !has(name) }))
	}
	return within(other.Clusters, a.Clusters, a.HasCluster) && within(other.Bundles, a.Bundles, a.HasBundle)
}

// AddAnchor makes an anchor hold at once. It outranks the older ones that it does not replace.
func (h *History) AddAnchor(a Anchor) {
	h.Anchors = append(slices.DeleteFunc(h.Anchors, a.replaces), a)
	h.PinChanges++
}

// Renewals gathers the copies of older anchors that a new pin needs. What those hold is not at its cluster's
// position, so the pin cannot hold it there, and it would go free as soon as they end.
type Renewals struct {
	copies []Anchor
	// of has the index of each copy's original.
	of []int
}

// Add renews the anchors that hold some bundles of a cluster's Want, unless they last as long as the pin.
func (r *Renewals) Add(h History, pin Anchor, cluster string, want Want, bundles []string) {
	for index, older := range h.Anchors {
		ending := slices.DeleteFunc(slices.Clone(bundles), func(bundle string) bool {
			holder, held := want.holders[bundle]
			return !held || holder != index || !pin.Area.HasBundle(bundle) || (older.Holds(cluster, bundle) && older.outlasts(pin.Terms))
		})
		if len(ending) == 0 {
			continue
		}
		i := 0
		for i < len(r.copies) && (r.of[i] != index || !slices.Equal(r.copies[i].Area.Bundles, ending)) {
			i++
		}
		if i == len(r.copies) {
			renewed := Anchor{Rollout: pin.Rollout, Terms: pin.Terms, Area: Area{Bundles: ending}, Version: older.Version, Had: older.Had, Pins: older.Pins}
			r.copies, r.of = append(r.copies, renewed), append(r.of, index)
		}
		r.copies[i].Area.Clusters = withID(r.copies[i].Area.Clusters, cluster)
	}
}

// Anchors returns the copies, each under the new pin's name and terms.
func (r *Renewals) Anchors() []Anchor { return r.copies }

// HeldAt reports whether a rollout's anchor was still whole when a later version came. Once
// another has replaced it, the only sign is that the version was kept from its clusters.
func (h History) HeldAt(rollout, version int) bool {
	i := slices.IndexFunc(h.Anchors, func(a Anchor) bool { return a.Rollout == rollout })
	if i < 0 {
		return len(h.Version(version).Untried) > 0
	}
	return !slices.ContainsFunc(h.Anchors[i].Lifts, func(l Lift) bool { return l.From <= version })
}

// Frees reports whether a version brings what an anchor had kept back, and no version before it has brought to every wave.
func (h History) Frees(number int) bool {
	cleared := 0
	for _, v := range h.Versions {
		if v.Number < number && v.ClearsAll() {
			cleared = v.Number
		}
	}
	return slices.ContainsFunc(h.Anchors, func(a Anchor) bool {
		return slices.ContainsFunc(a.Lifts, func(l Lift) bool { return cleared < l.From && l.From <= number })
	})
}

// LiftAnchors lets the next version bring what some anchors hold within an area, and returns the rollouts of those that held anything
// there. So what they kept back goes through the gates, which have not seen it.
func (h *History) LiftAnchors(which func(Anchor) bool, area Area, by string) (lifted []int) {
	for i, a := range h.Anchors {
		if which(a) && a.HoldsIn(area) {
			h.Anchors[i].Lifts = append(h.Anchors[i].Lifts, Lift{Area: area, From: h.Next(), By: by})
			lifted = append(lifted, a.Rollout)
			h.PinChanges++
		}
	}
	return lifted
}

// Lifting returns the last anchor that the next version is the first to be free of, and who has lifted it.
func (h History) Lifting() (rollout int, by string) {
	for _, a := range h.Anchors {
		for _, l := range a.Lifts {
			if l.From == h.Next() {
				rollout, by = a.Rollout, l.By
			}
		}
	}
	return rollout, by
}

// AnchorOf returns the rollout whose anchor is on a release, or zero. A lifted
// one still is while it keeps the release back, which heldBy then says.
func (h History) AnchorOf(cluster, bundle string, heldBy int) int {
	for _, a := range slices.Backward(h.Anchors) {
		if a.Rollout == heldBy || a.Holds(cluster, bundle) {
			return a.Rollout
		}
	}
	return 0
}

// AnchorAreas says of each area of the anchors and their lifts whether a cluster is in it.
// AnchorOf gives the same answers for clusters that are in the same ones.
func (h History) AnchorAreas(cluster string) []bool {
	var within []bool
	for _, a := range h.Anchors {
		within = append(within, a.Area.HasCluster(cluster))
		for _, lift := range a.Lifts {
			within = append(within, lift.HasCluster(cluster))
		}
	}
	return within
}

// outlived reports whether none of these versions is one in which the anchor holds anything.
func (a Anchor) outlived(versions map[int]bool) bool {
	for number := range versions {
		if number != 0 && slices.ContainsFunc(a.Lifts, func(l Lift) bool { return number < l.From }) {
			return false
		}
	}
	return !a.InForce()
}

// anchor returns want with the bundles that the anchor of an index holds at a position in place of its own.
func (r reader) anchor(want Want, index int, at Position) (Want, error) {
	a := r.Anchors[index]
	if !a.Area.HasCluster(r.cluster.ID) {
		return want, nil
	}
	then, err := History{Versions: r.Versions, Pins: a.Pins, Floor: r.Floor}.Want(r.library, r.cluster, r.PositionOf(a, r.cluster))
	if err != nil {
		return Want{}, err
	}
	_, groupOf := r.groups()
	holds := func(w Wanted) bool {
		// An undo of the version that a lift came with brings the anchor back.
		reached := func(l Lift) bool {
			undoesLift := func(p Pin, _ int, _ Position) bool { return p.Of >= l.From }
			return l.From <= r.follow(groupOf(w.Bundle), at.Inputs, func(p Position) int { return p.Inputs }, undoesLift)
		}
		return a.holdsUnless(reached, r.cluster.ID, w.Bundle)
	}
	held := slices.DeleteFunc(then.Bundles, func(w Wanted) bool { return !holds(w) })
	free := slices.DeleteFunc(slices.Clone(want.Bundles), func(w Wanted) bool {
		// A bundle that was renamed since must not take the release from under the anchor.
		sameRelease := func(h Wanted) bool { return w.Problem == nil && h.Assignment.Release == w.Assignment.Release }
		return holds(w) || slices.ContainsFunc(held, sameRelease)
	})
	bundles := oneForEachRelease(append(free, held...))
	for _, bundle := range Differences(want.Bundles, bundles) {
		if want.Held == nil {
			want.Held = map[string][]int{}
		}
		want.Held[bundle] = slices.Concat(want.Held[bundle], groupOf(bundle).undos, []int{a.Rollout})
		want.Anchored = append(want.Anchored, bundle)
		if want.holders == nil {
			want.holders = map[string]int{}
		}
		want.holders[bundle] = index
	}
	want.Bundles = bundles
	return want, nil
}
