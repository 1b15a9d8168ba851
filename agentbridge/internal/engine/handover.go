package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// This file has the one rule of handover, for releases and for objects, in one
// source or between two: what a current set no longer wants passes to the
// bundle that does, and nothing that a bundle wants is deleted.

// hold is how the source that last wrote a release stands to it.
type hold int

const (
	// holdUnknown means that this agent knows of no set that ever assigned it. Its ledger may be
	// lost, or the release may be another agent's, so nothing says that it is free.
	holdUnknown hold = iota
	// holdKept means that the source assigns it, or that its set cannot tell.
	holdKept
	// holdDropped means that the source has delivered a set without it.
	holdDropped
)

// holdOn goes by the sets in the cluster, so a hub that has lost its store frees nothing. The caller holds mu.
func (e *Engine) holdOn(name assignment.Release, stored release.State) hold {
	src := e.sources[stored.Source]
	switch {
	case src == nil:
		return holdUnknown
	case src.owners[name] != nil:
		return holdKept
	case !src.hasAssigned(name):
		return holdUnknown
	case !src.readable, slices.Contains(src.broken, stored.Bundle), slices.Contains(src.paused, stored.Bundle):
		return holdKept
	}
	return holdDropped
}

// goalsOutside returns the goals of all other sources.
func (e *Engine) goalsOutside(source string) []*goal {
	e.mu.Lock()
	defer e.mu.Unlock()
	var goals []*goal
	for o := range e.owners() {
		if o.source != source {
			goals = append(goals, o.goal)
		}
	}
	return goals
}

// handover answers Helm's questions for one release of a source.
type handover struct {
	engine *Engine
	source string
	self   assignment.Release
	// view is the source's set. A diff gives one that is not in force.
	view func() goalSet
}

// dropped says whether the source that has the release has let it go.
func (h handover) dropped(stored release.State) bool {
	h.engine.mu.Lock()
	defer h.engine.mu.Unlock()
	return h.engine.holdOn(h.self, stored) == holdDropped
}

// claims says whether another bundle wants an object.
func (h handover) claims(ctx context.Context, object kube.Ref) release.Answer {
	set := h.view()
	unsure := set.partial
	for _, g := range set.goals {
		if g.Release == h.self {
			continue
		}
		r := h.engine.renders(ctx, g)
		if r.objects[object] {
			return release.Yes
		}
		unsure = unsure || r.doubt != nil
	}
	for _, g := range h.engine.goalsOutside(h.source) {
		answer := h.engine.outsiderClaims(ctx, g, object)
		if answer == release.Yes {
			return release.Yes
		}
		unsure = unsure || answer == release.NotYet
	}
	if unsure {
		return release.NotYet
	}
	return release.No
}

// outsiderClaims is claims for a bundle of another source. Only an outage makes it
// NotYet: a mistake in one source must not stop the deletes of all others.
func (e *Engine) outsiderClaims(ctx context.Context, g *goal, object kube.Ref) release.Answer {
	r := e.renders(ctx, g)
	switch {
	case r.objects[object]:
		return e.mayTake(ctx, g, []kube.Ref{object})
	case r.doubt != nil && !r.doubt.Permanent && (r.doubt.Reason == wire.ReasonHubError || r.doubt.Reason == wire.ReasonAPIError):
		return release.NotYet
	}
	return release.No
}

// mayTake says whether a goal's account may write objects. If it may not, wanting them does not keep them alive.
func (e *Engine) mayTake(ctx context.Context, g *goal, objects []kube.Ref) release.Answer {
	account, err := e.accountOf(ctx, g)
	if err == nil {
		err = e.Helm.MayWrite(ctx, account, objects)
	}
	switch {
	case err == nil:
		return release.Yes
	case classify(err).Reason == wire.ReasonForbidden:
		return release.No
	}
	return release.NotYet
}

