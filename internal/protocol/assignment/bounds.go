package assignment

import (
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/internal/base/imageref"
)

// Bound is the part of an admin's policy that only an agent can judge, since only it sees what a chart renders and looks up.
// A nil list sets no limit, and an empty one allows nothing.
type Bound struct {
	// Policy names where it comes from, as in "the policy shop".
	Policy string `json:"policy"`
	// Namespaces are globs, and NamespaceSelector tests the labels of the live Namespace.
	Namespaces        []string              `json:"namespaces,omitzero"`
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
	// ClusterScoped are the kinds outside namespaces that are allowed where namespaces are limited, as Kind.group.
	ClusterScoped []string `json:"clusterScoped,omitempty"`
	// NoNewNamespaces means that each namespace must exist already.
	NoNewNamespaces bool `json:"noNewNamespaces,omitempty"`
	// Images are prefixes of repositories.
	Images []string `json:"images,omitzero"`
}

// Confines reports whether the bound limits namespaces.
func (b Bound) Confines() bool { return b.Namespaces != nil || b.NamespaceSelector != nil }

// Limits reports whether the bound limits anything.
func (b Bound) Limits() bool { return b.Confines() || b.NoNewNamespaces || b.Images != nil }

// AllowsNamespace judges a namespace by its name alone.
func (b Bound) AllowsNamespace(name string) bool { return Listed(b.Namespaces, name) }

// AllowsImage reports whether an image's repository is one of Images, or lies below one.
func (b Bound) AllowsImage(image string) bool {
	repository := imageref.Repository(image) + "/"
	return b.Images == nil || !strings.Contains(repository, "/../") && slices.ContainsFunc(b.Images, func(prefix string) bool {
		return strings.HasPrefix(repository, strings.TrimSuffix(prefix, "/")+"/")
	})
}

// Listed reports whether a name matches one of some globs. Nil stands for all names.
func Listed(globs []string, name string) bool {
	return globs == nil || slices.ContainsFunc(globs, func(glob string) bool {
		matched, _ := path.Match(glob, name) // A bad glob matches nothing.
		return matched
	})
}
