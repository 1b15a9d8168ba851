package rollout

import (
	"maps"
	"math"
	"slices"

	"github.com/slipway-cd/slipway/internal/spec/target"
)

// Pin takes back what one version changed, in that version and in later ones, until it is lifted.
type Pin struct {
	// Undo is the rollout that made it, and Of the version that it takes back.
	Undo int `json:"undo"`
	Of   int `json:"of"`
	// Scope is where it holds, apart from the Exempt bundles. Empty means everywhere.
	Scope  []Area   `json:"scope,omitempty"`
	Exempt []string `json:"exempt,omitempty"`

	// Had has, by ID, the clusters that go back to something other than what their waves were cleared for.
	Had map[string]Position `json:"had,omitempty"`
	// Base is the way back in the waves that did not pass the version. It is no newer than what
	// any cluster that was reached goes back to, so that a later wave never runs ahead of an earlier one.
	Base Position `json:"base,omitzero"`

	// Changed names the bundles on which it had an effect when it was made. From
	// the version Later on, it holds no others. Later is zero while Changed is worked out.
	Changed []string `json:"changed,omitempty"`
	Later   int      `json:"later,omitempty"`
	Lifts   []Lift   `json:"lifts,omitempty"`
}

// Area is some bundles on some clusters. Either list means all if it is empty.
type Area struct {
	// Clusters are IDs, in order.
	Clusters []string `json:"clusters,omitempty"`
	// Others turns the list of clusters round: the area has all but those.
	Others  bool     `json:"others,omitempty"`
	Bundles []string `json:"bundles,omitempty"`
}

// Lift ends a pin within an area, for the versions from a number on.
type Lift struct {
	Area
	From int `json:"from,omitempty"`
	// InputsOnly leaves the pin on the revision.
	InputsOnly bool `json:"inputsOnly,omitempty"`
	// AskedBy is the retry or the deploy with which a person lifted all of the pin, if one did.
	AskedBy int `json:"askedBy,omitempty"`
	// By is who has lifted an anchor.
	By string `json:"by,omitempty"`
}

// HasCluster reports whether the area takes in any bundle of a cluster.
func (a Area) HasCluster(id string) bool {
	_, listed := slices.BinarySearch(a.Clusters, id)
	return listed != a.Others || len(a.Clusters) == 0
}

// HasBundle reports whether the area takes in a bundle on its clusters.
func (a Area) HasBundle(name string) bool {
	return len(a.Bundles) == 0 || slices.Contains(a.Bundles, name)
}

func (a Area) has(cluster, bundle string) bool { return a.HasBundle(bundle) && a.HasCluster(cluster) }

// NewPin returns the pin that takes a version back, given the members of its rollout and the clusters by ID.
func (h History) NewPin(undo int, of Version, members []Member, clusters map[string]target.Cluster) Pin {
	p := Pin{Undo: undo, Of: of.Number, Base: h.baseOf(of.Number), Had: map[string]Position{}}
	members = slices.DeleteFunc(slices.Clone(members), func(m Member) bool {
		_, present := clusters[m.ClusterID]
		// One that moved to a wave which had passed the version had it before its turn. That is no way back.
		return !present || !m.Reached() || !h.Keeps(m.Had) || m.Had.Inputs >= of.Number
	})
	for _, m := range members {
		p.Base = Position{Revision: min(p.Base.Revision, m.Had.Revision), Inputs: min(p.Base.Inputs, m.Had.Inputs)}
	}
	for _, m := range members {
		if h.back(p, Cluster{ID: m.ClusterID, Cluster: clusters[m.ClusterID]}) != m.Had {
			p.Had[m.ClusterID] = m.Had
		}
	}
	return p
}

// baseOf returns the newest versions before one, past those that had no plan, or were superseded before any wave had passed them.
func (h History) baseOf(number int) Position {
	var base Position
	for _, v := range h.Versions {
		unproven := v.Superseded && !slices.ContainsFunc(v.Waves, func(w Clearance) bool { return w.Passed })
		if v.Number < number && len(v.Waves) > 0 && !unproven {
			base = base.With(v)
		}
	}
	return base
}

// back returns where a pin takes a cluster.
func (h History) back(p Pin, c Cluster) Position {
	if had, listed := p.Had[c.ID]; listed {
		return had
	}
	before := h.clearedBefore(c.Cluster, p.Of)
	// Undone inputs must not reach a cluster with its first revision, only because it had none to go back to.
	if of := h.Version(p.Of); of.Clears(c.Cluster) && (of.HasRevision() || before.Revision != 0) {
		return before
	}
	return before.orLater(p.Base)
}

// until returns the first versions in which the pin no longer holds a bundle's revision, and its inputs, on a cluster.
func (p Pin) until(cluster, bundle string) Position {
	inScope := len(p.Scope) == 0 || slices.ContainsFunc(p.Scope, func(a Area) bool { return a.has(cluster, bundle) })
	if !inScope || slices.Contains(p.Exempt, bundle) {
		return Position{}
	}
	until := Position{Revision: math.MaxInt, Inputs: math.MaxInt}
	if p.Later != 0 && !slices.Contains(p.Changed, bundle) {
		until = Position{Revision: p.Later, Inputs: p.Later}
	}
	for _, lift := range p.Lifts {
		if !lift.has(cluster, bundle) {
			continue
		}
		until.Inputs = min(until.Inputs, lift.From)
		if !lift.InputsOnly {
			until.Revision = min(until.Revision, lift.From)
		}
	}
	return until
}

