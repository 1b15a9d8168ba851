package main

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

	"github.com/slipway-cd/slipway/testsuite/compare/internal/verdict"
)

// The folders of an input. The third holds files that are laid over the second version.
const (
	firstVersion   = "v1"
	secondVersion  = "v2"
	failingVersion = "failing"
)

// input is one chart's folder. Its name is the release's.
type input struct {
	name, dir string
	// versions are those of the two Chart.yaml files.
	versions [2]string
	settings
}

// settings is an input's compare.yaml.
type settings struct {
	// Namespace is the release's. The default is the input's name.
	Namespace string `json:"namespace"`
	// Before holds the arguments of the kubectl commands to run before a step.
	Before map[verdict.Step][][]string `json:"before"`
	// ComparePatches becomes the bundle's diff.comparePatches.
	ComparePatches []comparePatch `json:"comparePatches"`
}

type comparePatch struct {
	APIVersion   string   `json:"apiVersion"`
	Kind         string   `json:"kind"`
	Namespace    string   `json:"namespace,omitempty"`
	Name         string   `json:"name"`
	JSONPointers []string `json:"jsonPointers"`
}

// readInputs reads the folders of dir whose names match.
func readInputs(dir string, only *regexp.Regexp) ([]input, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("list the charts: %w", err)
	}
	var inputs []input
	for _, entry := range entries {
		if entry.Type().IsRegular() || strings.HasPrefix(entry.Name(), ".") || !only.MatchString(entry.Name()) {
			continue
		}
		in, err := readInput(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		inputs = append(inputs, in)
	}
	if len(inputs) == 0 {
		return nil, fmt.Errorf("%s has no folder that matches %q", dir, only)
	}
	return inputs, nil
}

func readInput(dir string) (input, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return input{}, err
	}
	in := input{name: filepath.Base(dir), dir: dir}
	for i, version := range []string{firstVersion, secondVersion} {
		file := filepath.Join(dir, version, "Chart.yaml")
		text, err := os.ReadFile(file)
		if err != nil {
			return input{}, fmt.Errorf("%s needs an unpacked chart in each of v1 and v2: %w", dir, err)
		}
		var chart struct{ Version string }
		if err := yaml.Unmarshal(text, &chart); err != nil {
			return input{}, fmt.Errorf("read %s: %w", file, err)
		}
		in.versions[i] = chart.Version
	}

	file := filepath.Join(dir, "compare.yaml")
	text, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return input{}, err
	}
	if err := yaml.UnmarshalStrict(text, &in.settings); err != nil {
		return input{}, fmt.Errorf("read %s: %w", file, err)
	}
	for step := range in.Before {
		if !isStep(step) {
			return input{}, fmt.Errorf("read %s: before names %q, which is none of %q", file, step, steps)
		}
	}
	in.Namespace = cmp.Or(in.Namespace, in.name)
	return in, nil
}

// ignored returns the fields that the comparePatches name, as the verdict writes them.
func (in input) ignored() map[string][]string {
	fields := map[string][]string{}
	for _, patch := range in.ComparePatches {
		object := patch.Kind + "/" + patch.Name
		for _, pointer := range patch.JSONPointers {
			path := strings.NewReplacer("/", ".", "~1", "/", "~0", "~").Replace(strings.TrimPrefix(pointer, "/"))
			fields[object] = append(fields[object], path)
		}
	}
	return fields
}
