package render

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
)

// OverlaysDir is the folder of a bundle that holds its overlays.
const OverlaysDir = "overlays"

const patchMark = "_patch."

// A few "copy" operations can double a document without end. The limit is a
// global of the library, so it covers Kustomize's patches as well.
func init() { jsonpatch.AccumulatedCopySizeLimit = 8 << 20 }

// Overlay returns the files outside overlays/, with the named overlays laid over
// them in order. The result is of no use if one of the problems is an error.
func Overlay(files tree.Tree, names []string) (tree.Tree, []problem.Problem) {
	result := maps.Clone(files)
	maps.DeleteFunc(result, func(name string, _ []byte) bool { return strings.HasPrefix(name, OverlaysDir+"/") })
	var problems []problem.Problem
	for _, overlay := range names {
		dir := path.Join(OverlaysDir, overlay)
		layer := files.Sub(dir)
		var patches []string
		for _, name := range layer.Paths() {
			if strings.Contains(path.Base(name), patchMark) {
				patches = append(patches, name)
			} else {
				result[name] = layer[name]
			}
		}
		for _, name := range patches {
			base := path.Join(path.Dir(name), strings.Replace(path.Base(name), patchMark, ".", 1))
			problems = append(problems, patchFile(result, base, path.Join(dir, name), layer[name])...)
		}
	}
	return result, problems
}

func patchFile(files tree.Tree, base, name string, data []byte) []problem.Problem {
	if _, ok := files[base]; !ok {
		return []problem.Problem{{
			Severity: problem.Error, File: name, Message: fmt.Sprintf("there is no %s to patch", base),
			Fix: cmp.Or(problem.Suggest(base, files.Paths()), "name the patch after its file"),
		}}
	}
	docs, err := jsonDocuments(base, files[base])
	if err != nil {
		return []problem.Problem{problem.From(err)}
	}
	patches, err := jsonDocuments(name, data)
	if err != nil {
		return []problem.Problem{problem.From(err)}
	}
	if len(docs) == 0 {
		docs = []yamlfile.Document{{Data: []byte("{}")}}
	}
	for _, patch := range patches {
		at := max(slices.IndexFunc(docs, func(doc yamlfile.Document) bool { return addresses(patch.Data, doc.Data) }), 0)
		if docs[at].Data, err = applyPatch(docs[at].Data, patch.Data); err != nil {
			var secrets secretValues
			secrets.addYAML(string(files[base]))
			secrets.addYAML(string(data))
			message := fmt.Sprintf("cannot patch %s: %s", base, withoutContent(err.Error(), secrets))
			return []problem.Problem{{Severity: problem.Error, File: name, Line: patch.Line, Message: message}}
		}
	}
	var patched []byte
	for _, doc := range docs {
		patched = fmt.Appendf(patched, "---\n%s\n", doc.Data)
	}
	files[base] = patched
	if len(docs) > 1 || len(patches) > 1 {
		return []problem.Problem{{
			Severity: problem.Warning, File: name, Fix: "give each object a file of its own",
			Message: fmt.Sprintf("this patch or %s holds several documents: all count, where Fleet keeps only the first", base),
		}}
	}
	return nil
}

// jsonDocuments returns a file's documents, with JSON as their Data.
func jsonDocuments(name string, data []byte) ([]yamlfile.Document, error) {
	docs, err := yamlfile.Split(name, data)
	if err != nil {
		return nil, err
	}
	for i := range docs {
		if docs[i].Data, err = docs[i].JSON(); err != nil {
			return nil, err
		}
	}
	return docs, nil
}

type identity struct {
	metav1.TypeMeta
	Metadata struct{ Name string }
}

// identify returns what it can: a JSON Patch, for one, names no object.
func identify(doc []byte) (id identity) {
	_ = json.Unmarshal(doc, &id)
	return id
}

func addresses(patch, doc []byte) bool {
	want, got := identify(patch), identify(doc)
	return (want.Kind == "" || want.Kind == got.Kind) && (want.Metadata.Name == "" || want.Metadata.Name == got.Metadata.Name)
}

func applyPatch(doc, patch []byte) (patched []byte, err error) {
	defer func() {
		// Both libraries panic on some malformed patches.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	if bytes.HasPrefix(bytes.TrimSpace(patch), []byte("[")) {
		operations, err := jsonpatch.DecodePatch(patch)
		if err != nil {
			return nil, err
		}
		return operations.Apply(doc)
	}
	id := identify(doc)
	if builtIn, err := scheme.Scheme.New(id.GroupVersionKind()); err == nil {
		return strategicpatch.StrategicMergePatch(doc, patch, builtIn)
	}
	return jsonpatch.MergePatch(doc, patch)
}
