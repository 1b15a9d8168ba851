// Package manifest turns content and values into the manifest and hooks of a
// Helm revision, and manifests into objects. It writes nothing.
//
// Rendering runs in a child process: renderer.go and relay.go are the parent's side, and job.go starts the child's.
package manifest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"
	"helm.sh/helm/v3/pkg/release"
	"k8s.io/client-go/rest"

	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// offlineVersion is what charts see with no cluster: that of client-go, as in the
// helm program. The library's own default is 1.20, which many charts refuse.
var offlineVersion = chartutil.KubeVersion{Version: "v1.36.0", Major: "1", Minor: "36"}

// Request is what to render.
type Request struct {
	Release  assignment.Release
	Revision int
	Upgrade  bool
	Spec     assignment.Spec
	Content  assignment.Content
	Values   map[string]any
	// SecretValues are those of Values that came from Secrets. Rendering does not read them.
	SecretValues map[string]any
	// Capabilities and Cluster are nil where there is no cluster.
	Capabilities *kube.Capabilities
	Cluster      *rest.Config
	// CheckLookup, if set, can refuse a lookup before the cluster is asked.
	CheckLookup func(context.Context, Lookup) error
	// FilterSecrets, if set, is given the JSON of the Secrets that a lookup finds, and returns what the chart sees.
	FilterSecrets func(answer []byte) []byte
}

// Rendered is a revision as Helm stores it, and the files of crds/, which it does not.
type Rendered struct {
	Chart *chart.Chart
	// Manifest holds the objects in Helm's order of installation.
	Manifest string
	// Hooks include the tests, which nothing has checked.
	Hooks []*release.Hook
	Notes string
	CRDs  string
	// Departures say where Helm 4 would refuse the chart, or give other objects. They may quote values.
	Departures []string
}

// rules say which Helm to follow where Helm 3 and Helm 4 show templates different things.
type rules int

const (
	// helm4 hides null defaults, makes .Chart a map, and gives its version as Helm 4's.
	helm4 rules = iota
	// helm3 shows what Helm 3's library does.
	helm3
)

// renderContent follows Helm 4. A chart that fails by its rules may have been written for Helm 3, and is tried by those.
func renderContent(req Request, lookups *lookups) (*Rendered, error) {
	if err := chartutil.ValidateReleaseName(req.Release.Name); err != nil {
		return nil, fmt.Errorf("release name %q: %w", req.Release.Name, err)
	}
	rendered, err := renderBy(helm4, req, lookups)
	if err == nil || len(req.Content.Chart) == 0 || isLookupError(err) {
		return rendered, err
	}

	rendered, olderErr := renderBy(helm3, req, lookups)
	switch {
	case olderErr == nil:
		rendered.Departures = append(rendered.Departures, "the chart is rendered by Helm 3's rules, because by Helm 4's it fails: "+strings.TrimSpace(err.Error()))
		return rendered, nil
	case isLookupError(olderErr):
		return nil, olderErr
	case sameLines(err.Error(), olderErr.Error()):
		return nil, err
	default:
		return nil, fmt.Errorf("%w\nby Helm 3's rules it fails too: %w", err, olderErr)
	}
}

func isLookupError(err error) bool {
	_, is := errors.AsType[*LookupError](err)
	return is
}

// sameLines overlooks order, since a schema's faults come in none.
func sameLines(a, b string) bool {
	return slices.Equal(slices.Sorted(strings.SplitSeq(a, "\n")), slices.Sorted(strings.SplitSeq(b, "\n")))
}

func renderBy(rules rules, req Request, lookups *lookups) (*Rendered, error) {
	// Plain manifests get a chart that only names them, for helm list to show.
	out := &Rendered{Chart: &chart.Chart{Metadata: &chart.Metadata{
		APIVersion: chart.APIVersionV2, Name: req.Release.Name, Version: "0.0.0+" + req.Spec.Content.Short(),
	}}}
	files := map[string]string{}
	var err error
	if len(req.Content.Chart) > 0 {
		if files, err = out.renderChart(rules, req, lookups); err != nil {
			return nil, err
		}
	}
	if req.Content.PostRender != nil {
		if files, err = postRender(*req.Content.PostRender, files); err != nil {
			return nil, err
		}
	}
	files[rawSource] = keepEnds(req.Content.Manifests)
	return out, out.sort(files, req)
}

