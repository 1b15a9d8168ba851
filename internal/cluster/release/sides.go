package release

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/cluster/drift"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/crd"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/merge"
)

// sidesOf says what to merge into a live object: its manifest, less what is left to controllers.
func (c *call) sidesOf(ctx context.Context, o *object) (merge.Sides, error) {
	hidden := drift.HiddenIn(o.desired, c.Spec.Drift.ComparePatches)
	sides := merge.Sides{
		Live: o.live, Desired: o.desired, Former: o.former, Incomplete: o.unknownPast,
		Shared: func(at merge.Place) bool { return hidden.Has(at.Desired) || hidden.Has(at.Live) },
	}
	switch {
	case isCRD(o):
		return c.withoutGoingBack(o, sides), nil
	case aggregates(o.desired) && aggregates(o.live):
		sides.Desired = withLiveField(sides, "rules")
		return sides, nil
	}
	scaled, err := c.autoscaled(ctx, o)
	if scaled {
		sides.Desired = withLiveField(sides, "spec", "replicas")
	}
	return sides, err
}

// withLiveField returns the manifest with one field as it is live.
func withLiveField(sides merge.Sides, path ...string) *unstructured.Unstructured {
	desired := sides.Desired.DeepCopy()
	value, _, _ := unstructured.NestedFieldNoCopy(sides.Live.Object, path...)
	// A manifest of another shape is the API server's to refuse.
	_ = unstructured.SetNestedField(desired.Object, value, path...)
	return desired
}

// aggregates reports whether an object is a ClusterRole whose rules a controller collects.
func aggregates(object *unstructured.Unstructured) bool {
	return object.GetKind() == "ClusterRole" && object.Object["aggregationRule"] != nil
}

// withoutGoingBack leaves a CRD as it is if the manifest's is older, but for the marks of ownership.
func (c *call) withoutGoingBack(o *object, sides merge.Sides) merge.Sides {
	next, older := crd.Advance(o.live, o.desired)
	if next == nil {
		c.warn("%s stays as it is, because this release's copy is older: it %s. To take it back, apply that copy by hand", o.ref, older)
		marks := nameOnly(o.desired)
		if OwnerOf(o.desired) == c.Release {
			c.mark(marks)
		}
		return merge.Sides{Live: o.live, Desired: marks, Shared: sides.Shared}
	}
	// Fleet puts this policy on its CRDs, and no chart says so.
	if keptByPolicy(o.live) && !c.Spec.Keep.DeleteCRDs {
		next = next.DeepCopy()
		next.SetAnnotations(merged(next.GetAnnotations(), map[string]string{policyAnnotation: "keep"}))
	}
	sides.Desired = next
	return sides
}

// autoscaled reports whether the write would change replicas that are an autoscaler's to decide.
func (c *call) autoscaled(ctx context.Context, o *object) (bool, error) {
	live, scalable := replicasOf(o.live)
	desired, declared := replicasOf(o.desired)
	changed := slices.ContainsFunc(o.former, func(former *unstructured.Unstructured) bool {
		before, wasDeclared := replicasOf(former)
		return before != desired || wasDeclared != declared
	})
	switch {
	case !scalable, declared && desired == live:
		return false, nil
	case !declared && !changed && !o.unknownPast && !c.Spec.Helm.Force:
		return false, nil
	case declared && changed && (desired == 0 || live == 0):
		// An autoscaler leaves a workload at zero alone, so this is how Git stops and starts one.
		return false, nil
	case c.scaled[targetOf(o.ref)]:
		return true, nil
	}
	scalers, err := drift.Autoscalers(ctx, c.manager.clients.Typed.AutoscalingV2(), o.ref)
	if err := unlessForbidden(err); err != nil {
		return false, err
	}
	if slices.ContainsFunc(scalers, func(scaler kube.Ref) bool { return !c.dropping[scaler] }) {
		return true, nil
	}
	return !declared && c.Siblings.Scales != nil && c.Siblings.Scales(ctx, targetOf(o.ref)), nil
}

func replicasOf(object *unstructured.Unstructured) (count int64, set bool) {
	count, set, _ = unstructured.NestedInt64(object.Object, "spec", "replicas")
	return count, set
}

// ScaledBy returns the targets of the autoscalers among objects, KEDA's included. Their Group is left empty.
func ScaledBy(objects []*unstructured.Unstructured) map[kube.Ref]bool {
	targets := map[kube.Ref]bool{}
	for _, o := range objects {
		if o.GetKind() != "HorizontalPodAutoscaler" && o.GetKind() != "ScaledObject" {
			continue
		}
		target := map[string]string{"kind": "Deployment"}
		given, _, _ := unstructured.NestedStringMap(o.Object, "spec", "scaleTargetRef")
		maps.Copy(target, given)
		targets[kube.Ref{Kind: target["kind"], Namespace: o.GetNamespace(), Name: target["name"]}] = true
	}
	return targets
}

// targetOf names an object as ScaledBy does.
func targetOf(ref kube.Ref) kube.Ref {
	ref.Group = ""
	return ref
}
