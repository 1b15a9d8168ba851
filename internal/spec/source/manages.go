package source

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Managing reports whether the source applies objects to the hub.
func (s Spec) Managing() bool { return len(s.Manages) > 0 }

func (s Spec) validateManages(f *faults) {
	if s.Managing() && s.From != nil {
		f.add("manages", "a promotion applies nothing to the hub: set this on a source that fetches")
	}
	for i, workspace := range s.Manages {
		field := fmt.Sprintf("manages[%d]", i)
		if len(validation.IsDNS1123Label(workspace)) > 0 {
			f.add(field, "%q is not a workspace's name: list each one", workspace)
		} else if slices.Contains(s.Manages[:i], workspace) {
			f.add(field, "%s is listed twice", workspace)
		}
	}
}
