package mask

import (
	"fmt"
	"maps"
	"slices"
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
	switch {
	case d == Thorough:
		return changed + "x"
	case changed == secret:
		return Thorough.Text(secret) // It has no letter and no digit.
	default:
		return changed
	}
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
		return otherNumber(value)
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

func otherNumber(number float64) float64 {
	changed, _ := strconv.ParseFloat(Gentle.Text(strconv.FormatFloat(number, 'f', -1, 64)), 64) // Digits stay digits.
	return changed
}

// ChangeNumbers returns a tree of values in which each number differs that the tree secret has in the same place.
func ChangeNumbers(value, secret any) any { return change(value, secret, otherNumber) }

// FlipBooleans is ChangeNumbers for booleans.
func FlipBooleans(value, secret any) any {
	return change(value, secret, func(b bool) bool { return !b })
}

func change[T comparable](value, secret any, other func(T) T) any {
	switch value := value.(type) {
	case T:
		if same, ok := secret.(T); ok && same == value {
			return other(value)
		}
	case map[string]any:
		secrets, _ := secret.(map[string]any)
		changed := maps.Clone(value)
		for key, item := range value {
			changed[key] = change(item, secrets[key], other)
		}
		return changed
	case []any:
		secrets, _ := secret.([]any)
		changed := slices.Clone(value)
		for i := range min(len(value), len(secrets)) {
			changed[i] = change(value[i], secrets[i], other)
		}
		return changed
	}
	return value
}
