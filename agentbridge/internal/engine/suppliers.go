package engine

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-cd/slipway/internal/base/panics"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// This file finds the bundles that write the objects which another takes its values from.

// unpreviewed has the goals of one set that have yet to say what they render.
// The set's readers share it, so each goal is asked once and not by each of them.
type unpreviewed struct {
	mu    sync.Mutex
	goals []*goal
}

// previewSiblings finds out, before the goal's values are used, which siblings are about to write them.
func (o *owner) previewSiblings(ctx context.Context, g *goal) {
	if o.previewed || g.paused || len(g.reads()) == 0 || o.previewFailure != nil && time.Now().Before(o.previewFailure.retryAt) {
		return
	}
	e := o.engine
	e.mu.Lock()
	siblings := e.sources[g.source].unpreviewed
	e.mu.Unlock()
	if err := siblings.previewAllBut(ctx, e, g); err != nil {
		o.previewFailure = failedAgain(o.previewFailure, err)
		return
	}
	o.previewed, o.previewFailure = true, nil
}

// previewAllBut stops at the first goal that cannot tell yet.
func (u *unpreviewed) previewAllBut(ctx context.Context, e *Engine, self *goal) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	var relay panics.Relay
	defer relay.Raise()
	group, stopped := errgroup.WithContext(ctx)
	group.SetLimit(previewConcurrency)
	for i, sibling := range u.goals {
		switch {
		case sibling.Release == self.Release:
		case sibling.rendering.certain():
			u.goals[i] = nil
		case stopped.Err() == nil:
			group.Go(func() error {
				err := relay.Do(func() error { return e.awaitPreview(ctx, sibling) })
				if err == nil {
					u.goals[i] = nil
				}
				return err
			})
		}
	}
	err := group.Wait()
	u.goals = slices.DeleteFunc(u.goals, func(g *goal) bool { return g == nil })
	return cmp.Or(err, ctx.Err())
}

// awaitPreview fails if a sibling may yet turn out to render more.
func (e *Engine) awaitPreview(ctx context.Context, sibling *goal) error {
	doubt := e.renders(ctx, sibling).doubt
	// One that cannot render at all delivers nothing new either.
	if doubt != nil && !doubt.Permanent && doubt.Reason != wire.ReasonForbidden {
		// Its text may quote the sibling's secrets, which the reader cannot mask.
		return permanent(doubt.Reason, "cannot tell yet whether %s delivers this bundle's values", sibling.Bundle)
	}
	return ctx.Err() // A preview that was cut short is not kept.
}

// suppliers returns the bundles, of any source, that render or own an object that the goal reads. The caller holds mu.
func (o *owner) suppliers(g *goal) []supplier {
	var found []supplier
	for _, ref := range g.reads() {
		for _, other := range o.engine.writers.owners[ref] {
			if other != o {
				found = append(found, supplier{node: &other.node, object: ref})
			}
		}
	}
	slices.SortStableFunc(found, func(a, b supplier) int { return compareNodes(a.node, b.node) })
	return found
}
