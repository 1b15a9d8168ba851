package activities

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/status"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

const (
	// shownFailures is how many failed clusters a tally names, and shownCauses how many bundles of each.
	shownFailures = 10
	shownCauses   = 3
	// maxWord cuts an agent's words, so that no agent can fill the history of a rollout.
	maxWord = 128
)

// recordOutcomes stores how some tasks of one wave went, in one transaction.
func (h *hub) recordOutcomes(ctx context.Context, reports []flow.Report) (flow.Progress, error) {
	r, err := h.store.Rollout(ctx, reports[0].Member.Rollout)
	if err != nil {
		return flow.Progress{}, err
	}
	var (
		wave  int
		again []int
	)
	err = h.store.UpdateSource(ctx, r.ID.SourceID, func(tx *store.Tx) error {
		again = nil
		for _, in := range reports {
			m, err := tx.Member(ctx, in.Member)
			if err != nil {
				return err
			}
			if wave = m.Wave; m.Outcome != rollout.OutcomeRunning {
				continue
			}
			assigned, err := tx.Assigned(ctx, m.ClusterID, r.ID.SourceID)
			switch {
			case err != nil:
			case assigned.Record.Generation == in.Generation:
				err = h.conclude(ctx, tx, m, in, assigned)
			case r.Traits().Gated && !in.Remove:
				// Its gate needs a result, so it stays at work.
				again = append(again, m.ID.Index)
			default:
				err = tx.SetOutcome(ctx, m.ID, rollout.OutcomeStopped)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return flow.Progress{}, fmt.Errorf("record the outcomes of %s: %w", r.ID, err)
	}
	progress, err := h.progress(ctx, r, wave)
	progress.Again = again
	return progress, err
}

// conclude gives a member its outcome, with the full text of a failure from its last check-in.
func (h *hub) conclude(ctx context.Context, tx *store.Tx, m rollout.Member, in flow.Report, assigned rollout.Assigned) error {
	if next, changed := h.settle(assigned, m, in); changed {
		if err := planner.PutRecords(ctx, tx, next); err != nil {
			return err
		}
	}
	if in.Succeeded() && accounted(in, m, assigned) && len(m.Causes) == 0 {
		return tx.SetOutcome(ctx, m.ID, rollout.OutcomeReady)
	}
	said, err := tx.Report(ctx, m.ClusterID, m.ID.Rollout.Name)
	if err != nil {
		return err
	}
	m.Outcome, m.Causes = outcome(in, m, assigned, said)
	return tx.PutMember(ctx, m)
}

// settle strikes off the removals that are done, and backs off from a cluster
// that the next sweep would otherwise try again at once.
func (h *hub) settle(a rollout.Assigned, m rollout.Member, in flow.Report) (rollout.Assigned, bool) {
	before := a.Standing
	if in.Remove && in.Reason == "" && accounted(in, m, a) {
		a.Record.Retiring = slices.DeleteFunc(slices.Clone(a.Record.Retiring), func(r assignment.Removal) bool {
			failed := slices.ContainsFunc(in.Result.Failed, func(f wire.Failure) bool { return f.Bundle == r.Bundle })
			return slices.Contains(m.Removals, r.Release) && !failed
		})
		a.Record.Dropped = slices.DeleteFunc(slices.Clone(a.Record.Dropped), func(e rollout.Entry) bool { return !a.Record.Retires(e.Release) })
	}
	switch {
	case in.Reason == wire.ReasonOffline:
	case in.Reason != "", !accounted(in, m, a) && !in.Remove, (in.Remove || len(in.Result.Failed) > 0) && len(m.RemovalsDue(a.Record)) > 0:
		a.Standing.Attempts++
		a.Standing.RetryAt = time.Now().Add(rollout.Backoff(h.timing.CheckIn.Std(), a.Standing.Attempts))
	case in.Remove || len(a.Record.Retiring) == 0:
		a.Standing.Attempts, a.Standing.RetryAt = 0, time.Time{}
	}
	return a, in.Remove || a.Standing != before
}

// accounted reports whether a result leaves nothing out.
func accounted(in flow.Report, m rollout.Member, a rollout.Assigned) bool {
	want := len(a.Record.Entries)
	if in.Remove {
		want = len(m.RemovalsDue(a.Record))
	}
	return in.Result.Ready+in.Result.Paused+len(in.Result.Failed) >= want
}

func outcome(in flow.Report, m rollout.Member, a rollout.Assigned, said store.Report) (rollout.Outcome, []rollout.Cause) {
	reason := in.Reason
	if reason == "" && !accounted(in, m, a) {
		reason = wire.ReasonUnaccounted
	}
	switch {
	case reason == wire.ReasonOffline:
		return rollout.OutcomeOffline, nil
	case reason != "":
		return rollout.OutcomeFailed, []rollout.Cause{{Failed: true, Reason: reason, Message: explain(reason, said.Body)}}
	case len(in.Result.Failed) == 0:
		return rollout.OutcomeReady, nil
	}
	statuses := status.Releases(status.Facts{Assigned: a, Report: said.Body, Online: true})
	causes := make([]rollout.Cause, len(in.Result.Failed))
	for i, f := range in.Result.Failed {
		causes[i] = rollout.Cause{Failed: true, Bundle: f.Bundle, Reason: f.Reason}
		if at := slices.IndexFunc(statuses, func(s status.Release) bool { return s.Bundle == f.Bundle && s.Reason == f.Reason }); at >= 0 {
			causes[i] = rollout.CauseOf(statuses[at].ReleaseStatus, true)
		}
	}
	// What failed by itself explains what only waited for it.
	slices.SortStableFunc(causes, func(x, y rollout.Cause) int { return cmp.Compare(rank(x), rank(y)) })
	return rollout.OutcomeFailed, causes
}

func rank(c rollout.Cause) int {
	if c.Reason == wire.ReasonDependency {
		return 1
	}
	return 0
}

// explain says why a whole delivery failed: in the agent's words, if it has checked them in.
func explain(reason wire.Reason, said wire.SourceReport) string {
	if said.Reason == reason && said.Message != "" {
		return said.Message
	}
	return cmp.Or(map[wire.Reason]string{
		wire.ReasonHubError:    "the agent checks in but cannot work with the hub: see that proxies on the way pass WebSockets",
		wire.ReasonAgentTooOld: "the agent does not understand this work: upgrade the agent",
		wire.ReasonSuperseded:  rollout.AheadMessage,
	}[reason], "the agent gave no account of its releases: see its log")
}

func (h *hub) countClusters(ctx context.Context, wave rollout.WaveID) (flow.Progress, error) {
	r, err := h.store.Rollout(ctx, wave.Rollout)
	if err != nil {
		return flow.Progress{}, err
	}
	return h.progress(ctx, r, wave.Wave)
}

func (h *hub) progress(ctx context.Context, r rollout.Rollout, wave int) (flow.Progress, error) {
	tallies, err := h.store.Tallies(ctx, r)
	if err != nil {
		return flow.Progress{}, fmt.Errorf("count the clusters of %s: %w", r.ID, err)
	}
	progress := flow.Progress{Wave: wave, Tally: tallies[wave]}
	if progress.Tally[rollout.OutcomeFailed] == 0 {
		return progress, nil
	}
	failed, err := h.store.MembersThatAre(ctx, r.ID.Wave(wave), rollout.OutcomeFailed, shownFailures)
	if err != nil {
		return flow.Progress{}, fmt.Errorf("read the failures of %s: %w", r.ID, err)
	}
	for _, m := range failed {
		progress.Failures = append(progress.Failures, flow.Failure{Cluster: m.Cluster, Why: why(m.Causes)})
	}
	return progress, nil
}

// why is the part of some causes that may enter a history.
func why(causes []rollout.Cause) string {
	var parts []string
	for _, c := range causes[:min(len(causes), shownCauses)] {
		parts = append(parts, strings.TrimPrefix(fmt.Sprintf("%.*s: %.*s", maxWord, c.Bundle, maxWord, c.Reason), ": "))
	}
	if more := len(causes) - shownCauses; more > 0 {
		parts = append(parts, fmt.Sprintf("%d more", more))
	}
	return strings.Join(parts, "; ")
}
