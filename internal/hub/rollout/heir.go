package rollout

import (
	"path"

	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// Heir is a bundle of another source that is to take over from a release which this source drops.
// The release is not removed from a cluster before the heir has come there, so that its objects are handed over.
type Heir struct {
	Of     assignment.Release `json:"of"`
	Source string             `json:"source"`
	// Bundle is empty if the source could not be read, or missed a cluster. Any bundle that it turns out to have may then be the heir.
	Bundle string `json:"bundle"`
	// Revision is the one of that source in which the bundle was found.
	Revision Revision `json:"revision"`
}

// Succeeds reports whether a bundle that is new to its source looks like a dropped one that has moved. It does if it has
// the same release. Within one repository, so does one with the same content or folder name. Elsewhere it needs both,
// since unrelated bundles share charts and names.
func (w Wanted) Succeeds(dropped Entry, sameRepo bool) bool {
	sameFolder := w.Dir != "" && path.Base(w.Dir) == path.Base(dropped.Dir)
	sameContent := w.Content != "" && w.Content == dropped.Content
	return w.Assignment.Release == dropped.Release || (sameFolder && sameContent) || (sameRepo && (sameFolder || sameContent))
}
