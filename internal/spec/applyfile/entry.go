package applyfile

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
	"github.com/slipway-cd/slipway/internal/protocol/api"
)

// entry is one object of a file, and what has been made of it so far.
type entry struct {
	doc yamlfile.Document
	// listed marks an item of a List, or a rendered object. Its text was written anew, so at most its first line is known.
	listed                            bool
	apiVersion, kind, name, namespace string

	object   api.Object
	problems []problem.Problem
}

// header is what every object has.
type header struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name        string            `json:"name"`
		Namespace   string            `json:"namespace"`
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
}

// withSpec is the shape of most objects.
type withSpec[T any] struct {
	header
	Spec T `json:"spec"`
}

// bookkeeping is what an API server or a controller writes. It asks for nothing.
var bookkeeping = []string{
	"status", "metadata.uid", "metadata.resourceVersion", "metadata.generation", "metadata.creationTimestamp",
	"metadata.managedFields", "metadata.finalizers", "metadata.ownerReferences", "metadata.selfLink", "metadata.generateName",
}

// decode reads one of Fleet's kinds, in which an unknown key is a warning.
// unused has the fields that are known and not acted on, each with what to do instead.
func (e *entry) decode(into any, unused map[string]string) {
	for _, p := range e.doc.DecodeLenient(into) {
		if fix, ok := unused[p.Field]; ok {
			p.Message, p.Fix = "is not acted on", fix
		}
		e.add(p)
	}
}

func (e *entry) decodeStrictly(into any) {
	for _, p := range e.doc.Decode(into) {
		e.add(p)
	}
}

// emptyKeys returns the keys of a top-level map that are given no value.
func (e *entry) emptyKeys(under string) (keys []string) {
	var top map[string]any
	if data, err := e.doc.JSON(); err != nil || json.Unmarshal(data, &top) != nil {
		return nil // Decoding reports it.
	}
	fields, _ := top[under].(map[string]any)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(fields)), func(key string) bool { return fields[key] != nil })
}

func (e *entry) add(p problem.Problem) {
	if slices.Contains(bookkeeping, p.Field) {
		return
	}
	if e.listed {
		p.Line = e.doc.Line
	}
	if subject := strings.TrimSpace(e.kind + " " + e.name); subject != "" {
		p.Field = strings.TrimSuffix(subject+": "+p.Field, ": ")
	}
	e.problems = append(e.problems, p)
}

func (e *entry) report(severity problem.Severity, field, message, fix string) {
	line := cmp.Or(e.doc.LineOf(field), e.doc.Line)
	e.add(problem.Problem{Severity: severity, File: e.doc.File, Line: line, Field: field, Message: message, Fix: fix})
}

func (e *entry) fail(field, message, fix string) { e.report(problem.Error, field, message, fix) }
func (e *entry) warn(field, message, fix string) { e.report(problem.Warning, field, message, fix) }
func (e *entry) failed() bool                    { return problem.FirstError(e.problems) != nil }

// validate takes the error of a Validate method, whose lines read "field: message".
// After a field failed to decode, it would only be an echo of that.
func (e *entry) validate(path func(field string) string, err error) {
	if err == nil || e.failed() {
		return
	}
	for line := range strings.SplitSeq(err.Error(), "\n") {
		field, message, _ := strings.Cut(line, ": ")
		e.fail(path(field), message, "")
	}
}

func inSpec(field string) string { return "spec." + field }

// broken stands for a file or a document that cannot be read.
func broken(err error) *entry { return &entry{problems: []problem.Problem{problem.From(err)}} }
