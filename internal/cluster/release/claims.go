package release

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/manifest"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// This file keeps a delete from reaching a claim, or a claim's volume, by way of
// another object. It looks and writes as the agent, for a bundle's account need not know of claims.

// keepClaims is the finalizer that holds an object while its claims are taken from it.
const keepClaims = "slipway.dev/keep-claims"

var (
	claims          = kube.Resource{GroupVersionResource: corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims"), Namespaced: true}
	statefulSetKind = schema.GroupKind{Group: appsv1.GroupName, Kind: "StatefulSet"}
)

// ownedClaim is a claim, with all whose delete would reach it.
type ownedClaim struct {
	// lines has one entry for each owner of the claim, or of its namespace.
	lines []line
}

// line is one way for a delete to reach a claim.
type line struct {
	// start is the claim, or its Namespace.
	start kube.Ref
	// owners has an owner of start, then that one's owners, and so on.
	owners []metav1.OwnerReference
}

// linesThrough returns the lines that have an owner that matches.
func (c ownedClaim) linesThrough(match func(metav1.OwnerReference) bool) []line {
	return filtered(c.lines, func(l line) bool { return slices.ContainsFunc(l.owners, match) })
}

func is(o *object) func(metav1.OwnerReference) bool {
	uid := o.live.GetUID()
	return func(owner metav1.OwnerReference) bool { return owner.UID == uid }
}

func kindOf(owner metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
}

// mayTakeClaims reports whether the source allows these deletes to reach claims.
func (g *guard) mayTakeClaims() bool { return g.Spec.Keep.DeleteClaims && g.why != replacing }

// claimsIn returns the claims of a namespace, or of all if it is empty.
func (g *guard) claimsIn(ctx context.Context, namespace string) ([]ownedClaim, error) {
	return g.claims.get(namespace, func() ([]ownedClaim, error) { return g.listClaims(ctx, namespace) })
}

func (g *guard) listClaims(ctx context.Context, namespace string) ([]ownedClaim, error) {
	list, err := g.manager.clients.Metadata.Resource(claims.GroupVersionResource).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("look for claims: %w", err)
	}
	// Only what is cluster-scoped can own a Namespace.
	namespaceOwners := map[string][]metav1.OwnerReference{}
	if namespace == "" && len(list.Items) > 0 {
		all, err := g.manager.clients.Metadata.Resource(namespaces.GroupVersionResource).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, fmt.Errorf("look for the claims' namespaces: %w", err)
		}
		for i := range all.Items {
			namespaceOwners[all.Items[i].Name] = all.Items[i].OwnerReferences
		}
	}

	var found []ownedClaim
	known := map[types.UID][]metav1.OwnerReference{}
	for i := range list.Items {
		item := &list.Items[i]
		if item.DeletionTimestamp != nil {
			continue
		}
		var claim ownedClaim
		for start, owners := range map[kube.Ref][]metav1.OwnerReference{
			// A pod's own claim is scratch space, which is meant to go with it.
			{Kind: manifest.Claim.Kind, Namespace: item.Namespace, Name: item.Name}: filtered(item.OwnerReferences, isNoPod),
			{Kind: manifest.Namespace.Kind, Name: item.Namespace}:                   namespaceOwners[item.Namespace],
		} {
			for _, owner := range owners {
				above, err := g.ownersFrom(ctx, item.Namespace, owner, known)
				if err != nil {
					return nil, fmt.Errorf("find the owners of %s: %w", start, err)
				}
				claim.lines = append(claim.lines, line{start: start, owners: above})
			}
		}
		found = append(found, claim)
	}
	return found, nil
}

// ClaimOwners counts those of a release's custom resources that own a claim, as a database's does. If it has none, nothing is asked.
func (m *Manager) ClaimOwners(ctx context.Context, release assignment.Release, objects []kube.Ref) (count int, err error) {
	custom := filtered(objects, func(ref kube.Ref) bool {
		return ref.Namespace != "" && strings.Contains(ref.Group, ".") && !strings.HasSuffix(ref.Group, ".k8s.io")
	})
	if len(custom) == 0 {
		return 0, nil
	}
	err = m.do(ctx, Input{Release: release}, func(ctx context.Context, c *call) error {
		g := c.newGuard(uninstalling)
		for _, ref := range custom {
			found, err := g.claimsIn(ctx, ref.Namespace)
			if err != nil {
				return unlessForbidden(err)
			}
			isRef := func(owner metav1.OwnerReference) bool {
				return kindOf(owner) == ref.GroupKind() && owner.Name == ref.Name
			}
			if slices.ContainsFunc(found, func(claim ownedClaim) bool { return len(claim.linesThrough(isRef)) > 0 }) {
				count++
			}
		}
		return nil
	})
	return count, err
}

