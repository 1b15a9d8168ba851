package activities

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/plan"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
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

// report stores how some tasks of one wave went, in one transaction.
func (h *hub) report(ctx context.Context, reports ...flow.Report) (flow.Tally, error) {
	var wave flow.WaveOf
	err := h.Store.Update(ctx, func(tx *store.Tx) error {
		for _, in := range reports {
			m, err := tx.Member(ctx, in.Place)
			if err == nil && m.Outcome == api.OutcomeRunning {
				err = h.conclude(ctx, tx, m, in)
			}
			if err != nil {
				return err
			}
			wave = flow.WaveOf{Rollout: in.Rollout, Wave: m.Wave}
		}
		return nil
	})
	if err != nil {
		return flow.Tally{}, err
	}
	return h.tally(ctx, wave)
}

// conclude gives a member its outcome, with the full text of a failure from its last check-in.
func (h *hub) conclude(ctx context.Context, tx *store.Tx, m store.Member, in flow.Report) error {
	assigned, err := tx.Assigned(ctx, m.ClusterID, in.Rollout.Source)
	if err != nil {
		return err
	}
	if assigned.Record.Generation != in.Generation {
		return tx.SetOutcome(ctx, m.Place, api.OutcomeStopped)
	}
	if next, changed := h.settle(assigned, m, in); changed {
		if err := tx.PutAssigned(ctx, next); err != nil {
			return err
		}
		if err := revokeApprovals(ctx, tx, next); err != nil {
			return err
		}
	}
	if in.Succeeded() && accounted(in, m, assigned) && len(m.Causes) == 0 {
		return tx.SetOutcome(ctx, m.Place, api.OutcomeReady)
	}
	said, err := tx.Report(ctx, m.ClusterID, in.Rollout.Name)
	if err != nil {
		return err
	}
	m.Outcome, m.Causes = outcome(in, m, assigned, said)
	return tx.PutMember(ctx, m)
}

// settle strikes off the removals that are done, and backs off from a cluster
// that the next sweep would otherwise try again at once.
func (h *hub) settle(a store.Assigned, m store.Member, in flow.Report) (store.Assigned, bool) {
	before := a.Standing
	if in.Remove && in.Reason == "" && accounted(in, m, a) {
		a.Record.Retiring = slices.DeleteFunc(slices.Clone(a.Record.Retiring), func(r assignment.Removal) bool {
			failed := slices.ContainsFunc(in.Result.Failed, func(f wire.Failure) bool { return f.Bundle == r.Bundle })
			return slices.Contains(m.Removals, r.Release) && !failed
		})
	}
	switch {
	case in.Reason == wire.ReasonOffline:
	case in.Reason != "", !accounted(in, m, a) && !in.Remove, (in.Remove || len(in.Result.Failed) > 0) && len(removalsDue(m, a)) > 0:
		a.Standing.Attempts++
		a.Standing.RetryAt = time.Now().Add(plan.Backoff(h.Timing.CheckIn.Std(), a.Standing.Attempts))
	case in.Remove || len(a.Record.Retiring) == 0:
		a.Standing.Attempts, a.Standing.RetryAt = 0, time.Time{}
	}
	return a, in.Remove || a.Standing != before
}

// accounted reports whether a result leaves nothing out.
func accounted(in flow.Report, m store.Member, a store.Assigned) bool {
	want := len(a.Record.Entries)
	if in.Remove {
		want = len(removalsDue(m, a))
	}
	return in.Result.Ready+in.Result.Paused+len(in.Result.Failed) >= want
}

func outcome(in flow.Report, m store.Member, a store.Assigned, said store.Report) (api.Outcome, []api.Cause) {
	reason := in.Reason
	if reason == "" && !accounted(in, m, a) {
		reason = wire.ReasonUnaccounted
	}
	switch {
	case reason == wire.ReasonOffline:
		return api.OutcomeOffline, nil
	case reason != "":
		return api.OutcomeFailed, []api.Cause{{Failed: true, Reason: reason, Message: explain(reason, said.Body)}}
	case len(in.Result.Failed) == 0:
		return api.OutcomeReady, nil
	}
	statuses := planner.Releases(a, said, true)
	causes := make([]api.Cause, len(in.Result.Failed))
	for i, f := range in.Result.Failed {
		causes[i] = api.Cause{Failed: true, Bundle: f.Bundle, Reason: f.Reason}
		if at := slices.IndexFunc(statuses, func(s wire.ReleaseStatus) bool { return s.Bundle == f.Bundle && s.Reason == f.Reason }); at >= 0 {
			causes[i] = planner.Cause(statuses[at], true)
		}
	}
	// What failed by itself explains what only waited for it.
	slices.SortStableFunc(causes, func(x, y api.Cause) int { return cmp.Compare(rank(x), rank(y)) })
	return api.OutcomeFailed, causes
}

func rank(c api.Cause) int {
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
		wire.ReasonSuperseded:  planner.AheadMessage,
	}[reason], "the agent gave no account of its releases: see its log")
}

func (h *hub) tally(ctx context.Context, wave flow.WaveOf) (flow.Tally, error) {
	outcomes, err := h.Store.Outcomes(ctx, wave.Rollout)
	t := flow.Tally{Wave: wave.Wave, Clusters: outcomes[wave.Wave]}
	if err != nil || t.Clusters[api.OutcomeFailed] == 0 {
		return t, err
	}
	failed, err := h.Store.MembersThatAre(ctx, wave, api.OutcomeFailed, shownFailures)
	for _, m := range failed {
		t.Failures = append(t.Failures, flow.Failure{Cluster: m.Cluster, Why: why(m.Causes)})
	}
	return t, err
}

// why is the part of some causes that may enter a history.
func why(causes []api.Cause) string {
	var parts []string
	for _, c := range causes[:min(len(causes), shownCauses)] {
		parts = append(parts, strings.TrimPrefix(fmt.Sprintf("%.*s: %.*s", maxWord, c.Bundle, maxWord, c.Reason), ": "))
	}
	if more := len(causes) - shownCauses; more > 0 {
		parts = append(parts, fmt.Sprintf("%d more", more))
	}
	return strings.Join(parts, "; ")
}
