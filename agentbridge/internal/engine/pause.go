package engine

import (
	"context"
	"slices"
)

// pauses is what the hub has paused.
type pauses struct {
	all     bool
	sources []string
}

func (p pauses) cover(source string) bool { return p.all || slices.Contains(p.sources, source) }

// Pause stops the engine's own writes, for all sources or some. Deliveries
// still go through. It takes effect even if it cannot be put on record.
func (e *Engine) Pause(ctx context.Context, all bool, sources []string) error {
	e.mu.Lock()
	if e.pauses.all != all || !slices.Equal(e.pauses.sources, sources) {
		e.pauses = pauses{all: all, sources: sources}
		e.wakeAll()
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
