package charts

import (
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/slipway-cd/slipway/internal/base/tree"
)

// WithoutAbsent returns a chart that no longer lists the dependencies that its charts/
// folder lacks, and their names. A chart that lacks none comes back as it is.
func WithoutAbsent(chart tree.Tree) (tree.Tree, []string, error) {
	meta, err := readMetadata(chart)
	if err != nil {
		return nil, nil, err
	}
	present, err := new(completer).subchartsOf(chart, 0)
	if err != nil {
		return nil, nil, err
	}
	var absent []string
	for _, d := range meta.Dependencies {
		isPresent := slices.ContainsFunc(present, func(s subchart) bool { return s.Name == d.Name })
		if !isPresent && !slices.Contains(absent, d.Name) {
			absent = append(absent, d.Name)
		}
	}
	if len(absent) == 0 {
		return chart, nil, nil
	}
	chart = maps.Clone(chart)
	for _, name := range []string{chartFile, "requirements.yaml"} {
		if len(chart[name]) == 0 {
			continue
		}
		if chart[name], err = dropDependencies(chart[name], absent); err != nil {
			return nil, nil, permanent(fmt.Sprintf("%s: %v", name, err), "")
		}
	}
	return chart, absent, nil
}

// dropDependencies edits nodes, so that a version such as 1.10 keeps its digits.
func dropDependencies(data []byte, names []string) ([]byte, error) {
	var doc yaml.Node
	if err := yaml.Unmarshal(data, &doc); err != nil || len(doc.Content) == 0 {
		return data, err
	}
	for pair := range slices.Chunk(doc.Content[0].Content, 2) {
		if pair[0].Value != "dependencies" {
			continue
		}
		pair[1].Content = slices.DeleteFunc(pair[1].Content, func(entry *yaml.Node) bool {
			var d dependency
			return entry.Decode(&d) == nil && slices.Contains(names, d.Name)
		})
	}
	restoreAnchors(&doc, map[*yaml.Node]bool{})
	return yaml.Marshal(&doc)
}

// restoreAnchors puts each anchored node that was dropped in the place of its first alias.
func restoreAnchors(parent *yaml.Node, present map[*yaml.Node]bool) {
	for i, n := range parent.Content {
		if n.Kind == yaml.AliasNode && !present[n.Alias] {
			n = n.Alias
			parent.Content[i] = n
		}
		if !present[n] {
			present[n] = true
			restoreAnchors(n, present)
		}
	}
}
