package release

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/manifest"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/merge"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/objectdiff"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Change is what Apply would do to one object.
type Change struct {
	Object kube.Ref
	// Diff is a unified diff from the live object, with secrets masked.
	Diff string
}

// Changes are the objects that would be created, changed or deleted, in their order of work.
type Changes []Change

// String joins the diffs.
func (c Changes) String() string {
	return strings.Join(mapped(c, func(change Change) string { return change.Diff }), "")
}

// Difference is what Apply would do to a release.
type Difference struct {
	Changes Changes
	// From and To are as in wire.ReleaseDiff. They come with an error too, as far as they were found.
	From, To *wire.Software
}

// Diff returns what Apply would change in the live objects. It writes nothing,
// and works beside a running Fleet agent. It fails where Apply would refuse,
// except that it shows objects of an unknown kind as new. If Apply would hold the
// upgrade for what it deletes, it returns the changes along with that error.
func (m *Manager) Diff(ctx context.Context, in Input) (Difference, error) {
	var out Difference
	err := m.do(ctx, in, func(ctx context.Context, c *call) error {
		hash, err := c.Hash()
		if err != nil {
			return err
		}
		found, err := c.find(ctx)
		if err != nil {
			return err
		}
		if err := found.checkOwner(in); err != nil {
			return err
		}
		if err := c.checkRights(ctx, found); err != nil {
			return err
		}
		if found.runs(hash) {
			out.From = c.storedSoftware(found.history.Deployed())
			out.To = out.From
			return nil
		}
		d, err := c.draft(ctx, found, hash)
		// Rendering has shown whether the chart reads a Secret, which the deployed revision may have done too.
		out.From = c.storedSoftware(found.history.InEffect().Deployed())
		if err != nil {
			return err
		}
		out.To = c.draftSoftware(d)
		if err := c.survey(ctx, d); err != nil {
			return err
		}
		if out.Changes, err = c.changes(ctx, d); err != nil || len(out.Changes) == 0 {
			return err
		}
		return c.checkDeletions(ctx, found, d)
	})
	return out, err
}

// DiffRemoval returns the objects that Uninstall would delete. It writes nothing.
func (m *Manager) DiffRemoval(ctx context.Context, source string, removal assignment.Removal, siblings Siblings) (Changes, error) {
	var changes Changes
	_, err := m.doRemoval(ctx, source, removal, siblings, func(ctx context.Context, c *call, found *stored) error {
		if removal.Keep.Resources {
			return nil
		}
		inventory, err := c.inventoryFor(ctx, found, removal)
		if err == nil {
			changes, err = c.deletions(ctx, inventory, nil, uninstalling)
		}
		return err
	})
	return changes, err
}

// changes compares a surveyed draft with the live objects.
func (c *call) changes(ctx context.Context, d *draft) (Changes, error) {
	var namespace []*object
	if d.labelsNamespace {
		namespace = []*object{c.namespace()}
	}
	var all Changes
	hidden := c.hidden(d)
	changed := map[kube.Ref]bool{}
	predict := func(ctx context.Context, o *object) (*unstructured.Unstructured, error) {
		crd := kube.Ref{Group: manifest.CRD.Group, Kind: manifest.CRD.Kind, Name: o.resource.GroupResource().String()}
		return c.predict(ctx, o, changed[crd])
	}
	for _, part := range []struct {
		objects []*object
		predict func(context.Context, *object) (*unstructured.Unstructured, error)
	}{
		{namespace, c.predictNamespace},
		{d.copies, func(_ context.Context, o *object) (*unstructured.Unstructured, error) { return c.heldCopy(o), nil }},
		{filtered(slices.Concat(d.crds, d.objects), isCRD), predict},
		{filtered(slices.Concat(d.crds, d.objects), func(o *object) bool { return !isCRD(o) }), predict},
	} {
		changes, err := c.compare(ctx, part.objects, hidden, part.predict)
		if err != nil {
			return nil, err
		}
		all = append(all, changes...)
		for _, change := range changes {
			changed[change.Object] = true
		}
	}
	deletions, err := c.deletions(ctx, d.record.Ledger.Leftovers, d.objects, dropping)
	return append(all, deletions...), err
}

