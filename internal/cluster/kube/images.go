package kube

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// maxImage is longer than any name that a registry takes, with its tag and digest.
const maxImage = 512

// Images returns the images that objects name, sorted and each once: those of the
// containers anywhere in a spec, and the spec.image or spec.imageName of a custom resource.
func Images(objects ...*unstructured.Unstructured) []string {
	return slices.DeleteFunc(AllImages(objects...), func(image string) bool { return len(image) > maxImage })
}

// AllImages is Images with those whose names are too long to show.
func AllImages(objects ...*unstructured.Unstructured) []string {
	var found images
	for _, object := range objects {
		spec, ok := object.Object["spec"].(map[string]any)
		if !ok || object.GetKind() == "CustomResourceDefinition" {
			continue
		}
		found.add(spec["image"])
		found.add(spec["imageName"])
		found.search(spec)
	}
	slices.Sort(found)
	return slices.Compact(found)
}

type images []string

func (found *images) add(value any) {
	if image, _ := value.(string); image != "" {
		*found = append(*found, image)
	}
}

func (found *images) search(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			found.search(item)
		}
	case map[string]any:
		for key, item := range value {
			if key != "containers" && key != "initContainers" {
				found.search(item)
				continue
			}
			containers, _ := item.([]any)
			for _, container := range containers {
				fields, _ := container.(map[string]any)
				found.add(fields["image"])
			}
		}
	}
}
