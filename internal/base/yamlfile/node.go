package yamlfile

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	yaml3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

// LineOf returns the line of a field such as "helm.valuesFiles[1]", or of the
// nearest one above it that the document has.
func (d Document) LineOf(field string) int {
	node, err := d.parse()
	if err != nil {
		return 0
	}
	line := node.Line
	for _, step := range strings.FieldsFunc(field, func(r rune) bool { return strings.ContainsRune(".[]", r) }) {
		node = follow(node)
		if index, err := strconv.Atoi(step); err == nil && node.Kind == yaml3.SequenceNode && index >= 0 && index < len(node.Content) {
			node = node.Content[index]
			line = node.Line
			continue
		}
		all := entries(node)
		slices.Reverse(all)
		at := slices.IndexFunc(all, func(e entry) bool { return strings.EqualFold(e.key.Value, step) })
		if at < 0 {
			break
		}
		node, line = all[at].value, all[at].key.Line
	}
	return d.Line + line - 1
}

func follow(n *yaml3.Node) *yaml3.Node {
	if n.Kind == yaml3.AliasNode {
		return n.Alias
	}
	return n
}

type entry struct {
	key, value *yaml3.Node
	// merged marks an entry that came by a merge key.
	merged bool
}

// entries lists a map with its merge keys expanded. Of two equal keys the later
// counts. That holds for merged ones too, against the YAML standard, as in Helm.
func entries(n *yaml3.Node) []entry {
	if n.Kind != yaml3.MappingNode {
		return nil
	}
	var all []entry
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := follow(pair[0]), follow(pair[1])
		sources := []*yaml3.Node{value}
		if value.Kind == yaml3.SequenceNode {
			sources = value.Content
		}
		notMap := func(n *yaml3.Node) bool { return follow(n).Kind != yaml3.MappingNode }
		if key.Tag != "!!merge" || slices.ContainsFunc(sources, notMap) {
			all = append(all, entry{key: key, value: value})
			continue
		}
		for _, source := range slices.Backward(sources) {
			for _, e := range entries(follow(source)) {
				e.merged = true
				all = append(all, e)
			}
		}
	}
	return all
}

// scalar returns what YAML 1.1 makes of a node: nil, a bool, a json.Number or a string.
func scalar(n *yaml3.Node) any {
	text := n.Value
	switch {
	case n.Style&yaml3.TaggedStyle != 0:
		text = n.Tag + " " + strconv.Quote(text)
	case n.Style != 0 || strings.ContainsAny(text, " \t\n") || IsText(text):
		return text
	case text != "" && strings.IndexByte("-0123456789", text[0]) >= 0 && json.Valid([]byte(text)):
		// The digits stay as typed, for a later reader that wants "1.10".
		if _, err := strconv.ParseFloat(text, 64); err == nil {
			return json.Number(text)
		}
	}
	var parsed map[string]any
	useNumber := func(d *json.Decoder) *json.Decoder { d.UseNumber(); return d }
	if yaml.Unmarshal([]byte("v: "+text), &parsed, useNumber) != nil {
		return n.Value
	}
	switch v := parsed["v"].(type) {
	case nil, bool, json.Number, string:
		return v
	default:
		return n.Value
	}
}

// IsText reports whether YAML 1.1 is sure to read text, unquoted in a block, as that very string.
func IsText(text string) bool {
	if text == "" {
		return false
	}
	for i := range len(text) {
		c, last := text[i], i == len(text)-1
		if c < ' ' || c > '~' || c == '#' || (c == ' ' && last) || (c == ':' && (last || text[i+1] == ' ')) {
			return false
		}
	}
	switch first := text[0]; {
	case first >= '0' && first <= '9':
		// No number, in any base, and no timestamp holds one of these.
		return strings.ContainsAny(text, "ghjklmqrsuvw/")
	case first != '/' && (first|0x20 < 'a' || first|0x20 > 'z'):
		return false
	case len(text) > len("false"):
		return true
	}
	switch strings.ToLower(text) {
	case "y", "yes", "on", "true", "n", "no", "off", "false", "null":
		return false
	}
	return true
}
