// Package chartdir reads a folder of charts, whose layout docs/helm.md describes,
// and writes each version of a chart as a bundle that both Slipway and Helm can deploy.
package chartdir

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"sigs.k8s.io/yaml"
)

// The folders that hold a chart's versions.
const (
	First  = "v1"
	Second = "v2"
)

// SettingsFile holds a chart's Settings.
const SettingsFile = "compare.yaml"

// Chart is one chart's folder. Its name is the release's.
type Chart struct {
	Name, Dir string
	Settings
}

// Settings say how a chart is deployed.
type Settings struct {
	// Namespace is the release's. The default is the chart's name.
	Namespace string `json:"namespace"`
	// Before holds the arguments of the kubectl commands to run before a step.
	Before map[string][][]string `json:"before"`
	// ComparePatches becomes the bundle's diff.comparePatches.
	ComparePatches []ComparePatch `json:"comparePatches"`
}

// ComparePatch is as in fleet.yaml.
type ComparePatch struct {
	APIVersion   string   `json:"apiVersion"`
	Kind         string   `json:"kind"`
	Namespace    string   `json:"namespace,omitempty"`
	Name         string   `json:"name"`
	JSONPointers []string `json:"jsonPointers"`
}

// List returns the folders of dir whose names match, and fails if none does.
func List(dir string, only *regexp.Regexp) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("list the charts: %w", err)
	}
	var folders []string
	for _, entry := range entries {
		if !entry.Type().IsRegular() && !strings.HasPrefix(entry.Name(), ".") && only.MatchString(entry.Name()) {
			folders = append(folders, filepath.Join(dir, entry.Name()))
		}
	}
	if len(folders) == 0 {
		return nil, fmt.Errorf("%s has no folder that matches %q", dir, only)
	}
	return folders, nil
}

// Read reads one chart's folder.
func Read(dir string) (Chart, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return Chart{}, err
	}
	c := Chart{Name: filepath.Base(dir), Dir: dir}
	file := filepath.Join(dir, SettingsFile)
	text, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Chart{}, err
	}
	if err := yaml.UnmarshalStrict(text, &c.Settings); err != nil {
		return Chart{}, fmt.Errorf("read %s: %w", file, err)
	}
	c.Namespace = cmp.Or(c.Namespace, c.Name)
	return c, nil
}

// Version returns the version that the Chart.yaml in one of the chart's folders gives.
func (c Chart) Version(folder string) (string, error) {
	file := filepath.Join(c.Dir, folder, "Chart.yaml")
	text, err := os.ReadFile(file)
	if err != nil {
		return "", fmt.Errorf("%s needs an unpacked chart in %s: %w", c.Dir, folder, err)
	}
	var chart struct{ Version string }
	if err := yaml.Unmarshal(text, &chart); err != nil {
		return "", fmt.Errorf("read %s: %w", file, err)
	}
	return chart.Version, nil
}
