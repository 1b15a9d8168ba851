package manifest

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/base/yamlfile"
	"github.com/slipway-cd/slipway/internal/build/render"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
)

const sourceComment = "# Source: "

// The kinds that get special care.
var (
	CRD       = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	Namespace = schema.GroupKind{Kind: "Namespace"}
	Claim     = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	Secret    = schema.GroupKind{Kind: "Secret"}
	Pod       = schema.GroupKind{Kind: "Pod"}
	Job       = schema.GroupKind{Group: "batch", Kind: "Job"}
)

// Parse returns the objects of a YAML stream, fit to be written, with lists expanded.
func Parse(stream string) ([]*unstructured.Unstructured, error) {
	return parse(stream, func(_ string, object *unstructured.Unstructured) error {
		render.QuoteMetadata(object.Object)
		if err := check(object); err != nil {
			return err
		}
		return normalize(object)
	})
}

// Names returns a stream's objects with nothing but what names them. It accepts
// what Parse would not, since an old revision cannot be mended.
func Names(stream string) ([]*unstructured.Unstructured, error) {
	objects, err := parse(stream, func(_ string, object *unstructured.Unstructured) error {
		object.Object = map[string]any{
			"apiVersion": object.GetAPIVersion(), "kind": object.GetKind(),
			"metadata": map[string]any{"name": object.GetName(), "namespace": object.GetNamespace()},
		}
		return nil
	})
	return slices.DeleteFunc(objects, func(o *unstructured.Unstructured) bool { return o.GetKind() == "" || o.GetName() == "" }), err
}

func parse(stream string, prepare func(source string, object *unstructured.Unstructured) error) ([]*unstructured.Unstructured, error) {
	var all []*unstructured.Unstructured
	source := "manifest"
	reader := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(stream)))
	for {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return all, nil
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", source, err)
		}
		if comment, ok := bytes.CutPrefix(bytes.TrimPrefix(document, []byte("---\n")), []byte(sourceComment)); ok {
			name, _, _ := bytes.Cut(comment, []byte("\n"))
			source = string(name)
		}
		objects, err := parseDocument(document)
		for i := 0; err == nil && i < len(objects); i++ {
			err = prepare(source, objects[i])
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", source, err)
		}
		all = append(all, objects...)
	}
}

func parseDocument(document []byte) ([]*unstructured.Unstructured, error) {
	data, err := yaml.YAMLToJSON(document)
	if err != nil {
		return nil, err
	}
	var value any
	if err := json.Unmarshal(data, &value); err != nil {
		return nil, err
	}
	return objectsOf(value)
}

