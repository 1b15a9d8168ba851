package engine

import (
	"context"

	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/agentbridge/internal/staging"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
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

// noteHalt records that a failed Job or Pod ended a Helm run, or with the zero one, that none did.
func (o *owner) noteHalt(ctx context.Context, g *goal, failed kube.Ref) {
	var halt staging.Halt
	if failed != (kube.Ref{}) {
		halt = staging.Halt{Generation: g.generation, Request: g.request, Hash: o.attempted, Object: failed}
	}
	if halt == o.halt {
		return
	}
	e := o.engine
	e.ledgerMu.Lock()
	defer e.ledgerMu.Unlock()
	if err := e.writeLedger(ctx, e.ledger.WithHalt(o.release, halt)); err != nil {
		o.log.Warn("cannot note how Helm's run ended: a restart may run it again", zap.Error(err))
		return
	}
	o.halt = halt
}

// recallHalt keeps a restart, and the retry of a request that it cut short, from running a failed Job again. A new request does, and so do new values.
func (o *owner) recallHalt(g *goal) {
	if o.halt.Generation != g.generation {
		return
	}
	o.attempted = o.halt.Hash
	o.applyFailure = failedAgain(nil, permanent(wire.ReasonUnhealthy, "%s failed while Helm waited for it", o.halt.Object))
}
