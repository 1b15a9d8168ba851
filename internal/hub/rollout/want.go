package rollout

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// Library opens what versions name.
type Library interface {
	// Assign returns the bundles that a revision gives a cluster, ordered by name.
	Assign(revision digest.Digest, c target.Cluster, resources []assignment.Copy) ([]Wanted, error)
	Inputs(inputs digest.Digest) (*Inputs, error)
}

// Wanted is what one bundle means for one cluster.
type Wanted struct {
	Bundle string
	// Dir is the bundle's folder in its repository.
	Dir        string
	Assignment assignment.Assignment
	Content    digest.Digest
	Timeout    time.Duration
	// Paused is the bundle's own setting.
	Paused bool
	// Problem, if set, is why there is no assignment. The cluster keeps what it has.
	Problem *problem.Problem
	// Empty is set if the Problem is that the bundle has nothing to deploy.
	Empty    bool
	Warnings []problem.Problem

	// Version is the one whose revision it comes from, and Commit that revision's.
	Version int
	Commit  string
}

// Broken returns the bundle with a problem in place of its assignment.
func (w Wanted) Broken(p problem.Problem) Wanted {
	return Wanted{Bundle: w.Bundle, Dir: w.Dir, Problem: &p, Version: w.Version, Commit: w.Commit}
}

func (w Wanted) same(other Wanted) bool {
	a, b := w.Assignment, other.Assignment
	return w.Dir == other.Dir && w.Paused == other.Paused && a.Digest == b.Digest &&
		maps.Equal(a.Labels, b.Labels) && reflect.DeepEqual(w.Problem, other.Problem)
}

// Differences names the bundles that two lists do not give alike.
func Differences(a, b []Wanted) []string {
	// A name is twice in a list only if both are broken for it.
	rest := make(map[string]Wanted, len(b))
	for _, w := range b {
		rest[w.Bundle] = w
	}
	var names []string
	for _, w := range slices.CompactFunc(slices.Clone(a), func(x, y Wanted) bool { return x.Bundle == y.Bundle }) {
		if other, both := rest[w.Bundle]; !both || !w.same(other) {
			names = append(names, w.Bundle)
		}
		delete(rest, w.Bundle)
	}
	return append(names, slices.Sorted(maps.Keys(rest))...)
}

// Want is what a cluster should run of a source.
type Want struct {
	// Bundles are ordered by name.
	Bundles []Wanted
	// Held has the bundles that pins keep from what the position would give them,
	// also by leaving them out. Each comes with the rollouts that made those pins, anchors included.
	Held map[string][]int
	// Anchored names those of them that anchors keep.
	Anchored []string
	// holders has the index of the anchor that decides each of those.
	holders map[string]int
}

// With returns a copy in which a bundle takes the place of the one with its name.
func (w Want) With(bundle Wanted) Want {
	others := slices.DeleteFunc(slices.Clone(w.Bundles), func(b Wanted) bool { return b.Bundle == bundle.Bundle })
	w.Bundles = oneForEachRelease(append(others, bundle))
	return w
}

// Due returns the bundles that concern a cluster. An empty one does only if the cluster has a release of it.
func (w Want) Due(from Record) []Wanted {
	needless := func(b Wanted) bool {
		return b.Empty && !slices.ContainsFunc(from.Entries, func(e Entry) bool { return e.Bundle == b.Bundle || e.Dir == b.Dir })
	}
	if !slices.ContainsFunc(w.Bundles, needless) {
		return w.Bundles
	}
	return slices.DeleteFunc(slices.Clone(w.Bundles), needless)
}

// Want returns what a cluster should run at a position.
func (h History) Want(library Library, c Cluster, at Position) (Want, error) {
	r := reader{History: h, library: library, cluster: c}
	want, err := r.undone(at)
	for i := range h.Anchors {
		if err == nil && at.Revision != 0 {
			want, err = r.anchor(want, i, at)
		}
	}
	return want, err
}

// undone returns what a position gives under the pins of undos.
func (r reader) undone(at Position) (Want, error) {
	plain, err := r.assign(at, nil)
	if err != nil {
		return Want{}, err
	}
	if !slices.ContainsFunc(r.Pins, func(p Pin) bool { return p.Reaches(at.Revision) || p.Reaches(at.Inputs) }) {
		return Want{Bundles: plain}, nil
	}

	want := Want{Held: map[string][]int{}}
	groups, groupOf := r.groups()
	for _, g := range groups {
		bundles, err := r.assign(at, g)
		if err != nil {
			return Want{}, err
		}
		for _, w := range slices.DeleteFunc(bundles, func(w Wanted) bool { return groupOf(w.Bundle) != g }) {
			pinned := []Wanted{w}
			// A broken bundle would leave in place what the undone version brought.
			if w.Problem != nil && slices.ContainsFunc(plain, func(p Wanted) bool { return p.Bundle == w.Bundle && p.Problem == nil }) {
				if pinned, err = r.kept(w, at, g); err != nil {
					return Want{}, err
				}
			}
			want.Bundles = append(want.Bundles, pinned...)
		}
	}
	want.Bundles = oneForEachRelease(want.Bundles)
	for _, bundle := range Differences(plain, want.Bundles) {
		want.Held[bundle] = groupOf(bundle).undos
	}
	return want, nil
}

// oneForEachRelease orders bundles by name. Where a pinned one and a newer one claim the same release, it keeps the newer.
func oneForEachRelease(bundles []Wanted) []Wanted {
	newest := map[assignment.Release]int{}
	for _, w := range bundles {
		newest[w.Assignment.Release] = max(newest[w.Assignment.Release], w.Version)
	}
	bundles = slices.DeleteFunc(bundles, func(w Wanted) bool { return w.Problem == nil && w.Version < newest[w.Assignment.Release] })
	slices.SortStableFunc(bundles, func(a, b Wanted) int { return cmp.Compare(a.Bundle, b.Bundle) })
	return bundles
}
