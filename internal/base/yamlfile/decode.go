package yamlfile

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	yaml3 "go.yaml.in/yaml/v3"

	"github.com/slipway-cd/slipway/internal/base/problem"
)

// Decode fills the struct that into points to, by its JSON tags, and returns
// every fault that it finds: each is an error. Fields without a fault are filled
// all the same. Keys match in any case, and a string field takes an unquoted
// scalar as it was typed, so that 1.10 stays 1.10.
func (d Document) Decode(into any) []problem.Problem { return d.decode(into, false) }

// DecodeLenient is Decode for files that other tools read too. Unknown and
// repeated keys are only warnings, as is text that those tools would read differently.
func (d Document) DecodeLenient(into any) []problem.Problem { return d.decode(into, true) }

func (d Document) decode(into any, lenient bool) []problem.Problem {
	root, err := d.parse()
	if p, failed := errors.AsType[problem.Problem](err); failed {
		return []problem.Problem{p}
	}
	dec := decoder{doc: d, lenient: lenient}
	data, err := json.Marshal(dec.value(root, reflect.TypeOf(into), ""))
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		dec.report(problem.Error, root, "", err.Error(), "")
	}
	return dec.problems
}

// decoder turns nodes into the JSON values that a Go type accepts.
type decoder struct {
	doc       Document
	lenient   bool
	enclosing []reflect.Type
	problems  []problem.Problem
}

var anyType = reflect.TypeFor[any]()

func (d *decoder) report(severity problem.Severity, n *yaml3.Node, field, message, fix string) {
	d.problems = append(d.problems, d.problem(severity, n, field, message, fix))
}

func (d *decoder) problem(severity problem.Severity, n *yaml3.Node, field, message, fix string) problem.Problem {
	return problem.Problem{Severity: severity, File: d.doc.File, Line: d.doc.Line + n.Line - 1, Field: field, Message: message, Fix: fix}
}

// skipKey reports a key whose value is not used.
func (d *decoder) skipKey(key *yaml3.Node, field, message, fix string) {
	p := d.problem(problem.Error, key, field, message, fix)
	if d.lenient {
		p = p.AsIgnored()
	}
	d.problems = append(d.problems, p)
}

func (d *decoder) value(n *yaml3.Node, t reflect.Type, field string) any {
	n = follow(n)
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	var plain any
	if n.Kind == yaml3.ScalarNode {
		if plain = scalar(n); plain == nil {
			return nil
		}
	}
	switch own := reflect.New(t).Interface().(type) {
	case json.Unmarshaler:
		return d.checked(n, d.value(n, anyType, field), own, field)
	case encoding.TextUnmarshaler:
		return d.checked(n, d.value(n, reflect.TypeFor[string](), field), own, field)
	case *[]byte:
		return d.checked(n, plain, own, field)
	}

	kind, free := t.Kind(), t.Kind() == reflect.Interface
	switch {
	case n.Kind == yaml3.MappingNode && kind == reflect.Struct:
		return d.object(n, t, field)
	case n.Kind == yaml3.MappingNode && (free || kind == reflect.Map):
		return d.dictionary(n, element(t), field)
	case n.Kind == yaml3.SequenceNode && (free || kind == reflect.Slice):
		list := make([]any, len(n.Content))
		for i, item := range n.Content {
			list[i] = d.value(item, element(t), fmt.Sprintf("%s[%d]", field, i))
		}
		return list
	case n.Kind == yaml3.ScalarNode && kind == reflect.String:
		return d.text(n, plain, field)
	case n.Kind == yaml3.ScalarNode && (free || fits(plain, t)):
		return plain
	}
	want, fix := expectation(n, t)
	d.report(problem.Error, n, field, "must be "+want, fix)
	return nil
}

func element(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Interface {
		return t
	}
	return t.Elem()
}

func fits(plain any, t reflect.Type) bool {
	data, err := json.Marshal(plain)
	return err == nil && json.Unmarshal(data, reflect.New(t).Interface()) == nil
}

