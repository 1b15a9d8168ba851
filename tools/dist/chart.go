package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/Masterminds/semver/v3"
	"helm.sh/helm/v3/pkg/chart/loader"
	"sigs.k8s.io/yaml"
)

// packChart writes what `helm package --version --app-version` would, less the times of the files.
func packChart(s *stage, dir, version string) error {
	chart, err := loader.LoadDir(dir)
	if err != nil {
		return fmt.Errorf("read the chart %s: %w", dir, err)
	}
	chart.Metadata.Version, chart.Metadata.AppVersion = chartVersion(version), version
	metadata, err := yaml.Marshal(chart.Metadata)
	if err != nil {
		return err
	}
	entries := []entry{{"Chart.yaml", 0o644, metadata}}
	for _, file := range chart.Raw {
		if file.Name != "Chart.yaml" {
			entries = append(entries, entry{file.Name, 0o644, file.Data})
		}
	}
	name := chart.Name() + "-" + chart.Metadata.Version + ".tgz"
	return s.write(name, func(w io.Writer) error { return writeTarGz(w, chart.Name(), entries) })
}

// chartVersion returns the semantic version that Helm demands. Any other, such as a commit's ID, becomes a prerelease of 0.0.0.
func chartVersion(version string) string {
	if parsed, err := semver.StrictNewVersion(strings.TrimPrefix(version, "v")); err == nil {
		return parsed.String()
	}
	// The letter keeps an ID of digits alone from being read as a number.
	return "0.0.0-g" + strings.NewReplacer(".", "-", "+", "-").Replace(version)
}
