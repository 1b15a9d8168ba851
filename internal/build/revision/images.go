package revision

import (
	"fmt"
	"slices"

	"github.com/slipway-cd/slipway/internal/base/imageref"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/render"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// setImages puts each image wherever a container names its repository. It returns the names of those that it put.
func setImages(manifests []byte, images []source.Image) (result []byte, used []string, err error) {
	if len(images) == 0 {
		return manifests, nil, nil
	}
	repositories := make([]string, len(images))
	for i, image := range images {
		repositories[i] = imageref.FullRepository(image.Repository)
	}
	result, err = render.SetImages(manifests, repositories, func(ref string) string {
		at := slices.Index(repositories, imageref.Repository(ref))
		if at < 0 {
			return ref
		}
		if !slices.Contains(used, images[at].Name) {
			used = append(used, images[at].Name)
		}
		return images[at].Ref()
	})
	return result, used, err
}

// unusedImages warns of each image that reaches no cluster, as after a slip in its repository.
func (r *Revision) unusedImages() []problem.Problem {
	if len(r.Images) == 0 || len(r.forHub) > 0 { // The hub's objects may use them.
		return nil
	}
	unused := slices.Clone(r.Images)
	for _, b := range r.bundles {
		if b.Broken != nil && !b.Empty {
			return nil // It may be the one that uses them.
		}
		for _, layers := range b.foreseeable() {
			if b.incomplete(layers) {
				continue
			}
			v := r.variant(b, layers)
			if len(v.faults) > 0 {
				return nil
			}
			unused = slices.DeleteFunc(unused, func(image source.Image) bool {
				return slices.Contains(v.images, image.Name) || v.values.MayReadImage(image.Name)
			})
		}
	}
	var warnings []problem.Problem
	for _, image := range unused {
		warnings = append(warnings, atField(problem.Warning, "images", "no bundle uses the image "+image.Name,
			fmt.Sprintf("put ${ .Images.%s } in a chart's values, or %s in a container of a raw or Kustomize bundle", image.Name, image.Repository)))
	}
	return warnings
}
