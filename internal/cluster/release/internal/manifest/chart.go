package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chart/loader"
	"helm.sh/helm/v3/pkg/chartutil"

	"github.com/slipway-cd/slipway/internal/build/values"
)

// load reads the chart afresh, because choosing its dependencies changes it.
func load(req Request) (*chart.Chart, error) {
	files := make([]*loader.BufferedFile, 0, len(req.Content.Chart))
	for _, name := range req.Content.Chart.Paths() {
		files = append(files, &loader.BufferedFile{Name: name, Data: req.Content.Chart[name]})
	}
	loaded, err := loader.LoadFiles(files)
	if err != nil {
		return nil, fmt.Errorf("load the chart: %w", err)
	}
	if err := checkInstallable(loaded); err != nil {
		return nil, err
	}
	if err := rereadValues(loaded); err != nil {
		return nil, fmt.Errorf("load the chart: %w", err)
	}
	separateAliases(loaded)
	if err := chartutil.ProcessDependenciesWithMerge(loaded, req.Values); err != nil {
		return nil, fmt.Errorf("choose the dependencies of chart %s: %w", loaded.Name(), err)
	}
	return loaded, nil
}

func checkInstallable(c *chart.Chart) error {
	if c.Metadata.APIVersion == "v3" {
		return fmt.Errorf("chart %s: Chart.yaml has apiVersion v3, a format that neither Slipway nor Helm 4.2 installs: set apiVersion to v2", c.Name())
	}
	if c.Metadata.Type == "library" {
		return fmt.Errorf("chart %s is a library chart, which cannot be installed", c.Name())
	}
	for _, dependency := range c.Metadata.Dependencies {
		if !slices.ContainsFunc(c.Dependencies(), func(sub *chart.Chart) bool { return sub.Name() == dependency.Name }) {
			return fmt.Errorf("chart %s depends on %s, which is not in its charts/ folder", c.Name(), dependency.Name)
		}
	}
	return nil
}

// rereadValues reads the values.yaml of a chart and its subcharts as Helm 4 does:
// it merges all the documents, and gives the last line an end. The loader does neither.
func rereadValues(c *chart.Chart) error {
	for _, file := range c.Raw {
		if file.Name != chartutil.ValuesfileName {
			continue
		}
		// Only a block of text shows whether its last line was ended.
		unended := !bytes.HasSuffix(file.Data, []byte("\n")) && bytes.ContainsAny(file.Data, "|>")
		if !unended && !bytes.Contains(file.Data, []byte("\n---")) {
			continue
		}
		text := slices.Concat(bytes.TrimSuffix(file.Data, []byte("\n")), []byte("\n"))
		merged, err := values.ParseFile(c.ChartFullPath()+"/"+file.Name, text)
		if err != nil {
			// Not wrapped: a caller would take the chart's path in it for one in the repository.
			return errors.New(err.Error())
		}
		c.Values = merged
	}
	for _, sub := range c.Dependencies() {
		if err := rereadValues(sub); err != nil {
			return err
		}
	}
	return nil
}

// separateAliases gives each further use of a subchart a copy of its own, under its alias.
// Helm 3's library would share the subchart's dependencies among the uses, and render them for only one.
func separateAliases(c *chart.Chart) {
	for _, sub := range c.Dependencies() {
		separateAliases(sub)
	}
	for _, use := range c.Metadata.Dependencies {
		sub := subchartFor(c, use)
		if use.Alias == "" || sub == nil || len(sub.Dependencies()) == 0 {
			continue
		}
		shares := func(other *chart.Dependency) bool { return other != use && subchartFor(c, other) == sub }
		if slices.ContainsFunc(c.Metadata.Dependencies, shares) {
			own := copyChart(sub)
			own.Metadata.Name, use.Name = use.Alias, use.Alias
			c.AddDependency(own)
		}
	}
}

func subchartFor(c *chart.Chart, use *chart.Dependency) *chart.Chart {
	for _, sub := range c.Dependencies() {
		if sub.Name() == use.Name && chartutil.IsCompatibleRange(use.Version, sub.Metadata.Version) {
			return sub
		}
	}
	return nil
}

// copyChart copies the parts of a chart that choosing its dependencies writes to.
func copyChart(c *chart.Chart) *chart.Chart {
	own := new(*c)
	own.Metadata = new(*c.Metadata)
	own.Metadata.Dependencies = nil
	for _, dependency := range c.Metadata.Dependencies {
		own.Metadata.Dependencies = append(own.Metadata.Dependencies, new(*dependency))
	}
	own.SetDependencies()
	for _, sub := range c.Dependencies() {
		own.AddDependency(copyChart(sub))
	}
	return own
}
