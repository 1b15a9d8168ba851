package revision

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
	"github.com/slipway-cd/slipway/internal/build/render"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/bundle"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// A source that manages workspaces has each bundle rendered here, as Fleet would for its management cluster.
// The hub's objects are taken out, so no cluster and no stored revision gets them. What is left
// of such a bundle becomes raw manifests. A bundle that holds nothing for the hub stays as it is.

// LocalName is what Fleet calls its management cluster.
const LocalName = "local"

// restFile holds what is left of a bundle for the clusters.
const restFile = "rendered.yaml"

// DefaultLocal stands for the management cluster where a workspace has none. It is as Fleet registers it.
func DefaultLocal(workspace string) target.Cluster {
	return target.Cluster{Workspace: workspace, Name: LocalName, Labels: map[string]string{"name": LocalName}, Groups: []target.Group{{Name: "default"}}}
}

// ChartRenderer renders a chart with no cluster. Its error is a problem.Problem if the chart is at fault.
type ChartRenderer func(context.Context, assignment.Release, assignment.Spec, assignment.Content) ([]byte, error)

// ForHub returns the objects that Build took out of the bundles. They are not packed, so no rollback or promotion can apply them.
func (r *Revision) ForHub() []yamlfile.Document { return r.forHub }

// Bundles returns the names of the bundles that have something for clusters.
func (r *Revision) Bundles() []string {
	var names []string
	for _, b := range r.bundles {
		if !b.Empty {
			names = append(names, b.Name)
		}
	}
	return names
}

// takeHubObjects fails for the whole source if any bundle cannot be read: its objects would seem to have left Git.
func (r *Revision) takeHubObjects(ctx context.Context, env Env, limit *budget) error {
	var (
		faults        []error
		kept, emptied []*resolved
	)
	for _, b := range r.bundles {
		rest, err := r.take(ctx, b, env)
		switch {
		case isProblem(err):
			faults = append(faults, b.own(problem.From(err)))
		case err != nil:
			return err
		case rest == nil:
			emptied = append(emptied, b)
		default:
			kept = append(kept, rest)
		}
		if err := limit.check(ctx, b.Dir); err != nil {
			return err
		}
	}
	r.bundles = kept
	r.dropDependenciesOn(emptied)
	return errors.Join(faults...)
}

// take takes the hub's objects out of a bundle, and returns what is left for clusters, if anything is.
func (r *Revision) take(ctx context.Context, b *resolved, env Env) (*resolved, error) {
	if b.Empty {
		return b, nil
	}
	if b.Broken != nil {
		return nil, *b.Broken
	}
	layers, selected := b.Match(env.Local, true, nil)
	if !selected || b.incomplete(layers) {
		return b, nil
	}
	options := b.Options(layers)
	content := r.content(ctx, b, options)
	if content.stopped != nil {
		return nil, content.stopped
	}
	v := r.variant(b, layers)
	if len(v.faults) > 0 {
		return nil, v.faults[0]
	}

	stream, err := r.renderForHub(ctx, b, v, env)
	if isProblem(err) && !content.forHub {
		return b, nil // An application's chart may need its cluster to render.
	}
	if err != nil {
		return nil, err
	}
	forced := cmp.Or(r.Source.Spec.TargetNamespace, options.Namespace)
	parts, err := divide(stream, namespaces{forced: forced, fallback: options.DefaultNamespace, managed: r.Source.Spec.Manages})
	if err != nil {
		return nil, b.Problem(problem.Error, "", problem.From(err).Message, "")
	}
	// A chart that lists no GitRepo just now is still the hub's.
	if len(parts.hub) == 0 && (len(parts.rest) > 0 || !content.forHub) {
		return b, nil
	}
	if b.Config.Paused {
		return nil, b.Problem(problem.Error, "paused", "a bundle that holds objects for the hub cannot be paused", "pause its source")
	}

	for _, o := range parts.hub {
		if o.kind == "Secret" && len(b.locked) > 0 {
			continue // Its values are made up.
		}
		if b.exposes(o) {
			return nil, b.Problem(problem.Error, "", "the "+o.kind+" "+o.name+" has a decrypted value, which the hub would not keep secret",
				"put it in a Secret, and have bundles read that with downstreamResources and helm.valuesFrom")
		}
		r.forHub = append(r.forHub, yamlfile.Document{File: b.fileOf(options, o), Line: 1, Data: o.data})
		r.memory.countJSON(o.data)
	}
	r.problems = append(r.problems, v.warnings...)
	if len(parts.rest) == 0 {
		return nil, nil //nolint:nilnil // Nothing is left.
	}
	return b.withOnly(parts.rest, v.values.PerCluster()), nil
}

