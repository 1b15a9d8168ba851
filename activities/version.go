package activities

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/temporal"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/hub/fetch"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

const (
	// fetchTimeout bounds one attempt, with all its charts.
	fetchTimeout = 10 * time.Minute
	// maxFetches bounds the attempts that reach the remote, also those that kill their worker.
	maxFetches = 4
)

// makeVersion gives a gated rollout its version, once. What went wrong is put
// in the rollout's record, since it may quote the repository's files.
func (h *hub) makeVersion(ctx context.Context, id rollout.ID) (flow.Made, error) {
	var r rollout.Rollout
	err := h.store.ChangeRollout(ctx, id, func(stored *rollout.Rollout) error {
		stored.Fetches++
		r = *stored
		return nil
	})
	if err != nil {
		return flow.Made{}, err
	}
	if !r.AwaitsVersion() {
		return madeOf(r), nil
	}
	if !r.Traits().Fetches {
		return h.review(ctx, r, nil)
	}
	if r.Fetches > maxFetches {
		return flow.Made{}, fetchError(r)
	}
	src, err := h.store.Source(ctx, id.SourceID)
	if err != nil {
		return flow.Made{}, err
	}
	bounded, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	fetched, err := h.planner.FetchFor(bounded, src, r)
	if err != nil {
		return h.fetchFailed(ctx, r, fetched, err)
	}
	return h.review(ctx, r, &fetched)
}

// review tries again by itself when the source has moved, since another attempt would use up a fetch.
func (h *hub) review(ctx context.Context, r rollout.Rollout, fetched *planner.Fetched) (flow.Made, error) {
	for {
		made, err := h.planner.MakeVersion(ctx, r, fetched)
		if !errors.Is(err, planner.ErrMoved) {
			return madeOf(made), err
		}
	}
}

func madeOf(r rollout.Rollout) flow.Made { return flow.Made{Commit: r.Commit, End: endOf(r)} }

// endOf returns how a rollout has ended, or nil if it has not.
func endOf(r rollout.Rollout) *rollout.End {
	if !r.State.Ended() {
		return nil
	}
	return &rollout.End{State: r.State, Step: r.Step}
}

func (h *hub) fetchFailed(ctx context.Context, attempt rollout.Rollout, got planner.Fetched, cause error) (flow.Made, error) {
	problems, permanent := fetch.Problems(cause)
	commit := got.Revision.Commit
	err := h.store.UpdateSource(ctx, attempt.ID.SourceID, func(tx *store.Tx) error {
		return tx.ChangeRollout(ctx, attempt.ID, func(r *rollout.Rollout) error {
			if !r.AwaitsVersion() {
				return nil
			}
			firstAttempt := problem.FirstError(r.Problems) == nil
			r.Commit, r.Subject, r.Problems, r.BadInput = commit, got.Subject, problems, permanent
			return tx.ChangeSource(ctx, r.ID.SourceID, func(src *store.Source) error {
				switch {
				case fetch.Unsigned(cause) && commit != "":
					// A pipeline signs an image only after it has pushed it.
					src.Poll = store.Poll{Seen: got.Head(), Unsigned: true}
					h.pollAgainLater(src)
				case permanent && commit != "":
					// Only another commit or image can mend it.
					src.Poll = store.Poll{Seen: got.Head()}
				case firstAttempt:
					h.pollAgainLater(src)
				}
				return nil
			})
		})
	})
	if err != nil {
		return flow.Made{}, fmt.Errorf("note why %s could not fetch: %w", attempt.ID, err)
	}
	if !permanent {
		return flow.Made{}, fetchError(attempt)
	}
	if errors.Is(cause, planner.ErrHeld) {
		return flow.Made{Commit: commit, End: new(rollout.Failure("%v", planner.ErrHeld))}, nil
	}
	return flow.Made{Commit: commit, End: new(rollout.Failure("the source cannot be deployed as it is"))}, nil
}

func (h *hub) pollAgainLater(src *store.Source) {
	src.Poll.Failures++
	src.Poll.RetryAt = time.Now().Add(rollout.Backoff(h.timing.CheckIn.Std(), src.Poll.Failures))
	if src.Spec.Follow && src.PollAt.IsZero() {
		src.PollAt = src.Poll.RetryAt
	}
}

func fetchError(r rollout.Rollout) error {
	return temporal.NewApplicationErrorWithOptions("the fetch failed: `slipway rollout show "+r.ID.String()+"` says why",
		"FetchFailed", temporal.ApplicationErrorOptions{NonRetryable: r.Fetches >= maxFetches})
}
