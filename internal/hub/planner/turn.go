package planner

import (
	"context"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/plan"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Turn is what becomes of a member when its turn comes. Its outcome is
// Running if its agent has work to do.
type Turn struct {
	Member store.Member
	// Write means that Next is to replace From.
	Write bool
	From  store.Assigned
	Next  Next
}

// Turn plans a member again, since a gate may have waited for days and the
// cluster may have changed. A cluster that has been removed is zero.
func (j *Job) Turn(ctx context.Context, c store.Cluster, m store.Member) (Turn, error) {
	availability, err := j.Availability(ctx, c, m)
	if err != nil {
		return Turn{}, err
	}
	m.Causes, m.Outcome = nil, availability
	// What takes something back is recorded at once, and delivered when the cluster can be reached.
	if m.Outcome == api.OutcomeStopped || (m.Outcome != api.OutcomeRunning && !j.Rollout.Urgent()) {
		return Turn{Member: m}, nil
	}
	change, err := j.Change(ctx, c, m)
	if err != nil {
		return Turn{}, err
	}
	report, err := j.planner.Store.Report(ctx, c.ID, j.Source.Name)
	if err != nil {
		return Turn{}, err
	}
	from, reported := change.From, report.Summary
	if j.overtaken(m, from) {
		m.Outcome = api.OutcomeStopped
		return Turn{Member: m}, nil
	}
	if !c.Leaving && j.ahead(m, from.Standing, reported) {
		m.Outcome, m.Causes = api.OutcomeFailed, []api.Cause{{Failed: true, Reason: wire.ReasonSuperseded, Message: AheadMessage}}
		return Turn{Member: m}, nil
	}

	next, err := change.Next(ctx)
	if err != nil {
		return Turn{}, err
	}
	if next.Record.Set != from.Record.Set || reported.Generation > from.Record.Generation {
		next.Record.Generation = plan.NextGeneration(from.Record.Generation, reported.Generation, time.Now())
		next.Standing.Attempts, next.Standing.RetryAt = 0, time.Time{}
	} else if m.Outcome == api.OutcomeRunning && j.Rollout.Kind == api.KindFollow && reported.Holds(from.Standing) && reported.Ready && len(next.Record.Problems) == 0 {
		// Nobody asked for the cluster to be looked at, so its own word is enough.
		m.Outcome = api.OutcomeReady
	}
	if m.Before == nil {
		m.Before = &from
	}
	m.Generation = next.Record.Generation
	return Turn{Member: m, Write: true, From: from, Next: next}, nil
}

// AheadMessage explains plan.Ahead.
const AheadMessage = "the cluster runs a generation that this hub never issued, as after a restore: deploy or sync the source, so that it is fetched afresh"

// Availability is Running if a member's cluster may be worked on now, and otherwise says why not.
func (j *Job) Availability(ctx context.Context, c store.Cluster, m store.Member) (api.Outcome, error) {
	r := j.Rollout
	var (
		closed bool
		err    error
	)
	switch {
	case r.Urgent(), r.Overrides(api.OverrideWindow), m.Redeliver, c.Leaving:
	case r.Kind == api.KindCatchUp:
		closed, err = j.closedToCatchUps(ctx, c, plan.Pass{Origin: m.Origin})
	default:
		closed = j.Workspace.Closed(c)
	}
	switch {
	case c.ID == "", c.Leaving && r.Kind != api.KindCatchUp:
		return api.OutcomeStopped, err
	case c.Paused && !c.Leaving, closed:
		return api.OutcomePaused, err
	case !j.planner.Online(c, time.Now()):
		return api.OutcomeOffline, err
	default:
		return api.OutcomeRunning, err
	}
}

// overtaken reports whether a catch-up has lost its reason since it was
// planned: another rollout got to the cluster, or its revision was undone.
func (j *Job) overtaken(m store.Member, from store.Assigned) bool {
	if j.Rollout.Kind != api.KindCatchUp {
		return false
	}
	untouched := from.Record.Generation == max(m.Seen.Recorded, m.Generation) &&
		(from.Standing.Origin.Rollout == m.Seen.Origin || from.Standing.Origin.Rollout == m.Origin.Rollout)
	return !untouched || j.Source.Passes.Withdrawn(m.Origin)
}

// ahead is plan.Ahead, except that a fresh fetch answers whatever the cluster
// had reported when it was planned, even if the hub's clock has gone back.
func (j *Job) ahead(m store.Member, s plan.Standing, r plan.Reported) bool {
	if j.Rollout.Kind == api.KindRemove && j.Rollout.Forget {
		return false
	}
	return plan.Ahead(s, r, m.Origin) && (!j.Rollout.Fresh() || r.Generation > m.Seen.Reported)
}

// ClosedUntil returns when a wave's window next opens, or zero if the wave may be started on now.
func (j *Job) ClosedUntil(wave int) (time.Time, error) {
	r := j.Rollout
	// A catch-up has clusters of many waves, and passes over those whose windows have closed.
	if r.Urgent() || r.Kind == api.KindCatchUp || r.Overrides(api.OverrideWindow) {
		return time.Time{}, nil
	}
	at, err := opens(j.Source.Spec.Rollout, r.DeclaredWave(wave), j.Workspace.Now)
	if err != nil || !at.After(j.Workspace.Now) {
		return time.Time{}, err
	}
	return at.UTC(), nil
}
