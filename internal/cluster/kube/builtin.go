package kube

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// Where the objects that add APIs to a cluster are served.
var (
	CRDs        = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	APIServices = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
)

// BuiltIn reports whether an API group is Kubernetes's own.
func BuiltIn(group string) bool {
	return scheme.Scheme.IsGroupRegistered(group) || group == CRDs.Group || group == APIServices.Group
}
