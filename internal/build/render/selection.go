package render

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/provider"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// maxKustomizations bounds the folders that one build visits. Kustomize builds
// a base once for each mention, so a few files can ask for millions.
const maxKustomizations = 2000

// Kustomization returns the path of the kustomization file in dir.
func Kustomization(files tree.Tree, dir string) (name string, ok bool) {
	for _, base := range konfig.RecognizedKustomizationFileNames() {
		if _, ok := files[path.Join(dir, base)]; ok {
			return path.Join(dir, base), true
		}
	}
	return "", false
}

// Select returns the kustomization in dir with only the files that it reads.
// It refuses one that names a URL, or a file that the tree lacks.
func Select(files tree.Tree, dir string) (assignment.PostRender, error) {
	output := path.Join(dir, helmOutputFile)
	s := newSelection(maps.Clone(files))
	s.files[output] = nil
	if err := s.kustomization(dir); err != nil {
		return assignment.PostRender{}, err
	}
	delete(s.read, output)
	return assignment.PostRender{Dir: dir, Files: s.read}, nil
}

// selection follows a kustomization's references without running it: a
// post-render cannot run before Helm has, and Kustomize has no switch that
// stops it from downloading files and running git.
type selection struct {
	files tree.Tree
	// read holds the files found so far, as clean text where they are YAML.
	read tree.Tree
	// resources has the files among them that hold objects.
	resources map[string]bool
	// generatorFiles has those that are a generator's data, and need not be YAML.
	generatorFiles map[string]bool
	// built lists the kustomization files among them.
	built        []string
	open         []string
	visits       int
	customSchema bool
	// configured is set if a kustomization changes which fields the transformers touch.
	configured bool
}

func newSelection(files tree.Tree) *selection {
	return &selection{files: files, read: tree.Tree{}, resources: map[string]bool{}, generatorFiles: map[string]bool{}}
}

func (s *selection) parse(name string) (types.Kustomization, error) {
	var k types.Kustomization
	if err := k.Unmarshal(s.read[name]); err != nil {
		return k, s.explain(name, err)
	}
	k.FixKustomization()
	return k, nil
}

func (s *selection) kustomization(dir string) error {
	name, ok := Kustomization(s.files, dir)
	if !ok {
		return problem.Problem{Severity: problem.Error, File: dir, Message: "the folder has no kustomization.yaml"}
	}
	if slices.Contains(s.open, dir) {
		return problem.Problem{Severity: problem.Error, File: name, Message: "the kustomization includes itself", Fix: "break the cycle"}
	}
	if s.visits++; s.visits > maxKustomizations {
		return problem.Problem{Severity: problem.Error, File: name, Message: fmt.Sprintf("one build includes more than %d kustomizations", maxKustomizations)}
	}
	s.open = append(s.open, dir)
	defer func() { s.open = s.open[:len(s.open)-1] }()

	if err := s.addYAML(name); err != nil {
		return err
	}
	k, err := s.parse(name)
	if err != nil {
		return err
	}
	if !slices.Contains(s.built, name) {
		s.built = append(s.built, name)
	}
	s.configured = s.configured || len(k.Configurations) > 0
	if len(k.HelmCharts)+len(k.HelmChartInflationGenerator) > 0 {
		return s.fault(name, "helmCharts", "Kustomize may not run Helm", "name the chart under helm in fleet.yaml")
	}
	s.customSchema = s.customSchema || len(k.OpenAPI) > 0
	for _, ref := range slices.Concat(k.Resources, k.Components) {
		resource, err := s.fileOrFolder(name, ref)
		if err != nil {
			return err
		}
		if _, isFile := s.files[resource]; isFile {
			s.resources[resource] = true
		}
	}
	for _, ref := range slices.Concat(k.Generators, k.Transformers, k.Validators) {
		if err := s.plugins(name, ref); err != nil {
			return err
		}
	}
	return s.mentions(name, k)
}

// remote matches all that Kustomize would download or clone.
var remote = regexp.MustCompile(`(?i)^(git::)?(https?:|ssh://|file://|github\.com[:/]|[a-z][a-z0-9-]*@.*[:/])`)

// resolve turns a reference in the kustomization file from into a path of the tree.
func (s *selection) resolve(from, ref string) (string, error) {
	name := path.Join(path.Dir(from), ref)
	_, isFile := s.files[name]
	switch {
	case remote.MatchString(ref):
		return "", s.fault(from, ref, "a kustomization may not read from the network, but for a resource that is a plain file over HTTP(S)",
			"commit a copy to the bundle, or add it as a Git submodule")
	case path.IsAbs(ref) || name == ".." || strings.HasPrefix(name, "../"):
		return "", s.fault(from, ref, ref+" is outside the bundle", "put fleet.yaml in a folder that holds it, and set kustomize.dir")
	case !isFile && !hasDir(s.files, name):
		return "", s.fault(from, ref, ref+" is not in the bundle", "check its spelling, and that it is neither a dot-file nor in .fleetignore")
	}
	return name, nil
}

func (s *selection) fileOrFolder(from, ref string) (string, error) {
	name, err := s.resolve(from, ref)
	if err != nil {
		return "", err
	}
	if _, isFile := s.files[name]; isFile {
		return name, s.addYAML(name)
	}
	return name, s.kustomization(name)
}

