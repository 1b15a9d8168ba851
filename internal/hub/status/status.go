// Package status sets what a cluster reports against what it should run. It is pure.
package status

import (
	"cmp"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Facts is what the hub knows of one source on one cluster.
type Facts struct {
	Assigned rollout.Assigned
	Report   wire.SourceReport
	// Due is what the cluster should run, if its record is behind that.
	Due []rollout.Wanted
	// Heirs names, for a release that is being removed, the source that must first take it over.
	Heirs map[assignment.Release]string

	Online   bool
	LastSeen time.Time
	// Ahead means Ahead or Lost, as in rollout.History. Paused means that the cluster or the source
	// is, and Closed that the cluster is outside its window or its schedule.
	Ahead, Paused, Closed bool
	// Uninstalled is as in rollout.History.
	Uninstalled bool
}

// Release is the state of one release.
type Release struct {
	wire.ReleaseStatus
	// Commit is that of the assignment which the cluster last said that it runs. It is empty if none runs.
	Commit string
	// Version is the one that its assignment comes from, if that assignment runs.
	Version int
	// HeldBy is the undo that keeps it from the source's newer version, if one does.
	HeldBy int
	// PinnedBy is the pin or the rollback that holds it, if one does.
	PinnedBy int
}

// Releases returns every release that runs or should run, ordered by bundle. One is ready
// only if the cluster says so of the very assignment that is recorded, and is online to say it.
func Releases(f Facts) []Release {
	record := f.Assigned.Record
	said := make(map[assignment.Release]wire.ReleaseStatus, len(f.Report.Releases))
	for _, status := range f.Report.Releases {
		said[status.Release] = status
	}
	all := make([]Release, 0, len(record.Entries))
	for _, entry := range record.Entries {
		all = append(all, f.assigned(entry, said[entry.Release]))
		delete(said, entry.Release)
	}
	all = f.withBroken(all)
	for _, removal := range record.Retiring {
		all = append(all, f.retiring(removal, said[removal.Release]))
		delete(said, removal.Release)
	}
	for _, due := range f.Due {
		if !record.Knows(due.Bundle) && !slices.ContainsFunc(all, func(r Release) bool { return r.Release == due.Assignment.Release }) {
			all = append(all, f.lacking(due, said[due.Assignment.Release]))
			delete(said, due.Assignment.Release)
		}
	}
	// What a removed source was asked to leave running is no longer Slipway's to tell of.
	forgotten := f.Assigned.Standing.Dismissed() && record.Empty() && !f.Uninstalled
	for _, status := range f.Report.Releases {
		if _, unknown := said[status.Release]; unknown && status.Release.Name != "" && !forgotten {
			all = append(all, f.unassigned(status))
		}
	}
	slices.SortStableFunc(all, func(x, y Release) int { return cmp.Compare(x.Bundle, y.Bundle) })
	return all
}

func (f Facts) assigned(entry rollout.Entry, said wire.ReleaseStatus) Release {
	release := Release{ReleaseStatus: said, Commit: entry.CommitOf(running(said)), HeldBy: entry.HeldBy}
	if running(said) == entry.Digest {
		release.Version = entry.Version
	}
	if said.Digest != entry.Digest || !f.Online {
		release.ReleaseStatus = f.pending()
		release.Bundle, release.Release, release.Digest = entry.Bundle, entry.Release, entry.Digest
		release.Software = said.Software // Like Commit, it is the cluster's last word.
	}
	return release
}

// running returns the assignment that is deployed, by a cluster's word.
func running(said wire.ReleaseStatus) digest.Digest {
	deployed := said.Revision > 0 || said.State.Ready() || said.State == wire.StateNotReady
	if said.Deployed != "" || !deployed {
		return said.Deployed
	}
	return said.Digest
}

func (f Facts) withBroken(all []Release) []Release {
	for _, p := range f.Assigned.Record.Problems {
		i := slices.IndexFunc(all, func(r Release) bool { return r.Bundle == p.Bundle })
		if i < 0 {
			i, all = len(all), append(all, Release{ReleaseStatus: wire.ReleaseStatus{Bundle: p.Bundle}})
		}
		all[i].State, all[i].Reason, all[i].Message = wire.StateFailed, wire.ReasonBadBundle, p.Error()
		all[i].Since, all[i].Next = f.Assigned.Record.Time(), "what runs is left as it is until the bundle is fixed"
	}
	return all
}

func (f Facts) retiring(removal assignment.Removal, said wire.ReleaseStatus) Release {
	entry := f.Assigned.Record.Entry(removal.Release)
	release := Release{ReleaseStatus: said}
	if said.Release.Name != "" {
		release.Commit = entry.CommitOf(cmp.Or(said.Deployed, said.Digest, entry.Digest))
	}
	underWay := said.State == wire.StateFailed || (said.State == wire.StateWaiting && said.Reason == wire.ReasonDeletePending)
	if !underWay {
		release.ReleaseStatus = wire.ReleaseStatus{
			State: wire.StateUnassigned, Since: f.Assigned.Record.Time(), Revision: said.Revision, Software: said.Software,
			Message: "no longer assigned to this cluster", Next: f.whenRemoved(removal),
		}
	}
	release.Bundle, release.Release = removal.Bundle, removal.Release
	return release
}

func (f Facts) unassigned(said wire.ReleaseStatus) Release {
	said.State, said.Reason = wire.StateUnassigned, ""
	said.Message, said.Next = "it runs, but the hub has no assignment for it", "it is left as it is; deploying its bundle adopts it"
	if f.Assigned.Standing.Dismissed() && f.Uninstalled {
		said.Message, said.Next = "it was not uninstalled with its source", "run `helm uninstall`, or deploy the source and remove it again"
	}
	return Release{ReleaseStatus: said}
}

func (f Facts) whenRemoved(removal assignment.Removal) string {
	switch heir := f.Heirs[removal.Release]; {
	case f.Assigned.Standing.Declined:
		return "its removal was declined, and comes up again with the next revision"
	case heir != "":
		return "it has moved to the source " + heir + ", and is handed over once that source is rolled out here"
	default:
		return "it is removed once the rollout has passed its last gate and the cluster's other releases are ready"
	}
}

func (f Facts) lacking(due rollout.Wanted, said wire.ReleaseStatus) Release {
	release := Release{ReleaseStatus: f.pending()}
	release.Software = said.Software
	release.Bundle, release.Release, release.Digest = due.Bundle, due.Assignment.Release, due.Assignment.Digest
	return release
}

// pending says why a cluster has not reported an assignment.
func (f Facts) pending() wire.ReleaseStatus {
	status := wire.ReleaseStatus{
		State: wire.StatePending, Reason: f.Report.Reason,
		Message: cmp.Or(f.Report.Message, "the cluster has not received this assignment yet"),
	}
	if f.Assigned.Record.Generation != 0 {
		status.Since = f.Assigned.Record.Time()
	}
	switch {
	case !f.Online:
		status.Reason, status.Message = wire.ReasonOffline, "the cluster's agent is not checking in"
		status.Next = "the cluster catches up when its agent is back"
		if !f.LastSeen.IsZero() {
			status.Since = f.LastSeen
		}
	case f.Ahead:
		status.Reason, status.Message = wire.ReasonSuperseded, rollout.AheadMessage
		status.Next = "what runs is left as it is until the source is fetched afresh"
	case f.Report.Reason == wire.ReasonAgentTooOld:
		status.Next = "upgrade the agent"
	case f.Paused:
		status.Next = "it is delivered once the cluster and the source are no longer paused"
	case f.Closed:
		status.Next = "it is delivered when the cluster's window and schedule are open"
	default:
		status.Next = "the hub delivers it again"
	}
	return status
}
