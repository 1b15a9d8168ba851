// Package problem describes what is wrong with a user's input: where it is,
// and how to fix it.
package problem

import (
	"fmt"
	"regexp"
	"strings"
)

// Severity says whether a problem stops anything.
type Severity string

const (
	// Warning marks input that deploys, though perhaps not as its author meant.
	Warning Severity = "warning"
	// Error marks input that does not deploy.
	Error Severity = "error"
)

// Problem is one fault in a user's input. Its text may quote values, so it is
// never logged and never enters a Temporal history.
type Problem struct {
	Severity Severity `json:"severity"`
	// Bundle is empty for a problem of the whole source.
	Bundle string `json:"bundle,omitempty"`
	// File is relative to the repository's root.
	File string `json:"file,omitempty"`
	// Line counts from 1; zero is unknown.
	Line    int    `json:"line,omitempty"`
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
	// Ignored marks a warning that some input is skipped or has no effect, as a misspelt key is.
	Ignored bool `json:"ignored,omitempty"`
}

// AsIgnored returns the problem as a warning that some input is skipped or has no effect.
func (p Problem) AsIgnored() Problem {
	p.Severity, p.Ignored = Warning, true
	return p
}

// lineMention matches the two ways in which a message points at another line: "on line 3" and "at a.yaml:3".
var lineMention = regexp.MustCompile(`( on line | at .+:)[0-9]+`)

// Identity is equal for the same problem in two commits, though lines have moved.
// It is made of the bundle, file, field and message, so it may quote values too.
func (p Problem) Identity() string {
	message := lineMention.ReplaceAllString(p.Message, "$1")
	return fmt.Sprintf("%q %q %q %q", p.Bundle, p.File, p.Field, message)
}

// Error reads "file:line: field: message; fix", less the parts that are unknown.
func (p Problem) Error() string {
	var b strings.Builder
	switch {
	case p.File != "" && p.Line > 0:
		fmt.Fprintf(&b, "%s:%d: ", p.File, p.Line)
	case p.File != "":
		b.WriteString(p.File + ": ")
	}
	if p.Field != "" {
		b.WriteString(p.Field + ": ")
	}
	b.WriteString(p.Message)
	if p.Fix != "" {
		b.WriteString("; " + p.Fix)
	}
	return b.String()
}
