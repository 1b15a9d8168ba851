package release

import (
	"context"
	"errors"

	"sigs.k8s.io/kustomize/kyaml/openapi"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/slipway-cd/slipway/internal/base/mask"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/manifest"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// offline renders with no cluster. It allows more than an agent does by default, since an agent can be given more.
var offline = manifest.NewRenderer(3 * DefaultMemory)

// Render returns the YAML stream of a first install, with no cluster: the files
// of crds/, the objects, then the hooks. It reads in.Release, Spec, Content and
// Values. Charts see a current Kubernetes with its built-in APIs, and lookup finds nothing.
func Render(ctx context.Context, in Input) ([]byte, error) {
	rendered, err := renderAlone(ctx, in)
	if err != nil {
		return nil, report(ctx, err, mask.Of(in.Spec.Secrets...))
	}
	return []byte(rendered.Stream()), nil
}

// Findings are the faults of an input that renders. Its secrets are masked in them.
type Findings struct {
	// UnknownFields are those that Kubernetes does not have, at the version in KnownKubernetes.
	UnknownFields   []UnknownField
	KnownKubernetes string
	// Departures say where Helm 4 would refuse the chart, or give other objects.
	Departures []string
}

// UnknownField is a field that Kubernetes does not have.
type UnknownField = manifest.UnknownField

// Lint fails as Render does, and otherwise says what is wrong with the result.
func Lint(ctx context.Context, in Input) (Findings, error) {
	secrets := mask.Of(in.Spec.Secrets...)
	rendered, err := renderAlone(ctx, in)
	if err != nil {
		return Findings{}, report(ctx, err, secrets)
	}
	unknown, err := manifest.UnknownFields(rendered.CRDs + rendered.Manifest + rendered.HookManifest())
	if err != nil {
		return Findings{}, report(ctx, permanent(wire.ReasonInvalidObject, "%w", err), secrets)
	}
	findings := Findings{KnownKubernetes: manifest.KnownKubernetes}
	for _, field := range unknown {
		field.Name, field.Path = secrets.Text(field.Name), secrets.Text(field.Path)
		findings.UnknownFields = append(findings.UnknownFields, field)
	}
	for _, text := range rendered.Departures {
		findings.Departures = append(findings.Departures, secrets.Text(text))
	}
	return findings, nil
}

func renderAlone(ctx context.Context, in Input) (*manifest.Rendered, error) {
	rendered, err := render(ctx, offline, in, manifest.Request{Revision: 1})
	if err != nil {
		return nil, err
	}
	objects, err := manifest.Parse(rendered.Manifest + rendered.HookManifest())
	if err != nil {
		return nil, permanent(wire.ReasonInvalidObject, "%w", err)
	}
	for _, o := range objects {
		if in.Spec.Namespace.Force && openapi.IsCertainlyClusterScoped(yaml.TypeMeta{APIVersion: o.GetAPIVersion(), Kind: o.GetKind()}) {
			o.SetNamespace("")
			return nil, errClusterScoped(kube.RefOf(o), in)
		}
	}
	return rendered, nil
}

func errClusterScoped(ref kube.Ref, in Input) error {
	return permanent(wire.ReasonInvalidObject, "%s is cluster-scoped, but the bundle is confined to the namespace %s: "+
		"use defaultNamespace instead of namespace or targetNamespace", ref, in.Release.Namespace)
}

func render(ctx context.Context, renderer *manifest.Renderer, in Input, req manifest.Request) (*manifest.Rendered, error) {
	req.Release, req.Spec, req.Content, req.Values = in.Release, in.Spec, in.Content, in.Values
	rendered, err := renderer.Render(ctx, req)
	_, lookup := errors.AsType[*manifest.LookupError](err)
	switch {
	case errors.Is(err, manifest.ErrInterrupted):
		return nil, passing(wire.ReasonRenderFailed, "%w", err)
	case errors.Is(err, manifest.ErrTooLarge):
		return nil, permanent(wire.ReasonTooLarge, "%w", err)
	case err != nil && !lookup:
		return nil, permanent(wire.ReasonRenderFailed, "%w", err)
	}
	return rendered, err
}
