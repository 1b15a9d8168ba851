package engine

import (
	"context"
	"errors"
	"slices"
)

// pauses is what the hub has paused.
type pauses struct {
	all     bool
	sources []string
}

func (p pauses) cover(source string) bool { return p.all || slices.Contains(p.sources, source) }

// errPaused means that a write was not begun, because the hub has just said that its source is paused.
var errPaused = errors.New("the source or the cluster is paused")

// confirmUnpaused comes just before each write that no delivery asked for. The
// next check-in would be too late for someone who pauses and then edits by hand.
func (e *Engine) confirmUnpaused(ctx context.Context, source string) error {
	e.AskForPauses(ctx)
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.pauses.cover(source) {
		return errPaused
	}
	return ctx.Err()
}

// confirmUnpaused lets the work of a delivery through without asking.
func (o *owner) confirmUnpaused(ctx context.Context) error {
	o.engine.mu.Lock()
	requested := o.requested
	o.engine.mu.Unlock()
	if requested {
		return nil
	}
	return o.engine.confirmUnpaused(ctx, o.source)
}

// Pause stops the engine's own writes, for all sources or some. Deliveries
// still go through. It takes effect even if it cannot be put on record.
func (e *Engine) Pause(ctx context.Context, all bool, sources []string) error {
	e.mu.Lock()
	if e.pauses.all != all || !slices.Equal(e.pauses.sources, sources) {
		e.pauses = pauses{all: all, sources: sources}
		e.wakeAll()
		for _, r := range e.removals {
			ring(r.alarm)
		}
		e.lookForEmptied()
		e.announce()
	}
	e.mu.Unlock()

	// A check-in does not wait for a delivery: the next one calls again.
	if !e.ledgerMu.TryLock() {
		return nil
	}
	defer e.ledgerMu.Unlock()
	ledger := e.ledger
	if ledger.Paused == all && slices.Equal(ledger.PausedSources, sources) {
		return nil
	}
	ledger.Paused, ledger.PausedSources = all, sources
	return e.writeLedger(ctx, ledger)
}
