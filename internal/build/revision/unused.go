package revision

import (
	"path"
	"slices"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/render"
	"github.com/slipway-cd/slipway/internal/spec/bundle"
)

// unusedCharts warns of each chart that lies among a bundle's files, and that no bundle deploys.
// Such a folder was a bundle until it lost its fleet.yaml, and must not pass for removed.
func unusedCharts(builders []*builder) []problem.Problem {
	var used []string
	for _, b := range builders {
		used = append(used, b.chartDirs...)
	}
	var warnings []problem.Problem
	for _, b := range builders {
		for name := range b.Files {
			dir := path.Dir(name)
			if path.Base(name) != chartFile || b.isNested(dir) || b.hasConfig(dir) {
				continue
			}
			dir = path.Join(b.Dir, dir)
			if !slices.ContainsFunc(used, func(chart string) bool { return bundle.Within(dir, chart) }) {
				warnings = append(warnings, problem.Problem{
					Bundle: b.Name, File: dir, Message: "no bundle deploys this chart",
					Fix: "give its folder a fleet.yaml, name it in helm.chart, or list it in .fleetignore",
				}.AsIgnored())
			}
		}
	}
	return warnings
}

// isNested reports whether a file or folder lies in another bundle, or a chart, below the bundle's own folder.
func (b *resolved) isNested(name string) bool {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if _, isChart := b.Files[path.Join(dir, chartFile)]; isChart || b.hasConfig(dir) {
			return true
		}
	}
	return false
}

func (b *resolved) hasConfig(dir string) bool {
	_, yaml := b.Files[path.Join(dir, "fleet.yaml")]
	_, yml := b.Files[path.Join(dir, "fleet.yml")]
	return yaml || yml
}

// misnamedManifests warns of the files that are left out of a raw bundle for a slip in their extension.
func (b *resolved) misnamedManifests() []problem.Problem {
	var warnings []problem.Problem
	for _, name := range b.Files.Paths() {
		if !render.IsManifest(name) && bundle.MeantAsYAML(name) && !b.isNested(name) {
			warnings = append(warnings, b.inBundle(problem.Problem{
				File: name, Message: "the file is not deployed: its name does not end in .yaml, .yml or .json",
				Fix: "rename it, or list it in .fleetignore",
			}.AsIgnored()))
		}
	}
	return warnings
}
