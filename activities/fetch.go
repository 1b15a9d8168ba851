package activities

import (
	"context"
	"fmt"
	"time"

	"go.temporal.io/sdk/temporal"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/hub/fetch"
	"github.com/slipway-cd/slipway/internal/hub/plan"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

const (
	// fetchTimeout bounds one attempt, with all its charts.
	fetchTimeout = 10 * time.Minute
	// maxFetches bounds the attempts that reach the remote, also those that kill their worker.
	maxFetches = 4
)

// fetch gives a rollout its revision, once. What went wrong is put in the
// rollout's record, since it may quote the repository's files.
func (h *hub) fetch(ctx context.Context, ref flow.Rollout) (flow.Fetched, error) {
	var r store.Rollout
	err := h.Store.ChangeRollout(ctx, ref, func(stored *store.Rollout) error {
		stored.Fetches++
		r = *stored
		return nil
	})
	if err != nil || r.Origin.Revision != "" {
		return flow.Fetched{Commit: r.Origin.Commit}, err
	}
	if r.Fetches > maxFetches {
		return flow.Fetched{}, fetchError(r)
	}
	origin := plan.Origin{Rollout: ref.Number, Fetched: time.Now().UnixMilli()}
	bounded, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	got, err := h.Fetcher.Fetch(bounded, ref.Workspace, r.Source)
	if err != nil {
		return h.fetchFailed(ctx, r, got, err)
	}
	origin.Commit = got.Commit
	if origin.Revision, err = h.Fetcher.Save(ctx, ref.Workspace, got.Revision); err != nil {
		return flow.Fetched{}, err
	}

	fetched := flow.Fetched{Commit: got.Commit}
	err = h.changeBoth(ctx, ref, func(r *store.Rollout, src *store.Source) {
		if r.Origin.Revision != "" {
			// Another attempt got there first, and its revision may be planned already.
			fetched.Commit = r.Origin.Commit
			return
		}
		src.Poll = store.Poll{Seen: got.Commit}
		r.Subject, r.Problems = got.Subject, got.Revision.Problems()
		if undo := src.Undone[got.Commit]; undo != 0 && r.Kind == api.KindFollow {
			r.Origin.Commit = got.Commit
			step := fmt.Sprintf("this commit was undone by %s: push another, or retry the rollout that was undone", ref.Rollout(undo))
			fetched.End = &flow.End{State: api.RolloutAborted, Step: step}
			return
		}
		delete(src.Undone, got.Commit)
		r.Origin = origin
	})
	return fetched, err
}

func (h *hub) fetchFailed(ctx context.Context, attempt store.Rollout, got fetch.Fetched, cause error) (flow.Fetched, error) {
	problems, permanent := fetch.Problems(cause)
	err := h.changeBoth(ctx, attempt.Ref, func(r *store.Rollout, src *store.Source) {
		firstAttempt := problem.FirstError(r.Problems) == nil
		r.Origin.Commit, r.Subject, r.Problems, r.BadInput = got.Commit, got.Subject, problems, permanent
		switch {
		case permanent && got.Commit != "":
			// Only another commit can mend it.
			src.Poll = store.Poll{Seen: got.Commit}
		case firstAttempt:
			src.Poll.Failures++
			src.Poll.RetryAt = time.Now().Add(plan.Backoff(h.Timing.CheckIn.Std(), src.Poll.Failures))
			if src.Spec.Follow && src.PollAt.IsZero() {
				src.PollAt = src.Poll.RetryAt
			}
		}
	})
	if err != nil {
		return flow.Fetched{}, err
	}
	if !permanent {
		return flow.Fetched{}, fetchError(attempt)
	}
	return flow.Fetched{Commit: got.Commit, End: &flow.End{State: api.RolloutFailed, Step: "the source cannot be deployed as it is"}}, nil
}

func fetchError(r store.Rollout) error {
	return temporal.NewApplicationErrorWithOptions("the fetch failed: `slipway rollout show "+r.Ref.String()+"` says why",
		"FetchFailed", temporal.ApplicationErrorOptions{NonRetryable: r.Fetches >= maxFetches})
}

// changeBoth changes a rollout and its source in one transaction.
func (h *hub) changeBoth(ctx context.Context, ref flow.Rollout, change func(*store.Rollout, *store.Source)) error {
	return h.Store.Update(ctx, func(tx *store.Tx) error {
		return tx.ChangeRollout(ctx, ref, func(r *store.Rollout) error {
			return tx.ChangeSource(ctx, ref.Source, func(src *store.Source) error {
				change(r, src)
				return nil
			})
		})
	})
}
