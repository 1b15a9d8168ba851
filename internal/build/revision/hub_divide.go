package revision

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/slipway-cd/slipway/internal/base/yamlfile"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// divided is a rendered bundle in its two parts.
type divided struct {
	hub []hubObject
	// rest is the stream of the clusters' objects.
	rest []byte
}

type hubObject struct {
	kind, name string
	data       []byte
}

// namespaces says where a bundle's objects go, and which of those places are workspaces that its source manages.
type namespaces struct {
	forced, fallback string
	managed          []string
}

// of is empty if neither the object nor its bundle names one.
func (n namespaces) of(o *unstructured.Unstructured) string {
	return cmp.Or(n.forced, o.GetNamespace(), n.fallback)
}

var runsPods = []string{"Pod", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "CronJob"}

// divide gives the hub the objects of Fleet's and Slipway's kinds, and the Secrets and ConfigMaps of managed workspaces.
// A namespace in which the bundle runs pods is an application's, whatever workspace has its name.
func divide(stream []byte, places namespaces) (divided, error) {
	docs, err := yamlfile.Split("", stream)
	if err != nil {
		return divided{}, err
	}
	objects, hasPods := make([]*unstructured.Unstructured, len(docs)), map[string]bool{}
	for i, doc := range docs {
		if objects[i], err = objectIn(doc); err != nil {
			return divided{}, err
		}
		if slices.Contains(runsPods, objects[i].GetKind()) {
			hasPods[cmp.Or(places.of(objects[i]), "default")] = true
		}
	}

	var parts divided
	for i, o := range objects {
		namespace := places.of(o)
		isData := o.GetAPIVersion() == "v1" && (o.GetKind() == "Secret" || o.GetKind() == "ConfigMap")
		isSetting := isData && slices.Contains(places.managed, namespace) && !hasPods[namespace]
		if !isSetting && !assignment.ForHub(o.GroupVersionKind().Group) {
			parts.rest = append(append(parts.rest, "---\n"...), docs[i].Data...)
			continue
		}
		o.SetNamespace(namespace)
		data, err := yamlfile.Marshal(o.Object)
		if err != nil {
			return divided{}, err
		}
		parts.hub = append(parts.hub, hubObject{kind: o.GetKind(), name: o.GetName(), data: data})
	}
	return parts, nil
}

func objectIn(doc yamlfile.Document) (*unstructured.Unstructured, error) {
	encoded, err := doc.JSON()
	if err != nil {
		return nil, err
	}
	o := new(unstructured.Unstructured)
	return o, json.Unmarshal(encoded, &o.Object)
}
