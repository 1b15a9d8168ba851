package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/manifest"
)

// controllerLag is how long one of Kubernetes's controllers usually takes to act on a delete.
const controllerLag = 300 * time.Millisecond

// prune deletes the objects that a release drops, and returns those that it
// could not settle. It fails only if ctx ends.
func (c *call) prune(ctx context.Context, refs []kube.Ref, kept []*object) ([]Leftover, error) {
	g := c.newGuard(dropping)
	g.kept = kept
	return g.removeAll(ctx, refs, nil)
}

// sweep is one pass over objects that are to go.
type sweep struct {
	*guard

	// gone has the objects that the first round deleted.
	gone []*object

	mu        sync.Mutex
	leftovers []Leftover
}

// removeAll deletes objects in two rounds. The first has those that a
// controller may have to clean up after. The second has the rest, which that
// controller may be among, and begins only once the first are gone. Defined
// names more CRDs whose controller it may be. It fails only if ctx ends.
func (g *guard) removeAll(ctx context.Context, refs []kube.Ref, defined []kube.Ref) ([]Leftover, error) {
	if len(refs) == 0 {
		return nil, nil
	}
	g.going = g.deletedOf(refs)
	doomed, unreachable := g.doomed(ctx, refs, g.kept)
	s := &sweep{guard: g, leftovers: unreachable}
	found := s.find(ctx, doomed)
	// What is given up needs no order, for it is not deleted.
	s.removeEach(ctx, filtered(found, func(o *object) bool { return g.givingUp[o.ref] }))
	found = filtered(found, func(o *object) bool { return !g.givingUp[o.ref] })
	first := filtered(found, goesFirst)
	rest := filtered(found, func(o *object) bool { return !goesFirst(o) })
	aggregated := filtered(first, func(o *object) bool { return aggregates(o.live) })

	blocker := s.removeFirst(ctx, first)
	if blocker == "" && slices.ContainsFunc(rest, s.mayGo) {
		blocker = s.awaitedElsewhere(ctx, slices.Concat(refsOf(filtered(found, isCRD)), defined))
	}
	if blocker == "" && s.Siblings.Finalizing != nil && slices.ContainsFunc(filtered(rest, isWorkload), s.mayGo) {
		if object, found := s.Siblings.Finalizing(ctx); found {
			blocker = fmt.Sprintf("it is deleted after %s of another bundle, which may need it", object)
		}
	}
	if blocker == "" {
		s.removeEach(ctx, rest)
		s.removeRemnants(ctx, aggregated)
	}
	slices.SortFunc(s.leftovers, func(a, b Leftover) int { return strings.Compare(a.Object.String(), b.Object.String()) })
	if blocker != "" {
		for _, o := range filtered(rest, func(o *object) bool { return judge(s.Input, o.live, s.why) != spared }) {
			s.leave(ctx, o, waitingError(blocker))
		}
	}
	return s.leftovers, ctx.Err()
}

func (s *sweep) mayGo(o *object) bool { return judge(s.Input, o.live, s.why) == deleted }

// goesFirst reports whether a controller may have work to do when an object is deleted.
func goesFirst(o *object) bool {
	// Kubernetes's own finalizers need nothing of the release, and hold an object until its users have gone.
	finalized := slices.ContainsFunc(o.live.GetFinalizers(), func(name string) bool { return !strings.HasPrefix(name, "kubernetes.io/") })
	return !protected(o.ref) && (!kube.BuiltIn(o.ref.Group) || finalized || aggregates(o.live))
}

// leave makes an object a leftover. Why may be nil.
func (s *sweep) leave(ctx context.Context, o *object, why error) {
	left := Leftover{Object: o.ref}
	if waiting, ok := errors.AsType[waitingError](why); ok {
		left.Waits = s.secrets.Text(waiting.Error())
	} else {
		left.Err = report(ctx, why, s.secrets)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leftovers = append(s.leftovers, left)
}

// find reads the objects, and returns those that exist.
func (s *sweep) find(ctx context.Context, doomed []*object) []*object {
	began := time.Now()
	_ = each(ctx, doomed, func(ctx context.Context, o *object) error {
		err := s.read(ctx, o)
		if err == nil && o.live == nil {
			err = s.readInServedVersion(ctx, o, began)
		}
		if err != nil {
			o.live = nil
			s.leave(ctx, o, err)
		}
		return nil
	})
	return filtered(doomed, func(o *object) bool { return o.live != nil })
}

// readInServedVersion makes sure of an object that was not found: that is also
// the answer for an API version that the cluster has dropped since it was discovered.
func (c *call) readInServedVersion(ctx context.Context, o *object, since time.Time) error {
	served, err := c.clients.Preferred(ctx, o.ref.GroupKind(), since)
	switch {
	case meta.IsNoMatchError(err), err == nil && served == o.resource:
		return nil
	case err != nil:
		return fmt.Errorf("delete %s: %w", o.ref, err)
	}
	o.resource = served
	return c.read(ctx, o)
}

// removeEach passes objects to the guard in their order, and returns those that it deleted.
func (s *sweep) removeEach(ctx context.Context, objects []*object) (gone []*object) {
	_ = eachByKind(ctx, objects, func(ctx context.Context, o *object) error {
		outcome, err := s.remove(ctx, o)
		if outcome == deferred {
			s.leave(ctx, o, err)
		}
		if outcome == deleted && o.live != nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			gone = append(gone, o)
		}
		return nil
	})
	return gone
}

