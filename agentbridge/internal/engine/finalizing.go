package engine

import (
	"context"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release"
)

// This file keeps an operator running while another bundle's objects wait for it to finalize them.

// noteFinalizing shares which of the release's dropped objects a finalizer holds, if one does.
func (o *owner) noteFinalizing(leftovers []release.Leftover) {
	o.engine.mu.Lock()
	defer o.engine.mu.Unlock()
	o.finalizing = kube.Ref{}
	if i := slices.IndexFunc(leftovers, func(left release.Leftover) bool { return left.Finalizing }); i >= 0 {
		o.finalizing = leftovers[i].Object
	}
}

// finalizingIn is for a removal. The bundles that stay no longer say whether they depended on it, so any of its source counts.
func (e *Engine) finalizingIn(source string) (kube.Ref, bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, o := range e.source(source).owners {
		if o.finalizing != (kube.Ref{}) {
			return o.finalizing, true
		}
	}
	return kube.Ref{}, false
}

// finalizingInDependents is for an upgrade. Dependents go after it, so a custom resource that one is about to drop counts too.
func (o *owner) finalizingInDependents(ctx context.Context) (kube.Ref, bool) {
	e := o.engine
	for _, dependent := range o.dependents() {
		e.mu.Lock()
		g, owns, finalizing, settled := dependent.goal, dependent.owns, dependent.finalizing, dependent.standing.settled
		e.mu.Unlock()
		if finalizing != (kube.Ref{}) {
			return finalizing, true
		}
		if settled {
			continue
		}
		for object := range owns {
			if !strings.Contains(object.Group, ".") {
				continue
			}
			if next := e.renders(ctx, g); next.doubt == nil && !next.objects[object] {
				return object, true
			}
		}
	}
	return kube.Ref{}, false
}

// dependents returns the owners whose dependsOn leads to this one, directly or not.
func (o *owner) dependents() []*owner {
	e := o.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	direct := map[*node][]*owner{}
	for other := range e.owners() {
		for _, dependency := range other.goal.spec.DependsOn {
			matches, _ := matching(&other.node, dependency, e.nodes()) // A bad selector matches nothing.
			for _, match := range matches {
				direct[match] = append(direct[match], other)
			}
		}
	}
	found, seen := []*owner{o}, map[*owner]bool{o: true}
	for i := 0; i < len(found); i++ {
		for _, other := range direct[&found[i].node] {
			if !seen[other] {
				found, seen[other] = append(found, other), true
			}
		}
	}
	return found[1:]
}
