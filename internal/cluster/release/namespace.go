package release

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/manifest"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

var namespaces = kube.Resource{GroupVersionResource: corev1.SchemeGroupVersion.WithResource("namespaces")}

// ensureNamespace creates the namespace of a new release, unless it was seen before.
func (c *call) ensureNamespace(ctx context.Context) error {
	// Releases that start together let one of them try first. Its error may be its own.
	var led bool
	_, err, _ := c.manager.creating.Do(c.Release.Namespace, func() (any, error) {
		led = true
		return nil, c.createNamespace(ctx)
	})
	if led {
		return err
	}
	return c.createNamespace(ctx)
}

func (c *call) createNamespace(ctx context.Context) error {
	name := c.Release.Namespace
	if _, seen := c.manager.namespaces.Load(name); seen || c.Spec.Namespace.NoCreate {
		return nil
	}
	// The label is the one that Helm sets.
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"name": name}}}
	_, err := c.clients.Typed.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{FieldManager: namespaceCreator})
	switch {
	case err == nil, apierrors.IsAlreadyExists(err):
		c.manager.namespaces.Store(name, true)
	case apierrors.IsForbidden(err):
		// An account that is confined to its namespace is refused even if that exists.
	default:
		return fmt.Errorf("create the namespace %s: %w", name, err)
	}
	return nil
}

// namespaceCreator is the field manager of a namespace's creation, so that a
// release that renders the namespace does not take Helm's label off it.
const namespaceCreator = kube.FieldManager + "-namespace"

// errNamespaceGone means that a namespace was deleted after it was seen.
var errNamespaceGone = errors.New("the namespace was deleted")

// explainUnrecorded says why a revision got no Secret, if its namespace is the cause.
func (c *call) explainUnrecorded(err error) error {
	if !isMissingNamespace(err) {
		return err
	}
	if _, seen := c.manager.namespaces.LoadAndDelete(c.Release.Namespace); seen {
		return errNamespaceGone
	}
	if c.Spec.Namespace.NoCreate {
		return fmt.Errorf("the namespace %s does not exist, and createNamespace is off: %w", c.Release.Namespace, err)
	}
	return passing(wire.ReasonForbidden, "the namespace %s does not exist, and may not be created: create it, or grant the right to", c.Release.Namespace)
}

func isMissingNamespace(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsNotFound(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == namespaces.Resource
}

func (c *call) namespace() *object {
	o := &object{resource: namespaces, desired: &unstructured.Unstructured{}}
	o.desired.SetGroupVersionKind(manifest.Namespace.WithVersion("v1"))
	o.desired.SetName(c.Release.Namespace)
	o.desired.SetLabels(c.Spec.Namespace.Labels)
	o.desired.SetAnnotations(c.Spec.Namespace.Annotations)
	o.ref = kube.RefOf(o.desired)
	return o
}

// labelNamespace sets the release's labels and annotations on its namespace.
// Each release has a field manager of its own for this, so that it removes what
// it no longer lists, and nothing that anybody else set.
func (c *call) labelNamespace(ctx context.Context, how mode) (*unstructured.Unstructured, error) {
	o := c.namespace()
	answer, err := c.api(o).Apply(ctx, o.ref.Name, o.desired, metav1.ApplyOptions{FieldManager: kube.FieldManager + "/" + c.Release.Name, Force: true, DryRun: how})
	if err != nil {
		return nil, explain(o, err)
	}
	return answer, nil
}