// LiftInputs lets a version bring the inputs of some bundles on one cluster.
func (p *Pin) LiftInputs(cluster string, bundles []string, from int) {
	bundles = slices.DeleteFunc(slices.Clone(bundles), func(bundle string) bool { return p.until(cluster, bundle).Inputs <= from })
	if len(bundles) == 0 {
		return
	}
	i := slices.IndexFunc(p.Lifts, func(l Lift) bool { return l.InputsOnly && l.From == from && slices.Equal(l.Bundles, bundles) })
	if i < 0 {
		i, p.Lifts = len(p.Lifts), append(p.Lifts, Lift{Area: Area{Bundles: bundles}, From: from, InputsOnly: true})
	}
	p.Lifts[i].Clusters = withID(slices.Clone(p.Lifts[i].Clusters), cluster)
}

// Reaches reports whether the pin may hold anything in a version.
func (p Pin) Reaches(version int) bool {
	if version < p.Of {
		return false
	}
	if p.Later == 0 || version < p.Later {
		return !p.lifted(anyBundle, version)
	}
	return slices.ContainsFunc(p.Changed, func(bundle string) bool { return !p.lifted(bundle, version) })
}

// anyBundle is the name of no bundle, and so stands for all those that a pin does not name.
const anyBundle = ""

// lifted reports whether the pin has let go of a bundle on every cluster.
func (p Pin) lifted(bundle string, version int) bool {
	return slices.ContainsFunc(p.Lifts, func(l Lift) bool {
		return len(l.Clusters) == 0 && !l.InputsOnly && l.HasBundle(bundle) && l.From <= version
	})
}

// liftedBetween reports whether the pin lets go of anything after one version, and by another.
func (p Pin) liftedBetween(after, by int) bool {
	return slices.ContainsFunc(p.Lifts, func(l Lift) bool { return after < l.From && l.From <= by })
}

// askedAfter reports whether a person has lifted the pin, by a version, since another pin was made.
func (p Pin) askedAfter(other Pin, version int) bool {
	return slices.ContainsFunc(p.Lifts, func(l Lift) bool { return l.AskedBy > other.Undo && other.Of < l.From && l.From <= version })
}

// askedFrom reports whether a person has lifted the pin from exactly this version on.
func (p Pin) askedFrom(version int) bool {
	return slices.ContainsFunc(p.Lifts, func(l Lift) bool { return l.AskedBy != 0 && l.From == version })
}

// named returns the bundles that the pin may treat otherwise than anyBundle.
func (p Pin) named() []string {
	names := slices.Concat(p.Exempt, p.Changed)
	for _, area := range p.Scope {
		names = append(names, area.Bundles...)
	}
	for _, lift := range p.Lifts {
		names = append(names, lift.Bundles...)
	}
	return names
}

func (p Pin) positions() []Position { return append(slices.Collect(maps.Values(p.Had)), p.Base) }

// TakesBack returns a test for the pins that take back a version, or a retry of it.
func (h History) TakesBack(of Version) func(Pin) bool {
	return func(p Pin) bool {
		v := h.Version(p.Of)
		return v.Revision.Content == of.Revision.Content && (v.HasRevision() || v.Inputs == of.Inputs)
	}
}

// InForce returns the pins that may hold something in the next version.
func (h History) InForce() []Pin {
	return slices.DeleteFunc(slices.Clone(h.Pins), func(p Pin) bool { return !p.Reaches(h.Next()) })
}

// UndoOf returns the pin of an undo that was not narrowed, and that still holds back some of a version's revision.
func (h History) UndoOf(number int) (Pin, bool) {
	v := h.Version(number)
	for _, p := range h.InForce() {
		if v.HasRevision() && len(p.Scope) == 0 && h.TakesBack(v)(p) {
			return p, true
		}
	}
	return Pin{}, false
}

// AddPin makes a pin hold at once.
func (h *History) AddPin(p Pin) {
	h.Pins = append(h.Pins, p)
	h.PinChanges++
	if len(p.Scope) == 0 {
		h.Change(p.Of, func(v *Version) { v.UndoneBy = p.Undo })
	}
}

// LiftChanged lets the next version bring the bundles that a commit has really changed.
func (h *History) LiftChanged(bundles []string) {
	next := h.Next()
	for i, p := range h.Pins {
		held := slices.DeleteFunc(slices.Clone(bundles), func(bundle string) bool {
			return !slices.Contains(p.Changed, bundle) || p.lifted(bundle, next)
		})
		if len(held) > 0 {
			h.Pins[i].Lifts = append(h.Pins[i].Lifts, Lift{Area: Area{Bundles: held}, From: next})
		}
	}
}

// LiftWhole lets the next version bring all that some pins hold.
func (h *History) LiftWhole(which func(Pin) bool) {
	next := h.Next()
	for i, p := range h.Pins {
		if p.Reaches(next) && which(p) {
			h.Pins[i].Lifts = append(h.Pins[i].Lifts, Lift{From: next})
		}
	}
}

// LiftAsked is LiftWhole for a person. It also lifts a pin that holds only under a later one, as after two undos in a row.
func (h *History) LiftAsked(by int, which func(Pin) bool) {
	next := h.Next()
	for i, p := range h.Pins {
		revivable := slices.ContainsFunc(h.Pins, func(other Pin) bool { return !p.askedAfter(other, next) })
		if which(p) && revivable {
			h.Pins[i].Lifts = append(h.Pins[i].Lifts, Lift{From: next, AskedBy: by})
		}
	}
}

// LiftNow brings back, at once and within some areas, what some pins hold.
func (h *History) LiftNow(which func(Pin) bool, areas []Area) {
	for i := range h.Pins {
		p := &h.Pins[i]
		if !which(*p) {
			continue
		}
		for _, area := range areas {
			p.Lifts = append(p.Lifts, Lift{Area: area})
		}
		h.PinChanges++
	}
}
