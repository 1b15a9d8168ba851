package revision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
	"github.com/slipway-cd/slipway/internal/build/render"
	"github.com/slipway-cd/slipway/internal/build/values"
	"github.com/slipway-cd/slipway/internal/spec/bundle"
)

// builder resolves one bundle.
type builder struct {
	*resolved
	repo   bundle.Repo
	env    Env
	budget *budget
	// folder holds the bundle's files as they are in the repository.
	folder tree.Tree
	// inputs are the config and values files, relative to the bundle. They are read, not deployed.
	inputs []string
	// decrypted collects the files that are decrypted for one chart.
	decrypted []string
	// chartDirs are the repository's folders that were read as charts.
	chartDirs []string
	problems  []problem.Problem
}

func newBuilder(b *bundle.Bundle, problems []problem.Problem, repo bundle.Repo, env Env, limit *budget) *builder {
	built := &builder{resolved: &resolved{Bundle: *b, StrictObjects: true}, repo: repo, env: env, budget: limit}
	limit.countValue(b)
	built.note(bundle.Root, problems...)
	return built
}

// note records problems. An error breaks the root or one customization.
func (b *builder) note(layer int, problems ...problem.Problem) {
	for _, p := range problems {
		p = b.own(p)
		switch {
		case p.Severity == problem.Warning:
			b.problems = append(b.problems, p)
		case layer == bundle.Root:
			b.problems = append(b.problems, p)
			b.Broken = cmp.Or(b.Broken, &p)
		default:
			if b.Faults == nil {
				b.Faults = map[int][]problem.Problem{}
			}
			b.Faults[layer] = append(b.Faults[layer], p)
		}
	}
}

// resolveAndShare is resolve, after which the bundle keeps only what the revision needs.
func (b *builder) resolveAndShare(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := b.resolve(ctx); err != nil {
		return err
	}
	b.folder = nil
	b.budget.shareFiles(b.Files)
	return b.budget.check(ctx, b.Dir)
}

// resolve fails only with an error that may pass, or a source that is too large.
func (b *builder) resolve(ctx context.Context) error {
	if b.Broken != nil {
		return nil
	}
	if b.Dir != "" {
		folder, warnings, err := b.repo.Files(ctx, b.Dir)
		if err != nil && !isProblem(err) {
			return err
		}
		b.folder = folder
		b.note(bundle.Root, slices.Concat(warnings, problem.All(err))...)
		b.inputs = append(b.inputs, "fleet.yaml", "fleet.yml")
	}
	for layer := bundle.Root; layer < b.Customizations(); layer++ {
		b.note(layer, b.CheckLayer(layer)...)
		if err := b.readValuesFiles(ctx, layer); err != nil {
			return err
		}
	}
	if b.Broken != nil {
		return nil
	}
	b.keepFiles()
	if err := b.download(ctx); err != nil {
		return err
	}
	if err := b.resolveCharts(ctx); err != nil {
		return err
	}
	hasChart := func(c chart) bool { return len(c.Files) > 0 || c.Problem != nil }
	// Fleet counts a fleet.yml among its bundle's files, so one alone makes a release with no objects.
	_, hasFleetYML := b.folder["fleet.yml"]
	switch {
	case len(b.Files) == 0 && !hasFleetYML && !slices.ContainsFunc(b.Charts, hasChart) && len(b.kustomizeDirs(b.folder)) == 0:
		b.noteEmpty()
	case !slices.ContainsFunc(b.Charts, func(c chart) bool { return !hasChart(c) }) && len(b.kustomizeDirs(b.folder)) == 0:
		b.Files, b.Unreadable = nil, nil
	}
	return nil
}

// noteEmpty keeps a bundle that yields nothing in the revision. Left out, it would read as removed.
func (b *builder) noteEmpty() {
	const message, fix = "the bundle has no files and names no chart", "add what it deploys, or delete its folder to remove it"
	b.note(bundle.Root, b.Problem(problem.Warning, "", message, fix))
	fault := b.own(b.Problem(problem.Error, "", message, fix))
	b.Empty, b.Broken = true, &fault
}

func isProblem(err error) bool { return len(problem.All(err)) > 0 }

