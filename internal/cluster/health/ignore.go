package health

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// withoutConditions drops the ignored conditions from a status and its parts. It leaves the original as it is.
func withoutConditions(object *unstructured.Unstructured, ignored []map[string]string) *unstructured.Unstructured {
	if len(ignored) == 0 || object.Object["status"] == nil {
		return object
	}
	trimmed := maps.Clone(object.Object)
	trimmed["status"] = trim(trimmed["status"], ignored)
	return &unstructured.Unstructured{Object: trimmed}
}

func trim(value any, ignored []map[string]string) any {
	switch value := value.(type) {
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = trim(item, ignored)
		}
		return items
	case map[string]any:
		fields := make(map[string]any, len(value))
		for key, item := range value {
			fields[key] = trim(item, ignored)
		}
		if conditions, ok := fields["conditions"].([]any); ok {
			fields["conditions"] = slices.DeleteFunc(conditions, func(condition any) bool {
				return slices.ContainsFunc(ignored, func(pairs map[string]string) bool { return holds(condition, pairs) })
			})
		}
		return fields
	}
	return value
}

// hasCondition reports whether one of status.conditions holds all the pairs.
func hasCondition(object *unstructured.Unstructured, pairs map[string]string) bool {
	conditions, _ := field(object, "status", "conditions").([]any)
	return slices.ContainsFunc(conditions, func(condition any) bool { return holds(condition, pairs) })
}

// holds is false for no pairs, so that an empty entry does not hide every condition.
func holds(condition any, pairs map[string]string) bool {
	fields, _ := condition.(map[string]any)
	for key, want := range pairs {
		if got, ok := fields[key]; !ok || fmt.Sprint(got) != want {
			return false
		}
	}
	return len(pairs) > 0
}
