// Package objectdiff shows how an object changes, without showing secrets.
package objectdiff

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/base/yamlfile"
)

const (
	masked       = "***"
	maskedBefore = "*** (before)"
	maskedAfter  = "*** (after)"
)

// Secrets says what a diff must not show.
type Secrets struct {
	// Known is true of a string or number that holds a secret.
	Known func(string) bool
	// Doubtful has lines, without the white space around them, that may be secrets. What replaces one is shown.
	Doubtful map[string]bool
	// Places, named as the function does, hold secrets whatever their values are.
	Places map[string]bool
}

// Unified returns a unified diff of two states of an object, or "" if they are
// alike. Either may be nil, and both are written to. Status and the metadata that
// the server sets are left out. A Secret's data, and what secret names, is masked,
// yet shows as changed if it did.
func Unified(name string, before, after *unstructured.Unstructured, secret Secrets) (string, error) {
	a, b := essence(before), essence(after)
	if reflect.DeepEqual(a, b) {
		return "", nil
	}
	secret.maskObjects(a, b, isSecret(before) || isSecret(after))

	from, errFrom := encode(a)
	to, errTo := encode(b)
	if err := errors.Join(errFrom, errTo); err != nil {
		return "", fmt.Errorf("encode %s: %w", name, err)
	}
	// This diff takes n log n steps. The usual ones take minutes over a large table, and cannot be stopped.
	_, unified, _ := strings.Cut(string(diff.Diff(name+" (live)", from, name+" (planned)", to)), "\n")
	return unified, nil
}

// Masked returns an object's fields as Unified would show them. The object is written to.
func Masked(object *unstructured.Unstructured, secret Secrets) map[string]any {
	fields := essence(object)
	secret.maskObjects(fields, nil, isSecret(object))
	return fields
}

func (s Secrets) maskObjects(a, b map[string]any, allData bool) {
	if allData {
		mask(a["data"], b["data"], Secrets{Known: func(string) bool { return true }})
	}
	maskPlaces(a, b, s.Places)
	mask(a, b, s)
}

func isSecret(object *unstructured.Unstructured) bool {
	return object != nil && object.GetKind() == "Secret" && object.GetAPIVersion() == "v1"
}

func essence(object *unstructured.Unstructured) map[string]any {
	if object == nil {
		return nil
	}
	delete(object.Object, "status")
	metadata, _ := object.Object["metadata"].(map[string]any)
	for _, field := range []string{"creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"} {
		delete(metadata, field)
	}
	// It repeats the whole object, a Secret's data included.
	unstructured.RemoveNestedField(metadata, "annotations", "kubectl.kubernetes.io/last-applied-configuration")
	for _, field := range []string{"labels", "annotations"} {
		if entries, _ := metadata[field].(map[string]any); len(entries) == 0 {
			delete(metadata, field)
		}
	}
	return object.Object
}

// mask hides the secret values of two trees, and returns them. It also hides
// what stands in the same place in the other tree, for a secret's old value is
// one too, though nobody knows it any more.
func mask(a, b any, secret Secrets) (maskedA, maskedB any) {
	mapA, _ := a.(map[string]any)
	mapB, _ := b.(map[string]any)
	for key, value := range mapA {
		other, shared := mapB[key]
		if mapA[key], other = mask(value, other, secret); shared {
			mapB[key] = other
		}
	}
	for key, value := range mapB {
		if _, shared := mapA[key]; !shared {
			_, mapB[key] = mask(nil, value, secret)
		}
	}
	listA, _ := a.([]any)
	listB, _ := b.([]any)
	maskLists(listA, listB, secret)

	textA, isA := scalar(a)
	textB, isB := scalar(b)
	markA, markB := masked, masked
	if isA && isB && textA != textB {
		markA, markB = maskedBefore, maskedAfter
	}
	known := isA && secret.Known(textA) || isB && secret.Known(textB)
	return secret.hide(a, known, markA), secret.hide(b, known, markB)
}

// hide puts mark in place of a known secret, or of the doubtful lines of any other value.
func (s Secrets) hide(value any, known bool, mark string) any {
	text, isScalar := scalar(value)
	if !isScalar {
		return value
	}
	if known {
		return mark
	}
	parts := strings.Split(text, "\n")
	for i, line := range parts {
		if s.Doubtful[strings.TrimSpace(line)] {
			parts[i] = mark
		}
	}
	if hidden := strings.Join(parts, "\n"); hidden != text {
		return hidden
	}
	return value
}

// maskLists pairs items by name where they have one, and else by position.
func maskLists(a, b []any, secret Secrets) {
	paired := make([]bool, len(b))
	for i := range a {
		j := i
		if name := nameOf(a[i]); name != "" {
			j = slices.IndexFunc(b, func(item any) bool { return nameOf(item) == name })
		}
		if j < 0 || j >= len(b) || paired[j] {
			a[i], _ = mask(a[i], nil, secret)
			continue
		}
		paired[j] = true
		a[i], b[j] = mask(a[i], b[j], secret)
	}
	for j := range b {
		if !paired[j] {
			_, b[j] = mask(nil, b[j], secret)
		}
	}
}

func nameOf(item any) string {
	entries, _ := item.(map[string]any)
	name, _ := entries["name"].(string)
	return name
}

func scalar(value any) (string, bool) {
	switch value.(type) {
	case string, int64, float64:
		return fmt.Sprint(value), true
	default:
		return "", false
	}
}

func encode(object map[string]any) ([]byte, error) {
	if object == nil {
		return nil, nil
	}
	return yamlfile.Marshal(object)
}
