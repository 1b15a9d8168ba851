package rollout

import (
	"cmp"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// Standing is the summary of a record, with where it came from. It is stored in the clear, for the sweep.
type Standing struct {
	Generation int64
	Set        digest.Digest
	Empty      bool
	Retiring   bool

	// At is the position from which it was planned, and PinChanges the history's then. At is zero
	// for a cluster that has never had anything of the source, and once the source is removed.
	At         Position
	PinChanges int
	// Wave is the one in which the cluster got the revision that it is at.
	Wave int
	// Given is the generation in which a gated rollout gave it At. It is zero after a catch-up.
	Given int64
	// Before and BeforeWave are the At and Wave that the cluster is known to have had then. It stays there if At never arrives.
	Before     Position
	BeforeWave int
	// Urgent means that an undo or a source's removal wrote it, so that its delivery heeds no window.
	Urgent bool
	// Declined means that a person aborted the rollout that was to carry out its removals, or that asked about an upgrade that it holds.
	Declined bool
	// Attempts counts the failed deliveries in a row, and RetryAt is when the next is due.
	Attempts int
	RetryAt  time.Time
}

// Reported is the summary of what a cluster last said of a source.
type Reported struct {
	Generation int64
	Set        digest.Digest
	// Ready means that every release of the set is Settled.
	Ready bool
	// Held means that an upgrade waits for approval of what it deletes.
	Held bool
	// Troubled means that a release has been in trouble since the cluster's last soak began.
	Troubled bool
}

// Settled reports whether a release leaves a rollout nothing to wait for.
func Settled(release wire.ReleaseStatus) bool {
	return release.State.Ready() || release.State == wire.StatePaused || release.State == wire.StateUnassigned
}

// Summarize returns a report's summary, and its releases that have failed, or are unhealthy and not recovering.
func Summarize(report wire.SourceReport) (Reported, []wire.ReleaseStatus) {
	summary := Reported{Generation: report.Generation, Set: report.Set, Ready: report.Set != ""}
	var trouble []wire.ReleaseStatus
	for _, release := range report.Releases {
		// A release with no digest is outside the set: its state is its removal's.
		if release.Digest == "" || Settled(release) {
			continue
		}
		summary.Ready = false
		summary.Held = summary.Held || release.Reason == wire.ReasonDeletionHeld
		if release.State == wire.StateNotReady && !release.Recovering || release.State == wire.StateFailed {
			summary.Troubled, trouble = true, append(trouble, release)
		}
	}
	return summary, trouble
}

// Holds reports whether the cluster has the set that is recorded.
func (r Reported) Holds(s Standing) bool { return r.Set == s.Set && r.Generation == s.Generation }

// Unrecorded reports whether the cluster runs a later set than the one that is recorded, as after a restore.
func (r Reported) Unrecorded(s Standing) bool { return r.Generation > s.Generation }

// Unknown reports whether the cluster runs a set that the hub has no record of issuing. An undo and a
// source's removal write the record of a cluster that is away, so that set may be the older of the two.
func (r Reported) Unknown(record Record) bool {
	return r.Generation != record.Generation && r.Generation > cmp.Or(record.Follows, record.Generation)
}

// Missed reports whether what a gated rollout gave the cluster has not arrived.
func (r Reported) Missed(s Standing) bool { return r.Generation < s.Given }

// Arrived returns the standing without a version that the cluster has Missed.
func (s Standing) Arrived(r Reported) Standing {
	if r.Missed(s) {
		s.At, s.Wave = s.Before, s.BeforeWave
	}
	s.Given, s.Before, s.BeforeWave = 0, Position{}, 0
	return s
}

// Dismissed reports whether the source's removal wrote the record.
func (s Standing) Dismissed() bool { return s.Urgent && s.At.Revision == 0 }

// Runs reports whether the cluster Holds its set, and is ready.
func (r Reported) Runs(s Standing) bool { return r.Holds(s) && r.Ready }

// AheadMessage explains Ahead and Lost.
const AheadMessage = "the cluster runs a generation that this hub never issued, as after a restore: revert any commit that was rolled back since the backup, and then deploy or sync the source"

// Ahead reports whether the cluster runs a generation that this hub never issued, from after
// a position's revision was fetched. The hub was then restored or wiped, and what it would plan may be old.
func (h History) Ahead(s Standing, r Reported, at Position) bool {
	return r.Unrecorded(s) && r.Generation > h.Version(at.Revision).Revision.Fetched && !h.Overlooked(Record{Generation: s.Generation}, r)
}

// Lost reports whether the hub has lost a set that it gave the cluster, and no person has had the source fetched since.
// That set may have been a rollback's, whose pin is lost with it. So the hub may adopt the set, but not replace it.
// A set from before the cluster joined was another hub's, or that of one which was wiped.
func (h History) Lost(record Record, r Reported, joined time.Time) bool {
	return r.Unknown(record) && r.Generation > max(h.Asked, h.Removed, joined.UnixMilli())
}

// Overlooked reports whether the source was removed while the hub did not know what the cluster ran, as after a restore.
// The hub then lets go of that set. It uninstalls nothing there, since nobody has seen what would go, or what it keeps.
func (h History) Overlooked(record Record, r Reported) bool {
	return r.Unknown(record) && r.Generation <= h.Removed
}

// Current reports whether a record was planned from where its cluster belongs, under the present pins.
func (h History) Current(s Standing, should Position) bool {
	return s.At == should && s.PinChanges == h.PinChanges
}

// Need is what a catch-up must do for a cluster.
type Need int

const (
	// NeedNothing means that the cluster is as it should be, or that nothing may be done yet.
	NeedNothing Need = iota
	// NeedPlan means that the record is not Current, or that the cluster was Overlooked.
	NeedPlan
	// NeedDelivery means that the cluster lacks its set, has removals due, or holds an upgrade.
	NeedDelivery
	// NeedFetch means that the cluster is Ahead.
	NeedFetch
)

// Behind decides what an online cluster needs to come to where it should be.
func (h History) Behind(c target.Cluster, s Standing, r Reported, should Position, now time.Time) Need {
	switch {
	case h.Ahead(s, r, should):
		return NeedFetch
	case should.Revision != 0 && !h.Current(s, should), h.Overlooked(Record{Generation: s.Generation}, r):
		return NeedPlan
	case should.Revision == 0 && !s.Urgent, now.Before(s.RetryAt):
		return NeedNothing
	case s.Undelivered(r), s.Retiring && !s.Declined && r.Ready && (s.Urgent || h.Finished(c, s.At)):
		return NeedDelivery
	case h.Asks(c, s, r):
		return NeedDelivery
	default:
		return NeedNothing
	}
}

// Asks reports whether a catch-up must ask about an upgrade that a cluster holds, such as one for changed
// values. It does not about what a person has declined, or about a version that has not passed the cluster's wave.
func (h History) Asks(c target.Cluster, s Standing, r Reported) bool {
	return r.Held && !s.Declined && (s.Urgent || s.At == h.Cleared(c))
}

// Undelivered reports whether the cluster lacks its set. One that never had the source need not be told that it has nothing.
func (s Standing) Undelivered(r Reported) bool {
	return !r.Holds(s) && (!s.Empty || (r.Generation != 0 && s.Generation != 0))
}

// Backoff returns the wait after some failures in a row: it doubles from first, up to sixty times that.
func Backoff(first time.Duration, failures int) time.Duration {
	return first * time.Duration(min(1<<min(max(failures-1, 0), 6), 60))
}
