package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// Record is what the hub has assigned to one cluster for one source. It is stored.
type Record struct {
	Generation int64         `json:"generation"`
	Set        digest.Digest `json:"set"`
	// Follows is the highest generation that the hub knew of before this one.
	Follows int64 `json:"follows,omitempty"`
	// Entries index the set, so that planning need not read it.
	Entries []Entry `json:"entries,omitempty"`
	// Problems say why the set's broken bundles are broken.
	Problems []problem.Problem `json:"problems,omitempty"`
	// Retiring are the releases that are no longer assigned, and not yet removed.
	Retiring []assignment.Removal `json:"retiring,omitempty"`
	// Dropped are the entries that they last had.
	Dropped []Entry `json:"dropped,omitempty"`

	// Joined is as in Cluster, and WayBack as Member.Had for the versions that the cluster was last given.
	Joined  ClusterInputs `json:"joined,omitzero"`
	WayBack Position      `json:"wayBack,omitzero"`
}

// Entry is an assignment without its spec.
type Entry struct {
	Bundle  string             `json:"bundle"`
	Dir     string             `json:"dir,omitempty"`
	Release assignment.Release `json:"release"`
	Digest  digest.Digest      `json:"digest"`
	Content digest.Digest      `json:"content"`
	Timeout time.Duration      `json:"timeout"`

	// Version and Commit say where the assignment comes from, and HeldBy which undo keeps it there, if one does.
	Version int    `json:"version,omitempty"`
	Commit  string `json:"commit,omitempty"`
	HeldBy  int    `json:"heldBy,omitempty"`
	// Since is the generation that first assigned the release. An undo uninstalls none that is older.
	Since int64 `json:"since,omitempty"`
	// First is the version with which it did.
	First int `json:"first,omitempty"`
	// Earlier are the release's last assignments, newest first. One of them runs until this one does.
	Earlier []Origin `json:"earlier,omitempty"`
}

// maxEarlier bounds Entry.Earlier.
const maxEarlier = 4

// Origin is the commit of an assignment.
type Origin struct {
	Digest digest.Digest `json:"digest"`
	Commit string        `json:"commit,omitempty"`
}

// CommitOf returns the commit of one of the release's assignments, or nothing if it is not known.
func (e Entry) CommitOf(assigned digest.Digest) string {
	if assigned == e.Digest {
		return e.Commit
	}
	for _, origin := range e.Earlier {
		if origin.Digest == assigned {
			return origin.Commit
		}
	}
	return ""
}

// Had reports whether an assignment is among the release's last ones.
func (e Entry) Had(assigned digest.Digest) bool {
	return slices.ContainsFunc(e.Earlier, func(origin Origin) bool { return origin.Digest == assigned })
}

// NewerThan reports whether the assignment comes from a version that is past a position.
func (e Entry) NewerThan(p Position) bool { return e.Version > p.Revision || e.First > p.Inputs }

// missed reports whether a cluster, which last reported a generation, has yet to hear of the release.
func (e Entry) missed(reported int64) bool { return reported != 0 && reported < e.Since }

// Assigned is a cluster's record for a source, with its standing.
type Assigned struct {
	ClusterID string
	Source    SourceID
	Record    Record
	Standing  Standing
}

// Unassigned is the record of a cluster that never had anything of the source.
func Unassigned(clusterID string, src SourceID) Assigned {
	return Assigned{ClusterID: clusterID, Source: src, Standing: Standing{Empty: true}}
}

// Empty reports whether the cluster has nothing of the source, and nothing to remove.
func (r Record) Empty() bool { return len(r.Entries)+len(r.Problems)+len(r.Retiring) == 0 }

// Knows reports whether the record names a bundle at all.
func (r Record) Knows(bundle string) bool {
	return slices.ContainsFunc(r.Entries, func(e Entry) bool { return e.Bundle == bundle }) ||
		slices.ContainsFunc(r.Problems, func(p problem.Problem) bool { return p.Bundle == bundle }) ||
		slices.ContainsFunc(r.Retiring, func(r assignment.Removal) bool { return r.Bundle == bundle })
}

// DatesFrom reports whether any release was first assigned with a version, or before it.
func (r Record) DatesFrom(version int) bool {
	return slices.ContainsFunc(slices.Concat(r.Entries, r.Dropped), func(e Entry) bool { return e.First <= version })
}