func (s *selection) addYAML(name string) error {
	text, err := yamlfile.Text(name, s.files[name])
	if err != nil {
		return err
	}
	s.read[name] = text
	return yamlfile.CheckAliases(name, text)
}

// inline reports whether an entry that could be a path is a YAML document.
func inline(ref string) bool { return strings.Contains(ref, "\n") || strings.HasPrefix(ref, "{") }

// plugins follows an entry of generators, transformers or validators, and the
// files that the configurations in it name.
func (s *selection) plugins(from, ref string) error {
	if inline(ref) {
		if remote.MatchString(ref) {
			_, err := s.resolve(from, ref)
			return err
		}
		if err := yamlfile.CheckAliases(from, []byte(ref)); err != nil {
			return err
		}
		return s.pluginConfigs(from, []byte(ref))
	}
	name, err := s.fileOrFolder(from, ref)
	if err != nil {
		return err
	}
	if data, isFile := s.read[name]; isFile {
		return s.pluginConfigs(from, data)
	}
	data, err := s.build(name)
	if err != nil {
		return err
	}
	return s.pluginConfigs(from, data)
}

func (s *selection) pluginConfigs(from string, data []byte) error {
	configs, err := resmap.NewFactory(provider.NewDefaultDepProvider().GetResourceFactory()).NewResMapFromBytes(data)
	if err != nil {
		return s.explain(from, fmt.Errorf("a generator or transformer cannot be read: %w", err))
	}
	for _, config := range configs.Resources() {
		if config.GetKind() == "HelmChartInflationGenerator" {
			return s.fault(from, "", "Kustomize may not run Helm", "name the chart under helm in fleet.yaml")
		}
		if err := checkSettings(config); err != nil {
			return s.explain(from, err)
		}
		if err := s.mentions(from, config); err != nil {
			return err
		}
	}
	return nil
}

// fileFields are where a kustomization, or the configuration of one of
// Kustomize's own plugins, names a file. Kustomize matches keys in any case.
type fileFields struct {
	Path, TargetFilePath, Env           string
	Paths, Crds, Configurations, Envs   []string
	Files, PatchesStrategicMerge        []string
	Patch, JSONOp                       string
	OpenAPI                             *fileFields
	PatchesJSON6902, Replacements       []fileFields
	ConfigMapGenerator, SecretGenerator []fileFields
	// Patches is a list in a kustomization, and text in a plugin's configuration.
	Patches json.RawMessage
}

func (s *selection) mentions(from string, config any) error {
	data, err := json.Marshal(config)
	if err != nil {
		return s.explain(from, err)
	}
	var fields fileFields
	if err := json.Unmarshal(data, &fields); err != nil {
		return s.explain(from, err)
	}
	return s.addFields(from, fields)
}

func (s *selection) addFields(from string, f fileFields) error {
	var patchText string
	var patchList []fileFields
	_ = json.Unmarshal(f.Patches, &patchText) // one of the two fits, or Kustomize refuses it
	_ = json.Unmarshal(f.Patches, &patchList)
	texts := []string{f.Patch, f.JSONOp, patchText}
	refs := slices.Concat([]string{f.Path, f.TargetFilePath}, f.Crds, f.Configurations)
	for _, ref := range slices.Concat(f.Paths, f.PatchesStrategicMerge) {
		if inline(ref) && !remote.MatchString(ref) {
			texts = append(texts, ref)
		} else {
			refs = append(refs, ref)
		}
	}
	for _, text := range texts {
		if err := yamlfile.CheckAliases(from, []byte(text)); err != nil {
			return err
		}
	}
	for _, ref := range refs {
		if ref == "" {
			continue
		}
		if _, err := s.fileOrFolder(from, ref); err != nil {
			return err
		}
	}
	for _, ref := range append([]string{f.Env}, f.Envs...) {
		if ref == "" {
			continue
		}
		name, err := s.resolve(from, ref)
		if err != nil {
			return err
		}
		// It is text, but not YAML.
		if data, isFile := s.files[name]; isFile {
			s.generatorFiles[name] = true
			if s.read[name], err = yamlfile.Text(name, data); err != nil {
				return err
			}
		}
	}
	for _, ref := range f.Files {
		if _, file, keyed := strings.Cut(ref, "="); keyed {
			ref = file
		}
		name, err := s.resolve(from, ref)
		if err != nil {
			return err
		}
		// A generator's file is data, and keeps every byte.
		if data, isFile := s.files[name]; isFile && s.read[name] == nil {
			s.read[name], s.generatorFiles[name] = data, true
		}
	}
	nested := slices.Concat(patchList, f.PatchesJSON6902, f.Replacements, f.ConfigMapGenerator, f.SecretGenerator)
	if f.OpenAPI != nil {
		nested = append(nested, *f.OpenAPI)
	}
	for _, inner := range nested {
		if err := s.addFields(from, inner); err != nil {
			return err
		}
	}
	return nil
}

// fault points at the first line of the file that holds near.
func (s *selection) fault(file, near, message, fix string) problem.Problem {
	return problem.Problem{Severity: problem.Error, File: file, Line: lineOf(s.read[file], near), Message: message, Fix: fix}
}

func lineOf(text []byte, near string) int {
	if before, _, found := strings.Cut(string(text), near); found && near != "" {
		return strings.Count(before, "\n") + 1
	}
	return 0
}
