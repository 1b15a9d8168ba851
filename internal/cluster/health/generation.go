package health

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// observedGeneration returns the generation that a status speaks of, under any of its usual names, or nil.
func (s status) observedGeneration() any {
	for _, key := range []string{"observedGeneration", "lastObservedGeneration", "reconciledGeneration", "lastReconciledGeneration"} {
		if value := s.fields[key]; value != nil {
			return value
		}
	}
	return nil
}

// outdated says why a status is not yet about the object's spec, or returns "".
func (s status) outdated() string {
	generation := s.object.GetGeneration()
	if generation == 0 {
		return ""
	}
	observed, stated := number(s.observedGeneration())
	// As text, it may be a hash of the spec that happens to have only digits.
	_, isText := s.observedGeneration().(string)
	if stated && (observed < generation || observed > generation && !isText) {
		return fmt.Sprintf("its status is of generation %d, and it is at %d", observed, generation)
	}
	if ready, _ := s.find("Ready"); ready.generation > 0 {
		return ""
	}
	somePartIsCurrent := slices.ContainsFunc(s.lists[1:], conditionList.namesGeneration)
	for _, list := range s.lists {
		// Nobody clears the entry of a parent that a route has left.
		if list.part != "" && len(list.current) == 0 && somePartIsCurrent {
			continue
		}
		// A step that was done once, such as Initialized, keeps its old generation for good.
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
	if observed, stated := number(s.observedGeneration()); stated && observed <= object.GetGeneration() {
		return true
	}
	return slices.ContainsFunc(s.lists, conditionList.namesGeneration)
}

func (l conditionList) namesGeneration() bool {
	return slices.ContainsFunc(l.current, func(c condition) bool { return c.generation > 0 })
}
