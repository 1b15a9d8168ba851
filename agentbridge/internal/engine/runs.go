package engine

import (
	"context"

	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/agentbridge/internal/staging"
	"github.com/slipway-cd/slipway/internal/assignment"
)

// ledgerRuns keeps the monitors' runs in the ledger. Its callers hold neither of the engine's locks.
type ledgerRuns struct{ engine *Engine }

func (l ledgerRuns) Runs(name assignment.Release) []staging.Run {
	l.engine.ledgerMu.Lock()
	defer l.engine.ledgerMu.Unlock()
	return l.engine.ledger.Runs[name.String()]
}

func (l ledgerRuns) SaveRuns(ctx context.Context, name assignment.Release, runs []staging.Run) error {
	e := l.engine
	e.ledgerMu.Lock()
	defer e.ledgerMu.Unlock()
	err := e.writeLedger(ctx, e.ledger.WithRuns(name, runs))
	if err != nil && ctx.Err() == nil {
		e.Log.Warn("cannot note how a release's Jobs ended: trying again", zap.Stringer("release", name), zap.Error(err))
	}
	return err
}
