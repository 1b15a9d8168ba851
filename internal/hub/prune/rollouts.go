package prune

import (
	"context"
	"slices"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
)

// rollouts prunes a source's versions and rollouts. The source itself stays, even if it was removed: it holds the last number.
func (p *Pruner) rollouts(ctx context.Context, src store.Source) error {
	var records []record
	err := each(ctx, p, p.Store.RolloutsAfter, src.ID, func(r rollout.Rollout) error {
		records = append(records, record{number: r.ID.Number, version: r.Version, background: r.Traits().Background, ended: r.Ended})
		return nil
	})
	if err != nil {
		return err
	}
	// Once the versions are trimmed, no undo can be asked for that would read the rollouts which go.
	var trimmed bool
	err = p.update(ctx, func(tx *store.Tx) error {
		return tx.ChangeSource(ctx, src.ID, func(now *store.Source) error {
			// A newer rollout may need what this decision has not seen. The next pruning decides again.
			if trimmed = now.LastRollout == src.LastRollout; trimmed {
				now.History.Trim(floor(now.History, records, p.Before))
				src = *now
			}
			return nil
		})
	})
	if err != nil {
		return err
	}
	if trimmed {
		if err := p.hide(ctx, src.ID, prunable(src, records, p.Before)); err != nil {
			return err
		}
	}
	return p.deleteHidden(ctx, src.ID)
}

func (p *Pruner) hide(ctx context.Context, src rollout.SourceID, numbers []int) error {
	for some := range slices.Chunk(numbers, page) {
		err := p.update(ctx, func(tx *store.Tx) error {
			for _, number := range some {
				if err := tx.HideRollout(ctx, src.Rollout(number)); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// deleteHidden also finishes what an earlier pruning left.
func (p *Pruner) deleteHidden(ctx context.Context, src rollout.SourceID) error {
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
