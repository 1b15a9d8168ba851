package activities

import (
	"context"
	"slices"

	"go.temporal.io/sdk/temporal"

	"github.com/slipway-cd/slipway/internal/hub/fetch"
	"github.com/slipway-cd/slipway/internal/hub/notify"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

// successors is how many of a source's newest rollouts are searched for one of the same commit.
const successors = 20

// notify tells one receiver of one event.
func (h *hub) notify(ctx context.Context, notice flow.Notice) error {
	r, err := h.Store.Rollout(ctx, notice.Rollout)
	if err != nil {
		return err
	}
	receiver, event := r.Source.Spec.Rollout.Notify[notice.Receiver], eventOf(r, notice)
	event.Link = h.link(r.Ref)
	if event.Kind == "" || !receiver.Wants(event) {
		return nil
	}
	if receiver.GitHub != nil || receiver.GitLab != nil {
		latest, err := h.Store.LatestRollouts(ctx, r.Ref.Source, successors)
		if err != nil || !speaksForCommit(r, notice.Event, latest) {
			return err
		}
	}
	credentials, err := store.Credentials.List(ctx, &h.Store.Queries, r.Ref.Workspace)
	if err != nil {
		return err
	}
	err = notify.Send(ctx, receiver, event, credentials)
	if err == nil {
		return nil
	}
	_, permanent := fetch.Problems(err)
	return temporal.NewApplicationErrorWithOptions(err.Error(), "NotifyFailed", temporal.ApplicationErrorOptions{NonRetryable: permanent})
}

// speaksForCommit reports whether an event may replace the one status that a commit has.
func speaksForCommit(r store.Rollout, event flow.Event, latest []store.Rollout) bool {
	switch {
	case r.Kind == api.KindUndo:
		return event == flow.EventEnded
	case r.Kind == api.KindCatchUp, r.Narrowed():
		// What happens on some clusters is no verdict on the commit.
		return false
	case r.UndoneBy != 0 && r.State == api.RolloutSucceeded:
		return false
	case event == flow.EventEnded && r.State == api.RolloutSuperseded:
		// An undo, or the same commit under other settings, has the last word, and may have said it already.
		return !slices.ContainsFunc(latest, func(next store.Rollout) bool {
			return next.Ref.Number > r.Ref.Number && next.Origin.Commit == r.Origin.Commit && (next.Begun || !next.State.Ended())
		})
	default:
		// A late "pending" must not replace the verdict.
		return event == flow.EventEnded || !r.State.Ended()
	}
}

// eventOf words a notice. It has no Kind if it is no news.
func eventOf(r store.Rollout, notice flow.Notice) notify.Event {
	event := notify.Event{Workspace: r.Ref.Workspace, Source: r.Ref.Name, Rollout: int64(r.Ref.Number), Summary: notice.Step}
	if r.Source.Spec.Repo != "" {
		event.Repo, event.Commit = r.Source.Spec.Repo, r.Origin.Commit
	}
	if !r.Fresh() {
		event.Summary = string(r.Kind) + ": " + notice.Step
	}
	switch {
	case notice.Event == flow.EventStarted:
		event.Kind = notify.Started
	case notice.Event == flow.EventApproval:
		event.Kind = notify.WaitingForApproval
	case r.State == api.RolloutSuperseded && r.Origin.Revision == "":
		// Nobody has heard of it.
	case r.State == api.RolloutSuperseded:
		event.Kind = notify.Superseded
	case r.State != api.RolloutSucceeded:
		event.Kind = notify.Failed
	case r.Kind == api.KindUndo:
		event.Kind, event.Rollout, event.Summary = notify.Undone, int64(r.Of), r.Ref.String()+" took it back: "+notice.Step
	default:
		event.Kind = notify.Succeeded
	}
	return event
}
