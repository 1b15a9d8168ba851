package api

import (
	"time"

	"github.com/slipway-cd/slipway/internal/base/duration"
)

// Releases chooses some of a source's releases. Empty means all, also on clusters that join later.
type Releases struct {
	// Clusters and Selector must both match, if given. They choose among the clusters that there are now.
	Clusters []string `json:"clusters,omitempty"`
	Selector string   `json:"selector,omitempty"`
	Bundles  []string `json:"bundles,omitempty"`
}

// Rollback returns releases to a kept version, and pins them there. It has one of Rollout, Commit and Time.
type Rollback struct {
	Rollout int `json:"rollout,omitempty"`
	// Commit is a Git commit, which may be cut short, or a chart's version.
	Commit string `json:"commit,omitempty"`
	// Time means the last version that had succeeded by then.
	Time time.Time `json:"time,omitzero"`
	Releases
}

// NewPin holds releases as they are. Its request needs a reason.
type NewPin struct {
	Releases
	// TTL is how long it holds. Zero means until it is unpinned.
	TTL duration.Duration `json:"ttl,omitempty"`
}

// Unpin ends the pins on some releases.
type Unpin struct {
	Releases
	// Agreed allows it to bring back what was rolled back.
	Agreed bool `json:"agreed,omitempty"`
}

// Unpinned is the answer to an Unpin.
type Unpinned struct {
	// Lifted are the numbers of the rollouts whose pins were on those releases.
	Lifted []int `json:"lifted"`
	// Rollouts has the one that brings what the pins kept back, if they kept anything back.
	Rollouts []StartedRollout `json:"rollouts,omitempty"`
}

// Pin holds releases at a version, whatever commits come.
type Pin struct {
	// Rollout is the number of the pin or the rollback that made it.
	Rollout int `json:"rollout"`
	// Clusters and Bundles are empty if it was made for all. Partly means that it leaves some of those out.
	Clusters []string `json:"clusters,omitempty"`
	Bundles  []string `json:"bundles,omitempty"`
	Partly   bool     `json:"partly,omitempty"`
	By       string   `json:"by"`
	Reason   string   `json:"reason,omitempty"`
	// Until is when it expires, if it does.
	Until time.Time `json:"until,omitzero"`
}