// renderChart returns the output of each template, and sets the chart, its notes and its CRDs.
func (r *Rendered) renderChart(rules rules, req Request, lookups *lookups) (map[string]string, error) {
	loaded, err := load(req)
	if err != nil {
		return nil, err
	}
	// The release stores the chart with its own values and templates, which are replaced below.
	r.Chart = new(*loaded)
	var stream strings.Builder
	for _, crd := range loaded.CRDObjects() {
		writeDocument(&stream, crd.Filename, string(crd.File.Data))
	}
	r.CRDs = stream.String()
	crds, err := Parse(r.CRDs)
	if err != nil {
		return nil, err
	}

	// Charts expect crds/ to be installed by now, but nothing may be written yet.
	defined := Definitions(crds)
	caps := capabilities(req.Capabilities, defined)
	if want := loaded.Metadata.KubeVersion; want != "" && !chartutil.IsCompatibleRange(want, caps.KubeVersion.String()) {
		return nil, fmt.Errorf("chart %s needs Kubernetes %s, not %s", loaded.Name(), want, caps.KubeVersion.String())
	}
	if rules == helm4 {
		r.Departures = departuresOf(loaded, dropNullDefaults(loaded, req.Values))
	}
	options := chartutil.ReleaseOptions{
		Name: req.Release.Name, Namespace: req.Release.Namespace, Revision: req.Revision,
		IsInstall: !req.Upgrade, IsUpgrade: req.Upgrade,
	}
	scope, err := chartutil.ToRenderValuesWithSchemaValidation(loaded, req.Values, options, caps, req.Spec.Helm.SkipSchemaValidation)
	if err != nil {
		return nil, err
	}

	var renderer engine.Engine
	if req.Cluster != nil {
		renderer = engine.New(lookups.through(req.Cluster, defined))
		renderer.EnableDNS = !req.Spec.Helm.DisableDNS
	}
	addFunctions(loaded)
	if rules == helm4 {
		useHelm4Builtins(loaded, scope, caps)
	}
	files, err := renderer.Render(loaded, scope)
	if err != nil {
		return nil, lookups.explain(explainMissingFunction(err))
	}
	r.Notes = files[path.Join(loaded.Name(), "templates", "NOTES.txt")]
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasSuffix(name, "NOTES.txt") })
	for name, text := range files {
		files[name] = keepEnd(text)
	}
	return files, nil
}

// departuresOf says where a chart that renders by Helm 4's rules still gets what Helm 3 would give it.
func departuresOf(c *chart.Chart, sparedNulls []string) []string {
	var departures []string
	if version := c.Metadata.APIVersion; version != chart.APIVersionV1 && version != chart.APIVersionV2 {
		departures = append(departures, fmt.Sprintf("Chart.yaml has the apiVersion %q, which Helm 4 refuses: set it to v2", version))
	}
	if len(sparedNulls) > 0 {
		departures = append(departures, "the chart's nulls remove these defaults of its subcharts, as in Helm 3, where Helm 4.2 keeps them: "+strings.Join(sparedNulls, ", "))
	}
	return departures
}

func capabilities(cluster *kube.Capabilities, defined Kinds) *chartutil.Capabilities {
	caps := chartutil.DefaultCapabilities.Copy()
	caps.KubeVersion = offlineVersion
	if cluster != nil {
		caps.KubeVersion = chartutil.KubeVersion{Version: cluster.Version.GitVersion, Major: cluster.Version.Major, Minor: cluster.Version.Minor}
		caps.APIVersions = cluster.APIVersions
	}
	var added []string
	for gvk := range defined {
		added = append(added, gvk.GroupVersion().String(), gvk.GroupVersion().String()+"/"+gvk.Kind)
	}
	slices.Sort(added)
	caps.APIVersions = append(slices.Clip(caps.APIVersions), added...)
	return caps
}
