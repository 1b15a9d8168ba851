package drift

import (
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// Correction returns what to apply to undo drift: the manifest, but with each
// hidden field as it is live, so that a repair takes nothing from whoever sets those.
func Correction(desired, live *unstructured.Unstructured, patches []assignment.ComparePatch) *unstructured.Unstructured {
	correction := desired.DeepCopy()
	if live == nil {
		return correction
	}
	c := comparison{hidden: HiddenIn(desired, patches)}
	c.maps(place{}, declared(desired), live.Object)
	// Backwards, so that taking an item out of a list moves none that is still to come.
	for _, field := range slices.Backward(c.skipped) {
		set(correction.Object, field.path, field.value)
	}
	return correction
}

// set returns parent with the value at path replaced, or removed if it is nil.
func set(parent any, path []string, value any) any {
	if len(path) == 0 {
		return value
	}
	switch parent := parent.(type) {
	case map[string]any:
		if parent[path[0]] = set(parent[path[0]], path[1:], value); parent[path[0]] == nil {
			delete(parent, path[0])
		}
	case []any:
		i, _ := strconv.Atoi(path[0])
		if parent[i] = set(parent[i], path[1:], value); parent[i] == nil {
			return slices.Delete(parent, i, i+1)
		}
	}
	return parent
}
