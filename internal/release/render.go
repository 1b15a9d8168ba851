package release

import (
	"context"
	"errors"

	"sigs.k8s.io/kustomize/kyaml/openapi"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/slipway-cd/slipway/internal/kube"
	"github.com/slipway-cd/slipway/internal/mask"
	"github.com/slipway-cd/slipway/internal/release/internal/manifest"
	"github.com/slipway-cd/slipway/internal/wire"
)

// Render returns the YAML stream of a first install, with no cluster: the files
// of crds/, the objects, then the hooks. It reads in.Release, Spec, Content and
// Values. Charts see a current Kubernetes with its built-in APIs, and lookup finds nothing.
func Render(ctx context.Context, in Input) ([]byte, error) {
	stream, err := renderAlone(ctx, in)
	return stream, report(ctx, err, mask.Of(in.Spec.Secrets...))
}

func renderAlone(ctx context.Context, in Input) ([]byte, error) {
	rendered, err := render(ctx, in, manifest.Request{Revision: 1})
	if err != nil {
		return nil, err
	}
	own := rendered.Manifest + rendered.HookManifest()
	objects, err := manifest.Parse(own)
	if err != nil {
		return nil, permanent(wire.ReasonInvalidObject, "%w", err)
	}
	for _, o := range objects {
		if in.Spec.Namespace.Force && openapi.IsCertainlyClusterScoped(yaml.TypeMeta{APIVersion: o.GetAPIVersion(), Kind: o.GetKind()}) {
			o.SetNamespace("")
			return nil, errClusterScoped(kube.RefOf(o), in)
		}
	}
	return []byte(rendered.CRDs + own), nil
}

func errClusterScoped(ref kube.Ref, in Input) error {
	return permanent(wire.ReasonInvalidObject, "%s is cluster-scoped, but the bundle is confined to the namespace %s: "+
		"use defaultNamespace instead of namespace or targetNamespace", ref, in.Release.Namespace)
}

func render(ctx context.Context, in Input, req manifest.Request) (*manifest.Rendered, error) {
	req.Release, req.Spec, req.Content, req.Values = in.Release, in.Spec, in.Content, in.Values
	rendered, err := manifest.Render(ctx, req)
	if _, lookup := errors.AsType[*manifest.LookupError](err); err != nil && !lookup {
		return nil, permanent(wire.ReasonRenderFailed, "%w", err)
	}
	return rendered, err
}
