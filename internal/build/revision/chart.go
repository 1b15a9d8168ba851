package revision

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/build/charts"
	"github.com/slipway-cd/slipway/internal/spec/bundle"
)

const (
	chartFile   = "Chart.yaml"
	chartValues = "values.yaml"
	// fleetCheckout is where Fleet clones a repository. A path from there is how its users share a chart.
	fleetCheckout = "/workspace/source/"
	// maxCharts bounds the charts of one bundle: under AllMatches, customizations combine.
	maxCharts = 256
)

// resolveCharts resolves every chart that some set of customizations calls for.
func (b *builder) resolveCharts(ctx context.Context) error {
	root := b.Config.Helm.ChartRef()
	refs, layers := []bundle.ChartRef{root}, []int{bundle.Root}
	for layer := range b.Customizations() {
		if b.Customization(layer).DoNotDeploy {
			continue
		}
		below := refs[:1]
		if b.Config.TargetCustomizationMode == bundle.AllMatches {
			below = refs
		}
		for _, current := range below {
			if ref := b.ChartAfter(current, layer); !slices.Contains(refs, ref) {
				refs, layers = append(refs, ref), append(layers, layer)
			}
		}
		if len(refs) > maxCharts {
			b.note(bundle.Root, b.Problem(problem.Error, "targetCustomizations", fmt.Sprintf("they call for more than %d charts", maxCharts), "split the bundle"))
			return nil
		}
	}
	for i, ref := range refs {
		c := chart{Ref: ref}
		b.decrypted = nil
		err := b.resolveChart(ctx, &c, b.Field(layers[i], "helm.chart"))
		c.Decrypted = b.decrypted
		if b.mayPass(ctx, err) {
			return fmt.Errorf("chart of bundle %s: %w", b.Name, err)
		}
		if err != nil {
			p := problem.From(err)
			if p.File == "" {
				p = b.Problem(problem.Error, b.Field(layers[i], "helm.chart"), p.Message, p.Fix)
			}
			c = chart{Ref: ref, Problem: new(b.own(p))}
		}
		b.budget.shareFiles(c.Files)
		if err := b.budget.check(ctx, b.Dir); err != nil {
			return err
		}
		b.Charts = append(b.Charts, c)
	}
	return nil
}

func (b *builder) resolveChart(ctx context.Context, c *chart, field string) (err error) {
	dir := bundle.Clean(c.Ref.Chart)
	switch {
	case c.Ref.Repo == "" && b.folder[path.Join(dir, chartFile)] != nil:
		c.Dir = dir
		if c.Files, err = b.withoutOthers(ctx, dir); err == nil {
			c.Files, err = b.localChart(dir, c.Files)
		}
	case charts.IsRemote(c.Ref.Repo, c.Ref.Chart):
		if b.env.Charts == nil {
			return errNoResolver
		}
		var fetched charts.Chart
		fetched, err = b.env.Charts.Fetch(ctx, charts.Ref{Repo: c.Ref.Repo, Chart: c.Ref.Chart, Version: c.Ref.Version})
		c.Files = withoutStrays(fetched.Files)
	case b.Dir == "":
		return fault("a source that is only a chart must say where to fetch it", "set helm.repo, or make helm.chart a URL")
	case c.Ref.Chart == "":
		return nil
	case strings.HasPrefix(c.Ref.Chart, fleetCheckout):
		c.Dir = path.Join(strings.Repeat("../", depth(b.Dir)), strings.TrimPrefix(c.Ref.Chart, fleetCheckout))
		c.Files, err = b.outsideChart(ctx, c.Dir)
	default:
		c.Dir = dir
		if c.Files, err = b.outsideChart(ctx, dir); err == nil {
			b.note(bundle.Root, b.Problem(problem.Warning, field, "the chart is deployed, where Fleet finds only a chart in a visible folder of the bundle", ""))
		}
	}
	if err != nil || !mayLackDependencies(c.Files) {
		return err
	}
	if c.Ref.NoDependencies {
		b.dropAbsentDependencies(c, field)
		return nil
	}
	if b.env.Charts == nil {
		return errNoResolver
	}
	local := func(rel string) (tree.Tree, error) {
		if c.Dir == "" {
			return nil, fault("a fetched chart lacks its dependency file://"+rel, "package the chart with its dependencies")
		}
		return b.outsideChart(ctx, path.Join(c.Dir, rel))
	}
	c.Files, err = b.env.Charts.Complete(ctx, c.Files, local)
	return err
}

// dropAbsentDependencies lets the rest of a chart deploy, as Fleet does. A cluster would refuse it whole.
func (b *builder) dropAbsentDependencies(c *chart, field string) {
	files, absent, err := charts.WithoutAbsent(c.Files)
	if err != nil {
		return // Helm may still read the chart, and says so if it cannot.
	}
	c.Files = files
	for _, name := range absent {
		message := "the dependency " + name + " is not deployed: charts/ lacks it, and helm.disableDependencyUpdate is set"
		b.note(bundle.Root, b.Problem(problem.Warning, field, message, "add it to charts/, or let it be fetched").AsIgnored())
	}
}

func depth(dir string) int {
	if dir == "." {
		return 0
	}
	return strings.Count(dir, "/") + 1
}

var errNoResolver = fault("nothing can be fetched here", "")

func fault(message, fix string) problem.Problem {
	return problem.Problem{Severity: problem.Error, Message: message, Fix: fix}
}

func mayLackDependencies(files tree.Tree) bool {
	for name, data := range files {
		if base := path.Base(name); (base == chartFile || base == "requirements.yaml") && bytes.Contains(data, []byte("dependencies")) {
			return true
		}
	}
	return false
}

// outsideChart reads a folder or an archive anywhere in the repository. dir is relative to the bundle.
func (b *builder) outsideChart(ctx context.Context, dir string) (tree.Tree, error) {
	name := path.Join(b.Dir, dir)
	info, err := b.repo.Stat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fault("there is no chart at "+name, cmp.Or(b.repo.Missing(name), "name a folder of the bundle, or set helm.repo"))
	case err != nil:
		return nil, err
	case !info.IsDir():
		return b.archivedChart(name)
	}
	files, _, err := b.repo.Files(ctx, name)
	if err != nil {
		return nil, err
	}
	if files[chartFile] == nil {
		return nil, fault(name+" has no "+chartFile, cmp.Or(b.repo.Missing(path.Join(name, chartFile)), "name the folder that has it"))
	}
	maps.DeleteFunc(files, func(file string, _ []byte) bool { return b.isInput(dir, file) })
	return b.localChart(dir, files)
}

func (b *builder) archivedChart(name string) (tree.Tree, error) {
	data, err := b.repo.ReadFile(name)
	if err != nil {
		return nil, err
	}
	unpacked, err := charts.Unpack(data)
	if err != nil {
		return nil, fault(name+": "+problem.From(err).Message, "make it with helm package")
	}
	return unpacked.Files, nil
}
