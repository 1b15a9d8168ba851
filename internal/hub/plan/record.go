package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// Record is what the hub has assigned to one cluster for one source. It is stored.
type Record struct {
	Generation int64         `json:"generation"`
	Set        digest.Digest `json:"set"`
	// Entries index the set, so that planning need not read it.
	Entries []Entry `json:"entries,omitempty"`
	// Problems say why the set's broken bundles are broken.
	Problems []problem.Problem `json:"problems,omitempty"`
	// Retiring are the releases that are no longer assigned, and not yet removed.
	Retiring  []assignment.Removal `json:"retiring,omitempty"`
	TakenBack TakenBack            `json:"takenBack,omitzero"`
}

// TakenBack is what narrowed undos took back of one rollout's revision. A
// catch-up to that revision leaves these bundles as they are.
type TakenBack struct {
	Rollout int      `json:"rollout"`
	Bundles []string `json:"bundles,omitempty"`
}

// Entry is an assignment without its spec.
type Entry struct {
	Bundle  string             `json:"bundle"`
	Dir     string             `json:"dir,omitempty"`
	Release assignment.Release `json:"release"`
	Digest  digest.Digest      `json:"digest"`
	Content digest.Digest      `json:"content"`
	Timeout time.Duration      `json:"timeout"`
}

// Empty reports whether the cluster has nothing of the source, and nothing to remove.
func (r Record) Empty() bool { return len(r.Entries)+len(r.Problems)+len(r.Retiring) == 0 }

// Knows reports whether the record names a bundle at all.
func (r Record) Knows(bundle string) bool {
	return slices.ContainsFunc(r.Entries, func(e Entry) bool { return e.Bundle == bundle }) ||
		slices.ContainsFunc(r.Problems, func(p problem.Problem) bool { return p.Bundle == bundle }) ||
		slices.ContainsFunc(r.Retiring, func(r assignment.Removal) bool { return r.Bundle == bundle })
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

// NextGeneration orders a new set after every one that the hub has issued or
// the cluster has seen. The clock keeps that true of a store that was restored.
func NextGeneration(recorded, reported int64, now time.Time) int64 {
	return max(recorded+1, reported+1, now.UnixMilli())
}

// NeedsSet reports whether Record reads the recorded set.
func (c *Change) NeedsSet() bool { return len(c.kept)+len(c.dropped) > 0 }

// Record returns the cluster's record after the change, with the encoded set
// that it names. It keeps the old generation: the caller gives it a new one if
// the set differs.
func (c *Change) Record(source string, recorded assignment.Set) (Record, []byte, error) {
	next := Record{Generation: c.from.Generation, Entries: slices.Clone(c.kept)}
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
	for _, want := range c.fresh {
		a := want.Assignment
		set.Assignments = append(set.Assignments, a)
		next.Entries = append(next.Entries, Entry{
			Bundle: a.Bundle, Dir: a.Dir, Release: a.Release, Digest: a.Digest, Content: want.Content, Timeout: want.Timeout,
		})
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
	data, name, err := set.Encode()
	next.Set = name
	return next, data, err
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
		removals = append(removals, assignment.Removal{
			Bundle: a.Bundle, Release: a.Release, Keep: spec.Keep, ServiceAccount: spec.ServiceAccount, DependsOn: spec.DependsOn,
			Generation: c.from.Generation, CreatedSince: c.intent.CreatedSince,
		})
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
		removals[i].Keep = either(removals[i].Keep, c.intent.Keep)
	}
	return removals, nil
}

// either lets a source ask for something in the same change that removes the release.
func either(a, b assignment.Keep) assignment.Keep {
	return assignment.Keep{
		Resources:        a.Resources || b.Resources,
		DeleteCRDs:       a.DeleteCRDs || b.DeleteCRDs,
		DeleteNamespaces: a.DeleteNamespaces || b.DeleteNamespaces,
		DeleteClaims:     a.DeleteClaims || b.DeleteClaims,
	}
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

// Outcomes turns a record and its set back into what was wanted, so that an
// undo needs no revision. A bundle that was broken gets the assignment it had kept.
func Outcomes(record Record, set assignment.Set) ([]revision.Outcome, error) {
	want := make([]revision.Outcome, len(record.Entries))
	for i, entry := range record.Entries {
		a, err := find(set, entry)
		if err != nil {
			return nil, err
		}
		want[i] = revision.Outcome{
			Bundle: a.Bundle, Dir: a.Dir, Assignment: a, Content: entry.Content, Timeout: entry.Timeout,
			Paused: slices.Contains(set.Paused, a.Bundle),
		}
	}
	return want, nil
}