// readValuesFiles lays a layer's values files over its values.
func (b *builder) readValuesFiles(ctx context.Context, layer int) error {
	helm := &b.Layer(layer).Helm
	// Fleet reads the root's files only if the root names a chart.
	unreadByFleet := layer == bundle.Root && helm.Chart == "" && helm.Repo == ""
	for i, name := range helm.ValuesFiles {
		field := b.Field(layer, fmt.Sprintf("helm.valuesFiles[%d]", i))
		if b.Dir == "" {
			b.note(layer, b.Problem(problem.Warning, field, "is not read: a source that is only a chart has no files", "use values or valuesFrom").AsIgnored())
			continue
		}
		b.inputs = append(b.inputs, bundle.Clean(name))
		file := path.Join(b.Dir, name)
		if info, err := b.repo.Stat(file); err == nil && info.IsDir() {
			b.note(layer, b.Problem(problem.Error, field, fmt.Sprintf("%q is not a file", name), "name a values file, or remove the entry"))
			continue
		}
		over, err := b.readValues(file)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			b.note(layer, b.Problem(problem.Error, field, file+" does not exist", cmp.Or(b.repo.Missing(file), "the path starts from the bundle's folder")))
		case isProblem(err):
			b.note(layer, problem.From(err))
		case err != nil:
			return err
		default:
			b.budget.countValue(over)
			if err := b.budget.check(ctx, file); err != nil {
				return err
			}
			helm.Values = values.Merge(helm.Values, over)
			if unreadByFleet && bundle.Clean(name) != chartValues {
				b.note(layer, b.Problem(problem.Warning, field, "is read, where Fleet ignores it because helm.chart is not set", "to have both read it, set helm.chart"))
			}
			if b.shadowsChartValues(layer, name) {
				b.note(layer, b.Problem(problem.Warning, field, "the chart keeps its own values.yaml, where Fleet drops it because this file has the same name", "rename this one"))
			}
		}
	}
	return nil
}

// shadowsChartValues reports whether a values file elsewhere has the name of that of the chart in the bundle's folder.
func (b *builder) shadowsChartValues(layer int, name string) bool {
	ref := b.Config.Helm.ChartRef()
	if layer != bundle.Root {
		ref = b.ChartAfter(ref, layer)
	}
	own := func(name string) bool { return bundle.Clean(name) == chartValues }
	return path.Base(name) == chartValues && ref.Repo == "" && bundle.Clean(ref.Chart) == "." &&
		b.folder[chartFile] != nil && len(b.folder[chartValues]) > 0 &&
		!slices.ContainsFunc(slices.Concat(b.Config.Helm.ValuesFiles, b.Layer(layer).Helm.ValuesFiles), own)
}

func (b *builder) readValues(file string) (map[string]any, error) {
	data, err := b.repo.ReadFile(file)
	if err == nil {
		data, err = b.decrypt(file, data)
	}
	if err == nil {
		err = yamlfile.CheckSize(file, data)
	}
	if err == nil {
		err = yamlfile.CheckAliases(file, data)
	}
	if err != nil {
		return nil, err
	}
	docs, _ := yamlfile.Split(file, data) // ParseFile reports the error
	for _, doc := range docs {
		b.note(bundle.Root, render.RepeatedKeys(doc)...)
	}
	if len(docs) > 1 {
		b.note(bundle.Root, problem.Problem{
			Severity: problem.Warning, File: file, Line: docs[1].Line,
			Message: "all documents are merged, as by helm, where Fleet reads only the first", Fix: "join them",
		})
	}
	return values.ParseFile(file, data)
}

// keepFiles keeps what raw manifests and Kustomize may use.
func (b *builder) keepFiles() {
	b.Files = maps.Clone(b.folder)
	for _, name := range b.inputs {
		delete(b.Files, name)
	}
	for name, data := range b.Files {
		plain, err := b.decrypt(path.Join(b.Dir, name), data)
		if err != nil {
			b.markUnreadable(name, problem.From(err))
			continue
		}
		b.Files[name] = plain
	}
}

func (b *builder) markUnreadable(name string, p problem.Problem) {
	if b.Unreadable == nil {
		b.Unreadable = map[string]problem.Problem{}
	}
	b.Unreadable[name] = p
}

// kustomizeDirs lists the folders that some cluster may have Kustomize build.
func (b *resolved) kustomizeDirs(files tree.Tree) []string {
	var dirs []string
	for layer := bundle.Root; layer < b.Customizations(); layer++ {
		dir := bundle.Clean(b.Layer(layer).Kustomize.Dir)
		if _, present := render.Kustomization(files, dir); (dir != "." || present) && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}
