package prune

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/internal/hub/store"
)

const (
	// period is the time between prunings, and attempt the time that one worker
	// has before another tries. Neither is longer than the retention.
	period  = 24 * time.Hour
	attempt = 6 * time.Hour
	// look is how often a worker asks whether pruning is due.
	look = 5 * time.Minute
	// restFactor leaves the store and the processor to others for four fifths of the time.
	restFactor = 4
)

// Run prunes whenever it is due, until ctx ends. Workers that share a store take turns.
func Run(ctx context.Context, s *store.Store, retention time.Duration, log *zap.Logger) {
	for ctx.Err() == nil {
		if err := runIfDue(ctx, s, retention, log); err != nil && ctx.Err() == nil {
			log.Error("Cannot prune the store", zap.Error(err))
		}
		sleep(ctx, look)
	}
}

func due(last store.Pruning, retention time.Duration, now time.Time) bool {
	// The time is taken either way, so that one wrong clock does not put pruning off for years.
	if last.Started.After(last.Finished) {
		return now.Sub(last.Started).Abs() >= min(retention, attempt)
	}
	return now.Sub(last.Finished).Abs() >= min(retention, period)
}

func runIfDue(ctx context.Context, s *store.Store, retention time.Duration, log *zap.Logger) error {
	now, claimed := time.Now(), false
	err := s.Update(ctx, func(tx *store.Tx) error {
		last, err := tx.Pruning(ctx)
		if claimed = err == nil && due(last, retention, now); !claimed {
			return err
		}
		if last.Started = now; last.Finished.After(now) {
			last.Finished = time.Time{}
		}
		return tx.PutPruning(ctx, last)
	})
	if err != nil || !claimed {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, min(retention, attempt))
	defer cancel()
	rested := now
	p := &Pruner{Store: s, Before: now.Add(-retention), Rest: func() {
		// A timer cannot keep to the microseconds of a small step, so those add up first.
		if worked := time.Since(rested); worked > 5*time.Millisecond {
			sleep(ctx, restFactor*worked)
			rested = time.Now()
		}
	}}
	if err := p.Prune(ctx); err != nil {
		return err
	}
	if p.Rollouts+p.Blobs > 0 {
		log.Info("Pruned the store", zap.Int("rollouts", p.Rollouts), zap.Int("blobs", p.Blobs), zap.Duration("took", time.Since(now)))
	}
	return s.Update(ctx, func(tx *store.Tx) error { return tx.PutPruning(ctx, store.Pruning{Started: now, Finished: time.Now()}) })
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
