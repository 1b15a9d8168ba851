// Package view turns the hub's answers into text for people. Every function is
// pure: it takes what it shows, a screen.Look and any clock, and returns lines.
package view

import (
	"strings"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/protocol/words"
	"github.com/slipway-cd/slipway/starter/internal/screen"
)

// Problems lists errors and warnings, such as "warning: file:line: field: message; fix".
func Problems(l screen.Look, problems []problem.Problem) string {
	var b strings.Builder
	for _, p := range problems {
		label := l.Paint(screen.Bad, "error:")
		if p.Severity == problem.Warning {
			label = l.Paint(screen.Notice, "warning:")
		}
		b.WriteString(l.Hang(label+" ", screen.Clean(words.Problem(p))))
	}
	return b.String()
}