// deletions shows the objects that the guard would let go, now or once it can tell.
func (c *call) deletions(ctx context.Context, refs []kube.Ref, kept []*object, why motive) (Changes, error) {
	doomed, unreachable := c.doomed(ctx, refs, kept)
	if len(unreachable) > 0 {
		return nil, unreachable[0].Err
	}
	g := c.newGuard(why)
	g.going = g.deletedOf(refs)
	return c.compare(ctx, doomed, objectdiff.Secrets{Known: c.secrets.In}, func(ctx context.Context, o *object) (*unstructured.Unstructured, error) {
		if err := c.read(ctx, o); err != nil {
			return nil, err
		}
		outcome, err := g.decide(ctx, o)
		if _, waits := errors.AsType[waitingError](err); waits {
			err = nil
		}
		if outcome == spared || outcome == released {
			return o.live, err
		}
		// Its fields may hold secrets that nobody knows any more, and say little about a delete.
		o.live = nameOnly(o.live)
		return nil, err
	})
}

func nameOnly(live *unstructured.Unstructured) *unstructured.Unstructured {
	if live == nil {
		return nil
	}
	named := &unstructured.Unstructured{}
	named.SetGroupVersionKind(live.GroupVersionKind())
	named.SetNamespace(live.GetNamespace())
	named.SetName(live.GetName())
	return named
}

func (c *call) compare(ctx context.Context, objects []*object, hidden objectdiff.Secrets, predict func(context.Context, *object) (*unstructured.Unstructured, error)) (Changes, error) {
	var mu sync.Mutex
	diffs := map[*object]string{}
	err := each(ctx, objects, func(ctx context.Context, o *object) error {
		after, err := predict(ctx, o)
		if err != nil {
			return err
		}
		diff, err := objectdiff.Unified(o.ref.String(), unmarked(o.live), unmarked(after), hidden)
		if o.recreated {
			diff = "# " + o.ref.String() + " cannot be changed like this, so helm.force deletes it and makes it anew.\n" + diff
		}
		mu.Lock()
		defer mu.Unlock()
		diffs[o] = c.secrets.Text(diff) // Names and keys may hold them too.
		return err
	})
	changed := filtered(objects, func(o *object) bool { return diffs[o] != "" })
	return mapped(changed, func(o *object) Change { return Change{Object: o.ref, Diff: diffs[o]} }), err
}

// predict asks the API server, by dry runs, what write would make of an object.
// Redefined says that the release first changes the object's CRD.
func (c *call) predict(ctx context.Context, o *object, redefined bool) (after *unstructured.Unstructured, err error) {
	err = c.untilCurrent(ctx, o, func() error {
		if o.live == nil || terminating(o) {
			// Its namespace or its kind may not exist yet.
			after = o.desired
			return nil
		}
		after, err = c.update(ctx, o, c.Spec.Helm.Force, dryRun)
		return err
	})
	o.recreated = c.Spec.Helm.Force && immutableFields(err) != "" && judge(c.Input, o.live, replacing) == deleted
	// A dry run is judged by the CRD as it is, and the real write by the release's own.
	newSchema := redefined && (err == nil || invalid(err) && immutableFields(err) == "")
	switch {
	case o.recreated || newSchema && o.live != nil:
		sides, err := c.sidesOf(ctx, o)
		return merge.Object(sides), err
	case err != nil:
		return nil, explain(o, err)
	}
	return after, nil
}

func (c *call) predictNamespace(ctx context.Context, o *object) (*unstructured.Unstructured, error) {
	if err := c.read(ctx, o); err != nil || o.live == nil {
		return o.desired, err
	}
	after, err := c.labelNamespace(ctx, dryRun)
	if apierrors.IsNotFound(err) {
		return o.desired, nil
	}
	return after, err
}

// unmarked returns a copy of an object without the marks of ownership, which change nothing that runs.
func unmarked(object *unstructured.Unstructured) *unstructured.Unstructured {
	if object == nil {
		return nil
	}
	object = object.DeepCopy()
	labels, annotations := object.GetLabels(), object.GetAnnotations()
	maps.DeleteFunc(labels, func(key, _ string) bool {
		return key == managedByLabel || key == fleetSetLabel || key == fleetCopyLabel || strings.HasPrefix(key, holderPrefix)
	})
	maps.DeleteFunc(annotations, func(key, _ string) bool {
		return key == nameAnnotation || key == namespaceAnnotation || key == fleetSetAnnotation
	})
	object.SetLabels(labels)
	object.SetAnnotations(annotations)
	return object
}
