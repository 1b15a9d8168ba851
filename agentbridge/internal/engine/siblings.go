package engine

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// previewTerm is how long a preview that is in doubt stands, before it is made again.
const previewTerm = 2 * time.Second

// rendering remembers which objects an assignment renders.
type rendering struct {
	// previewing is held while a preview is made, so that many askers share one.
	previewing sync.Mutex
	// latest is stored under the engine's mu, along with the index of writers.
	latest atomic.Pointer[rendered]
}

type rendered struct {
	objects map[kube.Ref]bool
	// scaled has the targets of a preview's autoscalers. Those of a deployed revision are in the cluster.
	scaled map[kube.Ref]bool
	// doubt is why there may be others: the chart failed, or its values are not all there yet.
	doubt *release.Error
	at    time.Time
}

// known records the objects of a deployed revision, which no preview overrules.
func (r *rendering) known(objects map[kube.Ref]bool) { r.latest.Store(&rendered{objects: objects}) }

// certain reports whether the objects are known beyond doubt.
func (r *rendering) certain() bool {
	latest := r.latest.Load()
	return latest != nil && latest.doubt == nil
}

// refsOf names what a release writes: its objects, and the goal's copies.
func refsOf(g *goal, objects []*unstructured.Unstructured) map[kube.Ref]bool {
	refs := make(map[kube.Ref]bool, len(objects))
	for _, object := range objects {
		refs[kube.RefOf(object)] = true
	}
	for _, c := range g.spec.Copies {
		refs[kube.Ref{Kind: string(c.Kind), Namespace: g.Release.Namespace, Name: c.Name}] = true
	}
	return refs
}

// renders returns a goal's objects: those it has deployed, or else a preview.
func (e *Engine) renders(ctx context.Context, g *goal) *rendered {
	r := g.rendering
	r.previewing.Lock()
	defer r.previewing.Unlock()
	before := r.latest.Load()
	if before != nil && (before.doubt == nil || time.Since(before.at) < previewTerm) {
		return before
	}
	objects, err := e.preview(ctx, g)
	fresh := &rendered{objects: refsOf(g, objects), scaled: release.ScaledBy(objects), at: time.Now()}
	if err != nil {
		fresh.doubt = classify(err)
	}
	if ctx.Err() != nil {
		return fresh
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if r.latest.CompareAndSwap(before, fresh) {
		// A goal of a diff has no owner, and that of an earlier delivery may have lost it.
		if src := e.sources[g.source]; src != nil && src.owners[g.Release] != nil {
			src.owners[g.Release].indexObjects()
		}
	}
	return r.latest.Load()
}

// preview renders with whatever values there are. If some are missing, it returns both objects and an error.
func (e *Engine) preview(ctx context.Context, g *goal) (objects []*unstructured.Unstructured, err error) {
	defer recoverAs(e.Log, &err)
	if g.refused != nil {
		return nil, &release.Error{Reason: wire.ReasonAgentTooOld, Permanent: true, Err: g.refused}
	}
	e.mu.Lock()
	stored := e.watchedState(g.Release)
	e.mu.Unlock()
	if g.deployedIn(stored) {
		// Just after a start, its owner has yet to say so. This needs no hub.
		revision, err := e.Helm.Read(ctx, g.Release, stored.Deployed, g.hasSecrets())
		return revision.Objects, err
	}

	slot, err := e.previewSlots.take(ctx)
	if err != nil {
		return nil, err
	}
	defer slot.free()
	values, valuesErr := e.resolve(ctx, g)
	in, err := e.complete(ctx, g, values)
	if err != nil {
		return nil, err
	}
	in.Stored = &stored
	if objects, err = e.Helm.Preview(ctx, in); err != nil {
		return nil, err
	}
	return objects, valuesErr
}

// goalSet is the goals of one source.
type goalSet struct {
	goals []*goal
	// partial means that some bundle's new objects are unknown.
	partial bool
}

// goalFor returns the goal that assigns a release, or nil.
func (s goalSet) goalFor(name assignment.Release) *goal {
	for _, g := range s.goals {
		if g.Release == name {
			return g
		}
	}
	return nil
}

// currentSet returns a view that follows the source from one delivery to the next.
func (e *Engine) currentSet(source string) func() goalSet {
	return func() goalSet {
		e.mu.Lock()
		defer e.mu.Unlock()
		src := e.source(source)
		set := goalSet{partial: len(src.broken) > 0}
		for _, o := range src.owners {
			set.goals = append(set.goals, o.goal)
		}
		return set
	}
}

// siblingsOf answers Helm's questions about the other bundles on the cluster.
func (e *Engine) siblingsOf(source string, self assignment.Release, view func() goalSet) release.Siblings {
	h := handover{engine: e, source: source, self: self, view: view}
	return release.Siblings{
		Claims: h.claims, Yields: h.yields, Dropped: h.dropped,
		Scales: func(ctx context.Context, workload kube.Ref) bool {
			return slices.ContainsFunc(view().goals, func(g *goal) bool { return g.Release != self && e.renders(ctx, g).scaled[workload] })
		},
	}
}
