package values

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"

	"github.com/slipway-cd/slipway/internal/base/yamlfile"
)

// maxWord is the length of the longest DNS name.
const maxWord = 253

// stencil is a bundle's encoded values, with a blank for each field that a
// direct template prints. It is cut once, from the values of a made-up cluster.
// A plain word in a blank changes nothing else that YAML reads, so a cluster
// with such words needs no printing, parsing or encoding.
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
	if t.varying == nil || t.varying.direct == nil || len(t.labels)+len(t.keyed) > 0 || len(t.varying.text) > maxOutput/2 {
		return nil
	}
	var marked []byte
	unplaced := map[int][]string{}
	for i, p := range t.varying.direct {
		if marked = append(marked, p.text...); p.keys != nil {
			marked, unplaced[i] = fmt.Appendf(marked, markFormat, i), p.keys
		}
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
	if len(unplaced) > 0 || len(s.fields) == 0 {
		return nil
	}
	s.parts = append(s.parts, encoded[from:])
	return s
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
		if words[i], _ = lookup(data, keys); !isWord(words[i]) {
			return nil
		}
	}
	return words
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
