package activities

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// errMoved makes Temporal run the activity again, on the new facts. It is routine, and so is not logged.
var errMoved = temporal.NewApplicationErrorWithOptions("a cluster changed while it was being planned", "Moved",
	temporal.ApplicationErrorOptions{Category: temporal.ApplicationErrorCategoryBenign})

// record writes the assignments of the clusters whose turn has come. It is the
// only place where a cluster is given anything new to run.
func (h *hub) record(ctx context.Context, in flow.Record) (flow.Recorded, error) {
	seats, err := h.seats(ctx, in)
	if err != nil {
		return flow.Recorded{}, err
	}
	r, err := h.Store.Rollout(ctx, in.Rollout)
	if err != nil {
		return flow.Recorded{}, err
	}
	j, err := h.Job(ctx, r)
	if err != nil {
		return flow.Recorded{}, err
	}
	switch closed, err := j.ClosedUntil(in.Wave); {
	case err != nil:
		return flow.Recorded{}, err
	case r.State == api.RolloutPaused || !closed.IsZero():
		return flow.Recorded{Held: in.Positions}, nil
	}
	outcomes, err := h.Store.Outcomes(ctx, in.Rollout)
	if err != nil || (!in.Remove && r.Plan.Exhausted(in.Wave, outcomes)) {
		return flow.Recorded{}, err
	}

	turns := make([]planner.Turn, len(seats))
	for i, s := range seats {
		if in.Remove {
			turns[i], err = h.removalTurn(ctx, j, s)
		} else {
			turns[i], err = j.Turn(ctx, s.cluster, s.member)
		}
		if err != nil {
			return flow.Recorded{}, fmt.Errorf("plan %s: %w", s.member.Cluster, err)
		}
	}
	if err := h.Store.Update(ctx, func(tx *store.Tx) error { return write(ctx, tx, in, turns) }); err != nil {
		return flow.Recorded{}, err
	}
	return recorded(turns, in.Remove), nil
}

// seat is a member with its cluster, which is zero if it has been removed.
type seat struct {
	member  store.Member
	cluster store.Cluster
}

func (h *hub) seats(ctx context.Context, in flow.Record) ([]seat, error) {
	seats := make([]seat, len(in.Positions))
	for i, position := range in.Positions {
		m, err := h.Store.Member(ctx, flow.Place{Rollout: in.Rollout, Position: position})
		if err != nil {
			return nil, err
		}
		c, err := h.clusterOf(ctx, m)
		if err != nil {
			return nil, err
		}
		seats[i] = seat{m, c}
	}
	return seats, nil
}

// clusterOf returns a member's cluster, or zero if it has been removed.
func (h *hub) clusterOf(ctx context.Context, m store.Member) (store.Cluster, error) {
	c, err := h.Store.ClusterByID(ctx, m.ClusterID)
	if errors.Is(err, store.ErrNotFound) {
		return store.Cluster{}, nil
	}
	return c, err
}

// write stores turns, provided that nothing they were worked out from has changed.
func write(ctx context.Context, tx *store.Tx, in flow.Record, turns []planner.Turn) error {
	ref := in.Rollout
	// An attempt that outlives its rollout must not write over the next one's.
	r, err := tx.Rollout(ctx, ref)
	if err != nil {
		return err
	}
	if r.State.Ended() {
		return errors.New("the rollout has ended")
	}
	src, err := tx.Source(ctx, ref.Source)
	if err != nil {
		return err
	}
	blobs := map[digest.Digest][]byte{}
	for _, turn := range turns {
		if err := tx.PutMember(ctx, turn.Member); err != nil {
			return err
		}
		// A removal that has got this far is approved, also for the catch-up that may have to finish it.
		if in.Remove && turn.Member.Outcome != api.OutcomeReady {
			if err := tx.ApproveRemovals(ctx, turn.Member.ClusterID, ref.Name, turn.Member.Removals); err != nil {
				return err
			}
		}
		if !turn.Write {
			continue
		}
		current, err := tx.Assigned(ctx, turn.Member.ClusterID, ref.Source)
		if err != nil {
			return err
		}
		withdrawn := r.Kind == api.KindCatchUp && src.Passes.Withdrawn(turn.Member.Origin)
		if withdrawn || current.Standing != turn.From.Standing || len(current.Record.Retiring) != len(turn.From.Record.Retiring) {
			return errMoved
		}
		if err := tx.PutAssigned(ctx, turn.Next.Assigned); err != nil {
			return err
		}
		if err := revokeApprovals(ctx, tx, turn.Next.Assigned); err != nil {
			return err
		}
		maps.Copy(blobs, turn.Next.Blobs)
	}
	for d, data := range blobs {
		if err := tx.PutBlob(ctx, ref.Workspace, d, data); err != nil {
			return err
		}
	}
	return nil
}

