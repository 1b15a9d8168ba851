package yamlfile

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// UnknownKey is a key for which a type has no field.
type UnknownKey struct {
	// Path leads to the key, as in "spec.ports[0].prot".
	Path string
	Fix  string
}

// UnknownKeys lists the keys of a value read from JSON that t has no fields for. As
// in Kubernetes, case counts. It looks into nothing that is of the wrong type or decodes itself.
func UnknownKeys(value any, t reflect.Type) []UnknownKey { return unknownKeys(value, t, "", nil) }

func unknownKeys(value any, t reflect.Type, path string, enclosing []reflect.Type) (found []UnknownKey) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		return nil
	}
	items, _ := value.([]any)
	entries, _ := value.(map[string]any)
	switch t.Kind() {
	case reflect.Slice:
		for i, item := range items {
			found = append(found, unknownKeys(item, t.Elem(), fmt.Sprintf("%s[%d]", path, i), enclosing)...)
		}
	case reflect.Map:
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			found = append(found, unknownKeys(entries[key], t.Elem(), path+"."+key, enclosing)...)
		}
	case reflect.Struct:
		fields := Fields(t)
		enclosing = append(slices.Clip(enclosing), t)
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			keyPath := strings.TrimPrefix(path+"."+key, ".")
			if at := slices.IndexFunc(fields, func(f Field) bool { return f.Key == key }); at >= 0 {
				found = append(found, unknownKeys(entries[key], fields[at].Type, keyPath, enclosing)...)
			} else {
				found = append(found, UnknownKey{Path: keyPath, Fix: fixForUnknown(key, enclosing)})
			}
		}
	default:
	}
	return found
}
