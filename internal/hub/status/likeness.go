package status

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Likeness sums up a record or a report in which nothing is wrong, and is zero for any other.
// It is stored in the clear, so that the status of a fleet opens only one of each group of like clusters.
type Likeness struct {
	// Assignments is a digest of the releases and their assignments, which differ from cluster to cluster.
	Assignments digest.Digest
	// Looks is a digest of what clusters may have in common.
	Looks digest.Digest
}

// OfRecord returns a record's likeness.
func OfRecord(record rollout.Record) Likeness {
	if len(record.Problems)+len(record.Retiring) > 0 {
		return Likeness{}
	}
	var s sum
	for _, e := range record.Entries {
		s.add(e.Release, e.Digest, fmt.Sprintf("%q %d %q %d", e.Bundle, e.Version, e.Commit, e.HeldBy))
	}
	return s.likeness()
}

// OfReport returns a report's likeness.
func OfReport(report wire.SourceReport) Likeness {
	if report.Reason != "" || report.Message != "" {
		return Likeness{}
	}
	var s sum
	for _, r := range report.Releases {
		if r.State != wire.StateReady || r.Deployed != "" {
			return Likeness{}
		}
		looks, _ := json.Marshal(common(r)) // A status always encodes.
		s.add(r.Release, r.Digest, string(looks))
	}
	return s.likeness()
}

// common returns what like clusters have in common of a release's status.
func common(r wire.ReleaseStatus) wire.ReleaseStatus {
	return wire.ReleaseStatus{
		Bundle: r.Bundle, State: r.State, Reason: r.Reason, Drifted: r.Drifted, Message: r.Message, Software: r.Software,
		Warnings: r.Warnings[:min(len(r.Warnings), 1)],
	}
}

// Together returns what a cluster has in common with others, if it runs just what its record says. Otherwise it returns nothing.
func Together(record, report Likeness) string {
	if record.Assignments == "" || record.Assignments != report.Assignments {
		return ""
	}
	return string(record.Looks + report.Looks)
}

// sum is by release, whose order pairs a record's looks with a report's.
type sum []summed

type summed struct{ assignment, looks string }

func (s *sum) add(release assignment.Release, assigned digest.Digest, looks string) {
	*s = append(*s, summed{release.String() + " " + string(assigned), looks})
}

func (s *sum) likeness() Likeness {
	slices.SortFunc(*s, func(a, b summed) int { return cmp.Compare(a.assignment, b.assignment) })
	var assignments, looks [][]byte
	for _, release := range *s {
		assignments, looks = append(assignments, []byte(release.assignment)), append(looks, []byte(release.looks))
	}
	return Likeness{Assignments: digest.Of(assignments...), Looks: digest.Of(looks...)}
}
