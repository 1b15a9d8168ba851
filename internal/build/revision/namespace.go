package revision

import (
	"maps"
	"slices"

	"github.com/slipway-cd/slipway/internal/build/values"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/bundle"
)

// These start the field of one label or annotation.
const (
	labelField      = "namespaceLabels."
	annotationField = "namespaceAnnotations."
)

// namespaceTemplates returns the namespace's labels and annotations that hold a template, by field.
func namespaceTemplates(o *bundle.Options) map[string]string {
	texts := map[string]string{}
	for prefix, entries := range map[string]map[string]string{labelField: o.NamespaceLabels, annotationField: o.NamespaceAnnotations} {
		for key, text := range entries {
			if values.HoldsTemplate(text) {
				texts[prefix+key] = text
			}
		}
	}
	return texts
}

// fillNamespace puts in what the templates printed for one cluster.
func fillNamespace(ns assignment.Namespace, printed map[string]string) (assignment.Namespace, error) {
	fill := func(prefix string, entries map[string]string) map[string]string {
		filled := maps.Clone(entries)
		for key := range entries {
			if text, ok := printed[prefix+key]; ok {
				filled[key] = text
			}
		}
		return filled
	}
	ns.Labels, ns.Annotations = fill(labelField, ns.Labels), fill(annotationField, ns.Annotations)
	for _, key := range slices.Sorted(maps.Keys(ns.Labels)) {
		if err := checkLabelValue(labelField+key, ns.Labels[key]); err != nil {
			return ns, err
		}
	}
	return ns, nil
}
