package view

import (
	"strings"

	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/protocol/words"
	"github.com/slipway-cd/slipway/starter/internal/screen"
)

// field is a line of a record.
type field struct{ name, value string }

// record lines values up after their names, and leaves out those that are empty.
func record(l screen.Look, fields ...field) string {
	width := 0
	for _, f := range fields {
		if f.value != "" {
			width = max(width, len(f.name))
		}
	}
	var b strings.Builder
	for _, f := range fields {
		if f.value != "" {
			b.WriteString(l.Hang(screen.Pad(l.Paint(screen.Faint, f.name), width+2), f.value))
		}
	}
	return b.String()
}

// sections puts an empty line between blocks of lines.
func sections(blocks ...string) string { return join("\n", blocks...) }

// titled is empty if the body is.
func titled(l screen.Look, title, body string) string {
	return when(body != "", l.Paint(screen.Strong, title)+"\n"+body)
}

// indented renders a block two columns in.
func indented(l screen.Look, render func(screen.Look) string) string {
	if l.Terminal() {
		l.Width = max(l.Width-2, 1)
	}
	var b strings.Builder
	for line := range strings.Lines(render(l)) {
		b.WriteString(when(line != "\n", "  ") + line)
	}
	return b.String()
}

func objects(l screen.Look, indent string, list []wire.ObjectStatus) string {
	var b strings.Builder
	for _, o := range list {
		b.WriteString(l.Hang(indent, words.Object(o)))
		for _, detail := range o.Details {
			b.WriteString(l.Hang(indent+"  - ", detail))
		}
	}
	return b.String()
}

// brief indents a message under its title. On a terminal it takes a few lines at most.
func brief(l screen.Look, message string) string {
	const mostLines = 3
	lines := strings.SplitAfter(l.Hang("    ", screen.OneLine(message)), "\n")
	if len(lines) > mostLines+1 {
		lines = append(lines[:mostLines-1], l.Fit(strings.TrimSuffix(lines[mostLines-1], "\n")+" …")+"\n")
	}
	return when(message != "", strings.Join(lines, ""))
}

// diff colours a unified diff. Its lines are neither wrapped nor cut.
func diff(l screen.Look, indent, text string) string {
	var b strings.Builder
	for line := range strings.Lines(text) {
		tone := screen.Plain
		switch {
		case strings.HasPrefix(line, "--- "), strings.HasPrefix(line, "+++ "):
			tone = screen.Strong
		case strings.HasPrefix(line, "@@"):
			tone = screen.Busy
		case line[0] == '+':
			tone = screen.Good
		case line[0] == '-':
			tone = screen.Bad
		}
		b.WriteString(indent + l.Paint(tone, strings.TrimSuffix(line, "\n")) + "\n")
	}
	return b.String()
}