// removeFirst deletes the first round, and says why the second must wait, if it must.
func (s *sweep) removeFirst(ctx context.Context, objects []*object) (blocker string) {
	s.gone = s.removeEach(ctx, objects)
	finalizing := filtered(s.gone, func(o *object) bool { return len(o.live.GetFinalizers()) > 0 })
	deadline := time.Now().Add(briefWait)
	_ = each(ctx, finalizing, func(ctx context.Context, o *object) error {
		err := s.awaitGone(ctx, o, time.Until(deadline))
		if errors.Is(err, errTimeout) {
			err = waitingError(heldBy(o))
		}
		if err != nil {
			s.leave(ctx, o, err)
		}
		return nil
	})
	// An object that could not even be read may be one with a finalizer too.
	held := setOf(refsOf(finalizing))
	var blockers []string
	for i, left := range s.leftovers {
		s.leftovers[i].Finalizing = held[left.Object]
		if held[left.Object] || left.Err != nil && !kube.BuiltIn(left.Object.Group) && !errors.Is(left.Err, kube.ErrUnavailable) {
			blockers = append(blockers, left.Object.String())
		}
	}
	if len(blockers) == 0 {
		return ""
	}
	return fmt.Sprintf("it is deleted after %s, which may need it", slices.Min(blockers))
}

// awaitedElsewhere says why the second round must wait for an object of another
// release, if it must: the object is of one of these CRDs, has a finalizer, and is on its way out.
func (s *sweep) awaitedElsewhere(ctx context.Context, crds []kube.Ref) (blocker string) {
	if len(crds) > 0 && len(s.gone) > 0 {
		// The garbage collector has yet to delete what those objects owned.
		pause(ctx, controllerLag)
	}
	for _, crd := range without(crds, nil) {
		objects, err := s.objectsOfCRD(ctx, crd.Name)
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
			return fmt.Sprintf("it is deleted once the objects of %s can be listed: %s", crd, err)
		}
		for i := range objects {
			object := &objects[i]
			leaving := s.Siblings.Leaving != nil && OwnerOf(object) != s.Release && s.Siblings.Leaving(OwnerOf(object))
			orphaned := slices.ContainsFunc(object.OwnerReferences, s.justDeleted)
			if len(object.Finalizers) > 0 && (object.DeletionTimestamp != nil || leaving || orphaned) {
				name := kube.Ref{Kind: crd.Name, Namespace: object.Namespace, Name: object.Name}
				return fmt.Sprintf("it is deleted after %s, which may need it for the finalizer %s", name, strings.Join(object.Finalizers, ", "))
			}
		}
	}
	return ""
}

func (s *sweep) justDeleted(owner metav1.OwnerReference) bool {
	return slices.ContainsFunc(s.gone, func(o *object) bool {
		return o.ref.GroupKind() == kindOf(owner) && o.ref.Name == owner.Name && (o.live == nil || is(o)(owner))
	})
}

// objectsOfCRD lists in the version that is stored, which needs no conversion webhook.
func (s *sweep) objectsOfCRD(ctx context.Context, name string) ([]metav1.PartialObjectMetadata, error) {
	crd, err := s.manager.clients.Dynamic.Resource(kube.CRDs).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	stored, _, _ := unstructured.NestedStringSlice(crd.Object, "status", "storedVersions")
	var resource schema.GroupVersionResource
	for _, served := range manifest.Definitions([]*unstructured.Unstructured{crd}) {
		if slices.Index(stored, served.Version) >= slices.Index(stored, resource.Version) {
			resource = served.GroupVersionResource
		}
	}
	if resource.Empty() {
		return nil, nil
	}
	list, err := s.manager.clients.Metadata.Resource(resource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// removeRemnants deletes again the aggregated roles that their controller has brought back.
func (s *sweep) removeRemnants(ctx context.Context, roles []*object) {
	if len(roles) == 0 {
		return
	}
	pause(ctx, controllerLag)
	s.removeEach(ctx, filtered(roles, func(o *object) bool { return s.read(ctx, o) == nil && o.live != nil && isRemnant(o.live) }))
}

func refsOfLeftovers(leftovers []Leftover) []kube.Ref {
	return mapped(leftovers, func(l Leftover) kube.Ref { return l.Object })
}
