package values

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"text/template/parse"

	"github.com/slipway-cd/slipway/internal/base/yamlfile"
)

const (
	// maxWord is the length of the longest DNS name.
	maxWord = 253
	// maxNodes keeps a stencil's template far within the budget, which a stencil is not charged to.
	maxNodes = 1000
)

// stencil is a bundle's encoded values, with a blank for each field that its
// template prints. It serves templates of only text and fields, such as
// ${ .ClusterName }, and is cut once, from the values of a made-up cluster.
// A plain word in a blank changes nothing else that YAML reads, so a cluster
// with such words needs no printing, parsing or encoding.
//
// The planning target needs it: without it, a plan in which every bundle names
// its cluster takes between three and four times the CPU.
type stencil struct {
	// fields has the keys that lead to each blank's field.
	fields [][]string
	// parts lie before, between and after the blanks.
	parts [][]byte
	size  int
}

const markFormat = "slipway%dblank"

var mark = regexp.MustCompile(`slipway(\d+)blank`)

// cutStencil returns nil unless every field lands once, in a string that is no key and needs no escapes.
func (t *Template) cutStencil() *stencil {
	if t.varying == nil || len(t.labels)+len(t.keyed) > 0 || len(t.varying.text) > maxOutput/2 {
		return nil
	}
	marked, unplaced := markFields(t.varying.text)
	if len(unplaced) == 0 {
		return nil
	}
	encoded, err := Output{template: t}.encode(marked)
	if err != nil {
		return nil
	}
	s, from := &stencil{size: len(encoded)}, 0
	for _, at := range mark.FindAllSubmatchIndex(encoded, -1) {
		i, _ := strconv.Atoi(string(encoded[at[2]:at[3]]))
		opens, closes := bytes.LastIndexByte(encoded[:at[0]], '"'), at[1]+bytes.IndexByte(encoded[at[1]:], '"')
		if unplaced[i] == nil || bytes.IndexByte(encoded[opens-1:closes], '\\') >= 0 || encoded[closes+1] == ':' {
			return nil
		}
		s.fields, s.parts, from = append(s.fields, unplaced[i]), append(s.parts, encoded[from:at[0]]), at[1]
		delete(unplaced, i)
	}
	if len(unplaced) > 0 {
		return nil
	}
	s.parts = append(s.parts, encoded[from:])
	return s
}

// markFields prints a template with a numbered mark for each field, and returns the keys
// that lead to each number's field. It returns nothing for a template of more than text and fields.
func markFields(text string) (marked []byte, fields map[int][]string) {
	parsed, err := parseTemplate(text)
	if err != nil || parsed.Tree == nil || len(parsed.Root.Nodes) > maxNodes {
		return nil, nil
	}
	fields = map[int][]string{}
	for i, node := range parsed.Root.Nodes {
		if plain, ok := node.(*parse.TextNode); ok {
			marked = append(marked, plain.Text...)
			continue
		}
		fields[i] = fieldKeys(node)
		if fields[i] == nil {
			return nil, nil
		}
		marked = fmt.Appendf(marked, markFormat, i)
	}
	return marked, fields
}

// fieldKeys returns the keys of the field that a node prints, or nil if the node does anything else.
func fieldKeys(node parse.Node) []string {
	action, ok := node.(*parse.ActionNode)
	if !ok || len(action.Pipe.Decl) > 0 || len(action.Pipe.Cmds) != 1 || len(action.Pipe.Cmds[0].Args) != 1 {
		return nil
	}
	field, ok := action.Pipe.Cmds[0].Args[0].(*parse.FieldNode)
	if !ok {
		return nil
	}
	return field.Ident
}

// words returns a cluster's word for each blank, or nil if it has anything else for one.
func (s *stencil) words(c *Context) []string {
	if s == nil {
		return nil
	}
	data, err := c.data(false)
	if err != nil {
		return nil
	}
	words := make([]string, len(s.fields))
	for i, keys := range s.fields {
		words[i] = lookup(data, keys)
		if !isWord(words[i]) {
			return nil
		}
	}
	return words
}

// lookup returns the string that keys lead to, or "" if they lead to none.
func lookup(data map[string]any, keys []string) string {
	var value any = data
	for _, key := range keys {
		inner, _ := value.(map[string]any)
		value = inner[key]
	}
	text, _ := value.(string)
	return text
}

// isWord reports whether text means nothing to YAML or JSON within a string, as a name or a label does.
func isWord(text string) bool {
	for _, c := range []byte(text) {
		if letter := c | 0x20; (letter < 'a' || letter > 'z') && (c < '0' || c > '9') && c != '-' && c != '.' && c != '_' && c != '/' {
			return false
		}
	}
	return text != "" && len(text) <= maxWord
}

// fill gives up if YAML might read a whole string as something else, such as a number.
func (s *stencil) fill(words []string) ([]byte, bool) {
	size := s.size
	for _, word := range words {
		size += len(word)
	}
	filled := append(make([]byte, 0, size), s.parts[0]...)
	for i, word := range words {
		opens, after := bytes.LastIndexByte(filled, '"'), s.parts[i+1]
		filled = append(append(filled, word...), after...)
		if closes := bytes.IndexByte(after, '"'); closes >= 0 && !yamlfile.IsText(string(filled[opens+1:len(filled)-len(after)+closes])) {
			return nil, false
		}
	}
	return filled, true
}
