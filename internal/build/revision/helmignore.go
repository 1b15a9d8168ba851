package revision

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/ignore"
	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
	"github.com/slipway-cd/slipway/internal/build/render"
	"github.com/slipway-cd/slipway/internal/spec/bundle"
)

// maxStray is the size of the largest file that isStray parses, for it does so outside the sandbox.
const maxStray = 256 << 10

// testHook marks a template that only helm test would run.
var testHook = regexp.MustCompile(`helm\.sh/hook"?: *["']?test`)

// applyHelmIgnore drops what .helmignore lists, but nothing that Helm could deploy:
// Fleet does not read .helmignore, and a move from it must not lose objects.
func (b *builder) applyHelmIgnore(dir string, files tree.Tree) error {
	name := path.Join(dir, ignore.HelmIgnore)
	data, err := b.repo.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	warn := func(message, fix string) {
		b.note(bundle.Root, problem.Problem{File: name, Message: message, Fix: fix}.AsIgnored())
	}
	rules, err := parseHelmIgnore(data)
	if err != nil {
		warn("the file is not used: "+err.Error(), "")
		return nil
	}
	if rules.lists(chartFile) {
		warn("the file is not used: it excludes "+chartFile, "remove its lines that start with !")
		return nil
	}
	for _, file := range files.Paths() {
		switch {
		case !rules.lists(file), testHook.Match(files[file]) && helmReads(file):
		case !helmReads(file), isStray(file, files[file]):
			delete(files, file)
		case strings.HasPrefix(file, "templates/") || strings.HasPrefix(file, "crds/"):
			warn(file+" is deployed, as in Fleet, though helm would skip it", "to skip it, list it in .fleetignore")
		}
	}
	return nil
}

// withoutStrays returns a fetched chart less the stray files that its own .helmignore lists.
// A chart from Git still has them, where helm package would have left them out.
func withoutStrays(files tree.Tree) tree.Tree {
	rules, err := parseHelmIgnore(files[ignore.HelmIgnore])
	if err != nil {
		return files
	}
	files = maps.Clone(files)
	maps.DeleteFunc(files, func(file string, data []byte) bool { return rules.lists(file) && isStray(file, data) })
	return files
}

// isStray reports whether a file lies where Helm looks for objects, and could only fail
// the chart: a kustomization of the CRDs, or plain text or data among the templates.
func isStray(file string, data []byte) bool {
	base := path.Base(file)
	if strings.HasPrefix(file, "crds/") {
		return slices.Contains(konfig.RecognizedKustomizationFileNames(), base)
	}
	if !strings.HasPrefix(file, "templates/") || strings.HasPrefix(base, "_") || base == "NOTES.txt" || bytes.Contains(data, []byte("{{")) {
		return false
	}
	if len(data) > maxStray {
		return false
	}
	objects, problems := render.Raw(tree.Tree{file: data})
	return len(objects) == 0 && len(problems) > 0
}

type helmIgnore struct{ rules *ignore.Rules }

func parseHelmIgnore(data []byte) (helmIgnore, error) {
	text, err := yamlfile.Text("", data)
	if err != nil {
		return helmIgnore{}, err
	}
	rules, err := ignore.Parse(bytes.NewReader(text))
	return helmIgnore{rules}, err
}

// lists reports whether the rules match a file, or a folder above it.
func (h helmIgnore) lists(file string) bool {
	for at := file; at != "."; at = path.Dir(at) {
		if h.rules.Ignore(at, kindOnly{dir: at != file}) {
			return true
		}
	}
	return false
}

// kindOnly is all that Helm's rules ask of a file.
type kindOnly struct {
	fs.FileInfo
	dir bool
}

func (k kindOnly) IsDir() bool { return k.dir }
