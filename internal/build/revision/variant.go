package revision

import (
	"cmp"
	"context"
	"encoding/binary"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/values"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/bundle"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// variant is all that the clusters with the same customizations have in common.
type variant struct {
	layers []int
	// faults are errors. With one, only release and the problems are set for certain.
	faults, warnings []problem.Problem

	release assignment.Release
	labels  map[string]string
	// spec lacks the values, the copies, and the secrets among the values.
	spec   assignment.Spec
	values *values.Template
	// secrets are those of the values files.
	secrets []string
	copies  []bundle.DownstreamResource
	// images names those that were put in the manifests.
	images []string
	// locked is set if the values or the chart hold a file that was only outlined.
	locked bool

	// outcomes are by what the templates printed, which for most bundles is nothing.
	outcomes   memo[Outcome]
	remembered atomic.Int64
	memory     *memory
}

func (r *Revision) variant(b *resolved, layers []int) *variant {
	var key []byte
	for _, layer := range layers {
		key = binary.AppendUvarint(key, uint64(layer))
	}
	if known, ok := b.variants.load(string(key)); ok {
		return known
	}
	return b.variants.get(string(key), func() *variant { return r.newVariant(b, slices.Clone(layers)) })
}

func (r *Revision) newVariant(b *resolved, layers []int) *variant {
	v := &variant{layers: layers, memory: &r.memory}
	if b.Broken != nil {
		v.faults = []problem.Problem{*b.Broken}
		return v
	}
	src := r.Source.Spec
	o := b.Options(layers)
	forced := cmp.Or(src.TargetNamespace, o.Namespace)
	v.release = assignment.Release{
		Namespace: cmp.Or(forced, o.DefaultNamespace, "default"),
		Name:      cmp.Or(o.Helm.ReleaseName, bundle.Name(b.Name)),
	}
	for _, layer := range layers {
		v.faults = append(v.faults, b.Faults[layer]...)
	}
	rendered := r.content(context.Background(), b, o)
	r.memory.countValue(o.Helm)
	v.add(b, rendered.problems...)
	v.images = rendered.images
	if rendered.forHub && !src.Managing() {
		v.add(b, b.sentToClusters())
	}

	v.secrets = b.secretsOf(b.fromRoot(o.Helm.ValuesFiles))
	v.locked = b.anyLocked(slices.Concat(b.fromRoot(o.Helm.ValuesFiles), b.chart(o.Helm.ChartRef()).Decrypted))
	texts := dependencyTemplates(b.Config.DependsOn)
	if !bundle.On(o.Helm.DisablePreProcess) {
		maps.Copy(texts, namespaceTemplates(&o))
	}
	var err error
	v.values, err = values.Compile(values.Input{
		Values: o.Helm.Values, TemplateValues: o.Helm.TemplateValues, Texts: texts,
		NoTemplates: bundle.On(o.Helm.DisablePreProcess), Literals: v.secrets,
	})
	if err != nil {
		v.add(b, problem.From(err))
	} else if names := v.values.Volatile(); len(names) > 0 {
		v.add(b, atField(problem.Warning, "helm.values", strings.Join(names, ", ")+" gives a new result each time, so every plan upgrades the release",
			"commit the value, encrypted with SOPS if it is secret"))
	}
	if len(v.faults) > 0 {
		return v
	}

	v.labels = r.labels(b)
	v.copies = o.DownstreamResources
	v.spec = specOf(imposed(src, b, layers, o), v.release.Namespace)
	v.spec.Content, v.spec.Secrets, v.spec.DependsOn = rendered.digest, rendered.secrets, b.Config.DependsOn
	v.spec.Namespace.Force = forced != ""
	v.spec.Helm.AllowEmpty = src.AllowEmpty
	v.spec.Keep.DeleteClaims = src.DeleteClaims
	return v
}

func (v *variant) add(b *resolved, problems ...problem.Problem) {
	for _, p := range problems {
		if p = v.place(b, p); p.Severity == problem.Error {
			v.faults = append(v.faults, p)
		} else {
			v.warnings = append(v.warnings, p)
		}
	}
}

// place gives a problem of a field its file and line: those of the last layer that sets the field.
func (v *variant) place(b *resolved, p problem.Problem) problem.Problem {
	if p.File != "" || p.Bundle != "" {
		return b.own(p)
	}
	sets := func(o *bundle.Options) bool {
		key, isKeyed := strings.CutPrefix(p.Field, "helm.templateValues.")
		_, hasKey := o.Helm.TemplateValues[key]
		_, hasText := namespaceTemplates(o)[p.Field]
		return isKeyed && hasKey || hasText ||
			p.Field == "kustomize.dir" && o.Kustomize.Dir != "" ||
			p.Field == "yaml.overlays" && len(o.YAML.Overlays) > 0 ||
			p.Field == "downstreamResources" && len(o.DownstreamResources) > 0 ||
			p.Field == "helm.values" && values.HoldsTemplate(o.Helm.Values)
	}
	from := bundle.Root
	for _, layer := range v.layers {
		if sets(b.Layer(layer)) {
			from = layer
		}
	}
	placed := b.Problem(p.Severity, b.Field(from, p.Field), p.Message, p.Fix)
	placed.Ignored = p.Ignored
	return b.own(placed)
}

// labels are those that Fleet's dependsOn selectors see, but for the commit.
func (r *Revision) labels(b *resolved) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, r.Source.Labels)
	if b.Dir == "" {
		labels["fleet.cattle.io/fleet-helm-name"] = r.Source.Name
	} else {
		labels["fleet.cattle.io/repo-name"] = r.Source.Name
	}
	maps.Copy(labels, b.Config.Labels)
	labels["fleet.cattle.io/bundle-name"] = b.Name
	return labels
}

