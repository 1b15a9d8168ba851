package planner

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
)

// End ends a rollout, unless it has ended, and does what follows from that. From then on the rollout
// writes nothing, whatever its workflow is doing. It changes the source, so read that afterwards.
func End(ctx context.Context, tx *store.Tx, id rollout.ID, end rollout.End) (ended rollout.Rollout, err error) {
	err = tx.ChangeRollout(ctx, id, func(r *rollout.Rollout) error {
		defer func() { ended = *r }()
		if r.State.Ended() {
			return nil
		}
		askedAboutDeletions := r.WaitsAt.ForDeletions()
		r.Finish(end, time.Now())
		if err := tx.StopMembers(ctx, id); err != nil {
			return err
		}
		if r.State == rollout.Aborted && r.Plan != nil && (r.Plan.Changes.Remove > 0 || askedAboutDeletions) {
			if err := declineRemovals(ctx, tx, id); err != nil {
				return err
			}
		}
		return tx.ChangeSource(ctx, id.SourceID, func(src *store.Source) error {
			src.Unheard = true
			if r.State == rollout.Superseded && r.UndoneBy == 0 {
				src.History.Change(id.Number, func(v *rollout.Version) { v.Superseded = true })
			}
			if !end.Undo {
				return nil
			}
			// After a restore, what the clusters "had before" is the backup's, and may be older than anything that they ran.
			members, err := tx.Members(ctx, id)
			if err != nil || slices.ContainsFunc(members, rollout.Member.Outrun) {
				return err
			}
			undo, err := addUndo(ctx, tx, src, r, rollout.Automatic, rollout.Scope{})
			r.Step += "; undoing it as " + undo.ID.String()
			return err
		})
	})
	if err != nil {
		return ended, fmt.Errorf("end %s: %w", id, err)
	}
	return ended, nil
}

// declineRemovals keeps the next sweep from carrying out, or asking about, what a
// person has just stopped. The removals and held upgrades come up again with a retry or the next version.
func declineRemovals(ctx context.Context, tx *store.Tx, id rollout.ID) error {
	members, err := tx.Members(ctx, id)
	if err != nil {
		return err
	}
	for _, m := range members {
		if err := tx.ApproveRemovals(ctx, m.ClusterID, id.Name, nil); err != nil {
			return err
		}
		assigned, err := tx.Assigned(ctx, m.ClusterID, id.SourceID)
		if err != nil {
			return err
		}
		report, err := tx.Report(ctx, m.ClusterID, id.Name)
		if err != nil {
			return err
		}
		if len(m.RemovalsDue(assigned.Record)) == 0 && !report.Summary.Held {
			continue
		}
		assigned.Standing.Declined = true
		if err := tx.PutAssigned(ctx, assigned); err != nil {
			return err
		}
	}
	return nil
}

// Judge records a wave's verdict, once. A gate that passed clears the wave's clusters, present or future, and no others.
// Approved are the deletions that a person let go on in it.
func (p *Planner) Judge(ctx context.Context, wave rollout.WaveID, verdict rollout.Verdict, approved []digest.Digest) error {
	id := wave.Rollout
	return p.Store.UpdateSource(ctx, id.SourceID, func(tx *store.Tx) error {
		return tx.ChangeRollout(ctx, id, func(r *rollout.Rollout) error {
			if r.State.Ended() {
				return ErrEnded
			}
			if len(r.Verdicts) != wave.Wave {
				return nil
			}
			verdict.At = time.Now()
			r.Verdicts, r.Soak = append(r.Verdicts, verdict), rollout.Soak{}
			if !r.Traits().Gated || !verdict.Passed() {
				return nil
			}
			return tx.ChangeSource(ctx, id.SourceID, func(src *store.Source) error {
				src.History.Change(r.Version, func(v *rollout.Version) {
					v.Waves[wave.Wave].Passed, v.Waves[wave.Wave].Deletions = true, approved
				})
				return nil
			})
		})
	})
}

// Complete notes that a rollout has got past its last wave, and returns the members whose removals are due.
// Unless its last gate is still closed, all of its removals are approved from here on, also for the catch-ups that may have to finish them.
func (p *Planner) Complete(ctx context.Context, id rollout.ID) (due []int, err error) {
	err = p.Store.UpdateSource(ctx, id.SourceID, func(tx *store.Tx) error {
		r, err := tx.Rollout(ctx, id)
		if err != nil {
			return err
		}
		if r.State.Ended() {
			return ErrEnded
		}
		if r.Traits().Gated {
			err = tx.ChangeSource(ctx, id.SourceID, func(src *store.Source) error {
				src.History.Change(r.Version, func(v *rollout.Version) { v.Complete = true })
				return nil
			})
		}
		if due = nil; err == nil && r.Plan.Changes.Remove > 0 {
			due, err = allowRemovals(ctx, tx, r)
		}
		return err
	})
	return due, err
}

func allowRemovals(ctx context.Context, tx *store.Tx, r rollout.Rollout) (due []int, err error) {
	members, err := tx.Members(ctx, r.ID)
	if err != nil {
		return nil, err
	}
	for _, m := range members {
		if len(m.Removals) == 0 {
			continue
		}
		if r.Approved(r.Plan.LastGate) {
			if err := tx.ApproveRemovals(ctx, m.ClusterID, r.ID.Name, m.Removals); err != nil {
				return nil, err
			}
		}
		passed := m.Wave < len(r.Verdicts) && r.Verdicts[m.Wave].Passed()
		if passed && (m.Outcome == rollout.OutcomeReady || m.Outcome == rollout.OutcomeRunning) {
			due = append(due, m.ID.Index)
		}
	}
	return due, nil
}
