package rollout

import (
	"math"
	"reflect"
	"slices"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// History is a source's versions and pins: all that says what its clusters should run. It is stored.
type History struct {
	// Versions are oldest first.
	Versions []Version `json:"versions,omitempty"`
	// Pins are oldest first.
	Pins []Pin `json:"pins,omitempty"`
	// Anchors are oldest first.
	Anchors []Anchor `json:"anchors,omitempty"`
	// PinChanges counts the changes of pins and anchors that reach versions which clusters already run.
	PinChanges int `json:"pinChanges,omitempty"`
	// Floor is the oldest version that can be undone. Of those before it, only what clusters need is kept.
	Floor int `json:"floor,omitempty"`
	// Latest is what the last fetch found. No version brings it if it changes no assignment.
	Latest Revision `json:"latest,omitzero"`
	// Asked is the Fetched of the last rollout that was Asked.
	Asked int64 `json:"asked,omitempty"`
	// Removed is when the source was last removed, in the milliseconds that generations count.
	Removed int64 `json:"removed,omitempty"`
	// Uninstalled means that this removal was to uninstall its releases.
	Uninstalled bool `json:"uninstalled,omitempty"`
}

// Clone returns a copy that can be changed, to work out what would be.
func (h History) Clone() History {
	h.Versions, h.Pins = slices.Clone(h.Versions), slices.Clone(h.Pins)
	for i := range h.Versions {
		h.Versions[i].Waves = slices.Clone(h.Versions[i].Waves)
	}
	for i := range h.Pins {
		h.Pins[i].Lifts = slices.Clone(h.Pins[i].Lifts)
	}
	h.Anchors = slices.Clone(h.Anchors)
	for i := range h.Anchors {
		h.Anchors[i].Lifts = slices.Clone(h.Anchors[i].Lifts)
	}
	return h
}

// Version returns a version by its number, or the zero Version if it is not kept.
func (h History) Version(number int) Version {
	if i := h.index(number); i >= 0 {
		return h.Versions[i]
	}
	return Version{}
}

func (h History) index(number int) int {
	return slices.IndexFunc(h.Versions, func(v Version) bool { return v.Number == number })
}

// Keeps reports whether a position's versions are still there.
func (h History) Keeps(p Position) bool {
	return h.Version(p.Revision).Number == p.Revision && h.Version(p.Inputs).Number == p.Inputs
}

// Change lets a function alter a version, if it is kept.
func (h *History) Change(number int, change func(*Version)) {
	if i := h.index(number); i >= 0 {
		change(&h.Versions[i])
	}
}

// Head returns the position of a cluster that has been given every version.
func (h History) Head() Position { return h.headBefore(math.MaxInt) }

// HeadAt returns the position of a cluster that has been given every version up to this one.
func (h History) HeadAt(number int) Position { return h.headBefore(number + 1) }

func (h History) headBefore(number int) Position {
	var head Position
	for _, v := range h.Versions {
		if v.Number < number {
			head = head.With(v)
		}
	}
	return head
}

// Bringer returns the version that brought what the latest revision gives. That is the newest with a
// revision, unless it was undone and a later commit has reverted it: such a commit needs no version of its own.
func (h History) Bringer() Version {
	head := h.Version(h.Head().Revision)
	if _, held := h.UndoOf(head.Number); held || head.UndoneBy == 0 {
		return head
	}
	for _, v := range slices.Backward(h.Versions) {
		if v.HasRevision() && v.UndoneBy == 0 && !v.Superseded {
			return v
		}
	}
	return head
}

// Next returns a number that is above every version's, and that no later version's is below.
func (h History) Next() int { return h.Head().Inputs + 1 }

// Cleared returns the newest versions that a cluster's wave is cleared for.
func (h History) Cleared(c target.Cluster) Position { return h.clearedBefore(c, math.MaxInt) }

func (h History) clearedBefore(c target.Cluster, number int) Position {
	var cleared Position
	for _, v := range slices.Backward(h.Versions) {
		if v.Number < number && v.Clears(c) {
			cleared = cleared.With(v)
		}
		if cleared.Revision != 0 {
			break
		}
	}
	return cleared
}

// Passed reports whether a cluster's wave had, by a version, passed what that one brings: its revision, or any if it has none.
func (h History) Passed(c target.Cluster, number int) bool {
	v, passed := h.Version(number), h.Version(h.clearedBefore(c, number+1).Revision)
	return passed.HasRevision() && (!v.HasRevision() || passed.Revision.Content == v.Revision.Content)
}

// LastWith returns the newest version that ran with a commit before any undo of it, or zero.
// One that no wave has passed counts only if there is no other.
func (h History) LastWith(isCommit func(string) bool) (last int) {
	var brought Version
	for _, v := range h.Versions {
		if len(v.Waves) == 0 || (last != 0 && !slices.ContainsFunc(v.Waves, func(w Clearance) bool { return w.Passed })) {
			continue
		}
		if v.HasRevision() {
			brought = v
		}
		undone := slices.ContainsFunc(h.Pins, func(p Pin) bool { return p.Of == brought.Number && p.Undo < v.Number })
		// Some waves run an older commit under the inputs that follow an unfinished rollout.
		if brought.HasRevision() && isCommit(brought.Revision.Commit) && !undone && (v.HasRevision() || brought.ClearsAll()) {
			last = v.Number
		}
	}
	return last
}

// Should returns where a cluster belongs: at what a rollout has given it, else at what its wave is cleared for.
func (h History) Should(c target.Cluster, s Standing, reported Reported) Position {
	should := h.Cleared(c)
	// What never arrived is not sent after it, unless the wave has passed it.
	s = s.Arrived(reported)
	// A revision that did pass the wave in which the cluster got it is not the cluster's to keep in another wave.
	if v := h.Version(s.At.Revision); v.HasRevision() && (!v.passed(s.Wave) || should.Revision == 0) {
		should.Revision = max(should.Revision, v.Number)
	}
	if should.Revision != 0 {
		should.Inputs = max(should.Inputs, should.Revision, h.Version(s.At.Inputs).Number)
	}
	return should
}

// WayBack returns where an undo of the next version takes a cluster that is at a position,
// given the way back that its record holds. It goes past a version that was superseded before
// it passed: otherwise, of two bad commits in a row, a canary would be left on the first.
func (h History) WayBack(c target.Cluster, at, earlier Position) Position {
	unproven := func(number int) bool {
		v := h.Version(number)
		return v.Superseded && !v.Clears(c)
	}
	if unproven(at.Revision) {
		at.Revision = earlier.Revision
	}
	if unproven(at.Inputs) {
		at.Inputs = earlier.Inputs
	}
	return at.orLater(h.Cleared(c))
}

// Finished reports whether the rollouts that brought a cluster to a position got past their last waves.
// Only then may the releases that they dropped be removed.
func (h History) Finished(c target.Cluster, at Position) bool {
	revision, inputs := h.Version(at.Revision), h.Version(at.Inputs)
	return revision.Complete && revision.Clears(c) && inputs.Complete && inputs.Clears(c)
}

// Proven reports whether the last revision that a wave passed has this content, and had the approval that the wave now asks for.
func (h History) Proven(wave Clearance, content digest.Digest) bool {
	for _, v := range slices.Backward(h.Versions) {
		i := slices.IndexFunc(v.Waves, func(w Clearance) bool { return w.Passed && reflect.DeepEqual(w.Selection, wave.Selection) })
		if v.HasRevision() && (i >= 0 || v.ClearsAll()) {
			approved := wave.Asks == nil || (i >= 0 && v.Waves[i].Asks.Meets(wave.Asks))
			return approved && v.Revision.Content == content
		}
	}
	return false
}

// Accepted returns the version whose warnings a newer one may repeat without asking: the
// last before it that a wave has passed, or else the first. A source's first has none.
func (h History) Accepted(before int) (Version, bool) {
	older := slices.DeleteFunc(slices.Clone(h.Versions), func(v Version) bool { return v.Number >= before || !v.HasRevision() })
	for _, v := range slices.Backward(older) {
		if slices.ContainsFunc(v.Waves, func(w Clearance) bool { return w.Passed }) {
			return v, true
		}
	}
	if len(older) == 0 {
		return Version{}, false
	}
	return older[0], true
}

// Replacement returns the newest version after this one that has another revision, and was not undone.
// Planned leaves out those whose rollouts have no plan, and so have reached no cluster.
func (h History) Replacement(of Version, planned bool) (Version, bool) {
	for _, v := range slices.Backward(h.Versions) {
		stands := v.HasRevision() && (len(v.Waves) > 0 || !planned) && v.UndoneBy == 0
		if v.Number > of.Number && stands && of.HasRevision() && v.Revision.Content != of.Revision.Content {
			return v, true
		}
	}
	return Version{}, false
}

// Repeated returns the versions just before this one that have its revision and can still be undone, newest first.
func (h History) Repeated(of Version) (numbers []int) {
	for _, v := range slices.Backward(h.Versions) {
		if v.Number >= of.Number || !v.HasRevision() || len(v.Waves) == 0 {
			continue
		}
		if v.Revision.Content != of.Revision.Content || v.UndoneBy != 0 || v.Number < h.Floor {
			break
		}
		numbers = append(numbers, v.Number)
	}
	return numbers
}
