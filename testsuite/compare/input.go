package main

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/slipway-cd/slipway/testsuite/compare/internal/verdict"
	"github.com/slipway-cd/slipway/testsuite/internal/chartdir"
)

// The folders of an input. The third holds files that are laid over the second version.
const (
	firstVersion   = chartdir.First
	secondVersion  = chartdir.Second
	failingVersion = "failing"
)

// input is a chart that has two versions.
type input struct {
	chartdir.Chart

	// versions are those of the two Chart.yaml files.
	versions [2]string
}

// readInputs reads the folders of dir whose names match.
func readInputs(dir string, only *regexp.Regexp) ([]input, error) {
	folders, err := chartdir.List(dir, only)
	if err != nil {
		return nil, err
	}
	inputs := make([]input, len(folders))
	for i, folder := range folders {
		if inputs[i], err = readInput(folder); err != nil {
			return nil, err
		}
	}
	return inputs, nil
}

func readInput(dir string) (input, error) {
	chart, err := chartdir.Read(dir)
	if err != nil {
		return input{}, err
	}
	in := input{Chart: chart}
	for i, folder := range []string{firstVersion, secondVersion} {
		if in.versions[i], err = chart.Version(folder); err != nil {
			return input{}, err
		}
	}
	for step := range in.Before {
		if !isStep(verdict.Step(step)) {
			return input{}, fmt.Errorf("read %s: before names %q, which is none of %q", filepath.Join(in.Dir, chartdir.SettingsFile), step, steps)
		}
	}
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
