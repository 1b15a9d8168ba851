package plan

import (
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
)

// Standing is the summary of a record, with where it came from. It is stored.
type Standing struct {
	Generation int64         `json:"generation"`
	Set        digest.Digest `json:"set"`
	Origin     Origin        `json:"origin"`
	// ClusterVersion is that of the labels and values that it was planned for.
	ClusterVersion int64 `json:"clusterVersion"`
	Empty          bool  `json:"empty,omitempty"`
	Retiring       bool  `json:"retiring,omitempty"`
	// Pinned means that an undo or a source's removal wrote it, and no revision would give it again.
	Pinned bool `json:"pinned,omitempty"`
	// Declined means that a person aborted the rollout that was to carry out its removals.
	Declined bool `json:"declined,omitempty"`
	// Attempts counts the failed deliveries in a row, and RetryAt is when the next is due.
	Attempts int       `json:"attempts,omitempty"`
	RetryAt  time.Time `json:"retryAt,omitzero"`
}

// Reported is the summary of what a cluster last said of a source.
type Reported struct {
	Generation int64
	Set        digest.Digest
	// Ready means that no release of the set is anything but ready or paused.
	Ready bool
	// TroubledAt is when the hub last heard that a release had failed, or was unhealthy and not recovering.
	TroubledAt time.Time
}

// Ahead reports whether the cluster runs a generation that this hub never
// issued, from after the revision was fetched. The hub was then restored or
// wiped, and what it would plan from that revision may be old.
func Ahead(s Standing, r Reported, origin Origin) bool {
	return r.Generation > s.Generation && r.Generation > origin.Fetched
}

// Holds reports whether the cluster runs what is recorded.
func (r Reported) Holds(s Standing) bool { return r.Set == s.Set && r.Generation == s.Generation }

// Need is what a catch-up must do for a cluster.
type Need int

const (
	// NeedNothing means that the cluster is as it should be, or that nothing may be done yet.
	NeedNothing Need = iota
	// NeedPlan means that the cluster or its cleared revision changed since it was planned.
	NeedPlan
	// NeedDelivery means that the cluster lacks its set, or has removals due. It is planned again too.
	NeedDelivery
	// NeedRedelivery is NeedDelivery for a pinned record, which is delivered as it is.
	NeedRedelivery
	// NeedFetch means that the cluster is Ahead.
	NeedFetch
)

// Behind decides what an online cluster needs, given the last revision that
// passed its wave (the zero Pass if none has) and the cluster's version. A
// cluster that a halted rollout changed stays as it is until something else does.
func Behind(s Standing, r Reported, pass Pass, version int64, now time.Time) Need {
	cleared := pass.Rollout != 0
	removalsDue := s.Retiring && !s.Declined && r.Ready && (s.Pinned || (pass.Complete && pass.Rollout == s.Origin.Rollout))
	// A cluster that never had the source need not be told that it has nothing.
	undelivered := !r.Holds(s) && (!s.Empty || (r.Generation != 0 && s.Generation != 0))
	switch {
	case Ahead(s, r, pass.Origin):
		return NeedFetch
	case cleared && (pass.Rollout > s.Origin.Rollout || version != s.ClusterVersion):
		return NeedPlan
	case s.Pinned && r.Generation > s.Generation:
		// The record is from before a restore, and the revision from after it.
		return NeedPlan
	case now.Before(s.RetryAt), !undelivered && !removalsDue:
		return NeedNothing
	case s.Pinned:
		return NeedRedelivery
	case cleared:
		return NeedDelivery
	default:
		return NeedNothing
	}
}

// Backoff returns the wait after some failures in a row: it doubles from first, up to sixty times that.
func Backoff(first time.Duration, failures int) time.Duration {
	return first * time.Duration(min(1<<min(max(failures-1, 0), 6), 60))
}
