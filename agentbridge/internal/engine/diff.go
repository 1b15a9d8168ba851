package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/slipway-cd/slipway/agentbridge/internal/staging"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// maxPlanDiff bounds one release's part of a plan's diff.
const maxPlanDiff = 256 << 10

// Diff says what a set and some removals would change. It writes nothing, and gives no owner a goal.
func (e *Engine) Diff(ctx context.Context, request wire.DiffRequest) (wire.Diffs, error) {
	set := assignment.Set{Source: request.Source}
	if _, empty, err := set.Encode(); err != nil || request.Set != empty {
		if set, _, err = e.fetchSet(ctx, request.Set); err != nil {
			return wire.Diffs{}, classify(err)
		}
	}
	considered := goalSet{partial: len(set.Broken) > 0}
	for _, a := range set.Assignments {
		considered.goals = append(considered.goals, newGoal(staging.Entry{Limits: request.Limits}, set, a, nil))
	}
	siblings := func(self assignment.Release) release.Siblings {
		return e.siblingsOf(request.Source, self, func() goalSet { return considered })
	}

	var diffs wire.Diffs
	add := func(name assignment.Release, found release.Difference, err error) {
		diff := wire.ReleaseDiff{Release: name, Diff: clip(found.Changes.String(), maxPlanDiff), From: found.From, To: found.To}
		if diff.From == nil {
			// Its records were not read: it is a removal, or its values are not there yet.
			diff.From = e.softwareOf(request.Source, name)
		}
		if held, ok := errors.AsType[*release.Error](err); ok && held.Reason == wire.ReasonDeletionHeld {
			diff.Held, diff.Deletions = clip(held.Error(), maxMessage), clip(held.Diff, maxDiff)
		} else if err != nil {
			diff.Error, diff.Reason = clip(err.Error(), maxMessage), classify(err).Reason
		}
		diffs.Releases = append(diffs.Releases, diff)
	}
	for _, g := range considered.goals {
		if slices.Contains(request.Bundles, g.Bundle) {
			found, err := e.diffGoal(ctx, g, siblings(g.Release))
			add(g.Release, found, err)
		}
	}
	for _, removal := range request.Removals {
		changes, err := e.Helm.DiffRemoval(ctx, request.Source, removal, siblings(removal.Release))
		add(removal.Release, release.Difference{Changes: changes}, err)
	}
	return diffs, ctx.Err()
}

// diffGoal returns the changes of an upgrade that would be held, too, along with that error.
func (e *Engine) diffGoal(ctx context.Context, g *goal, siblings release.Siblings) (release.Difference, error) {
	if g.refused != nil {
		return release.Difference{}, g.refused
	}
	values, err := e.resolve(ctx, g)
	if err != nil {
		return release.Difference{}, err
	}
	slot, err := e.helmSlots.take(ctx)
	if err != nil {
		return release.Difference{}, err
	}
	defer slot.free()
	in, err := e.complete(ctx, g, values)
	if err != nil {
		return release.Difference{}, err
	}
	in.Siblings, in.HadSecrets = siblings, e.hasSecrets(g.Release)
	return e.Helm.Diff(ctx, in)
}

// hasSecrets reports whether the goal that a release has now gives its chart any secret.
func (e *Engine) hasSecrets(name assignment.Release) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	for o := range e.owners() {
		if o.release == name && o.goal != nil && o.goal.hasSecrets() {
			return true
		}
	}
	return false
}
