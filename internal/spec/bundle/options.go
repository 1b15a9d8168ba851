package bundle

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/build/values"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// reset, in a customization, takes back a namespace or service account that the root sets.
const reset = "-"

// Options returns the root's options with the customizations laid over them in order.
func (b *Bundle) Options(matched []int) Options {
	o := b.Config.Options
	for _, layer := range matched {
		over := *b.Layer(layer)
		chart := b.ChartAfter(o.Helm.ChartRef(), layer)
		o = o.merge(over)
		o.Helm.Repo, o.Helm.Chart, o.Helm.Version = chart.Repo, chart.Chart, chart.Version
		o.Helm.DisableDependencyUpdate = &chart.NoDependencies
	}
	return o
}

// ChartRef says which chart a bundle deploys. The zero one means the bundle's folder, if that is a chart.
type ChartRef struct {
	Repo           string `json:"repo,omitempty"`
	Chart          string `json:"chart,omitempty"`
	Version        string `json:"version,omitempty"`
	NoDependencies bool   `json:"noDependencies,omitempty"`
}

// ChartRef returns the chart that the block names.
func (h Helm) ChartRef() ChartRef {
	return ChartRef{h.Repo, h.Chart, h.Version, On(h.DisableDependencyUpdate)}
}

// ChartAfter returns the chart once a customization has been laid over current.
// As in Fleet, a helm block first takes what it leaves unsaid from the root.
func (b *Bundle) ChartAfter(current ChartRef, layer int) ChartRef {
	over, root := b.Layer(layer).Helm, b.Config.Helm
	if over.empty() {
		return current
	}
	return ChartRef{
		Repo:           cmp.Or(over.Repo, root.Repo, current.Repo),
		Chart:          cmp.Or(over.Chart, root.Chart, current.Chart),
		Version:        cmp.Or(over.Version, root.Version, current.Version),
		NoDependencies: *cmp.Or(over.DisableDependencyUpdate, &current.NoDependencies),
	}
}

// empty does not tell an empty list from none, as a stored config cannot.
func (h Helm) empty() bool {
	entries := len(h.Values) + len(h.ValuesFiles) + len(h.TemplateValues) + len(h.ValuesFrom)
	h.Values, h.ValuesFiles, h.TemplateValues, h.ValuesFrom = nil, nil, nil, nil
	return entries == 0 && reflect.ValueOf(h).IsZero()
}

// On reports whether an option is given, and true.
func On(option *bool) bool { return option != nil && *option }

func (o Options) merge(over Options) Options {
	return Options{
		DefaultNamespace:     replace(o.DefaultNamespace, over.DefaultNamespace),
		Namespace:            replace(o.Namespace, over.Namespace),
		ServiceAccount:       replace(o.ServiceAccount, over.ServiceAccount),
		CreateNamespace:      cmp.Or(over.CreateNamespace, o.CreateNamespace),
		NamespaceLabels:      union(o.NamespaceLabels, over.NamespaceLabels),
		NamespaceAnnotations: union(o.NamespaceAnnotations, over.NamespaceAnnotations),
		KeepResources:        cmp.Or(over.KeepResources, o.KeepResources),
		DeleteCRDResources:   cmp.Or(over.DeleteCRDResources, o.DeleteCRDResources),
		DeleteNamespace:      cmp.Or(over.DeleteNamespace, o.DeleteNamespace),
		ForceSyncGeneration:  cmp.Or(over.ForceSyncGeneration, o.ForceSyncGeneration),
		CorrectDrift:         cmp.Or(over.CorrectDrift, o.CorrectDrift),
		Ignore:               Ignore{slices.Concat(o.Ignore.Conditions, over.Ignore.Conditions)},
		HealthCheckExprs:     assignment.MergeHealthRules(o.HealthCheckExprs, over.HealthCheckExprs),
		Diff: Diff{byKey(o.Diff.ComparePatches, over.Diff.ComparePatches, func(p assignment.ComparePatch) [4]string {
			return [4]string{p.APIVersion, p.Kind, p.Namespace, p.Name}
		})},
		DownstreamResources: byKey(o.DownstreamResources, over.DownstreamResources, func(r DownstreamResource) [4]string {
			return [4]string{strings.ToLower(r.Kind), r.Name}
		}),
		Helm:      o.Helm.merge(over.Helm),
		Kustomize: Kustomize{cmp.Or(over.Kustomize.Dir, o.Kustomize.Dir)},
		YAML:      YAML{slices.Concat(o.YAML.Overlays, over.YAML.Overlays)},
	}
}

// merge leaves the choice of chart to ChartAfter.
func (h Helm) merge(over Helm) Helm {
	return Helm{
		ReleaseName:          cmp.Or(over.ReleaseName, h.ReleaseName),
		Values:               values.Merge(h.Values, over.Values),
		ValuesFiles:          slices.Concat(h.ValuesFiles, over.ValuesFiles),
		TemplateValues:       union(h.TemplateValues, over.TemplateValues),
		ValuesFrom:           byKey(h.ValuesFrom, over.ValuesFrom, ValuesFrom.key),
		TimeoutSeconds:       max(cmp.Or(over.TimeoutSeconds, h.TimeoutSeconds), 0),
		WaitForJobs:          cmp.Or(over.WaitForJobs, h.WaitForJobs),
		Atomic:               cmp.Or(over.Atomic, h.Atomic),
		Force:                cmp.Or(over.Force, h.Force),
		TakeOwnership:        cmp.Or(over.TakeOwnership, h.TakeOwnership),
		MaxHistory:           cmp.Or(over.MaxHistory, h.MaxHistory),
		DisablePreProcess:    cmp.Or(over.DisablePreProcess, h.DisablePreProcess),
		DisableDNS:           cmp.Or(over.DisableDNS, h.DisableDNS),
		SkipSchemaValidation: cmp.Or(over.SkipSchemaValidation, h.SkipSchemaValidation),
	}
}

func (v ValuesFrom) key() [4]string {
	kind, ref := assignment.ConfigMap, v.ConfigMapKeyRef
	if ref == nil {
		kind, ref = assignment.Secret, cmp.Or(v.SecretKeyRef, &KeyRef{})
	}
	return [4]string{string(kind), ref.Namespace, ref.Name, ref.Key}
}

func replace(base, over string) string {
	if over == reset {
		return ""
	}
	return cmp.Or(over, base)
}

func union(base, over map[string]string) map[string]string {
	all := make(map[string]string, len(base)+len(over))
	maps.Copy(all, base)
	maps.Copy(all, over)
	return all
}

// byKey replaces in place the entries of base that over has too, and appends the rest.
func byKey[T any](base, over []T, key func(T) [4]string) []T {
	merged := slices.Clone(base)
	for _, entry := range over {
		if at := slices.IndexFunc(base, func(old T) bool { return key(old) == key(entry) }); at >= 0 {
			merged[at] = entry
		} else {
			merged = append(merged, entry)
		}
	}
	return merged
}
