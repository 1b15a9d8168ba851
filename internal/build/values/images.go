package values

import (
	"regexp"
	"slices"

	"github.com/slipway-cd/slipway/internal/base/problem"
)

const (
	imagesField    = "Images"
	imageTagsField = "ImageTags"
)

// Image is one of a source's images, resolved.
type Image struct {
	Name string
	// Ref is repository:tag@digest, and Tag is tag@digest.
	Ref, Tag string
}

// imageUse matches a use of the source's images, with the image's name if that follows as a field.
var imageUse = regexp.MustCompile(`\b(?:` + imagesField + `|` + imageTagsField + `)\b(?:\.(\w+))?`)

// MayReadImage reports whether a template names the image, or takes the images as a whole.
func (t *Template) MayReadImage(name string) bool {
	return slices.ContainsFunc(t.programs(), func(p *program) bool {
		return slices.ContainsFunc(imageUse.FindAllStringSubmatch(p.text, -1), func(use []string) bool { return use[1] == "" || use[1] == name })
	})
}

// missingImage explains a template that reads an image which the source lacks. No cluster would mend it.
func (p *program) missingImage(key string, images []Image) problem.Problem {
	const fix = "add it to the source's images, or give it with --image NAME=REF"
	if len(images) == 0 {
		return fault(p.field, "template: it reads ."+key+", and the source has no images", fix)
	}
	var names []string
	for _, image := range images {
		names = append(names, image.Name)
	}
	if suggestion := problem.Suggest(key, names); suggestion != "" {
		return fault(p.field, "template: the source has no image "+key, suggestion)
	}
	return fault(p.field, "template: the source has no image "+key, fix)
}
