package assignment

import "github.com/slipway-cd/slipway/internal/base/digest"

// Set is every assignment that one source gives one cluster. It is staged and
// applied as a whole. A release that a set leaves out is left running.
type Set struct {
	Source string `json:"source"`
	// Assignments are ordered by bundle.
	Assignments []Assignment `json:"assignments,omitempty"`
	// Broken names the bundles that could not be planned for this cluster. Each
	// keeps the assignment it had, if any, and holds its dependents' changes.
	Broken []string `json:"broken,omitempty"`
	// Paused names the bundles that are neither written to nor corrected. Each
	// keeps the assignment it had, if any.
	Paused []string `json:"paused,omitempty"`
	// Bounds limit what is newly written or read. They are no part of an assignment, so a new policy upgrades nothing.
	Bounds []Bound `json:"bounds,omitempty"`
}

// Encode returns the set's bytes and their digest.
func (s Set) Encode() ([]byte, digest.Digest, error) { return encode("set", s) }

// DecodeSet verifies and decodes a set. It fails with ErrCorrupt or ErrNotUnderstood.
func DecodeSet(data []byte, want digest.Digest) (Set, error) {
	var s Set
	err := decode("set", data, want, &s)
	return s, err
}

// Removal is the order to uninstall one release. Nothing else uninstalls.
type Removal struct {
	Bundle  string  `json:"bundle"`
	Release Release `json:"release"`
	// Generation is the last one that assigned the release. A release that a
	// later generation wrote, or that another source owns, is left alone.
	Generation int64 `json:"generation"`
	// CreatedSince, if set, spares a release unless Slipway itself installed it,
	// in this generation or a later one, and spares the objects that it adopted. An undo sets it.
	CreatedSince int64 `json:"createdSince,omitempty"`
	// ServiceAccount is the one that the release was assigned. The release's own
	// record says so too, but whoever runs in its namespace could edit that.
	ServiceAccount string `json:"serviceAccount,omitempty"`
	// DependsOn is the bundle's, for ordering the removals of later revisions.
	DependsOn []Dependency `json:"dependsOn,omitempty"`
	// After names the bundles that are removed first: those that depend on this one.
	After []string `json:"after,omitempty"`
	Keep  Keep     `json:"keep,omitzero"`
}
