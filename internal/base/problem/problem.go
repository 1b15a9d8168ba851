// Package problem describes what is wrong with a user's input: where it is,
// and how to fix it.
package problem

import (
	"fmt"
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
