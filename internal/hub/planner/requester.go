package planner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
)

// carriedRollouts is how many of a source's newest rollouts are searched for those that another carries on.
const carriedRollouts = 1000

// NoteRequester records the person behind the rollouts that a source has been given after a number.
func NoteRequester(ctx context.Context, tx *store.Tx, id rollout.SourceID, after int, person string) error {
	src, err := tx.Source(ctx, id)
	for number := after + 1; err == nil && number <= src.LastRollout; number++ {
		err = tx.ChangeRollout(ctx, id.Rollout(number), func(r *rollout.Rollout) error {
			r.Requester = person
			return nil
		})
	}
	return err
}

// isRequester reports whether an approval is by someone who asked for a rollout, or for one that it carries on.
// Otherwise a requester need only wait for a poll or a colleague's retry to take over.
func isRequester(ctx context.Context, q *store.Queries, r rollout.Rollout, a rollout.Approval) (bool, error) {
	if !r.Source.Spec.Rollout.ExcludesRequester() {
		return false, nil
	}
	src, err := q.Source(ctx, r.ID.SourceID)
	if err != nil {
		return false, err
	}
	recent, err := q.LatestRollouts(ctx, src.ID, carriedRollouts)
	if err != nil {
		return false, fmt.Errorf("read the rollouts of %s: %w", src.Name, err)
	}
	for _, carried := range r.Carries(recent, src.History) {
		person, err := requesterOf(ctx, q, carried)
		if err != nil {
			return false, err
		}
		if carried.By == a.By || (person != "" && person == a.Person) || slices.Contains(carried.Editors, a.Person) {
			return true, nil
		}
	}
	return false, nil
}

// requesterOf goes by the name for a rollout that the hub has started for someone, as after a change of inputs.
func requesterOf(ctx context.Context, q *store.Queries, r rollout.Rollout) (string, error) {
	if r.Requester != "" || r.By == rollout.Automatic {
		return r.Requester, nil
	}
	token, err := q.Token(ctx, r.By)
	if errors.Is(err, store.ErrNotFound) {
		return "", nil
	}
	return token.Person(), err
}
