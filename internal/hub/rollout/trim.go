package rollout

import (
	"fmt"
	"slices"
)

// maxVersions bounds how many of a source's newest versions can be undone, and so the size of its history.
const maxVersions = 50

// Add appends a version.
func (h *History) Add(v Version) {
	h.Versions = append(h.Versions, v)
	if excess := len(h.Versions) - maxVersions; excess > 0 {
		h.Trim(h.Versions[excess].Number)
	}
}

// Trim gives up undoing the versions before floor, and drops those of them that no cluster can come to.
func (h *History) Trim(floor int) {
	if len(h.Versions) == 0 || floor <= h.Versions[0].Number {
		return
	}
	h.Floor = max(h.Floor, min(floor, h.Next()))
	needed := map[int]bool{}
	h.markWayBack(needed, h.Floor)
	for _, v := range h.Versions {
		if v.Number >= h.Floor {
			needed[v.Number] = true
		}
	}
	// A pin leads only to older versions, so the newest is decided first.
	pins := slices.Clone(h.Pins)
	slices.SortStableFunc(pins, func(a, b Pin) int { return b.Of - a.Of })
	for _, p := range pins {
		if !slices.ContainsFunc(h.Versions, func(v Version) bool { return needed[v.Number] && p.Reaches(v.Number) }) {
			h.Pins = slices.DeleteFunc(h.Pins, func(other Pin) bool { return other.Undo == p.Undo })
			continue
		}
		h.markPin(needed, p)
	}
	h.Anchors = slices.DeleteFunc(h.Anchors, func(a Anchor) bool { return a.outlived(needed) })
	for _, a := range h.Anchors {
		h.markAnchor(needed, a)
	}
	h.Versions = slices.DeleteFunc(h.Versions, func(v Version) bool { return !needed[v.Number] })
}

func (h History) markPin(needed map[int]bool, p Pin) {
	needed[p.Of] = true
	h.markWayBack(needed, p.Of)
	for _, had := range p.positions() {
		needed[had.Revision], needed[had.Inputs] = true, true
	}
}

func (h History) markAnchor(needed map[int]bool, a Anchor) {
	h.markWayBack(needed, a.Version+1)
	for _, berth := range a.Had {
		needed[berth.At.Revision], needed[berth.At.Inputs] = true, true
	}
	for _, p := range a.Pins {
		h.markPin(needed, p)
	}
}

// markWayBack marks the versions at which a cluster can be just before this number: the
// newest, and the newest that each wave is cleared for. It does so for revisions and for inputs.
func (h History) markWayBack(needed map[int]bool, number int) {
	head := h.headBefore(number)
	needed[head.Revision], needed[head.Inputs] = true, true
	for _, revisions := range []bool{true, false} {
		seen := map[string]bool{}
		for _, v := range slices.Backward(h.Versions) {
			if v.Number >= number || (revisions && !v.HasRevision()) {
				continue
			}
			for wave := range len(v.Waves) + 1 {
				if key := v.waveKey(wave); v.passed(wave) && !seen[key] {
					seen[key], needed[v.Number] = true, true
				}
			}
			if v.ClearsAll() {
				needed[v.Number] = true
				break
			}
		}
	}
}

// waveKey is equal for waves that select the same clusters.
func (v Version) waveKey(wave int) string {
	if wave == len(v.Waves) {
		return ""
	}
	return fmt.Sprint(v.Waves[wave].Selection)
}
