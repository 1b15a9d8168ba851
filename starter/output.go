package starter

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/starter/internal/view"
)

const (
	formatText     = "text"
	formatJSON     = "json"
	formatMarkdown = "markdown"
)

// output is the value of -o.
type output struct {
	format  string
	formats []string
}

// outputFlag gives a command -o, with text, JSON and any further formats.
func outputFlag(cmd *cobra.Command, more ...string) *output {
	o := new(output)
	o.bind(cmd, more...)
	return o
}

func (o *output) bind(cmd *cobra.Command, more ...string) {
	*o = output{format: formatText, formats: append([]string{formatText, formatJSON}, more...)}
	cmd.Flags().VarP(o, "output", "o", "the `FORMAT` of the result: "+strings.Join(o.formats, ", "))
	completeFlag(cmd, "output", cobra.FixedCompletions(o.formats, cobra.ShellCompDirectiveNoFileComp))
}

func (o *output) String() string { return o.format }
func (o *output) Type() string   { return "format" }
func (o *output) json() bool     { return o.format == formatJSON }

func (o *output) Set(format string) error {
	if !slices.Contains(o.formats, format) {
		return fmt.Errorf("use one of %s", strings.Join(o.formats, ", "))
	}
	o.format = format
	return nil
}

// printJSON prints a command's result for scripts.
func (a *app) printJSON(result any) error {
	encoder := json.NewEncoder(a.out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// report prints a result as JSON or as text, whichever -o asks for.
func (a *app) report(out *output, result any, text string) error {
	if out.json() {
		return a.printJSON(result)
	}
	a.out.Print(text)
	return nil
}

// sayf prints a remark that is not the result.
func (a *app) sayf(format string, args ...any) {
	a.log.Print(a.log.Hang("", fmt.Sprintf(format, args...)))
}

// printProblems prints errors and warnings, and fails as bad input if there is an error.
func (a *app) printProblems(problems []problem.Problem) error {
	a.log.Print(view.Problems(a.log.Look, problems))
	if problem.FirstError(problems) != nil {
		return exitBadInput
	}
	return nil
}

func completeFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, complete))
}