// Retires reports whether a release's removal is pending.
func (r Record) Retires(release assignment.Release) bool {
	return slices.ContainsFunc(r.Retiring, func(removal assignment.Removal) bool { return removal.Release == release })
}

// Entry returns what a release is assigned, or last was.
func (r Record) Entry(release assignment.Release) Entry {
	for _, entries := range [][]Entry{r.Entries, r.Dropped} {
		if i := slices.IndexFunc(entries, func(e Entry) bool { return e.Release == release }); i >= 0 {
			return entries[i]
		}
	}
	return Entry{}
}

// Held names the bundles that an undo holds.
func (r Record) Held() []string {
	var bundles []string
	for _, entry := range r.Entries {
		if entry.HeldBy != 0 {
			bundles = append(bundles, entry.Bundle)
		}
	}
	return bundles
}

// HeldFrom returns an entry that a pin or an undo holds back, and that another source's record assigns too.
// One of the same repository may have it under another name, or may have yet to get any record.
func (r Record) HeldFrom(other Record, sameRepo bool) (Entry, bool) {
	for _, held := range r.Entries {
		same := func(e Entry) bool { return e.Release == held.Release || (sameRepo && e.Dir == held.Dir) }
		if held.HeldBy != 0 && (slices.ContainsFunc(other.Entries, same) || (sameRepo && other.Generation == 0)) {
			return held, true
		}
	}
	return Entry{}, false
}

// Stamp gives the record a new generation, from which the releases that it newly assigns date.
// It is after every one that the hub has issued or the cluster has reported. The clock keeps that true of a store that was restored.
func (r *Record) Stamp(reported int64, now time.Time) {
	r.Follows = max(r.Generation, reported)
	r.Generation = max(r.Follows+1, now.UnixMilli())
	for i := range r.Entries {
		r.Entries[i].Since = cmp.Or(r.Entries[i].Since, r.Generation)
	}
}

// Time returns when the set was recorded, as its generation tells.
func (r Record) Time() time.Time { return time.UnixMilli(r.Generation).UTC() }

// Blobs returns what the cluster's agent must be able to fetch.
func (r Record) Blobs() []digest.Digest {
	blobs := []digest.Digest{r.Set}
	for _, entry := range r.Entries {
		blobs = append(blobs, entry.Content)
	}
	return blobs
}

// Timeout is the longest that applying the set can rightly take: every
// release's timeout, one after the other.
func (r Record) Timeout() time.Duration {
	var total time.Duration
	for _, entry := range r.Entries {
		total += entry.Timeout
	}
	return total
}

// NeedsSet reports whether Record reads the recorded set.
func (c *Change) NeedsSet() bool { return len(c.kept)+len(c.dropped) > 0 }

// Record returns the cluster's record after the change, with the encoded set
// that it names. It keeps the old generation: the caller calls Stamp if
// the set differs.
func (c *Change) Record(source string, recorded assignment.Set) (Record, []byte, error) {
	next := Record{Generation: c.from.Generation, Follows: c.from.Follows, Entries: slices.Clone(c.kept), Joined: c.from.Joined, WayBack: c.from.WayBack}
	set := assignment.Set{Source: source, Broken: c.broken, Paused: slices.Clone(c.paused)}
	for _, bundle := range recorded.Paused {
		if c.spared(bundle) {
			set.Paused = append(set.Paused, bundle)
		}
	}
	slices.Sort(set.Paused)
	for _, entry := range c.kept {
		a, err := find(recorded, entry)
		if err != nil {
			return Record{}, nil, err
		}
		set.Assignments = append(set.Assignments, a)
	}
	before := make(map[assignment.Release]Entry, len(c.from.Entries))
	// A release that is assigned again before its removal has run all along.
	for _, entry := range slices.Concat(c.from.Dropped, c.from.Entries) {
		before[entry.Release] = entry
	}
	for _, want := range c.fresh {
		set.Assignments = append(set.Assignments, want.Assignment)
		next.Entries = append(next.Entries, c.entry(want, before[want.Assignment.Release]))
	}
	if len(set.Assignments) > 0 {
		set.Bounds = c.intent.Bounds
	}
	slices.SortFunc(set.Assignments, func(a, b assignment.Assignment) int { return cmp.Compare(a.Bundle, b.Bundle) })
	slices.SortFunc(next.Entries, func(a, b Entry) int { return cmp.Compare(a.Bundle, b.Bundle) })

	for _, step := range c.Steps {
		if step.Action == Broken {
			p := *step.Problem
			p.Bundle = step.Bundle
			next.Problems = append(next.Problems, p)
		}
	}
	var err error
	if next.Retiring, err = c.retiring(recorded); err != nil {
		return Record{}, nil, err
	}
	next.Dropped = slices.DeleteFunc(slices.Concat(c.from.Dropped, c.dropped), func(e Entry) bool { return !next.Retires(e.Release) })
	data, name, err := set.Encode()
	next.Set = name
	return next, data, err
}

