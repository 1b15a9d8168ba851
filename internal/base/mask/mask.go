// Package mask takes secrets out of text.
package mask

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Hidden stands where a secret was.
const Hidden = "***"

// Secrets shorter than this are hidden only as whole words: a password "a"
// would otherwise blank every text, and give itself away by that.
const shortSecret = 4

// Set holds secrets in every form that a text may quote them in.
type Set []string

// Of returns the set of some secrets: as they are, in base64, quoted as Go and JSON do, and line by line.
func Of(secrets ...string) Set {
	var set Set
	for _, secret := range secrets {
		set = append(set, forms(secret)...)
	}
	slices.Sort(set)
	return slices.Compact(set)
}

// In reports whether Text would hide anything.
func (s Set) In(text string) bool {
	for range s.matches(text) {
		return true
	}
	return false
}

// Text hides each secret.
func (s Set) Text(text string) string {
	return s.Replace(text, func(string) string { return Hidden })
}

// Replace replaces each stretch of text that secrets cover.
func (s Set) Replace(text string, with func(string) string) string {
	if !s.In(text) {
		return text
	}
	// Marking first, and replacing afterwards, hides secrets that overlap.
	hidden := make([]bool, len(text))
	for start, end := range s.matches(text) {
		for i := start; i < end; i++ {
			hidden[i] = true
		}
	}
	var out strings.Builder
	for start, end := 0, 0; start < len(text); start = end {
		for end < len(text) && hidden[end] == hidden[start] {
			end++
		}
		if hidden[start] {
			out.WriteString(with(text[start:end]))
		} else {
			out.WriteString(text[start:end])
		}
	}
	return out.String()
}

// Strings returns every string in a tree of decoded values, and its numbers as JSON and
// templates print them. Keys are left out, and so are numbers too short to search for.
func Strings(value any) []string {
	var found []string
	switch value := value.(type) {
	case string:
		found = append(found, value)
	case float64:
		if plain := strconv.FormatFloat(value, 'f', -1, 64); len(plain) >= shortSecret {
			found = slices.Compact([]string{plain, fmt.Sprint(value)})
		}
	case map[string]any:
		for _, item := range value {
			found = append(found, Strings(item)...)
		}
	case []any:
		for _, item := range value {
			found = append(found, Strings(item)...)
		}
	}
	return found
}

func forms(secret string) []string {
	quoted := strconv.Quote(secret)
	encoded, _ := json.Marshal(secret) //nolint:errchkjson // A string always encodes.
	all := []string{
		strings.TrimSpace(secret),
		base64.StdEncoding.EncodeToString([]byte(secret)),
		quoted[1 : len(quoted)-1],
		string(encoded[1 : len(encoded)-1]),
	}
	for line := range strings.Lines(secret) {
		if line = strings.TrimSpace(line); len(line) >= shortSecret {
			all = append(all, line)
		}
	}
	return slices.DeleteFunc(all, func(form string) bool { return strings.TrimSpace(form) == "" })
}

// matches yields the start and end of each place where text quotes a secret.
func (s Set) matches(text string) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		for _, form := range s {
			for start := 0; ; start++ {
				at := strings.Index(text[start:], form)
				if at < 0 {
					break
				}
				start += at
				end := start + len(form)
				if (len(form) >= shortSecret || !inWord(text, start-1) && !inWord(text, end)) && !yield(start, end) {
					return
				}
			}
		}
	}
}

func inWord(text string, i int) bool {
	return i >= 0 && i < len(text) && (unicode.IsLetter(rune(text[i])) || unicode.IsDigit(rune(text[i])))
}
