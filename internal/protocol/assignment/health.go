package assignment

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// HealthRule judges one kind by CEL expressions, in place of the built-in verdict. Its fields are Flux's.
type HealthRule struct {
	// APIVersion names the kind's group, as in example.com/v1. The rule covers every version.
	APIVersion string `json:"apiVersion,omitempty"`
	// Kind is the kind that the rule judges.
	Kind string `json:"kind,omitempty"`
	// InProgress is tried first. While it is true, the object is waited for.
	InProgress string `json:"inProgress,omitempty"`
	// Failed is tried second. If it is true, the wait ends in failure.
	Failed string `json:"failed,omitempty"`
	// Current is tried last. If it is true, the object is healthy.
	Current string `json:"current,omitempty"`
}

var apiVersion = regexp.MustCompile(`^v[0-9]+((alpha|beta)[0-9]+)?$`)

// GroupKind returns the kind that the rule judges. A group may stand without its version.
func (r HealthRule) GroupKind() schema.GroupKind {
	if apiVersion.MatchString(r.APIVersion) {
		return schema.GroupKind{Kind: r.Kind}
	}
	group, _, _ := strings.Cut(r.APIVersion, "/")
	return schema.GroupKind{Group: group, Kind: r.Kind}
}

// MergeHealthRules returns the rules of over, and those of base for other kinds.
func MergeHealthRules(base, over []HealthRule) []HealthRule {
	kept := slices.DeleteFunc(slices.Clone(base), func(old HealthRule) bool {
		return slices.ContainsFunc(over, func(r HealthRule) bool { return r.GroupKind() == old.GroupKind() })
	})
	return slices.Concat(kept, over)
}
