package health

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// outdated says why a status is not yet about the object's spec, or returns "".
func (s status) outdated() string {
	generation := s.object.GetGeneration()
	if generation == 0 {
		return ""
	}
	observed, stated := number(s.fields["observedGeneration"])
	// As text, it may be a hash of the spec that happens to have only digits.
	_, isText := s.fields["observedGeneration"].(string)
	if stated && (observed < generation || observed > generation && !isText) {
		return fmt.Sprintf("its status is of generation %d, and it is at %d", observed, generation)
	}
	if ready, _ := s.find("Ready"); ready.generation > 0 {
		return ""
	}
	// A step that was done once, such as Initialized, keeps its old generation for good.
	for _, list := range s.lists {
		for _, c := range list.stale {
			if len(list.current) == 0 || summaries.has(c.name) {
				return join(list.part, fmt.Sprintf("%s is of generation %d, and the object is at %d", c.name, c.generation, generation))
			}
		}
	}
	return ""
}

// NamesGeneration reports whether an object's status says which generation it
// speaks of. One that does not may be left over from an earlier spec.
func NamesGeneration(object *unstructured.Unstructured) bool {
	s, _ := readStatus(object) // A status that cannot be read names none.
	if observed, stated := number(s.fields["observedGeneration"]); stated && observed <= object.GetGeneration() {
		return true
	}
	return slices.ContainsFunc(s.lists, func(list conditionList) bool {
		return slices.ContainsFunc(list.current, func(c condition) bool { return c.generation > 0 })
	})
}