// imposed lays the source's settings over a variant's options. Some replace
// only the root's, and so give way to a customization.
func imposed(src source.Spec, b *resolved, layers []int, o bundle.Options) bundle.Options {
	var custom bundle.Options
	for _, layer := range layers {
		over := b.Layer(layer)
		custom.ServiceAccount = cmp.Or(over.ServiceAccount, custom.ServiceAccount)
		custom.CorrectDrift = cmp.Or(over.CorrectDrift, custom.CorrectDrift)
	}
	// A customization's "-" takes back the root's account, never the source's.
	if custom.ServiceAccount == "" || o.ServiceAccount == "" {
		o.ServiceAccount = cmp.Or(src.ServiceAccount, o.ServiceAccount)
	}
	if custom.CorrectDrift == nil && src.CorrectDrift != nil && src.CorrectDrift.Enabled {
		o.CorrectDrift = src.CorrectDrift
	}
	o.HealthCheckExprs = assignment.MergeHealthRules(src.HealthCheckExprs, o.HealthCheckExprs)
	// Added, so that raising either one upgrades the release.
	o.ForceSyncGeneration += src.ForceSyncGeneration
	o.KeepResources = new(src.KeepResources || bundle.On(o.KeepResources))
	o.DeleteNamespace = new(src.DeleteNamespace || b.Dir == "" && bundle.On(o.DeleteNamespace))
	o.Helm.TakeOwnership = new(src.Adopt || bundle.On(o.Helm.TakeOwnership))
	return o
}

func specOf(o bundle.Options, namespace string) assignment.Spec {
	on := bundle.On
	drift := cmp.Or(o.CorrectDrift, &source.CorrectDrift{})
	labels := maps.Clone(o.NamespaceLabels)
	maps.DeleteFunc(labels, func(key, _ string) bool { return strings.HasPrefix(key, bundle.PodSecurityPrefix) })
	return assignment.Spec{
		ValuesFrom:     valuesRefs(o, namespace),
		ServiceAccount: o.ServiceAccount,
		Namespace: assignment.Namespace{
			NoCreate:    o.CreateNamespace != nil && !*o.CreateNamespace,
			Labels:      orNil(labels),
			Annotations: orNil(o.NamespaceAnnotations),
		},
		Helm: assignment.Helm{
			TimeoutSeconds:       max(o.Helm.TimeoutSeconds, 0),
			WaitForJobs:          on(o.Helm.WaitForJobs),
			Atomic:               on(o.Helm.Atomic),
			Force:                on(o.Helm.Force),
			TakeOwnership:        on(o.Helm.TakeOwnership),
			MaxHistory:           max(o.Helm.MaxHistory, 0),
			DisableDNS:           on(o.Helm.DisableDNS),
			SkipSchemaValidation: on(o.Helm.SkipSchemaValidation),
		},
		Keep:             assignment.Keep{Resources: on(o.KeepResources), DeleteCRDs: on(o.DeleteCRDResources), DeleteNamespaces: on(o.DeleteNamespace)},
		Drift:            assignment.Drift{Correct: drift.Enabled, Force: drift.Enabled && drift.Force, ComparePatches: slices.Concat(o.Diff.ComparePatches)},
		IgnoreConditions: o.Ignore.Conditions,
		HealthRules:      o.HealthCheckExprs,
		ForceSync:        o.ForceSyncGeneration,
	}
}

// orNil keeps an empty map from changing a digest: it would stop its struct from being zero.
func orNil(m map[string]string) map[string]string {
	if len(m) == 0 {
		return nil
	}
	return m
}

func valuesRefs(o bundle.Options, namespace string) []assignment.ValuesRef {
	var refs []assignment.ValuesRef
	for _, from := range o.Helm.ValuesFrom {
		add := func(kind assignment.Kind, ref *bundle.KeyRef) {
			if ref == nil {
				return
			}
			in := cmp.Or(ref.Namespace, namespace)
			for _, copied := range o.DownstreamResources {
				if copiedKind, _ := copied.CopyKind(); copiedKind == kind && copied.Name == ref.Name {
					in = namespace
				}
			}
			refs = append(refs, assignment.ValuesRef{
				Kind: kind, Namespace: in, Name: ref.Name, Key: cmp.Or(ref.Key, "values.yaml"), Optional: from.Optional || ref.Optional,
			})
		}
		add(assignment.ConfigMap, from.ConfigMapKeyRef)
		add(assignment.Secret, from.SecretKeyRef)
	}
	return refs
}
