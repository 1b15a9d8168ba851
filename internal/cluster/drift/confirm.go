package drift

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	autoscaling "k8s.io/client-go/kubernetes/typed/autoscaling/v2"

	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// Rehearse returns what a repair that writes desired would make of live, and changes nothing.
type Rehearse func(ctx context.Context, desired, live *unstructured.Unstructured) (*unstructured.Unstructured, error)

// Confirm returns those of Compare's changes that are real. Rehearse writes the
// correction as a dry run: a field that would come out as it is now was only
// normalised, defaulted or rewritten on admission. It fails if
// live is out of date.
func Confirm(ctx context.Context, rehearse Rehearse, desired, live *unstructured.Unstructured, patches []assignment.ComparePatch) ([]Change, error) {
	changes := Compare(desired, live, patches)
	if len(changes) == 0 {
		return nil, nil
	}
	correction := Correction(desired, live, patches)
	corrected, err := rehearse(ctx, correction, live)
	switch {
	case apierrors.IsInvalid(err), apierrors.IsForbidden(err), apierrors.IsBadRequest(err):
		return changes, nil // They cannot be put back, and are no less real for that.
	case err != nil:
		return nil, fmt.Errorf("try the correction: %w", err)
	}
	remaining := Compare(desired, corrected, patches)
	return slices.DeleteFunc(changes, func(c Change) bool { return slices.Contains(remaining, c) }), nil
}

// ReplicasField is the Change.Field that an autoscaler may govern.
const ReplicasField = "spec.replicas"

// HideReplicas is the patch for an object that is Autoscaled.
var HideReplicas = assignment.ComparePatch{JSONPointers: []string{"/spec/replicas"}}

// Autoscaled reports whether the object has Autoscalers.
func Autoscaled(ctx context.Context, api autoscaling.HorizontalPodAutoscalersGetter, object kube.Ref) (bool, error) {
	scalers, err := Autoscalers(ctx, api, object)
	return len(scalers) > 0, err
}

// Autoscalers returns the HorizontalPodAutoscalers, of any release or none, that target the object.
func Autoscalers(ctx context.Context, api autoscaling.HorizontalPodAutoscalersGetter, object kube.Ref) ([]kube.Ref, error) {
	list, err := api.HorizontalPodAutoscalers(object.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list autoscalers: %w", err)
	}
	var scalers []kube.Ref
	for i := range list.Items {
		scaler := &list.Items[i]
		if target := scaler.Spec.ScaleTargetRef; target.Kind == object.Kind && target.Name == object.Name && scaler.DeletionTimestamp == nil {
			scalers = append(scalers, kube.Ref{Group: "autoscaling", Kind: "HorizontalPodAutoscaler", Namespace: scaler.Namespace, Name: scaler.Name})
		}
	}
	return scalers, nil
}
