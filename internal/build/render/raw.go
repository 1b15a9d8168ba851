package render

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
)

// IsManifest reports whether a file's name marks it as YAML or JSON.
func IsManifest(name string) bool {
	ext := path.Ext(name)
	return ext == ".yaml" || ext == ".yml" || ext == ".json"
}

// Raw returns the objects in the files as one YAML stream, in the order of the
// files' names. The stream depends on the objects alone, not on comments or
// layout. It is of no use if one of the problems is an error.
//
// A document of data is skipped with a warning. One that is meant as an object and is not one is an error.
func Raw(files tree.Tree) ([]byte, []problem.Problem) { return raw(files, true) }

// LenientRaw is Raw, but skips a malformed object as it does data.
func LenientRaw(files tree.Tree) ([]byte, []problem.Problem) { return raw(files, false) }

func raw(files tree.Tree, strict bool) ([]byte, []problem.Problem) {
	r := rawReader{strict: strict, seen: map[string]int{}}
	for _, name := range files.Paths() {
		r.file(name, files[name])
	}
	var stream bytes.Buffer
	for _, o := range r.objects {
		if o.fields == nil {
			continue
		}
		data, err := yamlfile.Marshal(o.fields)
		if err != nil {
			r.report(problem.Error, o.from, err.Error(), "")
		}
		stream.WriteString("---\n")
		stream.Write(data)
	}
	return stream.Bytes(), r.problems
}

type rawReader struct {
	strict  bool
	objects []rawObject
	// seen maps each object's identity to its place in objects.
	seen     map[string]int
	problems []problem.Problem
}

type rawObject struct {
	from   yamlfile.Document
	fields map[string]any
}

func (r *rawReader) report(severity problem.Severity, doc yamlfile.Document, message, fix string) {
	r.problems = append(r.problems, problem.Problem{Severity: severity, File: doc.File, Line: doc.Line, Message: message, Fix: fix})
}

// skip warns of a document that is not deployed.
func (r *rawReader) skip(doc yamlfile.Document, message, fix string) {
	r.problems = append(r.problems, problem.Problem{File: doc.File, Line: doc.Line, Message: message, Fix: fix}.AsIgnored())
}

const ignoreIt = "list the file in .fleetignore"

// mayHoldObject reports whether a file has a word of an object's, in any case, or is in an encoding that would hide one.
func mayHoldObject(data []byte) bool {
	lower := bytes.ToLower(data)
	return bytes.Contains(lower, []byte("kind")) || bytes.Contains(lower, []byte("apiversion")) || bytes.IndexByte(data, 0) >= 0
}

func (r *rawReader) file(name string, data []byte) {
	// Bulk data is not worth the memory that parsing it takes.
	if yamlfile.CheckSize(name, data) != nil && !mayHoldObject(data) {
		r.skip(yamlfile.Document{File: name, Line: 1}, "the file is not deployed: it has no kind", "add one, or "+ignoreIt)
		return
	}
	docs, err := yamlfile.Split(name, data)
	if err != nil {
		r.problems = append(r.problems, problem.From(err))
	}
	var kindless []yamlfile.Document
	var objects []rawObject
	for _, doc := range docs {
		switch fields, err := fieldsOf(doc); {
		case errors.Is(err, errNotAMap) && len(kindless) > 0:
			// Fleet stops at the first document with no kind, and never sees this one.
			kindless = append(kindless, doc)
		case errors.Is(err, errNotAMap):
			r.report(problem.Error, doc, err.Error(), "make it one, or "+ignoreIt)
		case err != nil:
			r.problems = append(r.problems, problem.From(err))
		case len(fields) == 0:
		case fields["kind"] == nil && !r.mustBeObject(fields):
			kindless = append(kindless, doc)
		default:
			objects = append(objects, rawObject{doc, fields})
		}
	}
	if len(kindless) > 0 && len(objects) == 0 {
		r.skip(kindless[0], "the file is not deployed: it has no kind", "add one, or "+ignoreIt)
		return
	}
	for _, doc := range kindless {
		r.skip(doc, "the document is not deployed: it has no kind (Fleet skips the whole file)", "add one, or remove the document")
	}
	for _, o := range objects {
		r.problems = append(r.problems, repeatsInObject(o.from)...)
		r.object(o.from, o.fields)
	}
}

// mustBeObject reports whether a document has two of an object's three marks, in any case:
// apiVersion, kind and metadata.name. One slip leaves two, and a data file seldom has more than one.
func (r *rawReader) mustBeObject(fields map[string]any) bool {
	metadata, _ := valueOf(fields, "metadata").(map[string]any)
	marks := 0
	for _, mark := range []any{valueOf(fields, "apiVersion"), valueOf(fields, "kind"), valueOf(metadata, "name")} {
		if _, isText := mark.(string); isText {
			marks++
		}
	}
	return r.strict && marks >= 2
}