// yields says whether the release that owns an object lets it go, and names another source that does not.
func (h handover) yields(ctx context.Context, object kube.Ref, holder assignment.Release) (answer release.Answer, rival string) {
	stored, err := h.engine.knownState(ctx, holder)
	if err != nil {
		return release.NotYet, ""
	}
	if stored.Source != "" && stored.Source != h.source {
		if answer, rival := h.engine.outsiderYields(ctx, object, holder, stored); answer != release.Yes {
			return answer, rival
		}
	}

	g := h.view().goalFor(holder)
	if g == nil {
		// A release with records and no source is someone else's, such as one that the helm CLI installed.
		if stored.Revision > 0 && stored.Source == "" {
			return release.No, ""
		}
		return release.Yes, ""
	}
	switch r := h.engine.renders(ctx, g); {
	case r.objects[object]:
		return release.No, ""
	case r.doubt != nil:
		return release.NotYet, ""
	}
	return release.Yes, ""
}

// outsiderYields is yields for a release of another source.
func (e *Engine) outsiderYields(ctx context.Context, object kube.Ref, holder assignment.Release, stored release.State) (answer release.Answer, rival string) {
	e.mu.Lock()
	held := e.holdOn(holder, stored)
	e.mu.Unlock()
	switch held {
	case holdUnknown:
		return release.No, ""
	case holdDropped:
		return release.Yes, ""
	case holdKept:
	}
	if g := e.currentSet(stored.Source)().goalFor(holder); g != nil {
		if r := e.renders(ctx, g); !r.objects[object] && r.doubt == nil {
			return release.Yes, ""
		}
	}
	return release.No, stored.Source
}

// knownState takes the watch's word that a release exists, but not that it is gone.
func (e *Engine) knownState(ctx context.Context, name assignment.Release) (release.State, error) {
	e.mu.Lock()
	stored := e.watchedState(name)
	e.mu.Unlock()
	if stored.Revision > 0 {
		return stored, nil
	}
	return e.readState(ctx, name)
}

// wanted says whether a release that a source removes is assigned all the same: by that source, or by one that may take it over.
func (e *Engine) wanted(ctx context.Context, source string, name assignment.Release) release.Answer {
	if e.currentSet(source)().goalFor(name) != nil {
		return release.Yes
	}
	for _, g := range e.goalsOutside(source) {
		if g.Release != name {
			continue
		}
		stored, err := e.knownState(ctx, name)
		if err != nil {
			return release.NotYet
		}
		if stored.Source != source {
			return release.Yes
		}
		objects, _, err := e.objectsOf(ctx, name, stored)
		if err != nil {
			return release.NotYet
		}
		if answer := e.mayTake(ctx, g, objects); answer != release.No {
			return answer
		}
	}
	return release.No
}

// objectsOf names the objects of a release's deployed revision, or else of its newest, and says what they run.
func (e *Engine) objectsOf(ctx context.Context, name assignment.Release, stored release.State) ([]kube.Ref, *wire.Software, error) {
	revision, err := e.Helm.Read(ctx, name, cmp.Or(stored.Deployed, stored.Revision), false)
	refs := make([]kube.Ref, len(revision.Objects))
	for i, object := range revision.Objects {
		refs[i] = kube.RefOf(object)
	}
	if err != nil {
		return refs, revision.Software, err
	}
	owners, err := e.Helm.ClaimOwners(ctx, name, refs)
	return refs, withClaimOwners(revision.Software, owners), err
}

// takeBack is where a release stands with objects of its deployed revision that another release took.
type takeBack int

const (
	takeBackNone takeBack = iota
	// takeBackDue means that the other release has let one go, as after an undo, so Helm must run again.
	takeBackDue
	// takeBackDone means that it has run for this delivery. Whatever takes the objects again is drift.
	takeBackDone
)

// planTakeBack looks at what the last inspection found with other releases.
func (o *owner) planTakeBack(ctx context.Context, g *goal) {
	if o.takeBack != takeBackNone {
		return
	}
	h := handover{engine: o.engine, source: g.source, self: g.Release, view: o.engine.currentSet(g.source)}
	for object, holder := range o.objects.Taken {
		if answer, _ := h.yields(ctx, object, holder); answer == release.Yes {
			o.takeBack = takeBackDue
			return
		}
	}
}
