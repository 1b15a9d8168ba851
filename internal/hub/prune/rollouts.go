package prune

import (
	"context"
	"errors"
	"slices"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

var errWentBack = errors.New("a retry or an undo was asked for meanwhile")

// rollouts prunes a source's rollouts. The source itself stays, even if it was
// removed: it holds the last number, and the commits that were undone.
func (p *Pruner) rollouts(ctx context.Context, src store.Source, fleet map[string]bool) error {
	h, err := p.history(ctx, src, fleet)
	if err != nil {
		return err
	}
	floor := h.floor(p.Before)
	for numbers := range slices.Chunk(h.prunable(p.Before, floor), page) {
		err := p.update(ctx, func(tx *store.Tx) error { return hide(ctx, tx, src, numbers, floor) })
		if errors.Is(err, errWentBack) {
			break // The next pruning decides again.
		}
		if err != nil {
			return err
		}
	}
	return p.deleteHidden(ctx, src.Ref)
}

func (p *Pruner) history(ctx context.Context, src store.Source, fleet map[string]bool) (history, error) {
	h := history{removed: src.Removed, passes: src.Passes}
	err := each(ctx, p, p.Store.RolloutsAfter, src.Ref, func(stored store.Rollout) (err error) {
		r := rollout{
			number: stored.Ref.Number, kind: stored.Kind, state: stored.State, ended: stored.Ended,
			origin: stored.Origin.Rollout, planned: stored.Plan != nil, undone: stored.UndoneBy != 0,
		}
		if r.kind == api.KindCatchUp && r.expired(p.Before) {
			err = each(ctx, p, p.Store.MembersAfter, stored.Ref, func(m store.Member) error {
				if m.Before != nil && fleet[m.ClusterID] {
					r.reached = append(r.reached, reach{m.ClusterID, m.Origin.Rollout})
				}
				return nil
			})
		}
		h.rollouts = append(h.rollouts, r)
		return err
	})
	return h, err
}

// hide carries out a decision that was made from seen, unless it no longer holds.
func hide(ctx context.Context, tx *store.Tx, seen store.Source, numbers []int, floor int) error {
	switch wentBack, err := tx.WentBack(ctx, seen.Ref.Rollout(seen.LastRollout)); {
	case err != nil:
		return err
	case wentBack:
		return errWentBack
	}
	for _, number := range numbers {
		if err := tx.HideRollout(ctx, seen.Ref.Rollout(number)); err != nil {
			return err
		}
	}
	return tx.ChangeSource(ctx, seen.Ref, func(src *store.Source) error {
		src.Passes = src.Passes.Reachable(floor)
		return nil
	})
}

// deleteHidden also finishes what an earlier pruning left.
func (p *Pruner) deleteHidden(ctx context.Context, src flow.Source) error {
	hidden, err := p.Store.HiddenRollouts(ctx, src)
	for err == nil && len(hidden) > 0 {
		var done int
		err = p.update(ctx, func(tx *store.Tx) error {
			done = 0
			for room := page; room > 0 && done < len(hidden); done++ {
				deleted, err := tx.DeleteHidden(ctx, src.Rollout(hidden[done]), room)
				if err != nil || deleted == room {
					return err
				}
				room -= deleted + 1
			}
			return nil
		})
		if err == nil {
			hidden, p.Rollouts = hidden[done:], p.Rollouts+done
		}
	}
	return err
}
