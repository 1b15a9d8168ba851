package rollout

import (
	"slices"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// Revision names a source as one fetch found it.
type Revision struct {
	Digest digest.Digest `json:"digest"`
	// Content is equal for revisions that would give any cluster the same assignments.
	Content digest.Digest `json:"content"`
	// Provenance is equal for revisions that a policy would judge alike.
	Provenance digest.Digest `json:"provenance,omitempty"`
	Commit     string        `json:"commit,omitempty"`
	// Images is equal for revisions that have the same images.
	Images string `json:"images,omitempty"`
	// Fetched is in Unix milliseconds, and so comparable with generations.
	Fetched int64 `json:"fetched"`
	// Promoted is set if another source has fetched it.
	Promoted Promotion `json:"promoted,omitzero"`
}

// Repeats reports whether it is the same commit and images as another, or for an upload the same files.
func (r Revision) Repeats(other Revision) bool {
	return r.Commit == other.Commit && r.Images == other.Images && (r.Commit != "" || r.Content == other.Content)
}

// Version is what a gated rollout brings, and how far that has come.
type Version struct {
	// Number is that of the rollout.
	Number int `json:"number"`
	// Revision is zero if the version changes only the inputs. Each cluster then stays on the revision that it has.
	Revision Revision `json:"revision,omitzero"`
	// Inputs names the workspace's [Inputs] as they were when the version was made.
	Inputs digest.Digest `json:"inputs"`

	// Waves are set once the rollout is planned.
	Waves []Clearance `json:"waves,omitempty"`
	// Complete means that the rollout got past its last wave. That clears the clusters of no wave, and the removals.
	Complete bool `json:"complete,omitempty"`
	// Superseded means that a newer version took over before this one was complete.
	Superseded bool `json:"superseded,omitempty"`
	// UndoneBy is the undo that took all of it back.
	UndoneBy int `json:"undoneBy,omitempty"`
	// RolledBack means that a rollback has gone back past it, on any cluster.
	RolledBack bool `json:"rolledBack,omitempty"`
	// Untried are the bundles that anchors kept from all its clusters.
	Untried []string `json:"untried,omitempty"`
}

// Clearance says whether a wave's clusters, present or future, may have a version.
type Clearance struct {
	Name string `json:"name"`
	Selection
	// Asks is whose approval the source's settings put before the wave. Nil is nobody's.
	Asks   *source.Approvers `json:"asks,omitempty"`
	Passed bool              `json:"passed,omitempty"`
	// Deletions are the first few that a person approved in the wave. Its catch-ups do not ask about them again.
	Deletions []digest.Digest `json:"deletions,omitempty"`
}

// HasRevision reports whether the version brings a revision.
func (v Version) HasRevision() bool { return v.Revision.Digest != "" }

// WaveOf returns the index of a cluster's wave. For a cluster in none, it is the number of waves.
func (v Version) WaveOf(c target.Cluster) int {
	for i, wave := range v.Waves {
		if wave.Selects(c) {
			return i
		}
	}
	return len(v.Waves)
}

// Clears reports whether a cluster's wave is cleared for the version.
func (v Version) Clears(c target.Cluster) bool { return v.passed(v.WaveOf(c)) }

// ApprovedFor returns the deletions that were approved in a cluster's wave.
func (v Version) ApprovedFor(c target.Cluster) []digest.Digest {
	if wave := v.WaveOf(c); wave < len(v.Waves) {
		return v.Waves[wave].Deletions
	}
	return nil
}

// AskedFor returns the Asks of a cluster's wave.
func (v Version) AskedFor(c target.Cluster) *source.Approvers {
	if wave := v.WaveOf(c); wave < len(v.Waves) {
		return v.Waves[wave].Asks
	}
	return nil
}

func (v Version) passed(wave int) bool {
	if wave < len(v.Waves) {
		return v.Waves[wave].Passed
	}
	return v.Complete
}

// ClearsAll reports whether every cluster is cleared for the version.
func (v Version) ClearsAll() bool {
	return v.Complete && !slices.ContainsFunc(v.Waves, func(w Clearance) bool { return !w.Passed })
}

// Position is the versions from which a cluster takes its revision and its inputs.
// They differ once a version has changed only the inputs. Zero means none.
type Position struct {
	Revision int `json:"revision,omitempty"`
	Inputs   int `json:"inputs,omitempty"`
}

// With returns the position of a cluster that is given a version.
func (p Position) With(v Version) Position {
	if v.HasRevision() {
		p.Revision = max(p.Revision, v.Number)
	}
	p.Inputs = max(p.Inputs, v.Number)
	return p
}

// Has reports whether the position is at or past a version.
func (p Position) Has(v Version) bool { return p.With(v) == p }

func (p Position) orLater(other Position) Position {
	return Position{Revision: max(p.Revision, other.Revision), Inputs: max(p.Inputs, other.Inputs)}
}
