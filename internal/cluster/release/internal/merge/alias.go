package merge

import (
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// podSpecs are where built-in kinds hold a pod's spec.
var podSpecs = [][]string{{"spec", "template", "spec"}, {"spec", "jobTemplate", "spec", "template", "spec"}}

// dropAccountAlias lets a change to a pod's service account through. The API
// server stores the account under two names, and fills either in from the other.
func dropAccountAlias(merged map[string]any, s Sides) {
	if strings.Contains(s.Live.GroupVersionKind().Group, ".") {
		return
	}
	const name, alias = "serviceAccountName", "serviceAccount"
	for _, path := range podSpecs {
		next, live, desired := mapAt(merged, path), mapAt(s.Live.Object, path), mapAt(s.Desired.Object, path)
		if reflect.DeepEqual(next[name], live[name]) && reflect.DeepEqual(next[alias], live[alias]) {
			continue
		}
		for _, key := range []string{name, alias} {
			if desired[key] == nil {
				delete(next, key)
			}
		}
	}
}

func mapAt(object map[string]any, path []string) map[string]any {
	found, _, _ := unstructured.NestedFieldNoCopy(object, path...)
	entries, _ := found.(map[string]any)
	return entries
}