func isNoPod(owner metav1.OwnerReference) bool { return kindOf(owner) != manifest.Pod }

// ownersFrom returns an owner, and then all that own it. Known has those that were found before.
func (g *guard) ownersFrom(ctx context.Context, namespace string, owner metav1.OwnerReference, known map[types.UID][]metav1.OwnerReference) ([]metav1.OwnerReference, error) {
	if owners, ok := known[owner.UID]; ok {
		return owners, nil
	}
	owners := []metav1.OwnerReference{owner}
	known[owner.UID] = owners // This ends a cycle of owners.
	resource, err := g.resource(ctx, kindOf(owner).WithVersion(""))
	if meta.IsNoMatchError(err) {
		return owners, nil
	}
	if err != nil {
		return nil, err
	}
	if !resource.Namespaced {
		namespace = ""
	}
	live, err := g.manager.clients.Metadata.Resource(resource.GroupVersionResource).Namespace(namespace).Get(ctx, owner.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return owners, nil
	}
	if err != nil {
		return nil, err
	}
	for _, next := range live.OwnerReferences {
		rest, err := g.ownersFrom(ctx, namespace, next, known)
		if err != nil {
			return nil, err
		}
		owners = append(owners, rest...)
	}
	known[owner.UID] = owners
	return owners, nil
}

// spareClaimsIn spares a Namespace that has a claim, and a CRD whose objects own one.
func (g *guard) spareClaimsIn(ctx context.Context, o *object) (verdict, error) {
	if g.mayTakeClaims() {
		return deleted, nil
	}
	namespace, reached := reachOf(o)
	// Earlier deletes have changed the claims since the guard last listed them.
	found, err := g.listClaims(ctx, namespace)
	if err := unlessForbidden(err); err != nil {
		return deferred, err
	}
	if slices.ContainsFunc(found, reached) {
		return spared, nil
	}
	return deleted, nil
}

// reachOf says where the claims are that an object's delete may reach, and which of those it does.
func reachOf(o *object) (namespace string, reached func(ownedClaim) bool) {
	if o.ref.GroupKind() == manifest.Namespace {
		return o.ref.Name, func(ownedClaim) bool { return true }
	}
	goes := is(o)
	if isCRD(o) {
		group, _, _ := unstructured.NestedString(o.live.Object, "spec", "group")
		kind, _, _ := unstructured.NestedString(o.live.Object, "spec", "names", "kind")
		goes = func(owner metav1.OwnerReference) bool {
			return kindOf(owner) == schema.GroupKind{Group: group, Kind: kind}
		}
	}
	return o.ref.Namespace, func(claim ownedClaim) bool { return len(claim.linesThrough(goes)) > 0 }
}

// decideVolume lets a volume go only after its claim.
func (g *guard) decideVolume(ctx context.Context, o *object) (verdict, error) {
	namespace, _, _ := unstructured.NestedString(o.live.Object, "spec", "claimRef", "namespace")
	name, _, _ := unstructured.NestedString(o.live.Object, "spec", "claimRef", "name")
	list, err := g.manager.clients.Dynamic.Resource(claims.GroupVersionResource).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if apierrors.IsForbidden(err) {
		return spared, nil
	}
	if err != nil {
		return deferred, fmt.Errorf("look for the volume's claim: %w", err)
	}
	for i := range list.Items {
		claim := &list.Items[i]
		volume, _, _ := unstructured.NestedString(claim.Object, "spec", "volumeName")
		if claim.GetDeletionTimestamp() != nil || volume != o.ref.Name && (volume != "" || claim.GetName() != name) {
			continue
		}
		if ref := kube.RefOf(claim); g.going[ref] && judge(g.Input, claim, g.why) == deleted {
			return deferred, waitingError(fmt.Sprintf("it is deleted after %s", ref))
		}
		return spared, nil
	}
	return deleted, nil
}

