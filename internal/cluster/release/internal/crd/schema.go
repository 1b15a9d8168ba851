package crd

import (
	"fmt"
	"reflect"
	"slices"
)

// missingFrom names what the schemas of others allow and those of versions do not, in the versions that both have.
func missingFrom(versions, others map[string]version) []string {
	var missing []string
	for name, other := range others {
		own, ok := versions[name]
		if !ok {
			continue
		}
		missing = append(missing, missingFields(own.schema, other.schema, name)...)
		for subresource := range other.subresources {
			if own.subresources[subresource] == nil {
				missing = append(missing, "the subresource "+name+"/"+subresource)
			}
		}
	}
	slices.Sort(missing)
	return missing
}

func missingFields(schema, other map[string]any, path string) []string {
	if other == nil {
		return nil
	}
	var missing []string
	open := keepsUnknown(schema)
	if keepsUnknown(other) && !open {
		missing = append(missing, "the free fields of "+path)
	}
	for name := range child(other, "properties") {
		own := child(child(schema, "properties"), name)
		if own != nil {
			missing = append(missing, missingFields(own, child(child(other, "properties"), name), path+"."+name)...)
		} else if schema["additionalProperties"] == nil && (!open || !keepsUnknown(other)) {
			missing = append(missing, "the field "+path+"."+name)
		}
	}
	for _, key := range elementKeys {
		if own := child(schema, key); own != nil {
			missing = append(missing, missingFields(own, child(other, key), path+"[]")...)
		}
	}
	allowed, _ := schema["enum"].([]any)
	values, _ := other["enum"].([]any)
	for _, value := range values {
		if allowed != nil && !slices.ContainsFunc(allowed, func(a any) bool { return reflect.DeepEqual(a, value) }) {
			missing = append(missing, fmt.Sprintf("the value %v of %s", value, path))
		}
	}
	return missing
}

// keepFields adds to a schema the fields that only other has.
func keepFields(schema, other map[string]any) {
	if schema != nil && keepsUnknown(other) {
		schema[preserveUnknown] = true
	}
	properties := child(schema, "properties")
	for name, field := range child(other, "properties") {
		if own := child(properties, name); own != nil {
			keepFields(own, child(child(other, "properties"), name))
		} else if properties != nil {
			properties[name] = field
		}
	}
	for _, key := range elementKeys {
		if own := child(schema, key); own != nil {
			keepFields(own, child(other, key))
		}
	}
}

// elementKeys hold the schema of a list's or a map's elements.
var elementKeys = []string{"items", "additionalProperties"}

const preserveUnknown = "x-kubernetes-preserve-unknown-fields"

func keepsUnknown(schema map[string]any) bool {
	keeps, _ := schema[preserveUnknown].(bool)
	return keeps
}

func child(parent map[string]any, name string) map[string]any {
	entries, _ := parent[name].(map[string]any)
	return entries
}
