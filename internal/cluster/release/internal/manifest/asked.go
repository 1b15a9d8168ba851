package manifest

import (
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Lookup is what one request of the lookup function would read.
type Lookup struct {
	// Resource is zero for a path that is no API's.
	Resource schema.GroupResource
	// Namespace is empty for all namespaces, and for a kind outside them. A Namespace counts as within itself.
	Namespace string
}

// lookupAt reads a request's path, from the API server's root. It is false for one that only lists an API's kinds.
func lookupAt(requested string) (asked Lookup, readsObjects bool) {
	steps := strings.Split(strings.TrimPrefix(requested, "/"), "/")
	switch {
	case requested != path.Clean(requested):
		return Lookup{}, true
	case len(steps) >= 2 && steps[0] == "api":
		steps = steps[2:]
	case len(steps) >= 3 && steps[0] == "apis":
		asked.Resource.Group, steps = steps[1], steps[3:]
	default:
		return Lookup{}, true
	}
	if len(steps) == 0 {
		return Lookup{}, false
	}
	asked.Resource.Resource = steps[0]
	isNamespace := len(steps) == 2 && asked.Resource.Group == ""
	if steps[0] == "namespaces" && (isNamespace || len(steps) > 2) {
		asked.Namespace = steps[1]
	}
	if asked.Namespace != "" && !isNamespace {
		asked.Resource.Resource = steps[2]
	}
	return asked, true
}
