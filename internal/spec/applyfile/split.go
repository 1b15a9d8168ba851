package applyfile

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
)

// split returns an entry for each object of a file, with Lists opened.
func split(file File) []*entry {
	docs, err := yamlfile.Split(file.Name, file.Data)
	if err != nil {
		return []*entry{broken(err)}
	}
	var entries []*entry
	for _, doc := range docs {
		doc.Data = withoutJSONEscapes(doc.Data)
		root, err := parse(doc)
		if err != nil {
			entries = append(entries, broken(err))
			continue
		}
		if root.Tag == "!!null" {
			continue
		}
		e := open(&entry{doc: doc})
		if !strings.HasSuffix(e.kind, "List") || e.name != "" {
			entries = append(entries, e)
			continue
		}
		entries = append(entries, items(e, root)...)
	}
	return entries
}

var jsonEscape = regexp.MustCompile(`(?i)\\(?:ud[89ab]..\\ud[c-f]..|.)`)

// withoutJSONEscapes spells out the escapes that JSON has and the YAML parser
// refuses: a slash, and a character as a surrogate pair.
func withoutJSONEscapes(data []byte) []byte {
	if !json.Valid(data) {
		return data
	}
	return jsonEscape.ReplaceAllFunc(data, func(escape []byte) []byte {
		var text string
		if len(escape) == 2 && escape[1] != '/' || json.Unmarshal([]byte(`"`+string(escape)+`"`), &text) != nil {
			return escape
		}
		return []byte(text)
	})
}

// parse returns the root of a document, which is safe to expand.
func parse(doc yamlfile.Document) (*yaml.Node, error) {
	for _, p := range doc.Decode(&struct{}{}) {
		if p.Field != "" {
			continue
		}
		return nil, discreet(doc, p)
	}
	var node yaml.Node
	if err := yaml.Unmarshal(doc.Data, &node); err != nil || len(node.Content) == 0 {
		return &yaml.Node{Tag: "!!null"}, err
	}
	return node.Content[0], nil
}

// discreet keeps secrets out of a syntax error. The parser quotes what it stumbles over, such as a password that starts with *.
func discreet(doc yamlfile.Document, p problem.Problem) problem.Problem {
	if bytes.Contains(doc.Data, []byte("Secret")) && strings.ContainsAny(p.Message, "'`\"") {
		p.Message, p.Fix = "not valid YAML", "check the indentation, and put each secret in quotes"
	}
	return p
}

// open reads what the entry is. Faults in the rest are for its kind to find.
func open(e *entry) *entry {
	var h header
	problems := e.doc.DecodeLenient(&h)
	e.apiVersion, e.kind, e.name, e.namespace = h.APIVersion, h.Kind, h.Metadata.Name, h.Metadata.Namespace
	for _, p := range problems {
		if p.Severity == problem.Error && slices.Contains([]string{"", "apiVersion", "kind", "metadata", "metadata.name"}, p.Field) {
			e.add(p)
		}
	}
	return e
}

func items(list *entry, root *yaml.Node) []*entry {
	var entries []*entry
	for pair := range slices.Chunk(root.Content, 2) {
		key, value := pair[0], pair[1]
		if !strings.EqualFold(key.Value, "items") || value.Tag == "!!null" {
			continue
		}
		if value.Kind != yaml.SequenceNode {
			list.fail("items", "must be a list", `start each entry with "- "`)
			return []*entry{list}
		}
		for _, item := range value.Content {
			data, err := yaml.Marshal(standalone(item))
			if err != nil {
				list.fail("items", "an item cannot be read", "")
				return []*entry{list}
			}
			doc := yamlfile.Document{File: list.doc.File, Line: list.doc.Line + item.Line - 1, Data: data}
			entries = append(entries, open(&entry{doc: doc, listed: true}))
		}
	}
	return entries
}

// standalone copies a node with its aliases expanded, for they may point into other items.
func standalone(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return standalone(n.Alias)
	}
	copied := &yaml.Node{Kind: n.Kind, Style: n.Style &^ yaml.FlowStyle, Tag: n.Tag, Value: n.Value}
	if n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
		copied.Style = yaml.DoubleQuotedStyle // The only style in which all text survives the encoder.
	}
	for _, child := range n.Content {
		copied.Content = append(copied.Content, standalone(child))
	}
	return copied
}
