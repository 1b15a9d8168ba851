package yamlfile

import (
	"encoding/json"
	"strconv"
	"strings"
)

// Value returns what json.Unmarshal makes of JSON. A template's result is read
// for every bundle on every cluster, so the plainest YAML does without the parser.
func (d Document) Value() (any, error) {
	if value, ok := readPlain(string(d.Data)); ok {
		return value, nil
	}
	return d.parsedValue()
}

func (d Document) parsedValue() (value any, err error) {
	data, err := d.JSON()
	if err == nil && json.Unmarshal(data, &value) != nil {
		return nil, fault(d.File, d.Line, "not valid YAML: a number is too large", "put it in quotes")
	}
	return value, err
}

// The parser has limits too, which are far above these.
const (
	maxPlainKey    = 256
	maxPlainIndent = 256
)

// line is one that is not blank.
type line struct {
	indent int
	text   string
}

// plainReader reads block maps and lists of one-line ASCII scalars. It gives up
// on all else, mistakes included, so that only the parser ever judges those.
type plainReader struct{ lines []line }

func readPlain(text string) (any, bool) {
	r := plainReader{lines: make([]line, 0, 16)}
	for full := range strings.SplitSeq(text, "\n") {
		content := strings.TrimLeft(full, " ")
		for i := range len(content) {
			if content[i] < ' ' || content[i] > '~' {
				return nil, false
			}
		}
		if content != "" {
			r.lines = append(r.lines, line{len(full) - len(content), strings.TrimRight(content, " ")})
		}
	}
	if len(r.lines) == 0 {
		return nil, false
	}
	value, ok := r.node()
	return value, ok && len(r.lines) == 0
}

// node reads what starts on the next line. It leaves a line that fits nowhere unread.
func (r *plainReader) node() (any, bool) {
	first := r.lines[0]
	if first.indent > maxPlainIndent {
		return nil, false
	}
	if strings.HasPrefix(first.text, "- ") {
		return r.list(first.indent)
	}
	if _, _, ok := cutKey(first.text); ok {
		return r.entries(first.indent)
	}
	r.lines = r.lines[1:]
	return plainScalar(first.text)
}

func (r *plainReader) at(indent int) bool { return len(r.lines) > 0 && r.lines[0].indent == indent }

func (r *plainReader) atItem(indent int) bool {
	return r.at(indent) && strings.HasPrefix(r.lines[0].text, "- ")
}

func (r *plainReader) list(indent int) (any, bool) {
	var items []any
	for r.atItem(indent) {
		text := strings.TrimLeft(r.lines[0].text[1:], " ")
		r.lines[0] = line{indent + len(r.lines[0].text) - len(text), text}
		item, ok := r.node()
		if !ok {
			return nil, false
		}
		items = append(items, item)
	}
	return items, true
}

func (r *plainReader) entries(indent int) (any, bool) {
	entries := map[string]any{}
	for r.at(indent) {
		key, text, ok := cutKey(r.lines[0].text)
		if _, twice := entries[key]; !ok || twice {
			return nil, false
		}
		r.lines = r.lines[1:]
		var value any
		switch {
		case text != "":
			value, ok = plainScalar(text)
		case r.atItem(indent), len(r.lines) > 0 && r.lines[0].indent > indent:
			value, ok = r.node()
		}
		if !ok {
			return nil, false
		}
		entries[key] = value
	}
	return entries, true
}

func cutKey(text string) (key, rest string, ok bool) {
	if key, rest, ok = strings.Cut(text, ": "); !ok {
		key, ok = strings.CutSuffix(text, ":")
	}
	return key, strings.TrimLeft(rest, " "), ok && len(key) <= maxPlainKey && IsText(key)
}

func plainScalar(text string) (any, bool) {
	switch quote := text[0]; {
	case quote == '"' || quote == '\'':
		inner, closed := strings.CutSuffix(text[1:], text[:1])
		return inner, closed && strings.IndexByte(inner, quote) < 0 && strings.IndexByte(inner, '\\') < 0
	case text == "true" || text == "false":
		return text == "true", true
	case IsText(text):
		return text, true
	}
	// A leading zero makes a number octal.
	n, err := strconv.ParseUint(text, 10, 32)
	return float64(n), err == nil && (text[0] != '0' || len(text) == 1)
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