// renderForHub returns a variant's objects as one stream.
func (r *Revision) renderForHub(ctx context.Context, b *resolved, v *variant, env Env) ([]byte, error) {
	encoded, _ := r.Content(v.spec.Content)
	content, err := assignment.DecodeContent(encoded, v.spec.Content)
	if err != nil || len(content.Chart) == 0 {
		return content.Manifests, err
	}
	if len(v.spec.ValuesFrom) > 0 {
		return nil, v.place(b, atField(problem.Error, "helm.valuesFrom", "the hub renders this chart, and reads no cluster", "put the values in a file, encrypted with SOPS if they are secret"))
	}
	output, err := v.values.Run(r.context(env.Local))
	if err != nil {
		p := problem.From(err)
		p.Fix = "the hub renders this chart for the cluster " + LocalName + ": apply a Cluster of that name with what the template reads"
		return nil, v.place(b, p)
	}
	spec, err := v.specFor(output, nil)
	if err != nil {
		return nil, v.place(b, problem.From(err))
	}
	stream, err := env.RenderChart(ctx, v.release, spec, content)
	if isProblem(err) {
		return nil, b.Problem(problem.Error, "", problem.From(err).Message, "")
	}
	if err != nil {
		return nil, err
	}
	// This opens lists, as it has for raw manifests.
	stream, problems := render.Raw(tree.Tree{restFile: stream})
	if p := problem.FirstError(problems); p != nil {
		return nil, b.Problem(problem.Error, "", p.Message, "")
	}
	return stream, nil
}

// fileOf names the one file that may have given an object, or else the bundle's folder. Rendering keeps no origins.
func (b *resolved) fileOf(options bundle.Options, o hubObject) string {
	var found []string
	chart := b.chart(options.Helm.ChartRef())
	files, dir := b.Files, b.Dir
	if len(chart.Files) > 0 {
		files, dir = chart.Files, path.Join(b.Dir, chart.Dir)
	}
	for name, data := range files {
		if bytes.Contains(data, []byte(o.kind)) && bytes.Contains(data, []byte(o.name)) {
			found = append(found, path.Join(dir, name))
		}
	}
	if len(found) == 1 {
		return found[0]
	}
	return b.Dir
}

// withOnly returns the bundle as one of raw manifests. Its values go, since they may hold the hub's secrets.
func (b *resolved) withOnly(manifests []byte, perCluster bool) *resolved {
	rest := &resolved{
		Bundle: b.Bundle, Faults: b.Faults, StrictObjects: true, OnlyLocal: perCluster,
		Files: tree.Tree{restFile: manifests}, Charts: []chart{{}},
	}
	if secrets := heldInFile(b.secretsOf(slices.Collect(maps.Keys(b.Secrets))), manifests); len(secrets) > 0 {
		rest.Secrets = map[string][]string{path.Join(b.Dir, restFile): secrets}
	}
	for layer := bundle.Root; layer < rest.Customizations(); layer++ {
		shaped := dropContent(rest.Layer(layer))
		rest.OnlyLocal = rest.OnlyLocal || (shaped && layer != bundle.Root)
	}
	return rest
}

// dropContent clears the options that decide what is rendered, and reports whether any was set.
func dropContent(o *bundle.Options) bool {
	h := &o.Helm
	given := h.Chart+h.Repo+h.Version+o.Kustomize.Dir != "" ||
		len(h.Values)+len(h.ValuesFiles)+len(h.TemplateValues)+len(h.ValuesFrom)+len(o.YAML.Overlays) > 0
	h.Chart, h.Repo, h.Version, h.DisableDependencyUpdate = "", "", "", nil
	h.Values, h.ValuesFiles, h.TemplateValues, h.ValuesFrom = nil, nil, nil, nil
	o.Kustomize, o.YAML = bundle.Kustomize{}, bundle.YAML{}
	return given
}

func (b *resolved) renderedForLocal() problem.Problem {
	message := "the bundle holds objects for the hub, so it is rendered once, for the cluster " + LocalName + ", and cannot differ by cluster"
	return b.Problem(problem.Error, "", message, "give the hub's objects a bundle of their own")
}

// dropDependenciesOn lets no bundle wait for one that no cluster gets. The hub's objects are applied before any release.
func (r *Revision) dropDependenciesOn(emptied []*resolved) {
	for _, from := range r.bundles {
		from.Config.DependsOn = slices.DeleteFunc(from.Config.DependsOn, func(d assignment.Dependency) bool {
			meets := func(to *resolved) bool { return satisfies(d, from, to, r.labels(to)) }
			return slices.ContainsFunc(emptied, meets) && !slices.ContainsFunc(r.bundles, meets)
		})
		from.variants = memo[*variant]{} // Those that take has made hold the old list.
	}
}

var topLevelGroup = regexp.MustCompile(`(?m)^apiVersion: *["']?([a-z.]+)/`)

// mayHoldHubObject looks at the text alone, since a chart has yet to be rendered.
func mayHoldHubObject(content assignment.Content) bool {
	holds := func(text []byte) bool {
		if !bytes.Contains(text, []byte("fleet.cattle.io/")) && !bytes.Contains(text, []byte("slipway.dev/")) {
			return false
		}
		return slices.ContainsFunc(topLevelGroup.FindAllSubmatch(text, -1), func(match [][]byte) bool { return assignment.ForHub(string(match[1])) })
	}
	for name, text := range content.Chart {
		if strings.Contains(name, "templates/") && holds(text) {
			return true
		}
	}
	if content.PostRender != nil && slices.ContainsFunc(slices.Collect(maps.Values(content.PostRender.Files)), holds) {
		return true
	}
	return holds(content.Manifests)
}

// sentToClusters warns of a source that manages nothing. It is no error, since a cluster that runs Fleet takes such objects.
func (b *resolved) sentToClusters() problem.Problem {
	return b.Problem(problem.Warning, "", "the bundle holds a GitRepo or another object of Fleet's or Slipway's, which is sent to the clusters", assignment.ForHubFix)
}