func expectation(n *yaml3.Node, t reflect.Type) (want, fix string) {
	if n.Kind == yaml3.ScalarNode && n.Style != 0 && fits(scalar(&yaml3.Node{Value: n.Value}), t) {
		fix = "remove the quotes"
	}
	switch t.Kind() {
	case reflect.Struct, reflect.Map:
		if n.Kind == yaml3.SequenceNode {
			return "a map", `remove the "- "`
		}
		return "a map", "write it as key: value, with a space after the colon"
	case reflect.Slice:
		return "a list", `start each entry with "- "`
	case reflect.String:
		return "text", "put it in quotes"
	case reflect.Bool:
		return "true or false", fix
	case reflect.Float32, reflect.Float64:
		return "a number", fix
	default:
		return "a whole number", fix
	}
}

// checked tries a value on a type that decodes itself, to give its error a line.
func (d *decoder) checked(n *yaml3.Node, value, into any, field string) any {
	data, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("cannot be this %s", mismatch.Value)
	}
	if err != nil {
		d.report(problem.Error, n, field, err.Error(), "")
		return nil
	}
	return value
}

func (d *decoder) text(n *yaml3.Node, plain any, field string) string {
	other := fmt.Sprint(plain)
	switch v := plain.(type) {
	case string:
		return v
	case bool:
		if strings.EqualFold(other, n.Value) {
			return other
		}
	case json.Number:
		if f, err := v.Float64(); err == nil && strings.ContainsAny(other, ".eE") {
			other = strconv.FormatFloat(f, 'g', -1, 64)
		}
	}
	if d.lenient && other != n.Value {
		d.report(problem.Warning, n, field, fmt.Sprintf("read as the text %q, where other tools read %s", n.Value, other), "put it in quotes")
	}
	return n.Value
}

func (d *decoder) object(n *yaml3.Node, t reflect.Type, field string) map[string]any {
	d.enclosing = append(d.enclosing, t)
	defer func() { d.enclosing = d.enclosing[:len(d.enclosing)-1] }()
	fields := Fields(t)
	known := map[string]entry{}
	var order []Field
	for _, e := range entries(n) {
		f, ok := findField(fields, e.key.Value)
		switch {
		case ok:
			if d.place(known, f.Key, e, field) {
				order = append(order, f)
			}
		case strings.HasPrefix(e.key.Value, "x-"), e.value.Anchor != "" && suggestKey(e.key.Value, fields) == "":
			// These hold anchors for later use. A misspelt key can have an anchor too.
		default:
			d.skipKey(e.key, join(field, e.key.Value), "unknown key", fixForUnknown(e.key.Value, d.enclosing))
		}
	}
	object := make(map[string]any, len(order))
	for _, f := range order {
		object[f.Key] = d.value(known[f.Key].value, f.Type, join(field, f.Key))
	}
	return object
}

func (d *decoder) dictionary(n *yaml3.Node, elem reflect.Type, field string) map[string]any {
	known := map[string]entry{}
	var order []string
	for _, e := range entries(n) {
		if e.key.Kind != yaml3.ScalarNode {
			d.report(problem.Error, e.key, field, "a key must be text", "put text that starts with {{ in quotes")
			continue
		}
		key := e.key.Value
		if elem == anyType {
			// Helm reads the key y as "true", and charts are written for that.
			if plain := scalar(e.key); plain != nil {
				key = fmt.Sprint(plain)
			}
		}
		if d.place(known, key, e, field) {
			order = append(order, key)
		}
	}
	dictionary := make(map[string]any, len(order))
	for _, key := range order {
		dictionary[key] = d.value(known[key].value, elem, join(field, key))
	}
	return dictionary
}

// place records the entry that counts for a key, and reports whether the key is new.
func (d *decoder) place(known map[string]entry, key string, e entry, field string) bool {
	earlier, repeated := known[key]
	if repeated && !earlier.merged && !e.merged {
		message := fmt.Sprintf("repeats the key on line %d, and replaces all of it", d.doc.Line+earlier.key.Line-1)
		d.skipKey(e.key, join(field, key), message, "join the two")
	}
	known[key] = e
	return !repeated
}

func join(field, key string) string {
	if field == "" {
		return key
	}
	return field + "." + key
}
