package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/slipway-cd/slipway/internal/base/panics"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/manifest"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Helm's marks of ownership.
const (
	managedByLabel      = "app.kubernetes.io/managed-by"
	nameAnnotation      = "meta.helm.sh/release-name"
	namespaceAnnotation = "meta.helm.sh/release-namespace"
)

// ObjectSelector is the label selector of the objects of Helm's releases.
const ObjectSelector = managedByLabel + "=Helm"

// concurrency is how many requests one release has under way.
const concurrency = 8

// object is one object of a release, as it should be and as it is.
type object struct {
	ref      kube.Ref
	resource kube.Resource
	// unserved says why the cluster has no resource for the kind, if it has none.
	unserved error
	desired  *unstructured.Unstructured
	// live is the object as last read or written, or nil if it did not exist.
	live *unstructured.Unstructured
	// existed says that it was there before this call wrote anything, and
	// adopted that it was not this release's then.
	existed, adopted bool

	// former is the object as each revision in effect set it. With unknownPast, others may have set it too.
	former      []*unstructured.Unstructured
	unknownPast bool
	// deployed says that the deployed revision is among former.
	deployed bool
	// strict makes a field that the cluster does not know an error.
	strict bool
	// recreated says that a diff expects it to be deleted and made anew.
	recreated bool
}

// objectsOf returns the objects of a manifest, each once, marked as the release's.
func (c *call) objectsOf(ctx context.Context, stream string) ([]*object, error) {
	objects, err := c.locate(ctx, stream)
	if err != nil {
		return nil, err
	}
	for _, o := range objects {
		c.mark(o.desired)
	}
	return distinct(objects)
}

// mark says on an object that it is the release's.
func (c *call) mark(object *unstructured.Unstructured) {
	object.SetLabels(merged(object.GetLabels(), map[string]string{managedByLabel: "Helm"}))
	object.SetAnnotations(merged(object.GetAnnotations(), map[string]string{
		nameAnnotation: c.Release.Name, namespaceAnnotation: c.Release.Namespace,
	}))
}

// locate parses a stream, notes the kinds that it defines, and places its objects.
func (c *call) locate(ctx context.Context, stream string) ([]*object, error) {
	parsed, err := manifest.Parse(stream)
	if err != nil {
		return nil, permanent(wire.ReasonInvalidObject, "%w", err)
	}
	maps.Copy(c.defined, manifest.Definitions(parsed))
	return c.place(ctx, parsed)
}

// place finds each object's resource and namespace. An object of an unserved kind counts as namespaced.
func (c *call) place(ctx context.Context, parsed []*unstructured.Unstructured) ([]*object, error) {
	objects := make([]*object, len(parsed))
	for i, desired := range parsed {
		o := &object{desired: desired}
		var ok bool
		if o.resource, ok = c.defined[desired.GroupVersionKind()]; !ok {
			o.resource, o.unserved = c.resource(ctx, desired.GroupVersionKind())
		}
		namespaced := o.resource.Namespaced
		if o.unserved != nil {
			// Another version of the kind may still tell its scope.
			other, err := c.resource(ctx, desired.GroupVersionKind().GroupKind().WithVersion(""))
			if err != nil && !meta.IsNoMatchError(err) && !errors.Is(err, kube.ErrUnavailable) {
				return nil, err
			}
			namespaced = err != nil || other.Namespaced
		}
		if !namespaced {
			desired.SetNamespace("")
		} else if desired.GetNamespace() == "" {
			desired.SetNamespace(c.Release.Namespace)
		}
		o.ref = kube.RefOf(desired)
		objects[i] = o
	}
	return objects, nil
}

// resource asks the cluster about an unknown kind once in a call, however many objects have it.
func (c *call) resource(ctx context.Context, gvk schema.GroupVersionKind) (kube.Resource, error) {
	if known, ok := c.unknown.Load(gvk); ok {
		err, _ := known.(error)
		return kube.Resource{}, err
	}
	resource, err := c.clients.Resource(ctx, gvk)
	if meta.IsNoMatchError(err) && assignment.ForHub(gvk.Group) {
		err = fmt.Errorf("%w: %s", err, assignment.ForHubFix)
	}
	if err != nil {
		c.unknown.Store(gvk, err)
	}
	return resource, err
}

