package render

import (
	"bytes"
	"fmt"
	"path"
	"slices"

	"github.com/slipway-cd/slipway/internal/base/yamlfile"
)

// SetImages gives each container in a stream from Raw or PostRender the image that replace returns for its own.
// Only an object that mentions one of the repositories is read, and one that does not change keeps its bytes.
func SetImages(stream []byte, repositories []string, replace func(image string) string) ([]byte, error) {
	// The encoder indents all text, so a line of dashes is always between two objects.
	const separator = "\n---\n"
	var result []byte
	for part := range bytes.SplitAfterSeq(stream, []byte(separator)) {
		if !slices.ContainsFunc(repositories, func(r string) bool { return bytes.Contains(part, []byte(path.Base(r))) }) {
			result = append(result, part...)
			continue
		}
		start, end := 0, len(part)
		if bytes.HasPrefix(part, []byte(separator[1:])) {
			start = len(separator[1:])
		}
		if bytes.HasSuffix(part, []byte(separator)) {
			end -= len(separator[1:])
		}
		object, err := setImagesOf(part[start:end], replace)
		if err != nil {
			return nil, fmt.Errorf("set the source's images: %w", err)
		}
		result = append(append(append(result, part[:start]...), object...), part[end:]...)
	}
	return result, nil
}

func setImagesOf(object []byte, replace func(string) string) ([]byte, error) {
	fields, err := fieldsOf(yamlfile.Document{Line: 1, Data: object})
	if err != nil {
		return nil, err
	}
	changed := false
	eachContainer(fields, func(container map[string]any) {
		if old, ok := container["image"].(string); ok {
			image := replace(old)
			container["image"], changed = image, changed || image != old
		}
	})
	if !changed {
		return object, nil
	}
	return yamlfile.Marshal(fields)
}

// eachContainer looks at every depth, as Kustomize does, and so finds the pod templates of custom resources too.
func eachContainer(value any, visit func(map[string]any)) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			eachContainer(item, visit)
		}
	case map[string]any:
		for key, inner := range value {
			eachContainer(inner, visit)
			if key != "containers" && key != "initContainers" {
				continue
			}
			items, _ := inner.([]any)
			for _, item := range items {
				if container, ok := item.(map[string]any); ok {
					visit(container)
				}
			}
		}
	}
}
