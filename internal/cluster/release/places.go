package release

import (
	"context"
	"maps"
	"reflect"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/base/mask"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/manifest"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/objectdiff"
)

// A boolean or a short number is too common to be hidden wherever it stands: that would
// blank a diff, and give the secret away. It is hidden in the places where a decoy has another value.

var (
	commonValue = regexp.MustCompile(`^(?i:true|false|[-.\d]{1,3})$`)
	booleanWord = regexp.MustCompile(`(?i)\b(true|false)\b`)
)

// secretPlaces returns the places of objects whose values depend on a secret. Decoys may be nil.
func (c *call) secretPlaces(ctx context.Context, req manifest.Request, objects, decoys []*unstructured.Unstructured) []string {
	actual := placesOf(objects)
	places := differing(actual, placesOf(decoys))
	// Booleans have a decoy of their own. They switch whole parts of a chart off, of which the other decoy would then say nothing.
	if flipped, _ := mask.FlipBooleans(req.Values, req.SecretValues).(map[string]any); !reflect.DeepEqual(flipped, req.Values) {
		req.Values, req.Spec.Helm.SkipSchemaValidation = flipped, true
		places = union(places, differing(actual, placesOf(c.tryRender(ctx, req))))
	}
	return places
}

func placesOf(objects []*unstructured.Unstructured) map[string][]string {
	return objectdiff.Places(mapped(objects, withoutSecretData)...)
}

// differing returns the places where a decoy has other values. Of those that it lacks, it returns the ones that may hold a common value.
func differing(actual, decoy map[string][]string) []string {
	common := func(value string) bool { return commonValue.MatchString(value) || booleanWord.MatchString(value) }
	return filtered(slices.Sorted(maps.Keys(actual)), func(place string) bool {
		if other, has := decoy[place]; has {
			return !slices.Equal(actual[place], other)
		}
		return slices.ContainsFunc(actual[place], common)
	})
}
