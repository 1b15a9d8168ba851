package release

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	helmrelease "helm.sh/helm/v3/pkg/release"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/fields"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/manifest"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/record"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

const policyAnnotation = "helm.sh/resource-policy"

// motive is why a release would delete an object.
type motive int

const (
	// dropping: the release no longer renders it.
	dropping motive = iota
	// uninstalling: the release itself goes.
	uninstalling
	// replacing: it is about to be made anew.
	replacing
	// clearingHook: a hook's delete policy says so.
	clearingHook
)

// verdict is the guard's decision, and then its outcome.
type verdict int

const (
	// spared: it stays, and is no longer this release's concern.
	spared verdict = iota
	// deleted: it goes, or had gone.
	deleted
	// released: it stays, and only this release's marks go. It is given up, or is a copy that others use too.
	released
	// deferred: it stays, as a leftover.
	deferred
)

// waitingError comes with deferred where nothing has failed. It says what the delete waits for.
type waitingError string

func (w waitingError) Error() string { return string(w) }

// guard decides on the deletes that have one motive. It asks the cluster each question once.
type guard struct {
	*call

	why motive
	// kept are the objects that the release goes on running, and going those that it is deleting.
	kept  []*object
	going map[kube.Ref]bool

	claims   memo[string, []ownedClaim]
	inUse    memo[string, map[kube.Ref]string]
	rollouts memo[string, string]
}

func (c *call) newGuard(why motive) *guard { return &guard{call: c, why: why} }

// memo remembers the answer for each key, and makes concurrent askers share it.
type memo[K comparable, V any] struct{ answers sync.Map }

func (m *memo[K, V]) get(key K, ask func() (V, error)) (V, error) {
	stored, _ := m.answers.LoadOrStore(key, sync.OnceValues(ask))
	answer, _ := stored.(func() (V, error))
	return answer()
}

var volumeKind = schema.GroupKind{Kind: "PersistentVolume"}

// protected reports whether deleting an object takes data or other objects with it.
func protected(ref kube.Ref) bool {
	kind := ref.GroupKind()
	return kind == manifest.Namespace || kind == manifest.Claim || kind == volumeKind || kind == manifest.CRD
}

func keptByKind(ref kube.Ref, keep assignment.Keep) bool {
	kind := ref.GroupKind()
	return kind == manifest.Namespace && !keep.DeleteNamespaces ||
		kind == manifest.Claim && !keep.DeleteClaims ||
		kind == manifest.CRD && !keep.DeleteCRDs
}

func keptByPolicy(live *unstructured.Unstructured) bool {
	return strings.EqualFold(strings.TrimSpace(live.GetAnnotations()[policyAnnotation]), "keep")
}

// madeByHook reports whether an object is a hook's. Helm does not annotate the items of
// a List that is a hook, so those are known by a release having written them and none owning them.
func madeByHook(live *unstructured.Unstructured) bool {
	if _, annotated := live.GetAnnotations()[helmrelease.HookAnnotation]; annotated {
		return true
	}
	return OwnerOf(live) == assignment.Release{} && len(holders(live)) == 0 && fields.Released(live) && live.GetKind() != manifest.Namespace.Kind
}

// judge decides from the object alone whether a release may delete it.
func judge(in Input, live *unstructured.Unstructured, why motive) verdict {
	ref, owner, users := kube.RefOf(live), OwnerOf(live), holders(live)
	unowned := owner == assignment.Release{}
	switch {
	case !unowned && owner != in.Release:
		return spared
	case why == clearingHook && madeByHook(live) && ref.GroupKind() != manifest.CRD:
		// A hook lives by its own policy, even if it is a claim or a namespace.
		return deleted
	case keptByKind(ref, in.Spec.Keep) || keptByPolicy(live):
		return spared
	case (why == replacing || why == clearingHook) && protected(ref):
		// Keep speaks of removals. Nobody means an upgrade to empty a volume.
		return spared
	case unowned && ref.Namespace == in.Release.Namespace && slices.Contains(users, in.Release.Name):
		if len(users) > 1 {
			return released
		}
		return deleted
	case isRemnant(live):
		return deleted
	case unowned && (why == dropping || why == uninstalling || !in.Spec.Helm.TakeOwnership):
		return spared
	default:
		return deleted
	}
}

