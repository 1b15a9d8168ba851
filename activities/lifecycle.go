package activities

import (
	"context"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/plan"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// queue returns a source's rollouts that have not ended, and notes that its workflow knows of them.
func (h *hub) queue(ctx context.Context, ref flow.Source) (flow.Queue, error) {
	queue := flow.Queue{Timing: h.Timing}
	underWay, err := h.Store.RolloutsUnderWay(ctx, ref)
	if err != nil || len(underWay) == 0 {
		return queue, err
	}
	src, err := h.Store.Source(ctx, ref)
	if err != nil {
		return queue, err
	}
	queue.LetFinish = src.Spec.Rollout.OnNewRevision == source.Finish
	for _, r := range underWay {
		queued := flow.Queued{Number: r.Ref.Number, Kind: r.Kind}
		if r.Kind == api.KindCatchUp && r.State == api.RolloutAwaitingApproval {
			if queued.Obsolete, err = h.nothingToApprove(ctx, r.Ref); err != nil {
				return queue, err
			}
		}
		if !r.Queued {
			if err := h.Store.ChangeRollout(ctx, r.Ref, func(r *store.Rollout) error { r.Queued = true; return nil }); err != nil {
				return queue, err
			}
		}
		queue.Rollouts = append(queue.Rollouts, queued)
	}
	return queue, nil
}

// nothingToApprove reports whether other rollouts have dealt with all that a catch-up asks about.
func (h *hub) nothingToApprove(ctx context.Context, ref flow.Rollout) (bool, error) {
	members, err := h.Store.Members(ctx, ref)
	if err != nil {
		return false, err
	}
	for _, m := range members {
		assigned, err := h.Store.Assigned(ctx, m.ClusterID, ref.Source)
		adopting := m.Outcome == api.OutcomeRunning && m.Generation == assigned.Record.Generation
		if err != nil || adopting || len(removalsDue(m, assigned)) > 0 {
			return false, err
		}
	}
	return true, nil
}

func (h *hub) begin(ctx context.Context, ref flow.Rollout) (begun flow.Begun, err error) {
	err = h.Store.ChangeRollout(ctx, ref, func(r *store.Rollout) error {
		begun = flow.Begun{
			Ended: r.State.Ended(), Kind: r.Kind, Commit: r.Origin.Commit, Paused: r.State == api.RolloutPaused,
			Approvals: r.Approvals, Receivers: len(r.Source.Spec.Rollout.Notify), Timing: h.Timing,
		}
		if r.State == api.RolloutPending {
			r.State, r.Step = api.RolloutRunning, "planning"
			if r.Origin.Revision == "" && r.Fresh() {
				r.Step = "fetching"
			}
		}
		r.Begun = r.Begun || !begun.Ended
		return nil
	})
	return begun, err
}

func (h *hub) note(ctx context.Context, note flow.Note) error {
	return h.Store.ChangeRollout(ctx, note.Rollout, func(r *store.Rollout) error {
		if !r.State.Ended() {
			r.State, r.Step, r.Gate, r.Approvals, r.Closed = note.State, note.Step, note.Gate, note.Approvals, note.Closed
		}
		return nil
	})
}

// finish records a rollout's end and, in the same transaction, what follows from it.
func (h *hub) finish(ctx context.Context, in flow.Finish) (out flow.Finish, err error) {
	err = h.Store.Update(ctx, func(tx *store.Tx) error {
		return tx.ChangeRollout(ctx, in.Rollout, func(r *store.Rollout) error {
			untold := 0
			if !r.State.Ended() {
				untold = len(r.Source.Spec.Rollout.Notify)
				r.End(in.State, in.Step)
				if err := aftermath(ctx, tx, r, in.Undo); err != nil {
					return err
				}
			}
			out = flow.Finish{Rollout: r.Ref, End: flow.End{State: r.State, Step: r.Step}, Untold: untold}
			return nil
		})
	})
	return out, err
}

func aftermath(ctx context.Context, tx *store.Tx, r *store.Rollout, undo bool) error {
	if err := tx.StopMembers(ctx, r.Ref); err != nil {
		return err
	}
	switch {
	case undo && r.UndoneBy == 0:
		u, err := tx.AddUndo(ctx, r, store.Automatic, api.Scope{})
		r.Step += "; undoing it as " + u.Ref.String()
		return err
	case r.State == api.RolloutAborted && r.Plan != nil && r.Plan.Changes.Remove > 0:
		return declineRemovals(ctx, tx, r.Ref)
	default:
		return nil
	}
}

// declineRemovals keeps the next sweep from carrying out, or asking about, what a person has
// just stopped. The removals come up again with a retry, the next revision or a change of labels.
func declineRemovals(ctx context.Context, tx *store.Tx, ref flow.Rollout) error {
	members, err := tx.Members(ctx, ref)
	if err != nil {
		return err
	}
	for _, m := range members {
		if err := tx.ApproveRemovals(ctx, m.ClusterID, ref.Name, nil); err != nil {
			return err
		}
		assigned, err := tx.Assigned(ctx, m.ClusterID, ref.Source)
		if err != nil {
			return err
		}
		if len(removalsDue(m, assigned)) > 0 {
			assigned.Standing.Declined = true
			if err := tx.PutAssigned(ctx, assigned); err != nil {
				return err
			}
		}
	}
	return nil
}

// pass clears a revision for the clusters, present or future, of a wave that passed its gate.
func (h *hub) pass(ctx context.Context, wave flow.WaveOf) error {
	return h.Store.Update(ctx, func(tx *store.Tx) error {
		r, err := tx.Rollout(ctx, wave.Rollout)
		if err != nil || r.Plan.Waves[wave.Wave].Clears.Empty() {
			return err
		}
		return clearFor(ctx, tx, r, func(p *plan.Pass) {
			p.Targets = nil
			for _, w := range r.Plan.Waves[:wave.Wave+1] {
				p.Targets = append(p.Targets, w.Target())
			}
		})
	})
}

// clearFor changes the pass of a rollout's revision, if the rollout speaks for the whole fleet.
func clearFor(ctx context.Context, tx *store.Tx, r store.Rollout, change func(*plan.Pass)) error {
	if !r.Clears() {
		return nil
	}
	return tx.ChangeSource(ctx, r.Ref.Source, func(src *store.Source) error {
		pass := plan.Pass{Origin: r.Origin}
		if i := slices.IndexFunc(src.Passes, func(p plan.Pass) bool { return p.Rollout == r.Origin.Rollout }); i >= 0 {
			pass = src.Passes[i]
		}
		change(&pass)
		if !src.Removed {
			src.Passes = src.Passes.With(pass)
		}
		return nil
	})
}

// complete marks the last gate as passed, and returns the clusters whose removals
// are due. The others' are approved with it, for a catch-up to carry out.
func (h *hub) complete(ctx context.Context, ref flow.Rollout) (due []int, err error) {
	err = h.Store.Update(ctx, func(tx *store.Tx) error {
		r, err := tx.Rollout(ctx, ref)
		if err != nil {
			return err
		}
		if err := clearFor(ctx, tx, r, func(p *plan.Pass) { p.Complete, p.Targets = true, nil }); err != nil {
			return err
		}
		if due = nil; r.Plan.Changes.Remove == 0 {
			return nil
		}
		members, err := tx.Members(ctx, ref)
		if err != nil {
			return err
		}
		for _, m := range members {
			if r.Clears() {
				if err := tx.ApproveRemovals(ctx, m.ClusterID, ref.Name, m.Removals); err != nil {
					return err
				}
			}
			if len(m.Removals) > 0 && m.Outcome == api.OutcomeReady {
				due = append(due, m.Place.Position)
			}
		}
		return nil
	})
	return due, err
}

// opens returns when a wave's window opens, or zero if it is open.
func (h *hub) opens(ctx context.Context, wave flow.WaveOf) (time.Time, error) {
	r, err := h.Store.Rollout(ctx, wave.Rollout)
	if err != nil {
		return time.Time{}, err
	}
	return h.Opens(ctx, r, wave.Wave)
}
