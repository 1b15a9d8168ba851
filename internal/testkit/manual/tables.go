package manual

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/program"
)

var flagsHeader = []string{"Flag", "Variable", "Meaning"}

// Table returns a Markdown table after an empty line, or nothing if it has no rows.
func Table(header []string, rows [][]string) string {
	if len(rows) == 0 {
		return ""
	}
	var b strings.Builder
	b.WriteString("\n| " + strings.Join(header, " | ") + " |\n" + strings.Repeat("|---", len(header)) + "|\n")
	for _, row := range rows {
		for _, cell := range row {
			b.WriteString("| " + strings.ReplaceAll(cell, "|", `\|`) + " ")
		}
		b.WriteString("|\n")
	}
	return b.String()
}

func code(text string) string { return "`" + text + "`" }

// Prose keeps Markdown from turning help's -- into a dash, or its * into emphasis.
func Prose(text string) string {
	words := strings.Fields(strings.ReplaceAll(text, "\n\n", " ¶ "))
	for i, word := range words {
		name := strings.TrimRight(word, ".,;:)")
		if strings.HasPrefix(name, "--") || strings.HasPrefix(name, "SLIPWAY_") || strings.Contains(name, "*") {
			words[i] = code(name) + word[len(name):]
		}
	}
	return strings.ReplaceAll(strings.Join(words, " "), " ¶ ", "\n\n")
}

// Flags returns a table of flags, from their help.
func Flags(flags *pflag.FlagSet) string {
	var rows [][]string
	flags.VisitAll(func(f *pflag.Flag) {
		value, usage := pflag.UnquoteUsage(f)
		usage, _, _ = strings.Cut(usage, " [$")
		name := strings.TrimSpace("--" + f.Name + " " + value)
		if f.Shorthand != "" {
			name = "-" + f.Shorthand + ", " + name
		}
		if !slices.Contains([]string{"", "0", "false", "[]"}, f.DefValue) {
			usage += " (default: " + f.DefValue + ")"
		}
		rows = append(rows, []string{code(name), code(program.VariableOf(f)), Prose(usage)})
	})
	return Table(flagsHeader, rows)
}

// helpLine is a flag as --help prints it.
var helpLine = regexp.MustCompile(`(?m)^ +(--([a-z-]+)(?: \S+)?)  +(.*)$`)

// FlagsOfHelp is Flags for a program's --help. It leaves out the flags that have a short form.
func FlagsOfHelp(help string) string {
	var rows [][]string
	for _, line := range helpLine.FindAllStringSubmatch(help, -1) {
		rows = append(rows, []string{code(line[1]), code(program.Variable(line[2])), Prose(line[3])})
	}
	return Table(flagsHeader, rows)
}

// Metrics returns a table of Slipway's own metrics among those that a program serves.
func Metrics(t testing.TB, served string) string {
	t.Helper()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(served))
	require.NoError(t, err)
	var rows [][]string
	for _, name := range slices.Sorted(maps.Keys(families)) {
		if !strings.HasPrefix(name, "slipway_") {
			continue
		}
		family := families[name]
		var labels []string
		for _, label := range family.GetMetric()[0].GetLabel() {
			labels = append(labels, code(label.GetName()))
		}
		rows = append(rows, []string{code(name), strings.ToLower(family.GetType().String()), strings.Join(labels, ", "), family.GetHelp()})
	}
	return Table([]string{"Metric", "Type", "Labels", "Meaning"}, rows)
}
