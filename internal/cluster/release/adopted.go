package release

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/record"
)

// This file keeps an undo from deleting what ran before the release had it.
// Each revision lists the objects that the release adopted. Where an undo
// would delete one, the release gives it up: only the marks of ownership go.

// withAdopted adds objects to a release's adoptions. Before is the assignment that ran until now, if any did.
func withAdopted(adoptions []record.Adoption, objects []kube.Ref, before digest.Digest) []record.Adoption {
	adoptions = slices.Clone(adoptions)
	for _, ref := range without(objects, adoptedObjects(adoptions)) {
		adoptions = append(adoptions, record.Adoption{Object: ref, Before: before})
	}
	return adoptions
}

func adoptedObjects(adoptions []record.Adoption) []kube.Ref {
	return mapped(adoptions, func(a record.Adoption) kube.Ref { return a.Object })
}

// adoptionsFor returns the adoptions that a source's next revision inherits.
// A source that takes over a whole release adopts all that it has.
func (p *past) adoptionsFor(source string, found *stored) []record.Adoption {
	if found.Source != source {
		return withAdopted(nil, p.inventory, "")
	}
	return p.adopted
}

// undoneBy returns the adopted objects whose adoption an assignment takes back:
// the hub says that an undo chose it, or it ran just before that adoption.
func undoneBy(in Input, adoptions []record.Adoption) []kube.Ref {
	return adoptedObjects(filtered(adoptions, func(a record.Adoption) bool { return in.Undone || a.Before == in.Digest }))
}

// toGiveUp picks, of the objects that leave the release, those that must stay in the cluster:
// the undone ones, what their pods cannot start without, and what an earlier revision has yet to give up.
func (p *past) toGiveUp(leaving, undone []kube.Ref) []kube.Ref {
	stays := setOf(p.givingUp)
	for _, ref := range within(undone, leaving) {
		stays[ref] = true
		for _, manifest := range p.manifests[ref] {
			for _, needed := range neededByPodsOf(manifest) {
				stays[needed] = true
			}
		}
	}
	return filtered(leaving, func(ref kube.Ref) bool { return stays[ref] })
}

// within returns those of refs that are among others.
func within(refs, others []kube.Ref) []kube.Ref {
	set := setOf(others)
	return filtered(refs, func(ref kube.Ref) bool { return set[ref] })
}

// holds reports whether an object is the release's, or is a copy that it uses.
func (c *call) holds(o *object) bool {
	if o.live == nil {
		return false
	}
	return c.owns(o) || o.ref.Namespace == c.Release.Namespace && slices.Contains(holders(o.live), c.Release.Name)
}

// unmark takes the release's marks off an object.
func (c *call) unmark(live *unstructured.Unstructured) {
	unstructured.RemoveNestedField(live.Object, "metadata", "labels", holderPrefix+c.Release.Name)
	if OwnerOf(live) != c.Release {
		return
	}
	unstructured.RemoveNestedField(live.Object, "metadata", "labels", managedByLabel)
	unstructured.RemoveNestedField(live.Object, "metadata", "annotations", nameAnnotation)
	unstructured.RemoveNestedField(live.Object, "metadata", "annotations", namespaceAnnotation)
}