// isRemnant reports whether an object is the husk of an aggregated ClusterRole.
// The controller that fills such a role in makes it again, bare, if a delete overtakes its write.
func isRemnant(live *unstructured.Unstructured) bool {
	if live.GetKind() != "ClusterRole" || aggregates(live) || len(live.GetLabels())+len(live.GetAnnotations()) > 0 {
		return false
	}
	writers := live.GetManagedFields()
	if len(writers) == 0 {
		return live.Object["rules"] == nil
	}
	return len(writers) == 1 && writers[0].Manager == "clusterrole-aggregation-controller"
}

// decide adds to judge what has to be asked of the caller and the cluster.
func (g *guard) decide(ctx context.Context, o *object) (verdict, error) {
	if o.live == nil {
		return deleted, nil
	}
	if g.givesUp(o) {
		// A bundle that takes it back knows it by its marks. A copy has no single owner.
		if g.owns(o) && g.claimed(ctx, o) == Yes {
			return spared, nil
		}
		return released, nil
	}
	if v := judge(g.Input, o.live, g.why); v != deleted {
		return v, nil
	}
	switch g.claimed(ctx, o) {
	case Yes:
		return spared, nil
	case NotYet:
		return deferred, nil
	case No:
	}
	switch o.ref.GroupKind() {
	case manifest.Namespace:
		return g.decideNamespace(ctx, o)
	case manifest.CRD:
		return g.spareClaimsIn(ctx, o)
	case volumeKind:
		return g.decideVolume(ctx, o)
	}
	if g.why == dropping && !terminating(o) {
		if err := g.checkUnused(ctx, o); err != nil {
			return deferred, err
		}
	}
	return deleted, nil
}

// letsGo reports whether the objects leave the release, and are not about to be made anew.
func (g *guard) letsGo() bool { return g.why == dropping || g.why == uninstalling }

func (g *guard) givesUp(o *object) bool { return g.letsGo() && g.givingUp[o.ref] && g.holds(o) }

// deletedOf returns those of refs that are not given up.
func (g *guard) deletedOf(refs []kube.Ref) map[kube.Ref]bool {
	return setOf(filtered(refs, func(ref kube.Ref) bool { return !g.givingUp[ref] }))
}

// claimed says whether another bundle wants an object that leaves the release.
func (g *guard) claimed(ctx context.Context, o *object) Answer {
	if g.Siblings.Claims == nil || !g.letsGo() {
		return No
	}
	return g.Siblings.Claims(ctx, o.ref)
}

// decideNamespace spares a namespace that would take a release or a claim with it.
func (g *guard) decideNamespace(ctx context.Context, o *object) (verdict, error) {
	name := o.ref.Name
	if name == metav1.NamespaceDefault || strings.HasPrefix(name, "kube-") || name == g.manager.accountNamespace {
		return spared, nil
	}
	records, err := g.clients.Metadata.Resource(secrets.GroupVersionResource).Namespace(name).List(ctx, metav1.ListOptions{LabelSelector: SecretSelector})
	if err != nil {
		return deferred, fmt.Errorf("look for releases in the namespace %s: %w", name, err)
	}
	for i := range records.Items {
		meta := &records.Items[i].ObjectMeta
		release, ok := ReleaseOf(meta)
		if ok && (release != g.Release || g.why != uninstalling) && record.Status(meta) != helmrelease.StatusUninstalled {
			return spared, nil
		}
	}
	return g.spareClaimsIn(ctx, o)
}

// remove is the one place where objects are deleted. It deletes only the very
// object, in the very state, that it judged, and starts from o.live.
func (g *guard) remove(ctx context.Context, o *object) (verdict, error) {
	var outcome verdict
	err := g.untilCurrent(ctx, o, func() (err error) {
		if outcome, err = g.decide(ctx, o); err != nil {
			return err
		}
		switch {
		case outcome == released:
			return edit(ctx, g.api(o), o, g.unmark)
		case outcome != deleted || o.live == nil || terminating(o):
			return nil
		}
		if err := g.holdForClaims(ctx, o); err != nil {
			return err
		}
		return g.api(o).Delete(ctx, o.ref.Name, metav1.DeleteOptions{
			Preconditions:     &metav1.Preconditions{UID: new(o.live.GetUID()), ResourceVersion: new(o.live.GetResourceVersion())},
			PropagationPolicy: new(metav1.DeletePropagationBackground),
		})
	})
	// An object that could not be deleted must not stay held either.
	if err := cmp.Or(err, g.finishDelete(ctx, o)); err != nil && !apierrors.IsNotFound(err) {
		return deferred, fmt.Errorf("delete %s: %w", o.ref, err)
	}
	return outcome, nil
}

// unlessForbidden drops the error of a look at a kind that the agent has no
// right to. Its role need only allow what its bundles deploy.
func unlessForbidden(err error) error {
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}
