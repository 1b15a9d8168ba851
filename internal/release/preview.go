package release

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/release/internal/manifest"
)

// Preview renders in against the cluster, and returns the objects that Apply
// would write, in the form of Objects. It writes nothing and checks no
// ownership. A kind that the cluster does not serve counts as namespaced.
func (m *Manager) Preview(ctx context.Context, in Input) ([]*unstructured.Unstructured, error) {
	var objects []*object
	err := m.do(ctx, in, func(ctx context.Context, c *call) error {
		history, err := c.history(ctx)
		if err != nil {
			return err
		}
		rendered, err := c.render(ctx, stateOf(history))
		if err == nil {
			objects = rendered.objects
		}
		return err
	})
	return desiredOf(objects), err
}

// rendering is the next revision, with its objects located.
type rendering struct {
	*manifest.Rendered

	// crds are the files of crds/, which are no part of the release.
	crds    []*object
	objects []*object
}

func (c *call) render(ctx context.Context, state State) (*rendering, error) {
	capabilities, err := c.clients.Capabilities(ctx)
	if err != nil {
		return nil, err
	}
	r := &rendering{}
	r.Rendered, err = render(ctx, c.Input, manifest.Request{
		Revision: state.Revision + 1, Upgrade: state.Deployed > 0, Capabilities: capabilities, Cluster: c.clients.Config(),
	})
	if err != nil {
		return nil, err
	}

	// Each of these may define kinds for the next.
	if r.crds, err = c.locate(ctx, r.CRDs); err != nil {
		return nil, err
	}
	hooks, err := c.locate(ctx, r.HookManifest())
	if err != nil {
		return nil, err
	}
	if r.objects, err = c.objectsOf(ctx, r.Manifest); err != nil {
		return nil, err
	}

	for _, o := range slices.Concat(r.objects, hooks) {
		if c.Spec.Namespace.Force && o.ref.Namespace == "" {
			return nil, errClusterScoped(o.ref, c.Input)
		}
	}
	return r, nil
}
