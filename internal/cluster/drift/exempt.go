package drift

import (
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// ExemptAnnotation, on a live object, keeps its drift from being corrected. Its value says why.
const ExemptAnnotation = "slipway.dev/exempt"

// ErrExempt means that an object was left as it is, because it is exempt.
var ErrExempt = errors.New("it is exempt from correction")

// Exempt reports whether an object, which may be nil, is exempt from correction, and why.
func Exempt(object *unstructured.Unstructured) (why string, exempt bool) {
	if object == nil {
		return "", false
	}
	why, exempt, _ = unstructured.NestedString(object.Object, "metadata", "annotations", ExemptAnnotation)
	switch why {
	case "false":
		return "", false
	case "true":
		return "", true
	}
	return why, exempt
}
