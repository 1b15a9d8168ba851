package kube

import (
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// newDynamic returns client-go's dynamic client, but for its decoder.
func newDynamic(config *rest.Config, client *http.Client) (dynamic.Interface, error) {
	config = dynamic.ConfigFor(config)
	config.GroupVersion = nil
	config.NegotiatedSerializer = parsingOnce{config.NegotiatedSerializer}
	api, err := rest.UnversionedRESTClientForConfigAndClient(config, client)
	if err != nil {
		return nil, err
	}
	return dynamic.New(api), nil
}

type parsingOnce struct{ runtime.NegotiatedSerializer }

func (p parsingOnce) DecoderToVersion(decoder runtime.Decoder, version runtime.GroupVersioner) runtime.Decoder {
	return objectDecoder{usual: p.NegotiatedSerializer.DecoderToVersion(decoder, version)}
}

// objectDecoder reads an object's JSON once, where the usual decoder reads it
// for its kind, then for its end, and only then for its fields. It leaves all else to that one.
type objectDecoder struct{ usual runtime.Decoder }

func (d objectDecoder) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	object, _ := into.(*unstructured.Unstructured)
	if into == nil {
		object = &unstructured.Unstructured{}
	}
	// Only errors are decoded with defaults.
	if object != nil && defaults == nil {
		var parsed unstructured.Unstructured
		err := json.Unmarshal(data, &parsed.Object)
		if gvk := parsed.GroupVersionKind(); err == nil && gvk.Version != "" && gvk.Kind != "" && gvk != statusKind {
			*object = parsed
			return object, &gvk, nil
		}
	}
	return d.usual.Decode(data, defaults, into)
}

var statusKind = metav1.Unversioned.WithKind("Status")