func objectsOf(value any) ([]*unstructured.Unstructured, error) {
	fields, ok := value.(map[string]any)
	if value == nil || ok && len(fields) == 0 {
		return nil, nil
	}
	if !ok {
		return nil, errors.New("a document is not a Kubernetes object")
	}
	if !render.IsList(fields) {
		return []*unstructured.Unstructured{{Object: fields}}, nil
	}
	items, err := render.Items(fields)
	if err != nil {
		return nil, err
	}
	var all []*unstructured.Unstructured
	for _, item := range items {
		objects, err := objectsOf(item)
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return all, nil
}

// check refuses what the accessors of Unstructured would silently read as empty.
func check(object *unstructured.Unstructured) error {
	if gvk := object.GroupVersionKind(); gvk.Kind == "" || gvk.Version == "" {
		return fmt.Errorf("the object named %q needs both an apiVersion and a kind", object.GetName())
	}
	if object.GetName() == "" && object.GetGenerateName() == "" {
		return fmt.Errorf("a %s needs a metadata.name that is a string", object.GetKind())
	}
	// The client refuses these itself, with an error that looks like one of the network.
	for _, name := range []string{object.GetName(), object.GetNamespace()} {
		if faults := rest.IsValidPathSegmentName(name); len(faults) > 0 {
			return fmt.Errorf("%s: the name %q %s", kube.RefOf(object), name, faults[0])
		}
	}
	metadata, _ := object.Object["metadata"].(map[string]any)
	if _, ok := metadata["namespace"].(string); !ok && metadata["namespace"] != nil {
		return fmt.Errorf("%s: metadata.namespace is not a string: put it in quotes", kube.RefOf(object))
	}
	for _, field := range []string{"labels", "annotations"} {
		if _, err := stringMap(metadata, field); err != nil {
			return fmt.Errorf("%s: metadata.%w", kube.RefOf(object), err)
		}
	}
	return nil
}

// stringMap returns a field that must map to strings. As in the API server, a null value is "".
func stringMap(parent map[string]any, field string) (map[string]any, error) {
	entries, ok := parent[field].(map[string]any)
	if !ok {
		if parent[field] != nil {
			return nil, fmt.Errorf("%s is not a map", field)
		}
		delete(parent, field)
		return map[string]any{}, nil
	}
	for key, value := range entries {
		if value == nil {
			entries[key] = ""
		} else if _, ok := value.(string); !ok {
			return nil, fmt.Errorf("%s[%q] is not a string: put it in quotes", field, key)
		}
	}
	return entries, nil
}

// normalize drops the metadata that only the server sets, and a CRD's blank CA. It
// folds a Secret's stringData into its data, where a key that is no longer listed gets removed.
func normalize(object *unstructured.Unstructured) error {
	for _, field := range []string{"creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	if object.GroupVersionKind().GroupKind() == CRD {
		// This placeholder would replace the CA that was injected since, which Helm leaves alone.
		path := []string{"spec", "conversion", "webhook", "clientConfig", "caBundle"}
		if ca, _, _ := unstructured.NestedString(object.Object, path...); ca == "" || ca == "Cg==" {
			unstructured.RemoveNestedField(object.Object, path...)
		}
	}
	if object.GroupVersionKind().GroupKind() != Secret {
		return nil
	}
	data, err := stringMap(object.Object, "data")
	if err != nil {
		return fmt.Errorf("%s: %w", kube.RefOf(object), err)
	}
	plain, err := stringMap(object.Object, "stringData")
	if err != nil {
		return fmt.Errorf("%s: %w", kube.RefOf(object), err)
	}
	for key, value := range plain {
		data[key] = base64.StdEncoding.EncodeToString(fmt.Append(nil, value))
		object.Object["data"] = data
	}
	delete(object.Object, "stringData")
	return nil
}

func format(objects []*unstructured.Unstructured) (string, error) {
	documents := make([]string, len(objects))
	for i, object := range objects {
		data, err := yamlfile.Marshal(object.Object)
		if err != nil {
			return "", fmt.Errorf("encode %s: %w", kube.RefOf(object), err)
		}
		documents[i] = string(data)
	}
	return strings.TrimSuffix(strings.Join(documents, "---\n"), "\n"), nil
}

// Kinds says where kinds are served.
type Kinds map[schema.GroupVersionKind]kube.Resource

// Definitions returns the kinds that the CRDs among objects serve.
func Definitions(objects []*unstructured.Unstructured) Kinds {
	kinds := Kinds{}
	for _, object := range objects {
		if object.GroupVersionKind().GroupKind() != CRD {
			continue
		}
		text := func(path ...string) string {
			value, _, _ := unstructured.NestedString(object.Object, path...)
			return value
		}
		field, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "versions")
		versions, _ := field.([]any)
		for _, entry := range versions {
			version, _ := entry.(map[string]any)
			name, _ := version["name"].(string)
			if served, _ := version["served"].(bool); !served {
				continue
			}
			gv := schema.GroupVersion{Group: text("spec", "group"), Version: name}
			kinds[gv.WithKind(text("spec", "names", "kind"))] = kube.Resource{
				GroupVersionResource: gv.WithResource(text("spec", "names", "plural")),
				Namespaced:           text("spec", "scope") == "Namespaced",
			}
		}
	}
	return kinds
}
