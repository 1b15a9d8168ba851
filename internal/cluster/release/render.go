package release

import (
	"context"
	"errors"

	"sigs.k8s.io/kustomize/kyaml/openapi"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/slipway-cd/slipway/internal/base/mask"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/values"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/manifest"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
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

// RenderAssigned is Render for the values that a spec holds itself. Its error is a problem.Problem if trying again will not help.
func RenderAssigned(ctx context.Context, release assignment.Release, spec assignment.Spec, content assignment.Content) ([]byte, error) {
	own, err := values.Parse(spec.Values)
	if err != nil {
		return nil, problem.From(err)
	}
	stream, err := Render(ctx, Input{Release: release, Spec: spec, Content: content, Values: own})
	if failure, ok := errors.AsType[*Error](err); ok && failure.Permanent {
		return nil, problem.Problem{Severity: problem.Error, Message: err.Error()}
	}
	return stream, err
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
		if givesSecrets(requestOf(in)) {
			text = publicPart(ctx, offline, requestOf(in), text)
		}
		findings.Departures = append(findings.Departures, secrets.Text(text))
	}
	return findings, nil
}

func renderAlone(ctx context.Context, in Input) (*manifest.Rendered, error) {
	rendered, err := render(ctx, offline, requestOf(in), new(bool))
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

// requestOf returns the request for a first install with no cluster.
func requestOf(in Input) manifest.Request {
	return manifest.Request{Release: in.Release, Revision: 1, Spec: in.Spec, Content: in.Content, Values: in.Values, SecretValues: in.SecretValues}
}

// render returns an error that quotes nothing made from a secret. It sets lookedUpSecret if the chart reads a Secret.
func render(ctx context.Context, renderer *manifest.Renderer, req manifest.Request, lookedUpSecret *bool) (*manifest.Rendered, error) {
	req.FilterSecrets = func(answer []byte) []byte {
		*lookedUpSecret = true
		return answer
	}
	rendered, err := renderer.Render(ctx, req)
	takesSecrets := givesSecrets(req) || *lookedUpSecret
	if lookup, failed := errors.AsType[*manifest.LookupError](err); failed {
		if takesSecrets {
			return nil, withoutNames(lookup)
		}
		return nil, err
	}
	reason := wire.ReasonRenderFailed
	if err == nil && takesSecrets {
		// A fault that the caller found later would be quoted whole.
		reason = wire.ReasonInvalidObject
		_, err = manifest.Parse(rendered.Manifest + rendered.HookManifest())
	}
	switch {
	case err == nil:
		return rendered, nil
	case errors.Is(err, manifest.ErrInterrupted):
		return nil, passing(reason, "%w", err)
	case errors.Is(err, manifest.ErrTooLarge):
		return nil, permanent(wire.ReasonTooLarge, "%w", err)
	case takesSecrets && !errors.Is(err, manifest.ErrRunaway):
		err = &rewordedError{text: publicPart(ctx, renderer, req, err.Error()), cause: err}
	}
	return nil, permanent(reason, "%w", err)
}

// givesSecrets reports whether a request has a chart, and any secret for it.
func givesSecrets(req manifest.Request) bool {
	return len(req.Content.Chart) > 0 && len(req.Spec.Secrets)+len(req.SecretValues) > 0
}

// withoutNames leaves out of a lookup's failure what was looked up, which the chart may have made from a secret.
// No decoy can tell, since the cluster need not fail twice.
func withoutNames(lookup *manifest.LookupError) error {
	place := placePattern.FindString(lookup.Text)
	if place == "" {
		return lookup // It is not Helm's text.
	}
	text := place + ": a lookup failed"
	if lookup.Cause != nil {
		text += ": " + lookup.Cause.Error()
	}
	return &rewordedError{text: text, cause: lookup}
}
