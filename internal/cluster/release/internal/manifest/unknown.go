package manifest

import (
	"reflect"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/slipway-cd/slipway/internal/base/yamlfile"
)

// KnownKubernetes is the version whose fields UnknownFields knows.
var KnownKubernetes = offlineVersion.Major + "." + offlineVersion.Minor

// UnknownField is a field that Kubernetes does not have. It holds no value of the object's but its name.
type UnknownField struct {
	yamlfile.UnknownKey

	// Template is the chart's file that made the object, from the chart's name on, or the
	// kustomization that ran after the chart. It is empty for an object that no chart made.
	Template   string
	Kind, Name string
}

// UnknownFields finds the unknown fields of a stream's objects of built-in kinds, and those in the metadata of any other.
func UnknownFields(stream string) ([]UnknownField, error) {
	var found []UnknownField
	_, err := parse(stream, func(source string, object *unstructured.Unstructured) error {
		if source == rawSource {
			source = ""
		}
		for _, key := range unknownKeys(object) {
			found = append(found, UnknownField{
				UnknownKey: key, Template: source, Kind: object.GetKind(), Name: object.GetName() + object.GetGenerateName(),
			})
		}
		return nil
	})
	return found, err
}

func unknownKeys(object *unstructured.Unstructured) []yamlfile.UnknownKey {
	gvk := object.GroupVersionKind()
	if gvk == apiextensionsv1.SchemeGroupVersion.WithKind(CRD.Kind) {
		return yamlfile.UnknownKeys(object.Object, reflect.TypeFor[apiextensionsv1.CustomResourceDefinition]())
	}
	if builtIn, err := scheme.Scheme.New(gvk); err == nil {
		return yamlfile.UnknownKeys(object.Object, reflect.TypeOf(builtIn))
	}
	return yamlfile.UnknownKeys(map[string]any{"metadata": object.Object["metadata"]}, reflect.TypeFor[metav1.PartialObjectMetadata]())
}
