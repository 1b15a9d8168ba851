package render

import (
	"slices"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
)

// RepeatedKeys warns of each key that replaces an earlier one of its map, as it silently does in Helm and kubectl.
func RepeatedKeys(doc yamlfile.Document) []problem.Problem {
	if yamlfile.CheckSize(doc.File, doc.Data) != nil {
		return nil // A second parse might take more memory than the first was allowed.
	}
	return slices.DeleteFunc(doc.DecodeLenient(new(any)), func(p problem.Problem) bool { return !p.Ignored })
}

// repeatsInObject is RepeatedKeys, but takes a second kind for a second object.
func repeatsInObject(doc yamlfile.Document) []problem.Problem {
	repeats := RepeatedKeys(doc)
	at := slices.IndexFunc(repeats, func(p problem.Problem) bool { return p.Field == "kind" })
	if at < 0 {
		return repeats
	}
	repeats[at].Fix = `if a second object starts here, put a line "---" before it`
	return repeats[at : at+1]
}
