package mask

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Disguise says how secrets are changed to find out what depends on them.
// A disguised secret can be guessed back, so it must not be shown either.
type Disguise int

const (
	// Thorough changes the length, and every character but white space.
	Thorough Disguise = iota
	// Gentle changes only letters and digits, so that a URL, a hex key or a piece of YAML stays one.
	Gentle
)

// Text disguises all of a text.
func (d Disguise) Text(secret string) string {
	changed := strings.Map(func(r rune) rune {
		switch {
		case r >= '0' && r <= '9':
			return '1' + (r-'0')%9
		case r == 'f' || r == 'F':
			return r - 5
		case r == 'z' || r == 'Z':
			return r - 19
		case r >= 'a' && r < 'z' || r >= 'A' && r < 'Z':
			return r + 1
		case unicode.IsSpace(r), d == Gentle && r <= unicode.MaxASCII:
			return r
		default:
			return 'x'
		}
	}, secret)
	if d == Thorough {
		changed += "x"
	}
	return changed
}

// Values returns a copy of a tree of decoded values, with the secrets in it disguised. Keys stay.
func (d Disguise) Values(value any, secrets Set) any {
	switch value := value.(type) {
	case string:
		return secrets.Replace(value, d.Text)
	case float64:
		plain := strconv.FormatFloat(value, 'f', -1, 64)
		if !secrets.In(plain) && !secrets.In(fmt.Sprint(value)) {
			return value
		}
		changed, _ := strconv.ParseFloat(Gentle.Text(plain), 64) // Digits stay digits.
		return changed
	case map[string]any:
		changed := make(map[string]any, len(value))
		for key, item := range value {
			changed[key] = d.Values(item, secrets)
		}
		return changed
	case []any:
		changed := make([]any, len(value))
		for i, item := range value {
			changed[i] = d.Values(item, secrets)
		}
		return changed
	default:
		return value
	}
}
