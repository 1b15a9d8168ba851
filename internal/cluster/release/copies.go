package release

import (
	"cmp"
	"context"
	"encoding/base64"
	"slices"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// holderPrefix and a release's name label a copy that the release uses. The
// releases of a namespace share a copy, and the last to let go deletes it.
const holderPrefix = "copy.slipway.dev/"

var (
	secrets    = kube.Resource{GroupVersionResource: corev1.SchemeGroupVersion.WithResource("secrets"), Namespaced: true}
	configMaps = kube.Resource{GroupVersionResource: corev1.SchemeGroupVersion.WithResource("configmaps"), Namespaced: true}
)

// holders returns the names of the releases that use a copy.
func holders(live *unstructured.Unstructured) []string {
	var names []string
	for key := range live.GetLabels() {
		if name, ok := strings.CutPrefix(key, holderPrefix); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (c *call) copies() []*object {
	return mapped(c.Spec.Copies, func(original assignment.Copy) *object {
		o := &object{resource: configMaps, desired: &unstructured.Unstructured{}}
		o.desired.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(string(original.Kind)))
		o.desired.SetNamespace(c.Release.Namespace)
		o.desired.SetName(original.Name)
		o.ref = kube.RefOf(o.desired)
		if original.Kind == assignment.Secret {
			o.resource, o.desired.Object["type"] = secrets, cmp.Or(original.Type, string(corev1.SecretTypeOpaque))
		}
		for key, data := range original.Data {
			field, value := "data", base64.StdEncoding.EncodeToString(data)
			if original.Kind == assignment.ConfigMap && utf8.Valid(data) {
				value = string(data)
			} else if original.Kind == assignment.ConfigMap {
				field = "binaryData"
			}
			_ = unstructured.SetNestedField(o.desired.Object, value, field, key)
		}
		return o
	})
}

// checkCopy refuses to overwrite an object that is no copy.
func (c *call) checkCopy(o *object) error {
	if o.live == nil || c.owns(o) || len(holders(o.live)) > 0 || o.live.GetLabels()[fleetCopyLabel] != "" || c.Spec.Helm.TakeOwnership {
		return nil
	}
	return permanent(wire.ReasonNotOwned, "%s is listed in downstreamResources, but someone else made one of that name: "+
		"delete it, or set helm.takeOwnership to overwrite it", o.ref)
}

// heldCopy returns the copy as it should be, with the labels and annotations that others gave it.
func (c *call) heldCopy(o *object) *unstructured.Unstructured {
	held := o.desired.DeepCopy()
	if o.live != nil {
		held.Object["metadata"] = o.live.DeepCopy().Object["metadata"]
	}
	held.SetLabels(merged(held.GetLabels(), map[string]string{holderPrefix + c.Release.Name: "true"}))
	unstructured.RemoveNestedField(held.Object, "metadata", "labels", fleetCopyLabel)
	unstructured.RemoveNestedField(held.Object, "metadata", "annotations", nameAnnotation)
	unstructured.RemoveNestedField(held.Object, "metadata", "annotations", namespaceAnnotation)
	return held
}

func (c *call) writeCopy(ctx context.Context, o *object) error {
	err := c.untilCurrent(ctx, o, func() error {
		err := c.checkCopy(o)
		if err == nil && o.live == nil {
			_, err = c.create(ctx, o, c.heldCopy(o))
		} else if err == nil {
			_, err = c.api(o).Update(ctx, c.heldCopy(o), metav1.UpdateOptions{FieldManager: kube.FieldManager})
		}
		return err
	})
	if err != nil {
		return explain(o, err)
	}
	return nil
}
