package screen

import (
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/slipway-cd/slipway/internal/protocol/words"
)

// Look is what a stream can show. The zero Look is a file or a pipe.
type Look struct {
	Width, Height int
	Color         bool
}

// Tone is the meaning of a colour. Colour never carries meaning alone.
type Tone string

// The tones, as parameters of the terminal's SGR sequence.
const (
	Plain  Tone = ""
	Strong Tone = "1"
	Faint  Tone = "2"
	Bad    Tone = "31"
	Good   Tone = "32"
	Notice Tone = "33"
	Busy   Tone = "36"
)

// Terminal reports whether a person is looking.
func (l Look) Terminal() bool { return l.Width > 0 }

// Paint colours one line of text, if colours are on.
func (l Look) Paint(tone Tone, text string) string {
	if !l.Color || tone == Plain || text == "" {
		return text
	}
	return "\x1b[" + string(tone) + "m" + text + "\x1b[0m"
}

// Fit cuts a line to a terminal's width.
func (l Look) Fit(line string) string {
	if !l.Terminal() {
		return line
	}
	return ansi.Truncate(line, l.Width, "…")
}

// Hang returns the lines of text after a prefix, the later ones indented to
// match. On a terminal they wrap at spaces only, so that names and URLs stay whole.
func (l Look) Hang(prefix, text string) string {
	indent := strings.Repeat(" ", Width(prefix))
	var b strings.Builder
	for line := range strings.SplitSeq(strings.TrimRight(text, "\n"), "\n") {
		used := 0
		b.WriteString(prefix)
		for i, word := range strings.Split(strings.ReplaceAll(line, "\t", "    "), " ") {
			switch {
			case l.Terminal() && used > 0 && len(indent)+used+1+Width(word) > l.Width:
				b.WriteString("\n" + indent)
				used = 0
			case i > 0:
				b.WriteByte(' ')
				used++
			}
			b.WriteString(word)
			used += Width(word)
		}
		b.WriteByte('\n')
		prefix = indent
	}
	return b.String()
}

// Width returns the columns that a line takes.
func Width(line string) int { return ansi.StringWidth(line) }

// Clean drops from others' text all that could steer a terminal or reorder what
// it shows. Line ends and tabs stay.
func Clean(text string) string { return words.Clean(text) }

// OneLine joins the lines of text.
func OneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// First returns how many of n entries to show: all, but on a terminal at most a few.
func (l Look) First(n, few int) int {
	if l.Terminal() && n > few+1 {
		return few
	}
	return n
}
