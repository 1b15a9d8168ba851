package release

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/manifest"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// helmRecordType is the type of the Secrets in which Helm keeps releases.
const helmRecordType = "helm.sh/release.v1"

func errOutOfBounds(b assignment.Bound, what string, args ...any) error {
	return permanent(wire.ReasonPolicy, "%s does not allow %s", b.Policy, fmt.Sprintf(what, args...))
}

// CheckNamespace refuses a namespace that a release may neither read nor write in.
func (m *Manager) CheckNamespace(ctx context.Context, bounds []assignment.Bound, name string) error {
	return m.checkNamespace(ctx, bounds, name, "the namespace "+name)
}

// checkNamespace calls what is refused by the given words.
func (m *Manager) checkNamespace(ctx context.Context, bounds []assignment.Bound, name, what string) error {
	for _, b := range bounds {
		if !b.AllowsNamespace(name) {
			return errOutOfBounds(b, "%s", what)
		}
		if b.NamespaceSelector == nil {
			continue
		}
		live, err := m.liveNamespace(ctx, name)
		if err != nil {
			return err
		}
		if live == nil || !target.Selects(b.NamespaceSelector, live.Labels) {
			return errOutOfBounds(b, "%s: it must exist, with the labels %s", what, metav1.FormatLabelSelector(b.NamespaceSelector))
		}
	}
	return nil
}

// liveNamespace reads as the agent itself, since a release's account may have no right to. It returns nil if there is none.
func (m *Manager) liveNamespace(ctx context.Context, name string) (*corev1.Namespace, error) {
	live, err := m.clients.Typed.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read a namespace for the policy: %w", err)
	}
	return live, nil
}

// checkBounds refuses a revision that would write what a policy does not allow. Objects are all that it renders.
func (c *call) checkBounds(ctx context.Context, objects []*object) error {
	if len(c.Bounds) == 0 {
		return nil
	}
	if len(c.Spec.Namespace.Labels)+len(c.Spec.Namespace.Annotations) > 0 {
		objects = append(slices.Clone(objects), c.namespace())
	}
	// written has each namespace that is written in, or is itself written, with the first object that shows it.
	written := map[string]string{c.Release.Namespace: "the namespace " + c.Release.Namespace}
	for _, o := range objects {
		for _, b := range c.Bounds {
			if err := checkObject(b, o); err != nil {
				return err
			}
		}
		name := o.ref.Namespace
		if o.desired.GroupVersionKind().GroupKind() == manifest.Namespace {
			name = o.ref.Name
		}
		if name != "" && written[name] == "" {
			written[name] = fmt.Sprintf("the namespace %s, of %s", name, o.ref)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(written)) {
		if err := c.manager.checkNamespace(ctx, c.Bounds, name, written[name]); err != nil {
			return err
		}
		if err := c.checkExists(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

func checkObject(b assignment.Bound, o *object) error {
	kind := o.desired.GroupVersionKind().GroupKind()
	switch {
	case b.Confines() && o.ref.Namespace == "" && !slices.Contains(b.ClusterScoped, kind.String()):
		return errOutOfBounds(b, "%s: %s is not among its clusterScoped kinds", o.ref, kind)
	case kind == schema.GroupKind{Kind: string(assignment.Secret)} && o.desired.Object["type"] == helmRecordType:
		// An uninstall runs the hooks that a record holds, and they were never judged.
		return errOutOfBounds(b, "%s, which is the record of a Helm release", o.ref)
	}
	for _, image := range kube.AllImages(o.desired) {
		if !b.AllowsImage(image) {
			return errOutOfBounds(b, "the image %.300s, in %s", image, o.ref)
		}
	}
	return nil
}

// checkExists refuses a namespace that is missing, and may not be made.
func (c *call) checkExists(ctx context.Context, name string) error {
	i := slices.IndexFunc(c.Bounds, func(b assignment.Bound) bool { return b.NoNewNamespaces })
	if i < 0 {
		return nil
	}
	live, err := c.manager.liveNamespace(ctx, name)
	if err == nil && live == nil {
		return errOutOfBounds(c.Bounds[i], "new namespaces, and %s does not exist", name)
	}
	return err
}

// checkLookup refuses a chart's lookup outside the bounds. It names nothing that was asked for, which may be made from a secret.
func (c *call) checkLookup(ctx context.Context, asked manifest.Lookup) error {
	if asked.Namespace != "" {
		return c.manager.checkNamespace(ctx, c.Bounds, asked.Namespace, "a lookup in that namespace")
	}
	listed := func(kind string) bool {
		resource, err := c.resource(ctx, schema.ParseGroupKind(kind).WithVersion(""))
		return err == nil && !resource.Namespaced && resource.GroupResource() == asked.Resource
	}
	for _, b := range c.Bounds {
		if b.Confines() && !slices.ContainsFunc(b.ClusterScoped, listed) {
			return errOutOfBounds(b, "a lookup in all namespaces, or of a kind that is not among its clusterScoped kinds")
		}
	}
	return nil
}
