package revision

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/build/render"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/bundle"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// choice is the part of a variant's options that decides its content.
type choice struct {
	Chart bundle.ChartRef
	// OwnValuesListed is set where the chart's values.yaml is also a values file.
	// It then counts only as that, as in Fleet, so that its templates are rendered.
	OwnValuesListed bool
	KustomizeDir    string
	Overlays        []string
	Images          []source.Image
}

// content is the rendering of a choice. A problem with no file is one of the
// field that it names, which the variant places.
type content struct {
	digest   digest.Digest
	secrets  []string
	images   []string
	problems []problem.Problem
	forHub   bool
	// stopped is why the sandbox did not finish it. It is among the problems too.
	stopped error
}

// rendering is a choice's encoded content, which is empty if one of the problems is an error.
type rendering struct {
	Data     []byte
	Digest   digest.Digest
	Secrets  []string
	Problems []problem.Problem
	// Images names those of the choice that the manifests use.
	Images []string
	// ForHub means that it may hold an object of Fleet's or Slipway's.
	ForHub bool
	// Selected answers a request for no more than that.
	Selected []string
}

func (b *resolved) chart(ref bundle.ChartRef) chart {
	if at := slices.IndexFunc(b.Charts, func(c chart) bool { return c.Ref == ref }); at >= 0 {
		return b.Charts[at]
	}
	return chart{Problem: new(b.Problem(problem.Error, "helm.chart", "the chart was not resolved with this revision", "sync the source"))}
}

func (r *Revision) content(ctx context.Context, b *resolved, o bundle.Options) *content {
	c := choice{Chart: o.Helm.ChartRef(), KustomizeDir: bundle.Clean(o.Kustomize.Dir), Overlays: o.YAML.Overlays, Images: r.Images}
	if dir := b.chart(c.Chart).Dir; dir != "" {
		c.OwnValuesListed = slices.ContainsFunc(o.Helm.ValuesFiles, func(name string) bool { return bundle.Clean(name) == path.Join(dir, chartValues) })
	}
	return b.rendered.get(fmt.Sprintf("%#v", c), func() *content {
		rendered, err := r.Sandbox.encode(ctx, b, c)
		if err != nil {
			if !isProblem(err) {
				r.interrupted.Store(true)
			}
			return &content{problems: []problem.Problem{problem.From(err)}, stopped: err}
		}
		if rendered.Data != nil {
			r.contents.Store(rendered.Digest, r.memory.share(rendered.Data))
		}
		r.memory.countValue(rendered.Problems)
		return &content{digest: rendered.Digest, secrets: rendered.Secrets, images: rendered.Images, problems: rendered.Problems, forHub: rendered.ForHub}
	})
}

func (b *resolved) encode(c choice) rendering {
	rendered, problems := b.render(c)
	if problem.FirstError(problems) != nil {
		return rendering{Problems: problems}
	}
	manifests, images, err := setImages(rendered.Manifests, c.Images)
	if err != nil {
		return rendering{Problems: append(problems, problem.From(err))}
	}
	rendered.Manifests = manifests
	if err := checkSize(rendered); err != nil {
		return rendering{Problems: append(problems, problem.From(err))}
	}
	data, d, err := rendered.Encode()
	if err != nil {
		return rendering{Problems: append(problems, problem.From(err))}
	}
	read := tree.Tree{}
	for _, name := range b.reads(c) {
		read[name] = b.Files[name]
	}
	candidates := b.secretsOf(slices.Concat(b.chart(c.Chart).Decrypted, b.fromRoot(read.Paths())))
	candidates = render.WithPieces(candidates, read)
	secrets := heldInFile(candidates, rendered.Manifests)
	for name, file := range rendered.Chart {
		if helmReads(name) && render.IsManifest(name) {
			secrets = append(secrets, heldInFile(candidates, file)...)
		}
	}
	if rendered.PostRender != nil {
		for _, file := range rendered.PostRender.Files {
			secrets = append(secrets, heldInFile(candidates, file)...)
		}
	}
	return rendering{Data: data, Digest: d, Secrets: secrets, Images: images, Problems: problems, ForHub: mayHoldHubObject(rendered)}
}

