package yamlfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"sigs.k8s.io/yaml"
)

// Marshal returns a value as YAML, with every character of its strings intact.
// Use it in place of sigs.k8s.io/yaml's Marshal, whose output it otherwise gives.
func Marshal(value any) ([]byte, error) {
	data, err := MarshalJSON(value)
	if err != nil {
		return nil, err
	}
	return yaml.JSONToYAML(data)
}

// MarshalJSON returns a value as JSON that a YAML parser reads the same.
func MarshalJSON(value any) ([]byte, error) {
	data, err := json.Marshal(value)
	return EscapeJSON(data), err
}

// EscapeJSON escapes the characters that JSON allows in a string and YAML does
// not. A YAML parser takes U+0085 for a line end, and refuses the others.
func EscapeJSON(data []byte) []byte {
	if !bytes.ContainsFunc(data, NeedsEscape) {
		return data
	}
	escaped := make([]byte, 0, len(data))
	for _, r := range string(data) {
		if NeedsEscape(r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	return escaped
}

// NeedsEscape reports whether EscapeJSON escapes a character.
func NeedsEscape(r rune) bool {
	return r >= 0x7F && r <= 0x9F || r == 0xFEFF || r == 0xFFFE || r == 0xFFFF
}
