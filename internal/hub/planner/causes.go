package planner

import (
	"cmp"
	"context"
	"slices"

	"github.com/slipway-cd/slipway/internal/hub/plan"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Releases sets a cluster's report against its record. A release is ready only
// if the cluster says so of the very assignment that is recorded, and is online to say it.
func Releases(a store.Assigned, report store.Report, online bool) []wire.ReleaseStatus {
	said := make(map[assignment.Release]wire.ReleaseStatus, len(report.Body.Releases))
	for _, status := range report.Body.Releases {
		said[status.Release] = status
	}
	all := slices.Grow([]wire.ReleaseStatus(nil), len(a.Record.Entries))
	for _, entry := range a.Record.Entries {
		status, ok := said[entry.Release]
		delete(said, entry.Release)
		if !ok || status.Digest != entry.Digest || !online {
			status = pending(a, report, online)
			status.Bundle, status.Release, status.Digest = entry.Bundle, entry.Release, entry.Digest
		}
		all = append(all, status)
	}
	for _, p := range a.Record.Problems {
		i := slices.IndexFunc(all, func(s wire.ReleaseStatus) bool { return s.Bundle == p.Bundle })
		if i < 0 {
			i, all = len(all), append(all, wire.ReleaseStatus{Bundle: p.Bundle})
		}
		all[i].State, all[i].Reason, all[i].Message = wire.StateFailed, wire.ReasonBadBundle, p.Error()
		all[i].Since, all[i].Next = a.Record.Time(), "what runs is left as it is until the bundle is fixed"
	}
	for _, removal := range a.Record.Retiring {
		status := said[removal.Release]
		delete(said, removal.Release)
		waits := status.State == wire.StateWaiting && status.Reason == wire.ReasonDeletePending
		if status.State != wire.StateFailed && !waits {
			status = wire.ReleaseStatus{State: wire.StateUnassigned, Since: a.Record.Time(), Revision: status.Revision}
			status.Message = "no longer assigned to this cluster"
			status.Next = "it is removed once the rollout has passed its last gate and the cluster's other releases are ready"
			if a.Standing.Declined {
				status.Next = "its removal was declined, and comes up again with the next revision"
			}
		}
		status.Bundle, status.Release = removal.Bundle, removal.Release
		all = append(all, status)
	}
	for _, status := range report.Body.Releases {
		_, unknown := said[status.Release]
		if unknown && status.Release.Name != "" {
			status.State, status.Reason, status.Message = wire.StateUnassigned, "", "it runs, but the hub has no assignment for it"
			status.Next = "it is left as it is; deploying its bundle adopts it"
			all = append(all, status)
		}
	}
	slices.SortStableFunc(all, func(x, y wire.ReleaseStatus) int { return cmp.Compare(x.Bundle, y.Bundle) })
	return all
}

// pending says why a cluster has not reported an assignment.
func pending(a store.Assigned, report store.Report, online bool) wire.ReleaseStatus {
	status := wire.ReleaseStatus{State: wire.StatePending, Since: a.Record.Time()}
	switch {
	case !online:
		status.Reason, status.Message = wire.ReasonOffline, "the cluster's agent is not checking in"
		status.Next = "the cluster catches up when its agent is back"
	case plan.Ahead(a.Standing, report.Summary, a.Standing.Origin):
		status.Reason, status.Message = wire.ReasonSuperseded, AheadMessage
		status.Next = "what runs is left as it is until the source is fetched afresh"
	case report.Body.Reason == wire.ReasonAgentTooOld:
		status.Reason, status.Message, status.Next = report.Body.Reason, report.Body.Message, "upgrade the agent"
	default:
		status.Reason, status.Message = report.Body.Reason, cmp.Or(report.Body.Message, "the cluster has not received this assignment yet")
		status.Next = "the hub delivers it again"
	}
	return status
}

// Unready returns a cause for each of a cluster's assignments that is not ready.
func (p *Planner) Unready(ctx context.Context, src flow.Source, clusterID string) ([]api.Cause, error) {
	assigned, err := p.Store.Assigned(ctx, clusterID, src)
	if err != nil {
		return nil, err
	}
	report, err := p.Store.Report(ctx, clusterID, src.Name)
	if err != nil {
		return nil, err
	}
	var causes []api.Cause
	for _, status := range Releases(assigned, report, true) {
		if !status.State.Ready() && status.State != wire.StatePaused && status.State != wire.StateUnassigned {
			causes = append(causes, Cause(status, status.State == wire.StateFailed))
		}
	}
	return causes, nil
}

// Cause words a release's status as a cause on one cluster.
func Cause(status wire.ReleaseStatus, failed bool) api.Cause {
	return api.Cause{
		Failed: failed, Bundle: status.Bundle, Reason: status.Reason,
		Message: status.Message, Objects: status.Objects, Diff: status.Diff,
	}
}
