// Package fields reads what an object's managed fields say: who wrote it, and
// how the API server tells the items of its lists apart.
package fields

import (
	"bytes"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/slipway-cd/slipway/internal/cluster/kube"
)

func bySlipway(entry metav1.ManagedFieldsEntry) bool {
	return entry.Subresource == "" && entry.Manager == kube.FieldManager
}

func byRelease(entry metav1.ManagedFieldsEntry) bool {
	return bySlipway(entry) || entry.Subresource == "" && (entry.Manager == "fleetagent" || entry.Manager == "helm")
}

// Written reports whether Slipway has written the object.
func Written(object *unstructured.Unstructured) bool {
	return slices.ContainsFunc(object.GetManagedFields(), bySlipway)
}

// Released reports whether Slipway, Fleet or the helm CLI has written the object.
func Released(object *unstructured.Unstructured) bool {
	return slices.ContainsFunc(object.GetManagedFields(), byRelease)
}

// OfReleases returns the fields that Slipway, Fleet or the helm CLI holds.
func OfReleases(object *unstructured.Unstructured) *fieldpath.Set { return union(object, byRelease) }

// OfOthers returns the fields that any other manager holds.
func OfOthers(object *unstructured.Unstructured) *fieldpath.Set {
	return union(object, func(entry metav1.ManagedFieldsEntry) bool { return !byRelease(entry) })
}

// OfAnyone returns the fields that any manager holds.
func OfAnyone(object *unstructured.Unstructured) *fieldpath.Set {
	return union(object, func(metav1.ManagedFieldsEntry) bool { return true })
}

func union(object *unstructured.Unstructured, include func(metav1.ManagedFieldsEntry) bool) *fieldpath.Set {
	all := fieldpath.NewSet()
	for _, entry := range object.GetManagedFields() {
		if !include(entry) || entry.FieldsV1 == nil {
			continue
		}
		set := fieldpath.NewSet()
		// The API server too ignores an entry that it cannot read.
		if err := set.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())); err == nil {
			all = all.Union(set)
		}
	}
	return all
}
