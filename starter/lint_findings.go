package starter

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
	"github.com/slipway-cd/slipway/internal/build/render"
	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/cluster/release"
)

// findingReporter turns what was found in rendered objects into problems of the folder's files.
type findingReporter struct {
	files fs.FS
	// allowUnknown makes every unknown field a warning.
	allowUnknown bool
}

func (r findingReporter) problems(outcome revision.Outcome, findings release.Findings) []problem.Problem {
	var problems []problem.Problem
	for _, text := range findings.Departures {
		problems = append(problems, problem.Problem{Severity: problem.Warning, Bundle: outcome.Bundle, File: outcome.Dir, Message: text})
	}
	dir := cmp.Or(outcome.Dir, ".")
	documents := sync.OnceValue(func() []writtenDocument { return documentsUnder(r.files, dir) })
	for _, field := range findings.UnknownFields {
		p := problem.Problem{
			Severity: problem.Warning, Bundle: outcome.Bundle, File: outcome.Dir, Field: field.Path, Fix: field.Fix,
			Message: fmt.Sprintf("unknown field in %s %s, as of Kubernetes %s", field.Kind, field.Name, findings.KnownKubernetes),
		}
		if field.Template == "" {
			if doc, ok := originOf(field, documents()); ok {
				p.File, p.Line = doc.File, doc.line(field.Path)
			}
			if !r.allowUnknown {
				p.Severity = problem.Error
			}
		} else if file, ok := r.templateFile(dir, field.Template); ok {
			p.File = file
		} else {
			p.Message = field.Template + ": " + p.Message
		}
		problems = append(problems, p)
	}
	return problems
}

// templateFile finds a template of a chart that is in the bundle's own folder.
func (r findingReporter) templateFile(dir, template string) (string, bool) {
	_, inChart, _ := strings.Cut(template, "/")
	file := path.Join(dir, inChart)
	info, err := fs.Stat(r.files, file)
	return file, err == nil && !info.IsDir()
}

// writtenDocument is an object or a patch as a file has it.
type writtenDocument struct {
	yamlfile.Document

	// prefix leads to it in the document, if it is an item of a list.
	prefix     string
	kind, name string
	// paths are those of all its keys.
	paths []string
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

// find returns the document's own path for a field. A patch may have the field at another index of a list.
func (d writtenDocument) find(field string) (string, bool) {
	if slices.Contains(d.paths, field) {
		return field, true
	}
	unindexed := listIndex.ReplaceAllString(field, "")
	for _, own := range d.paths {
		if listIndex.ReplaceAllString(own, "") == unindexed {
			return own, true
		}
	}
	return "", false
}

func (d writtenDocument) line(field string) int {
	own, _ := d.find(field)
	return d.LineOf(d.prefix + own)
}

// originOf finds the document that gave an object a field, since rendered objects keep no trace of their
// files. Kustomize may have added to the object's name, and a patch need not name it at all.
func originOf(field release.UnknownField, documents []writtenDocument) (origin writtenDocument, found bool) {
	for _, doc := range documents {
		if doc.kind != "" && doc.kind != field.Kind || !strings.Contains(field.Name, doc.name) {
			continue
		}
		if _, has := doc.find(field.Path); has && (!found || len(doc.name) > len(origin.name)) {
			origin, found = doc, true
		}
	}
	return origin, found
}

// documentsUnder reads the manifests in a folder. It passes over what it cannot read, which rendering has reported.
func documentsUnder(files fs.FS, dir string) []writtenDocument {
	var all []writtenDocument
	_ = fs.WalkDir(files, dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && name != dir && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		if !render.IsManifest(name) {
			return nil
		}
		data, _ := fs.ReadFile(files, name)
		docs, _ := yamlfile.Split(name, data)
		for _, doc := range docs {
			var fields map[string]any
			if encoded, err := doc.JSON(); err == nil && json.Unmarshal(encoded, &fields) == nil {
				all = appendWritten(all, doc, "", fields)
			}
		}
		return nil
	})
	return all
}

func appendWritten(all []writtenDocument, doc yamlfile.Document, prefix string, fields map[string]any) []writtenDocument {
	if render.IsList(fields) {
		items, _ := render.Items(fields)
		for i, item := range items {
			inner, _ := item.(map[string]any)
			all = appendWritten(all, doc, fmt.Sprintf("%sitems[%d].", prefix, i), inner)
		}
		return all
	}
	metadata, _ := fields["metadata"].(map[string]any)
	written := writtenDocument{Document: doc, prefix: prefix, paths: pathsIn(fields, "")}
	written.kind, _ = fields["kind"].(string)
	written.name, _ = metadata["name"].(string)
	return append(all, written)
}

func pathsIn(value any, parent string) (paths []string) {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			own := strings.TrimPrefix(parent+"."+key, ".")
			paths = append(append(paths, own), pathsIn(inner, own)...)
		}
	case []any:
		for i, item := range value {
			paths = append(paths, pathsIn(item, fmt.Sprintf("%s[%d]", parent, i))...)
		}
	}
	return paths
}
