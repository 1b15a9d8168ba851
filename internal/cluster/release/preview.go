package release

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/cluster/release/internal/manifest"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Preview renders in against the cluster, and returns the objects that Apply
// would write, in the form of Revision.Objects. It writes nothing and checks no
// ownership. A kind that the cluster does not serve counts as namespaced.
func (m *Manager) Preview(ctx context.Context, in Input) ([]*unstructured.Unstructured, error) {
	var objects []*object
	err := m.do(ctx, in, func(ctx context.Context, c *call) error {
		history, err := c.history(ctx)
		if err != nil {
			return err
		}
		state := stateOf(history)
		rendered, err := c.render(ctx, state.Revision+1, state.Deployed > 0)
		if err != nil {
			return err
		}
		_, objects, err = c.locateAll(ctx, rendered)
		return err
	})
	return desiredOf(objects), err
}

// render renders a revision against the cluster.
func (c *call) render(ctx context.Context, revision int, upgrade bool) (*manifest.Rendered, error) {
	// Discovery costs more than a small release does, so it is fresh only for charts that may look at it.
	if mentions(c.Input, "Capabilities", "kubeVersion") {
		if err := c.clients.Rediscover(ctx); err != nil {
			return nil, err
		}
	}
	req, err := c.request(ctx, revision, upgrade)
	if err != nil {
		return nil, err
	}
	rendered, err := render(ctx, c.manager.renderer, req, &c.lookedUpSecret)
	if err == nil {
		return rendered, nil
	}
	failure := classify(err)
	failure.NeedsAPI = failure.Reason == wire.ReasonRenderFailed && mentions(c.Input, "APIVersions", "CustomResourceDefinition", "APIService")
	return nil, failure
}

func (c *call) request(ctx context.Context, revision int, upgrade bool) (manifest.Request, error) {
	req := requestOf(c.Input)
	req.Revision, req.Upgrade, req.Cluster = revision, upgrade, c.clients.Config()
	req.CheckLookup = c.checkLookup
	var err error
	req.Capabilities, err = c.clients.Capabilities(ctx)
	return req, err
}

// mentions reports whether a chart, or a value that it may use as a template, can hold one of some words.
func mentions(in Input, words ...string) bool {
	if len(in.Content.Chart) == 0 {
		return false
	}
	for name, data := range in.Content.Chart {
		packed := strings.HasSuffix(name, ".tgz")
		if packed || slices.ContainsFunc(words, func(word string) bool { return bytes.Contains(data, []byte(word)) }) {
			return true
		}
	}
	return containsAny(fmt.Sprint(in.Values), words...)
}

// locateAll returns a revision's objects, and the files of crds/, which are no part of the release.
func (c *call) locateAll(ctx context.Context, r *manifest.Rendered) (crds, objects []*object, err error) {
	// Each of these may define kinds for the next.
	if crds, err = c.locate(ctx, r.CRDs); err != nil {
		return nil, nil, err
	}
	hooks, err := c.locate(ctx, r.HookManifest())
	if err != nil {
		return nil, nil, err
	}
	if objects, err = c.objectsOf(ctx, r.Manifest); err != nil {
		return nil, nil, err
	}
	for _, o := range slices.Concat(objects, hooks) {
		if c.Spec.Namespace.Force && o.ref.Namespace == "" {
			return nil, nil, errClusterScoped(o.ref, c.Input)
		}
	}
	return crds, objects, c.checkBounds(ctx, slices.Concat(crds, hooks, objects))
}
