package activities

import (
	"context"
	"fmt"
	"slices"

	"go.temporal.io/sdk/temporal"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/hub/fetch"
	"github.com/slipway-cd/slipway/internal/hub/notify"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

// successors is how many of a source's newest rollouts are searched for one of the same commit.
const successors = 20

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
	if receiver.GitHub != nil || receiver.GitLab != nil {
		latest, err := h.store.LatestRollouts(ctx, r.ID.SourceID, successors)
		if err != nil || !speaksForCommit(r, notice.Event, latest) {
			return err
		}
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
	}
	return event
}
