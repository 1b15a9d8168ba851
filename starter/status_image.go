package starter

import (
	"slices"

	"github.com/slipway-cd/slipway/internal/base/imageref"
	"github.com/slipway-cd/slipway/internal/base/mask"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// runsImage reports whether a release is known to run an image.
func runsImage(r api.ReleaseStatus, image imageref.Ref) bool {
	return r.Software != nil && slices.ContainsFunc(r.Software.Images, image.Matches)
}

// mayRunImage names the clusters with a release that is not known to run an image, yet whose images are
// not all known. Left unnamed, they would pass for clusters that do not run it.
func mayRunImage(clusters []api.ClusterStatus, image imageref.Ref) []string {
	var names []string
	for _, c := range clusters {
		unsure := func(r api.ReleaseStatus) bool {
			switch {
			case runsImage(r, image):
				return false
			case r.State == wire.StateFailed, r.State == wire.StateApplying:
				return true // Helm may have written objects that the deployed revision does not have.
			case r.Software == nil:
				return r.Revision > 0 || r.Commit != "" || c.State == api.ClusterOffline
			default:
				return slices.Contains(r.Software.Images, mask.Hidden)
			}
		}
		if slices.ContainsFunc(c.Releases, unsure) {
			names = append(names, c.Name)
		}
	}
	return names
}
