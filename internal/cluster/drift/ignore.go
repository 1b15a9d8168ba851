package drift

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// anyStep, in a hidden path, matches every key and index.
const anyStep = "*"

// filledIn lists fields that charts give a placeholder, and a controller the real value.
var filledIn = map[schema.GroupKind][]string{
	{Group: "admissionregistration.k8s.io", Kind: "MutatingWebhookConfiguration"}:   {"webhooks", anyStep, "clientConfig", "caBundle"},
	{Group: "admissionregistration.k8s.io", Kind: "ValidatingWebhookConfiguration"}: {"webhooks", anyStep, "clientConfig", "caBundle"},
	{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}:               {"spec", "conversion", "webhook", "clientConfig", "caBundle"},
	{Group: "apiregistration.k8s.io", Kind: "APIService"}:                           {"spec", "caBundle"},
}

// MayBeMissing reports whether an object's absence is not drift: it is a Job
// that expires, or an "ignore" operation names it.
func MayBeMissing(desired *unstructured.Unstructured, patches []assignment.ComparePatch) bool {
	if desired.GroupVersionKind().GroupKind() == (schema.GroupKind{Group: "batch", Kind: "Job"}) {
		if ttl, _, _ := unstructured.NestedFieldNoCopy(desired.Object, "spec", "ttlSecondsAfterFinished"); ttl != nil {
			return true
		}
	}
	return slices.ContainsFunc(patches, func(patch assignment.ComparePatch) bool {
		ignores := slices.ContainsFunc(patch.Operations, func(op assignment.Operation) bool { return op.Op == "ignore" })
		if !ignores {
			return false
		}
		// The name may also be a pattern. A bad pattern can still match exactly.
		if matched, _ := regexp.MatchString(patch.Name, desired.GetName()); matched {
			patch.Name = ""
		}
		return selects(patch, desired)
	})
}

// Hidden has the paths of the fields that are left to others, and are not compared.
type Hidden [][]string

// Has reports whether a path is one of them.
func (h Hidden) Has(path []string) bool {
	return slices.ContainsFunc(h, func(hidden []string) bool { return slices.EqualFunc(hidden, path, sameStep) })
}

// HiddenIn returns the hidden fields of an object. A JSON Patch operation
// makes both sides agree at its path, so it hides that path, whatever it does there.
func HiddenIn(desired *unstructured.Unstructured, patches []assignment.ComparePatch) Hidden {
	var hidden Hidden
	if steps, ok := filledIn[desired.GroupVersionKind().GroupKind()]; ok {
		hidden = append(hidden, steps)
	}
	if desired.GetKind() == "ClusterRole" && desired.Object["aggregationRule"] != nil {
		hidden = append(hidden, []string{"rules"})
	}
	for _, patch := range patches {
		if !selects(patch, desired) {
			continue
		}
		for _, pointer := range patch.JSONPointers {
			hidden = append(hidden, parsePointer(pointer))
		}
		for _, op := range patch.Operations {
			if op.Op != "ignore" && op.Op != "test" {
				hidden = append(hidden, parsePointer(op.Path))
			}
		}
	}
	return hidden
}

// selects matches group and kind as globs. A field that is left out matches all.
func selects(patch assignment.ComparePatch, object *unstructured.Unstructured) bool {
	group, _, hasGroup := strings.Cut(patch.APIVersion, "/")
	if !hasGroup && group != "*" {
		group = ""
	}
	return (patch.APIVersion == "" || glob(group, object.GroupVersionKind().Group)) &&
		(patch.Kind == "" || glob(patch.Kind, object.GetKind())) &&
		(patch.Namespace == "" || patch.Namespace == object.GetNamespace()) &&
		(patch.Name == "" || patch.Name == object.GetName())
}

func glob(pattern, name string) bool {
	matched, _ := path.Match(pattern, name)
	return matched
}

func sameStep(hidden, step string) bool { return hidden == anyStep || hidden == step }

var unescape = strings.NewReplacer("~1", "/", "~0", "~")

func parsePointer(pointer string) []string {
	steps := strings.Split(strings.TrimPrefix(pointer, "/"), "/")
	for i, step := range steps {
		steps[i] = unescape.Replace(step)
	}
	return steps
}