// valueOf returns the value of a key that is written in any case.
func valueOf(fields map[string]any, key string) any {
	for _, written := range slices.Sorted(maps.Keys(fields)) {
		if strings.EqualFold(written, key) {
			return fields[written]
		}
	}
	return nil
}

// slipFor returns how the fields misspell a key, if they do.
func slipFor(key string, fields map[string]any) string {
	for _, written := range slices.Sorted(maps.Keys(fields)) {
		if written != key && problem.Suggest(written, []string{key}) != "" {
			return written
		}
	}
	return ""
}

func fixForMissing(key string, fields map[string]any) string {
	if written := slipFor(key, fields); written != "" {
		return fmt.Sprintf("write %q for %q", key, written)
	}
	return "add it, or " + ignoreIt
}

var errNotAMap = errors.New("the document is not a Kubernetes object")

func fieldsOf(doc yamlfile.Document) (fields map[string]any, err error) {
	encoded, err := doc.JSON()
	if err == nil && json.Unmarshal(encoded, &fields) != nil {
		err = errNotAMap
	}
	return fields, err
}

// QuoteMetadata turns the numbers and booleans among an object's own labels and
// annotations into text, and returns their fields. The API server would refuse
// them, but Fleet deploys such an object, less all its labels or annotations.
func QuoteMetadata(object map[string]any) (fields []string) {
	metadata, _ := object["metadata"].(map[string]any)
	for _, field := range []string{"labels", "annotations"} {
		entries, _ := metadata[field].(map[string]any)
		for key, value := range entries {
			switch value.(type) {
			case bool, int64, float64:
				entries[key] = fmt.Sprint(value)
				fields = append(fields, fmt.Sprintf("metadata.%s[%q]", field, key))
			}
		}
	}
	slices.Sort(fields)
	return fields
}

func (r *rawReader) object(doc yamlfile.Document, fields map[string]any) {
	u := unstructured.Unstructured{Object: fields}
	switch {
	case u.GetKind() == "" && r.mustBeObject(fields):
		r.report(problem.Error, doc, "the object has no kind", fixForMissing("kind", fields))
	case r.strict && u.GetKind() == "List" && !IsList(fields) && slipFor("items", fields) != "":
		r.report(problem.Error, doc, "the List has no items", fixForMissing("items", fields))
	case IsList(fields) || u.GetKind() == "List":
		items, err := detachItems(fields)
		if err != nil {
			r.report(problem.Error, doc, err.Error(), "start each with a dash, or "+ignoreIt)
		}
		for _, item := range items {
			inner, _ := item.(map[string]any)
			r.object(doc, inner)
		}
	case u.GetAPIVersion() == "" && r.mustBeObject(fields):
		r.report(problem.Error, doc, "the object has no apiVersion", fixForMissing("apiVersion", fields))
	case u.GetKind() == "" || u.GetAPIVersion() == "":
		r.skip(doc, "the object is not deployed: it lacks apiVersion or kind", "add it, or "+ignoreIt)
	case strings.HasPrefix(u.GetAPIVersion(), "kustomize.config.k8s.io/"):
		r.report(problem.Error, doc, "a kustomization is among raw manifests", "name its folder in kustomize.dir, or "+ignoreIt)
	case u.GetName() == "" && u.GetGenerateName() == "":
		r.report(problem.Error, doc, fmt.Sprintf("the %s has no metadata.name", u.GetKind()), "give it one, in quotes if it looks like a number, or "+ignoreIt)
	default:
		if gvk := u.GroupVersionKind(); scheme.Scheme.IsVersionRegistered(gvk.GroupVersion()) && !scheme.Scheme.Recognizes(gvk) {
			kinds := slices.Sorted(maps.Keys(scheme.Scheme.KnownTypes(gvk.GroupVersion())))
			r.report(problem.Warning, doc, fmt.Sprintf("%s has no kind %q", u.GetAPIVersion(), gvk.Kind), problem.Suggest(gvk.Kind, kinds))
		}
		for _, field := range QuoteMetadata(fields) {
			r.report(problem.Warning, doc, field+" is deployed as text, where Fleet drops it and those beside it", "put it in quotes")
		}
		id := strings.Join([]string{u.GroupVersionKind().Group, u.GetKind(), u.GetNamespace(), u.GetName()}, "/")
		if at, repeated := r.seen[id]; repeated && u.GetName() != "" {
			earlier := &r.objects[at]
			earlier.fields = nil
			message := fmt.Sprintf("%s %s replaces the one at %s:%d", u.GetKind(), u.GetName(), earlier.from.File, earlier.from.Line)
			r.skip(doc, message, "remove one of them")
		}
		r.seen[id] = len(r.objects)
		r.objects = append(r.objects, rawObject{doc, fields})
	}
}
