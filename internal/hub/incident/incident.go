// Package incident decides what receivers are told outside rollouts: that clusters are offline,
// that releases have drifted or failed, and that this is over. It is pure.
//
// It compares the present state with a [Journal] of what a receiver has been told,
// and reads no events. So a restart repeats nothing, and misses nothing that lasts.
package incident

import (
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/notify"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Key names an incident. Source and Bundle are empty for a cluster that is offline.
type Key struct {
	Kind      notify.Kind `json:"kind"`
	ClusterID string      `json:"cluster"`
	Source    string      `json:"source,omitempty"`
	Bundle    string      `json:"bundle,omitempty"`
}

// Incident is a cluster that is offline, or a release that has drifted or failed.
type Incident struct {
	Key
	Reason wire.Reason
	// Since is by the hub's clock.
	Since time.Time
	// Unsure means that the release's state now says neither that it goes on nor that it is over, as during a retry.
	Unsure bool
	// OfRollout means that a rollout has counted the failure, and so tells of it.
	OfRollout bool
}

// Reported returns the incidents of a cluster's releases after a report, given those before it.
// An incident ends only when its release is ready, or no longer assigned.
func Reported(clusterID string, report wire.Report, before []Incident, now time.Time) map[Key]Incident {
	after := map[Key]Incident{}
	for _, old := range before {
		if undecided(report, old.Key) {
			old.Unsure = true
			after[old.Key] = old
		}
	}
	add := func(key Key, reason wire.Reason) {
		next := Incident{Key: key, Reason: reason, Since: now}
		if i := slices.IndexFunc(before, func(old Incident) bool { return old.Key == key }); i >= 0 {
			next.Since, next.OfRollout = before[i].Since, before[i].OfRollout
		}
		after[key] = next
	}
	for _, src := range report.Sources {
		_, trouble := rollout.Summarize(src)
		for _, release := range trouble {
			add(Key{notify.ReleaseFailed, clusterID, src.Source, release.Bundle}, release.Reason)
		}
		for _, release := range src.Releases {
			if release.State == wire.StateModified && release.Reason == wire.ReasonDrifted {
				add(Key{notify.Drifted, clusterID, src.Source, release.Bundle}, "")
			}
		}
	}
	return after
}

// undecided reports whether a report stops short of saying that a release is well, or gone.
func undecided(report wire.Report, key Key) bool {
	i := slices.IndexFunc(report.Sources, func(src wire.SourceReport) bool { return src.Source == key.Source })
	if i < 0 {
		return false
	}
	// An agent that cannot read its set does not know its releases.
	return report.Sources[i].Set == "" || slices.ContainsFunc(report.Sources[i].Releases, func(release wire.ReleaseStatus) bool {
		return release.Bundle == key.Bundle && release.Digest != "" && !release.State.Ready() && release.State != wire.StateUnassigned
	})
}
