package activities

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// record writes the assignments of the clusters whose turn has come, or looks up their removals.
func (h *hub) record(ctx context.Context, in flow.Turns) (flow.Recorded, error) {
	seats, err := h.seats(ctx, in)
	if err != nil {
		return flow.Recorded{}, err
	}
	r, err := h.store.Rollout(ctx, in.Rollout)
	if err != nil {
		return flow.Recorded{}, err
	}
	if r.State.Ended() {
		return flow.Recorded{}, planner.ErrEnded
	}
	j, err := h.planner.Job(ctx, r)
	if err != nil {
		return flow.Recorded{}, err
	}
	closed, err := j.ClosedUntil(in.Wave)
	if err != nil {
		return flow.Recorded{}, fmt.Errorf("look up the window of %s: %w", r.ID, err)
	}
	if r.State == rollout.Paused || !closed.IsZero() {
		return flow.Recorded{Held: in.Members}, nil
	}
	tallies, err := h.store.Tallies(ctx, r)
	if err != nil {
		return flow.Recorded{}, fmt.Errorf("count the clusters of %s: %w", r.ID, err)
	}

	take := j.RemovalTurn
	if !in.Remove {
		take = j.Turn
		exhausted := r.Plan.Exhausted(in.Wave, tallies)
		// A member that has its result keeps it, however often the rollout is started again.
		seats = slices.DeleteFunc(seats, func(s seat) bool {
			return s.member.Outcome.Final() || (exhausted && s.member.Outcome != rollout.OutcomeRunning)
		})
	}
	turns := make([]planner.Turn, len(seats))
	for i, s := range seats {
		if turns[i], err = take(ctx, s.cluster, s.member); err != nil {
			return flow.Recorded{}, fmt.Errorf("plan the cluster %s: %w", s.member.Cluster, err)
		}
	}
	if err := j.Write(ctx, turns); err != nil {
		return flow.Recorded{}, fmt.Errorf("record the assignments of %s: %w", r.ID, err)
	}
	return recorded(turns, in.Remove), nil
}

// seat is a member with its cluster, which is zero if it has been removed.
type seat struct {
	member  rollout.Member
	cluster store.Cluster
}

func (h *hub) seats(ctx context.Context, in flow.Turns) ([]seat, error) {
	members, err := h.store.MembersAt(ctx, in.Rollout, in.Members)
	if err != nil {
		return nil, fmt.Errorf("read the members of %s: %w", in.Rollout, err)
	}
	seats := make([]seat, len(in.Members))
	for i, index := range in.Members {
		c, err := h.clusterOf(ctx, members[index])
		if err != nil {
			return nil, err
		}
		seats[i] = seat{members[index], c}
	}
	return seats, nil
}

// clusterOf returns a member's cluster, or zero if it has been removed.
func (h *hub) clusterOf(ctx context.Context, m rollout.Member) (store.Cluster, error) {
	c, err := h.store.ClusterByID(ctx, m.ClusterID)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return c, fmt.Errorf("read the cluster %s: %w", m.Cluster, err)
	}
	return c, nil
}

func recorded(turns []planner.Turn, remove bool) flow.Recorded {
	var out flow.Recorded
	for _, turn := range turns {
		m, record := turn.Member, turn.Next.Record
		if m.Outcome == rollout.OutcomeOffline {
			out.Offline = append(out.Offline, m.ID.Index)
		}
		if m.Outcome != rollout.OutcomeRunning {
			continue
		}
		task, source := flow.Task{Member: m.ID.Index, Cluster: m.Cluster}, m.ID.Rollout.Name
		if remove {
			task.Removals = wire.Removals{Source: source, Generation: record.Generation, Removals: m.RemovalsDue(record)}
			task.Timeout = duration.Duration(assignment.DefaultTimeout * time.Duration(len(task.Removals.Removals)))
		} else {
			task.Delivery = turn.Delivery
			// A release may spend one timeout waiting for its values, and another getting ready.
			task.Timeout = duration.Duration(2 * record.Timeout())
		}
		out.Tasks = append(out.Tasks, task)
	}
	return out
}

// awaitOnline returns the members whose clusters come online while they are expected.
// It returns as soon as all have, or the rest are no longer expected.
func (h *hub) awaitOnline(ctx context.Context, in flow.Turns) ([]int, error) {
	for found := time.Now(); ; {
		seats, err := h.seats(ctx, in)
		if err != nil {
			return nil, err
		}
		var online []int
		now, expected := time.Now(), false
		for _, s := range seats {
			if h.planner.Online(s.cluster, now) {
				online = append(online, s.member.ID.Index)
			} else if now.Before(h.planner.Expected(s.cluster, found)) {
				expected = true
			}
		}
		if !expected {
			return online, nil
		}
		if err := sleep(ctx, h.timing.CheckIn.Std()/20); err != nil {
			return nil, err
		}
	}
}
