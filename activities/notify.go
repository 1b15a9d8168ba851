package activities

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/temporal"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/hub/fetch"
	"github.com/slipway-cd/slipway/internal/hub/notify"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// successors is how many of a source's newest rollouts are searched for one of the same commit.
const successors = 20

// changesWait leaves the activity the time to send.
const changesWait = 25 * time.Second

// notify tells one receiver of one event.
func (h *hub) notify(ctx context.Context, notice flow.Notice) (flow.None, error) {
	r, err := h.store.Rollout(ctx, notice.Rollout)
	if err != nil {
		return flow.None{}, err
	}
	return flow.None{}, h.tell(ctx, r, notice)
}

func (h *hub) tell(ctx context.Context, r rollout.Rollout, notice flow.Notice) error {
	receiver, event := r.Source.Spec.Rollout.Notify[notice.Receiver], eventOf(r, notice)
	event.Link = h.link(r.ID)
	if event.Kind == "" || !receiver.Wants(event) {
		return nil
	}
	switch {
	case receiver.SetsStatus():
		latest, err := h.store.LatestRollouts(ctx, r.ID.SourceID, successors)
		if err != nil || !speaksForCommit(r, notice.Event, latest) {
			return err
		}
	case event.Kind == notify.Failed, event.Kind == notify.Succeeded:
		// A rollout that succeeds within its maxFailed is all that tells of those failures.
		failures, err := h.failuresOf(ctx, r)
		if err != nil {
			return err
		}
		event = event.Naming(failures)
	case event.Kind == notify.WaitingForApproval:
		event.Changes = h.changesToApprove(ctx, r)
	}
	credentials, err := store.Credentials.List(ctx, &h.store.Queries, r.ID.Workspace)
	if err != nil {
		return err
	}
	err = notify.Send(ctx, receiver, event, credentials)
	if failure := h.noteDelivery(ctx, r, notice.Receiver, err); failure != nil && err != nil {
		return failure
	}
	if err == nil {
		return nil
	}
	_, permanent := fetch.Problems(err)
	return temporal.NewApplicationErrorWithOptions(err.Error(), "NotifyFailed", temporal.ApplicationErrorOptions{NonRetryable: permanent})
}

// changesToApprove never keeps a request for approval from being sent.
func (h *hub) changesToApprove(ctx context.Context, r rollout.Rollout) []string {
	ctx, cancel := context.WithTimeout(ctx, changesWait)
	defer cancel()
	lines, err := h.changes(ctx, r)
	if err != nil {
		return []string{"The changes could not be listed: see `slipway rollout show " + r.ID.String() + "`."}
	}
	return lines
}

// failuresOf returns what failed in a rollout that has ended. Failing that, it returns what kept the rollout from any cluster.
func (h *hub) failuresOf(ctx context.Context, r rollout.Rollout) ([]notify.Affected, error) {
	if r.Plan == nil {
		return brokenBundles(r.Problems), nil
	}
	failures, err := h.membersThatAre(ctx, r, rollout.OutcomeFailed)
	if err == nil && len(failures) == 0 && r.State == rollout.Failed {
		failures, err = h.membersThatAre(ctx, r, rollout.OutcomeOffline)
	}
	return causesOf(failures), err
}

func (h *hub) membersThatAre(ctx context.Context, r rollout.Rollout, outcome rollout.Outcome) ([]rollout.Member, error) {
	var all []rollout.Member
	for wave := range r.Plan.Waves {
		members, err := h.store.MembersThatAre(ctx, r.ID.Wave(wave), outcome, math.MaxInt32)
		if err != nil {
			return nil, fmt.Errorf("read the failures of %s: %w", r.ID, err)
		}
		all = append(all, members...)
	}
	return all, nil
}

// causesOf takes only the reason of each cause. Its message can quote values.
func causesOf(members []rollout.Member) []notify.Affected {
	var all []notify.Affected
	for _, m := range members {
		if len(m.Causes) == 0 {
			all = append(all, notify.Affected{Cluster: m.Cluster, Cause: string(m.Outcome)})
		}
		for _, cause := range m.Causes {
			all = append(all, notify.Affected{Cluster: m.Cluster, Bundle: cause.Bundle, Cause: string(cause.Reason)})
		}
	}
	return slices.Compact(all)
}

func brokenBundles(problems []problem.Problem) []notify.Affected {
	var all []notify.Affected
	for _, p := range problems {
		if p.Severity == problem.Error && p.Bundle != "" {
			all = append(all, notify.Affected{Bundle: p.Bundle, Cause: string(wire.ReasonBadBundle)})
		}
	}
	return slices.Compact(all)
}

