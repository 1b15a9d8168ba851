// Package values reads, merges and templates Helm values. A chart gets what
// the helm command would have given it from the same files.
package values

import (
	"encoding/json"
	"maps"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
)

// Parse reads values from YAML or JSON. Numbers become float64, as they do in
// Helm. Several documents are merged in order. The result is never nil.
func Parse(data []byte) (map[string]any, error) { return ParseFile("", data) }

// ParseFile is Parse with a file name for its problems.
func ParseFile(file string, data []byte) (map[string]any, error) {
	docs, err := yamlfile.Split(file, data)
	if err != nil {
		return nil, err
	}
	merged := map[string]any{}
	for _, doc := range docs {
		encoded, err := doc.JSON()
		if err != nil {
			return nil, err
		}
		var values map[string]any
		if json.Unmarshal(encoded, &values) != nil {
			return nil, problem.Problem{
				Severity: problem.Error, File: file, Line: doc.Line,
				Message: "values must be a map", Fix: "write them as key: value",
			}
		}
		merged = Merge(merged, values)
	}
	return merged, nil
}

// Merge returns base with over laid on top. Maps merge at every depth, and all
// else replaces. Nulls are kept, for Helm to delete the chart's default. Neither
// argument is changed, but the result shares their parts.
func Merge(base, over map[string]any) map[string]any {
	merged := make(map[string]any, len(base)+len(over))
	maps.Copy(merged, base)
	for key, value := range over {
		below, wasMap := merged[key].(map[string]any)
		if above, isMap := value.(map[string]any); wasMap && isMap {
			value = Merge(below, above)
		}
		merged[key] = value
	}
	return merged
}