// holdForClaims puts the keepClaims finalizer on an object that is about to be
// deleted, if that would reach a claim. Taking the claims from it beforehand
// would not do: its controller gives them back for as long as the object is not being deleted.
func (g *guard) holdForClaims(ctx context.Context, o *object) error {
	if g.mayTakeClaims() || protected(o.ref) || heldForClaims(o) {
		return nil
	}
	found, err := g.claimsIn(ctx, o.ref.Namespace)
	if apierrors.IsForbidden(err) && deletesClaims(o.live) {
		return permanent(wire.ReasonForbidden, "it would take its claims with it: let the agent list and patch claims, or set deleteClaims on the source")
	}
	if err != nil {
		return unlessForbidden(err)
	}
	// A StatefulSet may come to own its claims between this look and the delete.
	owns := slices.ContainsFunc(found, func(claim ownedClaim) bool { return len(claim.linesThrough(is(o))) > 0 })
	if !owns && !deletesClaims(o.live) {
		return nil
	}
	return g.setFinalizers(ctx, o, append(o.live.GetFinalizers(), keepClaims))
}

func heldForClaims(o *object) bool {
	return o.live != nil && slices.Contains(o.live.GetFinalizers(), keepClaims)
}

func deletesClaims(statefulSet *unstructured.Unstructured) bool {
	policy, _, _ := unstructured.NestedString(statefulSet.Object, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
	return policy == string(appsv1.DeletePersistentVolumeClaimRetentionPolicyType)
}

// finishDelete lets go of an object that holdForClaims held, once no claim depends on it.
func (g *guard) finishDelete(ctx context.Context, o *object) error {
	if !heldForClaims(o) {
		return nil
	}
	if err := g.read(ctx, o); err != nil || o.live == nil {
		return err
	}
	if terminating(o) {
		// A controller that has yet to hear of the delete may give a claim back.
		err := poll(ctx, g.Spec.Helm.Timeout(), func(ctx context.Context) (bool, error) {
			taken, err := g.takeClaims(ctx, o)
			return taken == 0, err
		})
		if err != nil {
			return fmt.Errorf("keep the claims of %s: %w", o.ref, err)
		}
	}
	return g.untilCurrent(ctx, o, func() error {
		if o.live == nil {
			return nil
		}
		return g.setFinalizers(ctx, o, filtered(o.live.GetFinalizers(), func(name string) bool { return name != keepClaims }))
	})
}

func (g *guard) setFinalizers(ctx context.Context, o *object, finalizers []string) error {
	return edit(ctx, g.agentAPI(o), o, func(live *unstructured.Unstructured) { live.SetFinalizers(finalizers) })
}

// takeClaims cuts each line of owners that leads from an object to a claim, and counts them.
func (g *guard) takeClaims(ctx context.Context, o *object) (taken int, err error) {
	found, err := g.listClaims(ctx, o.ref.Namespace)
	if err != nil {
		return 0, err
	}
	for _, claim := range found {
		for _, l := range claim.linesThrough(is(o)) {
			taken++
			if err := g.disown(ctx, l.start, l.owners[0], is(o)(l.owners[0])); err != nil && !apierrors.IsNotFound(err) {
				return taken, err
			}
		}
	}
	return taken, nil
}

// disown takes one owner off a claim or its Namespace. A StatefulSet that is not itself being deleted yet is first told to retain its claims.
func (g *guard) disown(ctx context.Context, owned kube.Ref, owner metav1.OwnerReference, ownerIsGoing bool) error {
	options := metav1.PatchOptions{FieldManager: kube.FieldManager}
	if kindOf(owner) == statefulSetKind && !ownerIsGoing {
		retain := []byte(`{"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain"}}}`)
		_, err := g.manager.clients.Typed.AppsV1().StatefulSets(owned.Namespace).Patch(ctx, owner.Name, types.MergePatchType, retain, options)
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	without := fmt.Appendf(nil, `{"metadata": {"ownerReferences": [{"$patch": "delete", "uid": %q}]}}`, owner.UID)
	resource := claims
	if owned.GroupKind() == manifest.Namespace {
		resource = namespaces
	}
	_, err := g.agentAPI(&object{ref: owned, resource: resource}).Patch(ctx, owned.Name, types.StrategicMergePatchType, without, options)
	return err
}