// entry returns the entry of a wanted bundle, given the one that its release had, if any.
func (c *Change) entry(want Wanted, before Entry) Entry {
	a := want.Assignment
	entry := Entry{
		Bundle: a.Bundle, Dir: a.Dir, Release: a.Release, Digest: a.Digest, Content: want.Content, Timeout: want.Timeout,
		Version: want.Version, Commit: want.Commit, Since: before.Since, First: before.First, Earlier: before.Earlier,
	}
	if before.Digest == "" {
		entry.First = c.intent.At.Inputs
	}
	if undos := c.intent.Want.Held[a.Bundle]; len(undos) > 0 {
		entry.HeldBy = slices.Max(undos)
	}
	if before.Digest != "" && before.Digest != a.Digest {
		entry.Earlier = append([]Origin{{before.Digest, before.Commit}}, before.Earlier[:min(len(before.Earlier), maxEarlier-1)]...)
	}
	return entry
}

// retiring returns the removals still pending, and one for each dropped release.
func (c *Change) retiring(recorded assignment.Set) ([]assignment.Removal, error) {
	var removals []assignment.Removal
	steps := c.Removals()
	for _, removal := range c.from.Retiring {
		if slices.ContainsFunc(steps, func(s Step) bool { return s.Release == removal.Release }) {
			removals = append(removals, removal)
		}
	}

	pending := len(removals)
	dropped := make([]assignment.Assignment, len(c.dropped))
	for i, entry := range c.dropped {
		a, err := find(recorded, entry)
		if err != nil {
			return nil, err
		}
		spec, err := a.Open()
		if err != nil {
			return nil, err
		}
		dropped[i] = a
		removal := assignment.Removal{
			Bundle: a.Bundle, Release: a.Release, Keep: spec.Keep, ServiceAccount: spec.ServiceAccount, DependsOn: spec.DependsOn,
			Generation: c.from.Generation,
		}
		// If an entry never arrived, a release of its name is one that an earlier undo spared.
		if _, undone := c.intent.Want.Held[entry.Bundle]; undone || entry.missed(c.intent.Reported) {
			removal.CreatedSince = entry.Since
		}
		removals = append(removals, removal)
	}
	// A dependent may have been dropped by an earlier revision, and still run.
	for i, a := range dropped {
		removal := &removals[pending+i]
		for _, dependent := range removals {
			if dependent.Release != a.Release && dependsOn(dependent.DependsOn, a) {
				removal.After = append(removal.After, dependent.Bundle)
			}
		}
	}
	for i := range removals {
		removals[i].Keep = removals[i].Keep.Safer(c.intent.Keep)
	}
	return removals, nil
}

func dependsOn(dependencies []assignment.Dependency, on assignment.Assignment) bool {
	return slices.ContainsFunc(dependencies, func(d assignment.Dependency) bool {
		return (d.Name == "" || d.Name == on.Bundle) && (d.Selector == nil || target.Selects(d.Selector, on.Labels))
	})
}

func find(set assignment.Set, entry Entry) (assignment.Assignment, error) {
	i := slices.IndexFunc(set.Assignments, func(a assignment.Assignment) bool { return a.Release == entry.Release })
	if i < 0 {
		return assignment.Assignment{}, fmt.Errorf("the recorded set lacks the release %s", entry.Release)
	}
	return set.Assignments[i], nil
}
