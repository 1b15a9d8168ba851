package yamlfile

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/problem"
)

// Field is a key that a struct accepts.
type Field struct {
	Key string
	reflect.StructField
	// Owner is the struct that declares the field.
	Owner reflect.Type
}

// Fields lists a struct's keys as encoding/json sees them.
func Fields(t reflect.Type) []Field {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	var own, embedded []Field
	for f := range t.Fields() {
		key, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case f.Anonymous && key == "":
			embedded = append(embedded, Fields(f.Type)...)
		case key == "-" || !f.IsExported():
		case key == "":
			own = append(own, Field{f.Name, f, t})
		default:
			own = append(own, Field{key, f, t})
		}
	}
	return append(own, embedded...)
}

func findField(fields []Field, key string) (Field, bool) {
	at := slices.IndexFunc(fields, func(f Field) bool { return strings.EqualFold(f.Key, key) })
	if at < 0 {
		return Field{}, false
	}
	return fields[at], true
}

// fixForUnknown guesses what a key was meant to be: a misspelling, or a key of
// a level below or above. enclosing ends with the struct that holds the key.
func fixForUnknown(key string, enclosing []reflect.Type) string {
	fields := Fields(enclosing[len(enclosing)-1])
	if fix := suggestKey(key, fields); fix != "" {
		return fix
	}
	for _, f := range fields {
		if _, ok := findField(Fields(f.Type), key); ok {
			return fmt.Sprintf("move it under %q", f.Key)
		}
	}
	for _, outer := range enclosing {
		if _, ok := findField(Fields(outer), key); ok {
			return "it belongs further out: indent it less"
		}
	}
	return "remove it"
}

func suggestKey(key string, fields []Field) string {
	keys := make([]string, len(fields))
	for i, f := range fields {
		keys[i] = f.Key
	}
	return problem.Suggest(key, keys)
}
