package release

import (
	"context"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/manifest"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/objectdiff"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// confined renders what strangers may have written, within an agent's limits.
var confined = manifest.NewRenderer(DefaultMemory)

// RenderUntrusted returns the objects of a first install, with its CRDs and hooks. Unlike Render, it lets
// the input reach nothing outside itself: a chart's schema is not read, since it can refer to files and URLs.
func RenderUntrusted(ctx context.Context, in Input) ([]*unstructured.Unstructured, error) {
	in.Spec.Helm.SkipSchemaValidation = true
	rendered, err := render(ctx, confined, requestOf(in), new(bool))
	if err != nil {
		return nil, err
	}
	objects, err := manifest.Parse(rendered.CRDs + rendered.Manifest + rendered.HookManifest())
	if err != nil {
		return nil, permanent(wire.ReasonInvalidObject, "%w", err)
	}
	return objects, nil
}

// DiffRendered compares two results of RenderUntrusted. The data of Secrets is masked.
func DiffRendered(before, after []*unstructured.Unstructured) (Changes, error) {
	var refs []kube.Ref
	sides := map[kube.Ref]*[2]*unstructured.Unstructured{}
	for side, objects := range [2][]*unstructured.Unstructured{after, before} {
		for _, object := range objects {
			ref := kube.RefOf(object)
			if sides[ref] == nil {
				refs, sides[ref] = append(refs, ref), new([2]*unstructured.Unstructured)
			}
			sides[ref][side] = withOnlyData(object)
		}
	}
	var changes Changes
	for _, ref := range refs {
		diff, err := objectdiff.Unified(ref.String(), sides[ref][1], sides[ref][0], objectdiff.Secrets{Known: func(string) bool { return false }})
		if err != nil {
			return nil, err
		}
		if diff != "" {
			changes = append(changes, Change{Object: ref, Diff: strings.Replace(diff, " (live)\n", " (current)\n", 1)})
		}
	}
	return changes, nil
}

// withOnlyData returns a copy of an object. A Secret's stringData is moved into its data, which is what a diff masks.
func withOnlyData(object *unstructured.Unstructured) *unstructured.Unstructured {
	object = object.DeepCopy()
	plain, _ := object.Object["stringData"].(map[string]any)
	if object.GetKind() != "Secret" || plain == nil {
		return object
	}
	data, _ := object.Object["data"].(map[string]any)
	all := map[string]any{}
	maps.Copy(all, data)
	maps.Copy(all, plain)
	object.Object["data"] = all
	delete(object.Object, "stringData")
	return object
}