// noteDelivery keeps, in the rollout's record, a warning for each receiver whose last message could not be sent.
func (h *hub) noteDelivery(ctx context.Context, r rollout.Rollout, receiver int, failure error) error {
	field := fmt.Sprintf("rollout.notify[%d]", receiver)
	noted := func(p problem.Problem) bool { return p.Field == field }
	if failure == nil && !slices.ContainsFunc(r.Problems, noted) {
		return nil
	}
	return h.store.ChangeRollout(ctx, r.ID, func(r *rollout.Rollout) error {
		r.Problems = slices.DeleteFunc(r.Problems, noted)
		if failure != nil {
			r.Problems = append(r.Problems, problem.Problem{Severity: problem.Warning, Field: field, Message: "a notification could not be sent: " + failure.Error()})
		}
		return nil
	})
}

// speaksForCommit reports whether an event may replace the one status that a commit has.
func speaksForCommit(r rollout.Rollout, event flow.Event, latest []rollout.Rollout) bool {
	switch {
	case r.Kind == rollout.KindUndo:
		return event == flow.EventEnded
	case r.Traits().Background, r.Scope.Narrowed(), r.Kind.Anchors():
		// What happens on some clusters is no verdict on the commit.
		return false
	case r.UndoneBy != 0 && r.State == rollout.Succeeded:
		return false
	case event == flow.EventEnded && r.State == rollout.Superseded:
		// An undo, or the same commit under other settings, has the last word, and may have said it already.
		return !slices.ContainsFunc(latest, func(next rollout.Rollout) bool {
			return next.ID.Number > r.ID.Number && next.Commit == r.Commit && (next.Begun || !next.State.Ended())
		})
	default:
		// A late "pending" must not replace the verdict.
		return event == flow.EventEnded || !r.State.Ended()
	}
}

// eventOf words a notice. It has no Kind if it is no news.
func eventOf(r rollout.Rollout, notice flow.Notice) notify.Event {
	event := notify.Event{Workspace: r.ID.Workspace, Source: r.ID.Name, Rollout: int64(r.ID.Number), Summary: notice.Step}
	if r.Source.Spec.Repo != "" {
		event.Repo, event.Commit = r.Source.Spec.Repo, r.Commit
	}
	if !r.Traits().Fetches {
		event.Summary = string(r.Kind) + ": " + notice.Step
	}
	switch {
	case notice.Event == flow.EventStarted:
		event.Kind = notify.Started
	case notice.Event == flow.EventApproval:
		event.Kind = notify.WaitingForApproval
		event = withQuorum(event, r.Quorum())
	case r.State == rollout.Superseded && r.Version == 0:
		// Nobody has heard of it.
	case r.State == rollout.Superseded:
		event.Kind = notify.Superseded
	case r.State != rollout.Succeeded:
		event.Kind = notify.Failed
	case r.Kind == rollout.KindUndo:
		event.Kind, event.Rollout, event.Summary = notify.Undone, int64(r.Of), r.ID.String()+" took it back: "+notice.Step
	default:
		event.Kind = notify.Succeeded
		event = withApprovers(event, r)
	}
	return event
}

// withQuorum says how far a gate that names its approvers is from opening.
func withQuorum(event notify.Event, q rollout.Quorum) notify.Event {
	if q.Missing == 0 {
		return event
	}
	event.ApprovedBy, event.MissingApprovals = q.ApprovedBy, q.Missing
	event.Summary += fmt.Sprintf("; %s missing", rollout.Count(q.Missing, "approval"))
	if len(q.ApprovedBy) > 0 {
		event.Summary += "; approved by " + strings.Join(q.ApprovedBy, ", ")
	}
	event.Summary += "; it takes " + q.Takes
	return event
}

// withApprovers names all who approved, if a wave names its approvers. No earlier event has told of the last.
func withApprovers(event notify.Event, r rollout.Rollout) notify.Event {
	if !slices.ContainsFunc(r.Source.Spec.Rollout.Waves, func(w source.Wave) bool { return !w.Approvers.IsZero() }) {
		return event
	}
	for _, a := range r.Approvals {
		if a.GateID != "" && !slices.Contains(event.ApprovedBy, a.By) {
			event.ApprovedBy = append(event.ApprovedBy, a.By)
		}
	}
	if len(event.ApprovedBy) > 0 {
		event.Summary += "; approved by " + strings.Join(event.ApprovedBy, ", ")
	}
	return event
}
