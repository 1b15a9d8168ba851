// Package words puts the hub's answers into the plain phrases that the CLI and
// the console share. Every function is pure, and none knows a terminal or HTML.
package words

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
)

// FewNames is how many names a line gives before it counts the rest.
const FewNames = 10

// Count returns "1 cluster" or "3 clusters".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Names lists the first few names, and counts the rest.
func Names(names []string) string { return FirstNames(names, FewNames) }

// FirstNames is Names with a limit of the caller's.
func FirstNames(names []string, most int) string {
	if len(names) <= most+1 {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

// Span is a length of time, as exactly as a person cares.
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	switch d = max(d, 0); {
	case d < 10*time.Second:
		return fmt.Sprintf("%.1fs", d.Seconds())
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%dh", d/time.Hour)
	default:
		return fmt.Sprintf("%dd", d/day)
	}
}

// Ago is empty for a time that is not known.
func Ago(now, then time.Time) string {
	switch d := now.Sub(then); {
	case then.IsZero():
		return ""
	case d < 10*time.Second:
		return fmt.Sprintf("%ds ago", max(d/time.Second, 0))
	default:
		return Span(d) + " ago"
	}
}

var fullHash = regexp.MustCompile(`^[0-9a-f]{40,64}$`)

// Short abbreviates a Git commit, and leaves a chart's version whole.
func Short(commit string) string {
	if fullHash.MatchString(commit) {
		return commit[:7]
	}
	return commit
}

// Join leaves out the parts that are empty.
func Join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return part == "" }), separator)
}

// Counted is empty for none.
func Counted(n int, what string) string { return When(n != 0, fmt.Sprintf("%d %s", n, what)) }

// When is empty unless the condition holds.
func When(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// Cut shortens a text to about so many bytes.
func Cut(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	return strings.ToValidUTF8(text[:bytes], "") + "…"
}

// Clean drops the characters with which text could move a terminal's cursor, or be read in another order than it is written.
func Clean(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return -1
		}
		return r
	}, text)
}

var shellSafe = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// Command returns a slipway command as it can be pasted into a shell.
func Command(arguments ...string) string {
	line := "slipway"
	for _, word := range arguments {
		if !shellSafe.MatchString(word) {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		line += " " + word
	}
	return line
}