func (b *resolved) render(c choice) (assignment.Content, []problem.Problem) {
	chart := b.chart(c.Chart)
	if chart.Problem != nil {
		return assignment.Content{}, []problem.Problem{*chart.Problem}
	}
	if unreadable := b.unreadable(c); len(unreadable) > 0 {
		return assignment.Content{}, unreadable
	}
	rendered := assignment.Content{Chart: maps.Clone(chart.Files)}
	if c.OwnValuesListed {
		delete(rendered.Chart, chartValues)
	}
	name, kustomized := render.Kustomization(b.Files, c.KustomizeDir)
	var problems []problem.Problem
	if len(c.Overlays) > 0 && (kustomized || len(rendered.Chart) > 0) {
		problems = append(problems, atField(problem.Warning, "yaml.overlays", "overlays apply only to raw manifests, and are not used", "patch with Kustomize").AsIgnored())
	}
	switch {
	case !kustomized && c.KustomizeDir != ".":
		fix := cmp.Or(problem.Suggest(c.KustomizeDir, b.folders()), "name the folder that has it, from the bundle's folder")
		return rendered, append(problems, atField(problem.Error, "kustomize.dir", "there is no "+path.Join(c.KustomizeDir, "kustomization.yaml")+" in the bundle", fix))
	case !kustomized && len(rendered.Chart) == 0:
		return b.renderRaw(c.Overlays)
	case !kustomized:
		return rendered, problems
	case path.Base(name) != "kustomization.yaml":
		problems = append(problems, b.inBundle(problem.Problem{
			Severity: problem.Warning, File: name, Message: "the kustomization is built, where Fleet overlooks it", Fix: "rename it to kustomization.yaml",
		}))
	}
	selected, err := render.Select(b.Files, c.KustomizeDir)
	if len(rendered.Chart) > 0 {
		rendered.PostRender = &selected
	} else if err == nil {
		rendered.Manifests, err = render.PostRender(selected, nil)
	}
	if err != nil {
		problems = append(problems, b.inBundle(problem.From(err)))
	}
	return rendered, problems
}

func (b *resolved) renderRaw(overlays []string) (assignment.Content, []problem.Problem) {
	files := b.rawFiles()
	problems := b.misnamedManifests()
	for _, overlay := range overlays {
		dir := path.Join(render.OverlaysDir, overlay)
		if !slices.Contains(b.folders(), dir) {
			fix := cmp.Or(problem.Suggest(dir, b.folders()), "create it, or remove the overlay")
			problems = append(problems, atField(problem.Warning, "yaml.overlays", "there is no folder "+dir, fix).AsIgnored())
		}
	}
	overlaid, found := render.Overlay(files, overlays)

	var rendered assignment.Content
	templates := tree.Tree{}
	for name, data := range overlaid {
		if bundle.Within(name, "templates") {
			templates[name] = data
			delete(overlaid, name)
		}
	}
	if len(templates) > 0 {
		templates[chartFile] = fmt.Appendf(nil, "apiVersion: v2\nname: %q\nversion: 0.0.0\n", b.Name)
		rendered.Chart = templates
	}
	raw := render.Raw
	if !b.StrictObjects {
		raw = render.LenientRaw
	}
	manifests, more := raw(overlaid)
	rendered.Manifests = manifests
	for _, p := range append(found, more...) {
		// A file that an overlay brought is known to the user by its place there.
		for _, overlay := range slices.Backward(overlays) {
			if origin := path.Join(render.OverlaysDir, overlay, p.File); files[origin] != nil {
				p.File = origin
				break
			}
		}
		problems = append(problems, b.inBundle(p))
	}
	return rendered, problems
}

// rawFiles returns the manifests outside nested bundles and charts, and the helpers under templates/.
func (b *resolved) rawFiles() tree.Tree {
	files := maps.Clone(b.Files)
	maps.DeleteFunc(files, func(name string, _ []byte) bool {
		helper := bundle.Within(name, "templates") && strings.HasPrefix(path.Base(name), "_") && path.Ext(name) == ".tpl"
		return !render.IsManifest(name) && !helper || b.isNested(name)
	})
	return files
}

func (b *resolved) folders() []string {
	dirs := map[string]bool{}
	for name := range b.Files {
		for dir := path.Dir(name); dir != "." && !dirs[dir]; dir = path.Dir(dir) {
			dirs[dir] = true
		}
	}
	return slices.Sorted(maps.Keys(dirs))
}

// reads lists the files that a choice is rendered from, besides its chart. It
// serves to trace secrets, so it lists none for a bundle without secrets or unreadable files.
func (b *resolved) reads(c choice) []string {
	_, kustomized := render.Kustomization(b.Files, c.KustomizeDir)
	switch {
	case len(b.Secrets)+len(b.Unreadable) == 0:
		return nil
	case kustomized:
		return selectedPaths(b.Files, c.KustomizeDir)
	case len(b.chart(c.Chart).Files) > 0:
		return nil
	}
	return slices.DeleteFunc(b.rawFiles().Paths(), func(name string) bool {
		chosen := func(overlay string) bool { return bundle.Within(name, path.Join(render.OverlaysDir, overlay)) }
		return bundle.Within(name, render.OverlaysDir) && !slices.ContainsFunc(c.Overlays, chosen)
	})
}

// unreadable returns the problems of the files that a choice needs and that could not be decrypted or downloaded.
func (b *resolved) unreadable(c choice) []problem.Problem {
	var problems []problem.Problem
	for _, name := range b.reads(c) {
		if p, ok := b.Unreadable[name]; ok {
			problems = append(problems, p)
		}
	}
	return problems
}

// inBundle takes a problem's file from the bundle's folder to the repository's root.
func (b *resolved) inBundle(p problem.Problem) problem.Problem {
	p.File = path.Join(b.Dir, p.File)
	return p
}

func atField(severity problem.Severity, field, message, fix string) problem.Problem {
	return problem.Problem{Severity: severity, Field: field, Message: message, Fix: fix}
}
