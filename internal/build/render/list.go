package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/base/yamlfile"
)

// hookAnnotation makes an object a hook, and starts the names of a hook's other annotations.
const hookAnnotation = "helm.sh/hook"

// IsList reports whether a document stands for its items. Helm and kubectl take
// anything with items for a list. Here an object that has a name also needs a list's kind.
func IsList(document map[string]any) bool {
	u := unstructured.Unstructured{Object: document}
	_, hasItems := document["items"]
	return hasItems && (strings.HasSuffix(u.GetKind(), "List") || u.GetName()+u.GetGenerateName() == "")
}

// Items returns the items of a list. One with neither a kind nor an apiVersion
// gets them from the list, so that the items of a ConfigMapList are ConfigMaps.
func Items(list map[string]any) ([]any, error) {
	u := unstructured.Unstructured{Object: list}
	items, ok := list["items"].([]any)
	if !ok && list["items"] != nil {
		return nil, fmt.Errorf("the items of a %s are not a list", u.GetKind())
	}
	for _, item := range items {
		if isUntyped(item) {
			typed := unstructured.Unstructured{Object: item.(map[string]any)}
			typed.SetKind(strings.TrimSuffix(u.GetKind(), "List"))
			typed.SetAPIVersion(u.GetAPIVersion())
		}
	}
	return items, nil
}

func isUntyped(item any) bool {
	fields, _ := item.(map[string]any)
	u := unstructured.Unstructured{Object: fields}
	return len(fields) > 0 && u.GetKind()+u.GetAPIVersion() == ""
}

// detachItems returns a list's items, fit to be documents of their own: those of a hook are hooks.
func detachItems(list map[string]any) ([]any, error) {
	items, err := Items(list)
	for key, value := range annotationsOf(list) {
		if !strings.HasPrefix(key, hookAnnotation) {
			continue
		}
		for _, item := range items {
			if fields, _ := item.(map[string]any); len(fields) > 0 {
				annotate(fields, key, value)
			}
		}
	}
	return items, err
}

func annotationsOf(object map[string]any) map[string]any {
	metadata, _ := object["metadata"].(map[string]any)
	annotations, _ := metadata["annotations"].(map[string]any)
	return annotations
}

func annotate(object map[string]any, key string, value any) {
	if annotations := annotationsOf(object); annotations != nil {
		annotations[key] = value
	} else if metadata, ok := object["metadata"].(map[string]any); ok {
		metadata["annotations"] = map[string]any{key: value}
	}
}

// forKustomize returns a file of resources in a form that Kustomize reads as
// Helm and kubectl do. Most files need no change, and faults are left for Kustomize to report.
func forKustomize(data []byte) []byte {
	if json.Valid(data) {
		data = yamlfile.EscapeJSON(data)
	}
	if !bytes.Contains(data, []byte("items")) || !bytes.Contains(data, []byte("List")) {
		return data
	}
	docs, err := yamlfile.Split("", data)
	if err != nil {
		return data
	}
	var stream []byte
	changed := false
	for _, doc := range docs {
		text := slices.Concat([]byte("---\n"), doc.Data)
		if items, ok := expandMisread(doc); ok {
			text, changed = items, true
		}
		stream = append(stream, text...)
	}
	if !changed {
		return data
	}
	return stream
}

// expandMisread returns the items of a list that Kustomize would misread, as a YAML stream.
func expandMisread(doc yamlfile.Document) ([]byte, bool) {
	if !bytes.Contains(doc.Data, []byte("List")) {
		return nil, false
	}
	fields, err := fieldsOf(doc)
	if err != nil || !isMisread(fields) {
		return nil, false
	}
	stream, err := appendExpanded(nil, fields)
	return stream, err == nil
}

// isMisread reports whether a document is a list that Kustomize cannot take apart:
// it gives items no kind, drops the list's annotations, and reads the items' JSON as YAML.
func isMisread(document any) bool {
	list, _ := document.(map[string]any)
	if !IsList(list) {
		return false
	}
	items, _ := list["items"].([]any)
	if annotationsOf(list)[hookAnnotation] != nil || slices.ContainsFunc(items, isUntyped) || slices.ContainsFunc(items, isMisread) {
		return true
	}
	encoded, err := json.Marshal(items)
	return err == nil && bytes.ContainsFunc(encoded, yamlfile.NeedsEscape)
}

func appendExpanded(stream []byte, document any) ([]byte, error) {
	list, _ := document.(map[string]any)
	if !IsList(list) {
		data, err := yamlfile.Marshal(document)
		return append(append(stream, "---\n"...), data...), err
	}
	items, err := detachItems(list)
	for i := 0; err == nil && i < len(items); i++ {
		stream, err = appendExpanded(stream, items[i])
	}
	return stream, err
}