// distinct drops the repeats of an object, which must all be alike.
func distinct(objects []*object) ([]*object, error) {
	seen := make(map[kube.Ref]*object, len(objects))
	once := make([]*object, 0, len(objects))
	for _, o := range objects {
		first, repeated := seen[o.ref]
		switch {
		case o.ref.Name == "":
			return nil, permanent(wire.ReasonInvalidObject, "a %s has only a generateName, which only a hook may have: give it a name", o.ref.Kind)
		case !repeated:
			seen[o.ref] = o
			once = append(once, o)
		case !reflect.DeepEqual(first.desired, o.desired):
			return nil, permanent(wire.ReasonInvalidObject, "%s is defined twice, in different ways: keep one", o.ref)
		}
	}
	return once, nil
}

func (c *call) api(o *object) dynamic.ResourceInterface {
	return c.clients.Dynamic.Resource(o.resource.GroupVersionResource).Namespace(o.ref.Namespace)
}

// agentAPI is api with the agent's own rights.
func (c *call) agentAPI(o *object) dynamic.ResourceInterface {
	return c.manager.clients.Dynamic.Resource(o.resource.GroupVersionResource).Namespace(o.ref.Namespace)
}

// read sets o.live.
func (c *call) read(ctx context.Context, o *object) error {
	live, err := c.api(o).Get(ctx, o.ref.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		live, err = nil, nil
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", o.ref, err)
	}
	o.live = live
	return nil
}

// OwnerOf returns the release that Helm's annotations name, which is zero if there is none.
func OwnerOf(live metav1.Object) assignment.Release {
	annotations := live.GetAnnotations()
	return assignment.Release{Namespace: annotations[namespaceAnnotation], Name: annotations[nameAnnotation]}
}

func isCRD(o *object) bool { return o.ref.GroupKind() == manifest.CRD }

func desiredOf(objects []*object) []*unstructured.Unstructured {
	return mapped(objects, func(o *object) *unstructured.Unstructured { return o.desired })
}

func liveOf(objects []*object) []*unstructured.Unstructured {
	return mapped(objects, func(o *object) *unstructured.Unstructured { return o.live })
}

func refsOf(objects []*object) []kube.Ref {
	return mapped(objects, func(o *object) kube.Ref { return o.ref })
}

func mapped[A, B any](items []A, convert func(A) B) []B {
	var out []B
	for _, item := range items {
		out = append(out, convert(item))
	}
	return out
}

func filtered[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

func merged(base, over map[string]string) map[string]string {
	out := make(map[string]string, len(base)+len(over))
	maps.Copy(out, base)
	maps.Copy(out, over)
	return out
}

// each works on objects concurrently, and begins no more after an error.
func each(ctx context.Context, objects []*object, work func(context.Context, *object) error) error {
	if len(objects) == 1 && ctx.Err() == nil {
		// Most runs of a kind are this short, and a new goroutine would have to grow its stack.
		return cmp.Or(work(ctx, objects[0]), ctx.Err())
	}
	var relay panics.Relay
	defer relay.Raise()
	group, stopped := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	for _, o := range objects {
		if stopped.Err() != nil {
			break
		}
		group.Go(func() error {
			return relay.Do(func() error { return work(ctx, o) })
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// eachByKind works on one run of a kind after the other, which keeps Helm's order.
func eachByKind(ctx context.Context, objects []*object, work func(context.Context, *object) error) error {
	for len(objects) > 0 {
		end := slices.IndexFunc(objects, func(o *object) bool { return o.ref.Kind != objects[0].ref.Kind })
		if end < 0 {
			end = len(objects)
		}
		if err := each(ctx, objects[:end], work); err != nil {
			return err
		}
		objects = objects[end:]
	}
	return nil
}
