package planner

import (
	"context"
	"fmt"
	"slices"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/status"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Statuses works out the status of one source's releases on any of its workspace's clusters.
type Statuses struct{ job *Job }

// Statuses prepares to. A source that the hub does not know has only its ID.
func (p *Planner) Statuses(src store.Source, w Workspace) Statuses {
	return Statuses{p.catchUpJob(src, w)}
}

// Of returns the releases that a cluster runs, or should run.
func (s Statuses) Of(ctx context.Context, c store.Cluster, assigned rollout.Assigned, report store.Report) ([]status.Release, error) {
	j := s.job
	h := j.Workspace.holding(c, assigned, report.Summary)
	should := j.should(h)
	facts := status.Facts{
		Assigned: assigned, Report: report.Body, Online: j.planner.Online(c, j.Workspace.Now), LastSeen: c.LastSeen,
		Ahead:  j.history().Ahead(assigned.Standing, report.Summary, assigned.Standing.At) || j.history().Lost(assigned.Record, report.Summary, c.Bound),
		Paused: c.Paused || j.Source.Spec.Paused,
		Heirs:  map[assignment.Release]string{}, Uninstalled: j.history().Uninstalled,
	}
	if should.Revision != 0 && !c.Leaving && !j.history().Current(assigned.Standing, should) {
		want, err := j.want(ctx, h, should)
		if err != nil {
			return nil, fmt.Errorf("plan the source %s for the cluster %s: %w", j.Source.Name, c.Name, err)
		}
		facts.Due = want.Due(assigned.Record)
	}
	if len(facts.Due) > 0 || assigned.Standing.Undelivered(report.Summary) {
		closed, err := j.closedTo(ctx, c, should)
		if err != nil {
			return nil, err
		}
		facts.Closed = closed
	}
	for _, removal := range assigned.Record.Retiring {
		heir, err := j.awaitedHeir(ctx, c, removal.Release)
		if err != nil {
			return nil, err
		}
		facts.Heirs[removal.Release] = heir
	}
	releases := status.Releases(facts)
	for i := range releases {
		r := &releases[i]
		if r.PinnedBy = j.history().AnchorOf(c.ID, r.Bundle, r.HeldBy); r.PinnedBy != 0 {
			r.HeldBy = 0
		}
	}
	return releases, nil
}

// Likeness returns a text that clusters share only if Of gives them the same releases, apart from their names, digests, revisions and times.
// It is empty if that cannot be told without opening the cluster's record and report.
func (s Statuses) Likeness(ctx context.Context, c store.Cluster, g store.Glance) (string, error) {
	j, together := s.job, status.Together(g.Record, g.Report)
	if together == "" {
		return "", nil
	}
	h := j.Workspace.holding(c, rollout.Assigned{Standing: g.Standing}, g.Reported)
	if should := j.should(h); should.Revision != 0 && !j.history().Current(g.Standing, should) {
		if g.Standing != (rollout.Standing{}) {
			return "", nil
		}
		// A cluster that the source does not target has no record, and so is never current.
		releases, err := s.Of(ctx, c, rollout.Assigned{}, store.Report{Summary: g.Reported})
		if err != nil || len(releases) > 0 {
			return "", err
		}
	}
	return fmt.Sprint(together, j.planner.Online(c, j.Workspace.Now), j.history().AnchorAreas(c.ID)), nil
}

// Unready returns, by cluster ID, a cause for each of some clusters' assignments that is not ready. Each cluster has an entry.
// It reads them together, since on a busy hub each query waits its turn behind the check-ins.
func (p *Planner) Unready(ctx context.Context, src rollout.SourceID, clusterIDs ...string) (map[string][]rollout.Cause, error) {
	assigned, err := p.Store.AssignedOf(ctx, clusterIDs, src)
	if err != nil {
		return nil, fmt.Errorf("read the records of %s: %w", src.Name, err)
	}
	reports, err := p.Store.ReportsFrom(ctx, clusterIDs, src.Name)
	if err != nil {
		return nil, fmt.Errorf("read the reports of %s: %w", src.Name, err)
	}
	causes := map[string][]rollout.Cause{}
	for _, id := range clusterIDs {
		causes[id] = nil
		for _, release := range status.Releases(status.Facts{Assigned: assigned[id], Report: reports[id].Body, Online: true}) {
			if !rollout.Settled(release.ReleaseStatus) {
				causes[id] = append(causes[id], rollout.CauseOf(release.ReleaseStatus, release.State == wire.StateFailed))
			}
		}
	}
	return causes, nil
}

// LeftRunning returns a cause for each release that a source's removal was to uninstall, but had no record of.
// It returns none until the cluster's recorded removals are done, so that it holds none of them up.
func LeftRunning(ctx context.Context, q *store.Queries, a rollout.Assigned, m rollout.Member) ([]rollout.Cause, error) {
	if !a.Standing.Dismissed() || !a.Record.Empty() {
		return nil, nil
	}
	src, err := q.Source(ctx, a.Source)
	if err != nil {
		return nil, fmt.Errorf("read the source %s: %w", a.Source.Name, err)
	}
	report, err := q.Report(ctx, a.ClusterID, a.Source.Name)
	if err != nil {
		return nil, fmt.Errorf("read the report of the cluster %s: %w", m.Cluster, err)
	}
	var causes []rollout.Cause
	for _, release := range status.Releases(status.Facts{Assigned: a, Report: report.Body, Online: true, Uninstalled: src.History.Uninstalled}) {
		// One that was planned, and still runs, is being handed over to another source.
		if !slices.Contains(m.Removals, release.Release) {
			message := "it is left running, because the hub had no record of what the cluster runs, as after a restore: " + release.Next
			causes = append(causes, rollout.Cause{Failed: true, Bundle: release.Bundle, Reason: wire.ReasonDeleteFailed, Message: message})
		}
	}
	return causes, nil
}
