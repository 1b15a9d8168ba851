package planner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/spec/bundle"
)

// This file finds the requests that would bring back what a person has taken back, so that they can be asked first.

// Comebacks names the bundles that an unpin would give again what a rollback has taken from them.
func (p *Planner) Comebacks(ctx context.Context, src store.Source, scope rollout.Scope) ([]string, error) {
	f, err := p.Fleet(ctx, src.ID.Workspace)
	if err != nil {
		return nil, err
	}
	area := areaOf(scope, f.Clusters)
	rollbacks, err := p.rollbacksIn(ctx, src, area)
	if err != nil || len(rollbacks) == 0 {
		return nil, err
	}

	// The review that would follow the unpin says which revision comes.
	src.History = src.History.Clone()
	src.History.LiftAnchors(func(rollout.Anchor) bool { return true }, area, "")
	v, err := p.review(ctx, f, src, rollout.Rollout{}, nil)
	if err != nil {
		return nil, err
	}
	found, err := v.decide(ctx)
	if err != nil || !found.needed {
		return nil, err
	}
	reported, err := p.Store.Reported(ctx, src.ID)
	if err != nil {
		return nil, err
	}
	after, next := withNext(*v.history(), found.revision)
	return gather(f.staying(), func(c store.Cluster) ([]string, error) {
		h, err := v.holding(ctx, c, reported[c.ID])
		if err != nil {
			return nil, err
		}
		return after.Comebacks(v.library.within(ctx), h.seen, h.From.Record, v.should(h).With(next), rollbacks)
	})
}

// rollbacksIn returns the anchors of rollbacks that hold anything within an area.
func (p *Planner) rollbacksIn(ctx context.Context, src store.Source, area rollout.Area) ([]rollout.Anchor, error) {
	var anchors []rollout.Anchor
	for _, anchor := range src.History.Anchors {
		if !anchor.HoldsIn(area) {
			continue
		}
		r, err := p.Store.Rollout(ctx, src.ID.Rollout(anchor.Rollout))
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return nil, fmt.Errorf("read the rollout of a pin: %w", err)
		}
		if r.Kind != rollout.KindPin {
			anchors = append(anchors, anchor)
		}
	}
	return anchors, nil
}

// Coveted describes a release that a pin or an undo of a source holds back, and that another source may take over if this one goes.
// It returns nothing if there is none.
func (p *Planner) Coveted(ctx context.Context, src store.Source) (string, error) {
	if len(src.History.Pins)+len(src.History.Anchors) == 0 {
		return "", nil
	}
	f, err := p.Fleet(ctx, src.ID.Workspace)
	if err != nil {
		return "", err
	}
	others, err := p.Store.Sources(ctx, src.ID.Workspace)
	if err != nil {
		return "", fmt.Errorf("read the other sources: %w", err)
	}
	others = slices.DeleteFunc(others, func(other store.Source) bool { return other.Removed || other.ID == src.ID })
	j := p.catchUpJob(src, f.Workspace)
	for _, c := range f.staying() {
		assigned, err := p.Store.AssignedTo(ctx, c.ID)
		if err != nil {
			return "", fmt.Errorf("read the records of the cluster %s: %w", c.Name, err)
		}
		records := map[rollout.SourceID]rollout.Record{}
		for _, a := range assigned {
			records[a.Source] = a.Record
		}
		for _, other := range others {
			sibling := j.sharesRepo(other) && bundle.SourceSelects(other.Spec.Targets, f.Target(c))
			if held, found := records[src.ID].HeldFrom(records[other.ID], sibling); found {
				return fmt.Sprintf("%s holds %s back on %s, and the source %s may take it over with its own commit",
					src.ID.Rollout(held.HeldBy), held.Bundle, c.Name, other.Name), nil
			}
		}
	}
	return "", nil
}
