package release

import (
	"context"
	"slices"

	"helm.sh/helm/v3/pkg/releaseutil"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/manifest"
)

// doomed finds where the cluster serves refs today, and puts them in the reverse
// of Helm's order of installation. It leaves out kinds that are gone altogether,
// and objects that are among kept under the name of another API group.
func (c *call) doomed(ctx context.Context, refs []kube.Ref, kept []*object) (objects []*object, unreachable []Leftover) {
	for _, ref := range refs {
		resource, err := c.resource(ctx, ref.GroupKind().WithVersion(""))
		if group, ok := successors[ref.GroupKind()]; ok && meta.IsNoMatchError(err) {
			ref.Group = group
			resource, err = c.resource(ctx, ref.GroupKind().WithVersion(""))
		}
		if !resource.Namespaced && err == nil {
			ref.Namespace = ""
		}
		o := &object{ref: ref, resource: resource}
		switch {
		case meta.IsNoMatchError(err):
		case err != nil:
			unreachable = append(unreachable, Leftover{Object: ref, Err: report(ctx, err, c.secrets)})
		case !c.among(ctx, o, kept):
			objects = append(objects, o)
		}
	}
	rank := func(o *object) int {
		if o.ref.GroupKind() == manifest.Namespace {
			return -1
		}
		if i := slices.Index(releaseutil.InstallOrder, o.ref.Kind); i >= 0 {
			return i
		}
		return len(releaseutil.InstallOrder)
	}
	slices.SortStableFunc(objects, func(a, b *object) int { return rank(b) - rank(a) })
	return objects, unreachable
}

// among reports whether o is one of kept. Two API groups can serve one object.
func (c *call) among(ctx context.Context, o *object, kept []*object) bool {
	var uid types.UID
	for _, other := range kept {
		if other.ref.Name != o.ref.Name || other.ref.Namespace != o.ref.Namespace || other.ref.Kind != o.ref.Kind {
			continue
		}
		if other.ref == o.ref {
			return true
		}
		if uid == "" && c.read(ctx, o) == nil && o.live != nil {
			uid = o.live.GetUID()
		}
		if other.live != nil && other.live.GetUID() == uid {
			return true
		}
	}
	return false
}

// successors names the groups that serve what old manifests know under "extensions".
var successors = map[schema.GroupKind]string{
	{Group: "extensions", Kind: "DaemonSet"}:     "apps",
	{Group: "extensions", Kind: "Deployment"}:    "apps",
	{Group: "extensions", Kind: "ReplicaSet"}:    "apps",
	{Group: "extensions", Kind: "Ingress"}:       "networking.k8s.io",
	{Group: "extensions", Kind: "NetworkPolicy"}: "networking.k8s.io",
}