// revokeApprovals keeps an approval from outliving the removal that it was given for.
func revokeApprovals(ctx context.Context, tx *store.Tx, a store.Assigned) error {
	approved, err := tx.ApprovedRemovals(ctx, a.ClusterID, a.Source.Name)
	if err != nil || len(approved) == 0 {
		return err
	}
	return tx.ApproveRemovals(ctx, a.ClusterID, a.Source.Name, slices.DeleteFunc(approved, func(release assignment.Release) bool {
		return !slices.ContainsFunc(a.Record.Retiring, func(r assignment.Removal) bool { return r.Release == release })
	}))
}

func (h *hub) removalTurn(ctx context.Context, j *planner.Job, s seat) (planner.Turn, error) {
	assigned, err := h.Store.Assigned(ctx, s.member.ClusterID, s.member.Place.Rollout.Source)
	turn := planner.Turn{Member: s.member, Next: planner.Next{Assigned: assigned}}
	if turn.Member.Outcome = api.OutcomeReady; len(removalsDue(s.member, assigned)) > 0 {
		turn.Member.Outcome, err = j.Availability(ctx, s.cluster, s.member)
	}
	return turn, err
}

// removalsDue returns the removals that are both in a member's plan and still
// pending, unless the cluster has been given another set since.
func removalsDue(m store.Member, assigned store.Assigned) []assignment.Removal {
	if assigned.Record.Generation != m.Generation {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(assigned.Record.Retiring), func(r assignment.Removal) bool {
		return !slices.Contains(m.Removals, r.Release)
	})
}

func recorded(turns []planner.Turn, remove bool) flow.Recorded {
	var out flow.Recorded
	for _, turn := range turns {
		m, record := turn.Member, turn.Next.Record
		if m.Outcome == api.OutcomeOffline {
			out.Offline = append(out.Offline, m.Place.Position)
		}
		if m.Outcome != api.OutcomeRunning {
			continue
		}
		task, source := flow.Task{Position: m.Place.Position, Cluster: m.Cluster}, m.Place.Rollout.Name
		if remove {
			task.Removals = wire.Removals{Source: source, Generation: record.Generation, Removals: removalsDue(m, turn.Next.Assigned)}
			task.Timeout = duration.Duration(assignment.DefaultTimeout * time.Duration(len(task.Removals.Removals)))
		} else {
			task.Delivery = wire.Delivery{Source: source, Generation: record.Generation, Set: record.Set}
			// A release may spend one timeout waiting for its values, and another getting ready.
			task.Timeout = duration.Duration(2 * record.Timeout())
		}
		out.Tasks = append(out.Tasks, task)
	}
	return out
}

// await returns the clusters that come online while they are expected. It
// returns as soon as all have, or the rest are no longer expected.
func (h *hub) await(ctx context.Context, in flow.Record) ([]int, error) {
	for found := time.Now(); ; {
		seats, err := h.seats(ctx, in)
		if err != nil {
			return nil, err
		}
		var online []int
		now, expected := time.Now(), false
		for _, s := range seats {
			if h.Online(s.cluster, now) {
				online = append(online, s.member.Place.Position)
			} else if now.Before(h.Expected(s.cluster, found)) {
				expected = true
			}
		}
		if !expected {
			return online, nil
		}
		if err := sleep(ctx, h.Timing.CheckIn.Std()/20); err != nil {
			return nil, err
		}
	}
}
