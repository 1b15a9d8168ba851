package release

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/fields"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/manifest"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/record"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// survey reads the live objects, and refuses those that are somebody else's.
func (c *call) survey(ctx context.Context, d *draft) error {
	served := filtered(slices.Concat(d.crds, d.copies, d.objects), func(o *object) bool { return o.unserved == nil })
	if err := each(ctx, served, c.read); err != nil {
		return err
	}
	for _, o := range d.copies {
		if err := c.checkCopy(o); err != nil {
			return err
		}
	}
	// A CRD is for whoever installed it to upgrade. A chart's copy may be older, and would cost its objects their newer fields.
	d.crds = filtered(d.crds, func(o *object) bool {
		return o.live == nil || c.owns(o) || OwnerOf(o.live) == assignment.Release{} && (fields.Released(o.live) || c.Spec.Helm.TakeOwnership)
	})
	progress := d.record.Ledger.Progress
	inherited, adoptedBefore := setOf(d.past.inventory), setOf(progress.Adopted)
	for _, o := range filtered(d.objects, func(o *object) bool { return o.live != nil }) {
		o.existed, o.adopted = true, !inherited[o.ref] || !c.owns(o) || adoptedBefore[o.ref]
		if err := c.takeOver(ctx, d, o, inherited[o.ref]); err != nil {
			return err
		}
		if o.adopted && !adoptedBefore[o.ref] {
			progress.Adopted = append(progress.Adopted, o.ref)
		}
	}
	strangers := filtered(d.copies, func(o *object) bool { return o.live != nil && !c.owns(o) && len(holders(o.live)) == 0 })
	d.record.Ledger.Adopted = withAdopted(d.record.Ledger.Adopted, slices.Concat(progress.Adopted, refsOf(strangers)), d.replaces)
	if progress.Operation == record.Install && !d.resumed && len(d.record.Release.Hooks) > 0 && !progress.InstallsAgain {
		var err error
		if progress.InstallsAgain, err = c.leftData(ctx, d.objects); err != nil {
			return err
		}
	}
	c.lenient = progress.Adopting
	for _, o := range slices.Concat(d.crds, d.objects) {
		d.past.recall(o)
		o.strict = c.isStrict(o)
	}
	return nil
}

// leftData reports whether an earlier install, whose records are gone, left objects or a StatefulSet's claim.
func (c *call) leftData(ctx context.Context, objects []*object) (bool, error) {
	for _, o := range objects {
		if c.owns(o) && !isCRD(o) && o.ref.GroupKind() != manifest.Namespace {
			return true, nil
		}
		if o.ref.GroupKind() != statefulSetKind {
			continue
		}
		templates, _, _ := unstructured.NestedSlice(o.desired.Object, "spec", "volumeClaimTemplates")
		for _, template := range templates {
			entries, _ := template.(map[string]any)
			name, _, _ := unstructured.NestedString(entries, "metadata", "name")
			first := &object{resource: claims, ref: kube.Ref{Kind: manifest.Claim.Kind, Namespace: o.ref.Namespace, Name: name + "-" + o.ref.Name + "-0"}}
			if err := unlessForbidden(c.read(ctx, first)); err != nil || first.live != nil {
				return err == nil, err
			}
		}
	}
	return false, nil
}

// takeOver decides whether the release may write an object that exists. Inherited says that an earlier revision had it.
func (c *call) takeOver(ctx context.Context, d *draft, o *object, inherited bool) error {
	owner := OwnerOf(o.live)
	unowned := owner == assignment.Release{}
	switch {
	case terminating(o), isRemnant(o.live):
		// It is not written before it has gone, or holds nothing of anyone's.
		o.adopted = false
		return nil
	case unowned && (inherited || o.ref.GroupKind() == manifest.Namespace || fields.Written(o.live)):
		// Namespaces are made on the side, and so are hooks, copies and the files of crds/.
		if others := holders(o.live); len(others) == 0 || slices.Equal(others, []string{c.Release.Name}) {
			return nil
		}
	case owner == c.Release && (inherited || protected(o.ref)):
		return nil
	case !unowned && owner != c.Release && c.Siblings.Yields != nil:
		switch answer, rival := c.Siblings.Yields(ctx, o.ref, owner); {
		case answer == Yes:
			return nil
		case c.Spec.Helm.TakeOwnership:
		case rival != "":
			refusal := passing(wire.ReasonNotOwned, "%s belongs to release %s, which the source %s still assigns", o.ref, owner, rival)
			refusal.Rival = rival
			return refusal
		case answer == NotYet:
			return passing(wire.ReasonNotOwned, "%s belongs to release %s, which may be about to give it up", o.ref, owner)
		}
	}

	switch {
	case owner == c.Release || c.Spec.Helm.TakeOwnership:
		d.record.Ledger.Progress.Adopting = true
		return nil
	case unowned:
		return permanent(wire.ReasonNotOwned, "%s exists and belongs to no release: delete it, or adopt it with --adopt or helm.takeOwnership", o.ref)
	default:
		return permanent(wire.ReasonNotOwned, "%s belongs to release %s: leave it out of one of the two, or set helm.takeOwnership to take it over", o.ref, owner)
	}
}

// isStrict reports whether an unknown field fails an object, as it does in
// kubectl. Helm 3 and Fleet accept one, so it does not in a chart or in what is being adopted.
func (c *call) isStrict(o *object) bool {
	if c.lenient || len(c.Content.Manifests) == 0 {
		return false
	}
	if len(c.Content.Chart) == 0 {
		return true
	}
	plain, _ := c.plainObjects.get("", func() ([]*unstructured.Unstructured, error) { return manifest.Names(string(c.Content.Manifests)) })
	return slices.ContainsFunc(plain, func(other *unstructured.Unstructured) bool {
		return other.GetKind() == o.ref.Kind && other.GetName() == o.ref.Name
	})
}
