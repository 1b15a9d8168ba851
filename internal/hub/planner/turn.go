package planner

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Turn is what becomes of a member when its turn comes. Its outcome is Running if its agent has work to do.
type Turn struct {
	Member rollout.Member
	// Next is the cluster's record after the turn.
	Next Next
	// Delivery is what its agent is sent, if it has work to do and that is no removal.
	Delivery wire.Delivery

	// write means that Next is to replace from.
	write bool
	from  rollout.Assigned
}

// Turn plans a member again, since a gate may have waited for days and the
// cluster may have changed. A cluster that has been removed is zero.
func (j *Job) Turn(ctx context.Context, c store.Cluster, m rollout.Member) (Turn, error) {
	traits := j.Rollout.Traits()
	availability, err := j.availability(ctx, c, m)
	if err != nil {
		return Turn{}, err
	}
	m.Causes, m.Outcome = nil, availability
	if m.Outcome == rollout.OutcomeStopped || (m.Outcome != rollout.OutcomeRunning && !traits.Urgent) {
		return Turn{Member: m}, nil
	}
	h, err := j.holdingNow(ctx, c)
	if err != nil {
		return Turn{}, err
	}
	to, due := j.destination(h, m)
	if !due {
		m.Outcome = rollout.OutcomeStopped
		return Turn{Member: m}, nil
	}

	change, err := j.change(ctx, h, to)
	if err != nil {
		return Turn{}, err
	}
	next, err := change.Next(ctx)
	if err != nil {
		return Turn{}, err
	}
	if change.outrun(m, next) {
		m.Outcome = rollout.OutcomeFailed
		m.Causes = []rollout.Cause{{Failed: true, Reason: wire.ReasonSuperseded, Message: rollout.AheadMessage}}
		return Turn{Member: m}, nil
	}
	from := h.From.Record
	if next.Record.Set != from.Set || h.Reported.Generation > from.Generation {
		next.Record.Stamp(h.Reported.Generation, time.Now())
		next.Standing.Attempts, next.Standing.RetryAt = 0, time.Time{}
	} else if m.Outcome == rollout.OutcomeRunning && traits.Trusts && h.Reported.Runs(h.From.Standing) && len(next.Record.Problems) == 0 {
		m.Outcome = rollout.OutcomeReady
	}
	if traits.Gated && !m.Reached() {
		m.Had = j.give(h, &next)
	}
	m.Generation = next.Record.Generation
	return Turn{Member: m, Next: next, Delivery: change.delivery(next.Record), write: true, from: h.From}, nil
}

// destination returns where a member is taken, and whether the rollout still has a reason to.
func (j *Job) destination(h Holding, m rollout.Member) (to rollout.Position, due bool) {
	at, traits := h.From.Standing.At, j.Rollout.Traits()
	switch {
	case traits.Gated && m.Reached() && at.Has(j.version()):
		return at, true
	case traits.Gated:
		// A cluster that has moved to a wave whose turn has not come must not be ahead of it.
		v := j.version()
		to = j.should(h).With(v)
		return to, to.Revision != 0 && (v.WaveOf(h.seen.Cluster) == m.Wave || v.Clears(h.seen.Cluster))
	case traits.Background:
		untouched := h.From.Record.Generation == max(m.Seen.Recorded, m.Generation) && (at == m.Seen.At || at == m.To)
		return m.To, untouched && (m.To.Revision == 0 || m.To == j.should(h))
	case j.Rollout.Kind == rollout.KindRemove:
		return rollout.Position{}, true
	default:
		at = j.inPlace(h)
		return at, j.history().Keeps(at)
	}
}

// inPlace returns the position at which an undo or a narrowed retry delivers to a cluster. Neither
// brings it the rest of a version that it has missed, unless that is under way or is what is retried.
func (j *Job) inPlace(h Holding) rollout.Position {
	s, should := h.From.Standing, j.should(h)
	retried := j.Rollout.Kind == rollout.KindRetry && j.Rollout.Version == s.At.Inputs
	if !h.Reported.Missed(s) || should.Revision == 0 || retried || slices.Contains(j.bringing, s.At.Inputs) {
		return s.At
	}
	return should
}

// give notes in a record that a gated rollout has given the cluster its version, and returns the way back.
func (j *Job) give(h Holding, next *Next) rollout.Position {
	had := j.history().WayBack(h.seen.Cluster, j.should(h), h.From.Record.WayBack)
	arrived := h.From.Standing.Arrived(h.Reported)
	next.Standing.Given, next.Standing.Before, next.Standing.BeforeWave = next.Record.Generation, arrived.At, arrived.Wave
	next.Record.WayBack.Inputs = had.Inputs
	if j.version().HasRevision() {
		next.Record.WayBack.Revision = had.Revision
	}
	return had
}

// outrun reports whether the cluster is Ahead or Lost, and so must be left as it is. A fresh
// fetch answers whatever it had reported when it was planned, even if the hub's clock has gone back.
func (c *Change) outrun(m rollout.Member, next Next) bool {
	r := c.job.Rollout
	answered := r.Traits().Fetches && c.Reported.Generation <= m.Seen.Reported
	switch {
	case c.Cluster.Leaving, r.Forget, answered && r.Asked:
		return false
	case c.replacesLost(next):
		return true
	default:
		return !answered && c.job.history().Ahead(c.From.Standing, c.Reported, c.to)
	}
}

