package values

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// frozen is a map in the order of its keys, with each part that is the same on
// every cluster encoded already, as encoding is most of what a cluster's values cost.
type frozen []entry

// entry has one of encoded, inner and labelled.
type entry struct {
	key     string
	encoded []byte
	// inner is a map that a template's result is merged into, or that names a label.
	inner frozen
	// labelled is any other value that names a label.
	labelled any
}

// freeze freezes values. varying marks the maps that a template's result is merged into.
func freeze(values, varying map[string]any) (frozen, error) {
	entries := make(frozen, 0, len(values))
	for _, key := range slices.Sorted(maps.Keys(values)) {
		e, value := entry{key: key}, values[key]
		inner, isMap := value.(map[string]any)
		below, merged := varying[key].(map[string]any)
		var err error
		switch namesLabel := holds(value, labelPrefix); {
		case isMap && (merged || namesLabel):
			e.inner, err = freeze(inner, below)
		case namesLabel:
			e.labelled = value
		default:
			e.encoded, err = json.Marshal(value)
		}
		if err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// size is about that of the encoding.
func (f frozen) size() (n int) {
	for _, e := range f {
		n += len(`"":,`) + len(e.key) + len(e.encoded) + e.inner.size()
	}
	return n
}

// appendMerged appends what json.Marshal would make of over merged into f, with f's labels substituted.
func (f frozen) appendMerged(data []byte, over map[string]any, label func(name string) string) ([]byte, error) {
	keys := make([]string, 0, 8)
	for key := range over {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	data = append(data, '{')
	for first := true; len(f)+len(keys) > 0; first = false {
		var (
			below     entry
			above     any
			fromBelow = len(f) > 0 && (len(keys) == 0 || f[0].key <= keys[0])
			fromAbove = len(keys) > 0 && (len(f) == 0 || keys[0] <= f[0].key)
		)
		if fromBelow {
			below, f = f[0], f[1:]
		}
		if fromAbove {
			below.key, above, keys = keys[0], over[keys[0]], keys[1:]
		}
		if !first {
			data = append(data, ',')
		}
		data = append(appendString(data, below.key), ':')
		var err error
		switch inner, isMap := above.(map[string]any); {
		case isMap, !fromAbove && below.inner != nil:
			data, err = below.inner.appendMerged(data, inner, label)
		case fromAbove:
			data, err = appendValue(data, above)
		case below.labelled != nil:
			data, err = appendValue(data, substitute(map[string]any{"": below.labelled}, label)[""])
		default:
			data = append(data, below.encoded...)
		}
		if err != nil {
			return nil, err
		}
	}
	return append(data, '}'), nil
}

func unencodable(err error) error {
	return fault("helm.values", fmt.Sprintf("cannot be written as JSON: %v", err), "")
}

func appendValue(data []byte, value any) ([]byte, error) {
	if text, ok := value.(string); ok {
		return appendString(data, text), nil
	}
	encoded, err := json.Marshal(value)
	return append(data, encoded...), err
}

func appendString(data []byte, s string) []byte {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&' {
			encoded, _ := json.Marshal(s) // a string always encodes
			return append(data, encoded...)
		}
	}
	return append(append(append(data, '"'), s...), '"')
}
