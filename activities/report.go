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
	var c conclusions
	err = h.store.UpdateSource(ctx, r.ID.SourceID, func(tx *store.Tx) (err error) {
		if c, err = h.conclude(ctx, tx, r, reports); err != nil {
			return err
		}
		return cmp.Or(
			planner.PutRecords(ctx, tx, c.records...), tx.PutMembers(ctx, r.ID, c.explained),
			tx.SetOutcome(ctx, r.ID, rollout.OutcomeReady, c.ready...), tx.SetOutcome(ctx, r.ID, rollout.OutcomeStopped, c.stopped...),
		)
	})
	if err != nil {
		return flow.Progress{}, fmt.Errorf("record the outcomes of %s: %w", r.ID, err)
	}
	progress, err := h.progress(ctx, r, c.wave)
	progress.Again = c.again
	return progress, err
}

// conclusions are what some tasks' reports change.
type conclusions struct {
	wave int
	// These are indexes of members. Those in again stay at work, and get another turn.
	ready, stopped, again []int
	// explained are the members whose causes change too.
	explained []rollout.Member
	records   []rollout.Assigned
}

// conclude gives members their outcomes, with the full text of a failure from the cluster's last check-in.
// It reads them together, since the source is locked meanwhile.
func (h *hub) conclude(ctx context.Context, tx *store.Tx, r rollout.Rollout, reports []flow.Report) (c conclusions, _ error) {
	members, records, err := readReported(ctx, tx, r.ID, reports)
	if err != nil {
		return c, err
	}
	for _, in := range reports {
		m := members[in.Member.Index]
		assigned := records[m.ClusterID]
		switch c.wave = m.Wave; {
		case m.Outcome != rollout.OutcomeRunning:
			continue
		case assigned.Record.Generation == in.Generation:
		case r.Traits().Gated && !in.Remove:
			c.again = append(c.again, m.ID.Index) // Its gate needs a result.
			continue
		default:
			c.stopped = append(c.stopped, m.ID.Index)
			continue
		}
		next, changed := h.settle(assigned, m, in)
		if changed {
			c.records = append(c.records, next)
		}
		left, err := planner.LeftRunning(ctx, &tx.Queries, next, m)
		if err != nil {
			return c, err
		}
		if in.Succeeded() && len(left) > 0 {
			m.Outcome, m.Causes = rollout.OutcomeFailed, left
			c.explained = append(c.explained, m)
			continue
		}
		if in.Succeeded() && accounted(in, m, assigned) && len(m.Causes) == 0 {
			c.ready = append(c.ready, m.ID.Index)
			continue
		}
		said, err := tx.Report(ctx, m.ClusterID, r.ID.Name)
		if err != nil {
			return c, err
		}
		m.Outcome, m.Causes = outcome(in, m, assigned, said)
		c.explained = append(c.explained, m)
	}
	return c, nil
}

// readReported returns the reports' members by index, and their records by cluster ID.
func readReported(ctx context.Context, tx *store.Tx, id rollout.ID, reports []flow.Report) (map[int]rollout.Member, map[string]rollout.Assigned, error) {
	indexes := make([]int, len(reports))
	for i, in := range reports {
		indexes[i] = in.Member.Index
	}
	members, err := tx.MembersAt(ctx, id, indexes)
	if err != nil {
		return nil, nil, err
	}
	clusters := make([]string, len(reports))
	for i, index := range indexes {
		clusters[i] = members[index].ClusterID
	}
	records, err := tx.AssignedOf(ctx, clusters, id.SourceID)
	return members, records, err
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
