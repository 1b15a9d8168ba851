// Package prune deletes the rollout records and the content that have expired,
// and that nothing needs. It works beside any number of writers, in small
// transactions, and may be stopped at any point.
//
// decide.go says which rollouts go. Blobs go once nothing that is left names them.
package prune

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/store"
)

const (
	// MinRetention outlasts all that holds a digest or a rollout's name outside
	// the store: an upload on its way to a deploy, a plan, a notification's retries.
	MinRetention = time.Hour
	// page bounds the rows that one query reads, or one transaction writes.
	page = 100
)

// Pruner prunes a store once.
type Pruner struct {
	Store *store.Store
	// Before is the time before which things have expired.
	Before time.Time
	// Rest is called between steps, and never in a transaction.
	Rest func()

	// Rollouts and Blobs count what was deleted.
	Rollouts, Blobs int
}

// Prune prunes every workspace. A fault in one does not hold up the others.
func (p *Pruner) Prune(ctx context.Context) error {
	workspaces, err := p.Store.WorkspacesToPrune(ctx)
	if err != nil {
		return err
	}
	// A worker that died in the middle of a plan has left these behind.
	errs := []error{p.update(ctx, func(tx *store.Tx) error { return tx.DropDiffs(ctx, "", time.Now().Add(-MinRetention)) })}
	for _, workspace := range workspaces {
		if err := p.workspace(ctx, workspace); err != nil && ctx.Err() == nil {
			errs = append(errs, fmt.Errorf("workspace %s: %w", workspace, err))
		}
	}
	return errors.Join(append(errs, ctx.Err())...)
}

func (p *Pruner) workspace(ctx context.Context, name string) error {
	sources, err := p.Store.Sources(ctx, name)
	if err != nil {
		return err
	}
	for _, src := range sources {
		if err := p.rollouts(ctx, src); err != nil {
			return fmt.Errorf("source %s: %w", src.ID.Name, err)
		}
	}
	return p.blobs(ctx, name)
}

func (p *Pruner) update(ctx context.Context, change func(*store.Tx) error) error {
	defer p.Rest()
	return p.Store.Update(ctx, change)
}

// each visits the rows that read returns, a page at a time, so that no query holds a snapshot for long.
func each[Scope, Row any](ctx context.Context, p *Pruner, read func(context.Context, Scope, Row, int) ([]Row, error), scope Scope, visit func(Row) error) error {
	var last Row
	for {
		rows, err := read(ctx, scope, last, page)
		if err != nil {
			return err
		}
		p.Rest()
		for _, last = range rows {
			if err := visit(last); err != nil {
				return err
			}
		}
		if len(rows) < page {
			return nil
		}
	}
}