func (c *Change) replacesLost(next Next) bool {
	return next.Record.Set != c.Reported.Set && c.job.history().Lost(c.From.Record, c.Reported, c.Cluster.Bound)
}

// availability is Running if a member's cluster may be worked on now, and otherwise says why not.
func (j *Job) availability(ctx context.Context, c store.Cluster, m rollout.Member) (rollout.Outcome, error) {
	if c.ID == "" || (c.Leaving && !j.Rollout.Traits().Background) {
		return rollout.OutcomeStopped, nil
	}
	closed, err := j.closedTo(ctx, c, m.To)
	switch {
	case err != nil:
		return "", err
	case closed, c.Paused && !c.Leaving:
		return rollout.OutcomePaused, nil
	case !j.planner.Online(c, time.Now()):
		return rollout.OutcomeOffline, nil
	default:
		return rollout.OutcomeRunning, nil
	}
}

// RemovalTurn is Turn for a member's removals. Those that wait for an heir are left to a catch-up.
func (j *Job) RemovalTurn(ctx context.Context, c store.Cluster, m rollout.Member) (Turn, error) {
	h, err := j.holding(ctx, c, rollout.Reported{})
	if err != nil {
		return Turn{}, err
	}
	if m.Removals, err = j.withoutAwaited(ctx, c, m.Removals); err != nil {
		return Turn{}, err
	}
	if m.Outcome = rollout.OutcomeReady; len(m.RemovalsDue(h.From.Record)) > 0 {
		m.Outcome, err = j.availability(ctx, c, m)
	}
	return Turn{Member: m, Next: Next{Assigned: h.From}}, err
}

// ErrEnded means that a rollout has ended, and so may write nothing more.
var ErrEnded = errors.New("the rollout has ended")

// Write stores turns, provided that nothing they were worked out from has changed.
// It is the only place where a cluster is given anything new to run.
func (j *Job) Write(ctx context.Context, turns []Turn) error {
	id := j.Rollout.ID
	return j.planner.Store.UpdateSource(ctx, id.SourceID, func(tx *store.Tx) error {
		r, err := tx.Rollout(ctx, id)
		if err != nil {
			return err
		}
		src, err := tx.Source(ctx, id.SourceID)
		if err != nil {
			return err
		}
		switch {
		case r.State.Ended():
			return ErrEnded
		case r.State == rollout.Paused, src.History.PinChanges != j.history().PinChanges:
			return ErrMoved
		}
		return j.store(ctx, tx, turns)
	})
}

func (j *Job) store(ctx context.Context, tx *store.Tx, turns []Turn) error {
	var (
		members []rollout.Member
		next    []rollout.Assigned
		blobs   = map[digest.Digest][]byte{}
	)
	for _, turn := range turns {
		members = append(members, turn.Member)
		if turn.write {
			next = append(next, turn.Next.Assigned)
			maps.Copy(blobs, turn.Next.Blobs)
		}
	}
	current, err := tx.AssignedOf(ctx, clustersOf(next), j.Source.ID)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(turns, func(t Turn) bool { return t.write && t.outdatedBy(current[t.from.ClusterID]) }) {
		return ErrMoved
	}
	if err := tx.PutMembers(ctx, j.Rollout.ID, members); err != nil {
		return err
	}
	if err := PutRecords(ctx, tx, next...); err != nil {
		return err
	}
	return tx.PutBlobs(ctx, j.Source.ID.Workspace, blobs)
}

// outdatedBy reports whether a record has changed since the turn was worked out from it.
func (t Turn) outdatedBy(current rollout.Assigned) bool {
	return current.Standing != t.from.Standing || len(current.Record.Retiring) != len(t.from.Record.Retiring)
}

func clustersOf(records []rollout.Assigned) []string {
	ids := make([]string, len(records))
	for i, a := range records {
		ids[i] = a.ClusterID
	}
	return ids
}

// PutRecords writes records of one source. No approval outlives the removal that it was given for.
func PutRecords(ctx context.Context, tx *store.Tx, records ...rollout.Assigned) error {
	if err := tx.PutAssigned(ctx, records...); err != nil || len(records) == 0 {
		return err
	}
	source := records[0].Source.Name
	withApprovals, err := tx.WithApprovedRemovals(ctx, clustersOf(records), source)
	if err != nil {
		return err
	}
	for _, a := range records {
		if !slices.Contains(withApprovals, a.ClusterID) {
			continue
		}
		approved, err := tx.ApprovedRemovals(ctx, a.ClusterID, source)
		if err != nil {
			return err
		}
		pending := slices.DeleteFunc(approved, func(release assignment.Release) bool { return !a.Record.Retires(release) })
		if err := tx.ApproveRemovals(ctx, a.ClusterID, source, pending); err != nil {
			return err
		}
	}
	return nil
}
