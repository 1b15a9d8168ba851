package starter

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/spec/applyfile"
	"github.com/slipway-cd/slipway/starter/internal/screen"
	"github.com/slipway-cd/slipway/starter/internal/view"
)

// templateSyntaxError is how Helm starts the error of a template that it cannot parse.
const templateSyntaxError = "parse error at ("

// lintResult is lint's JSON.
type lintResult struct {
	Problems []problem.Problem `json:"problems"`
	// Unchecked lists what cannot be judged without a real cluster, an age key or another source.
	Unchecked []revision.Unchecked `json:"unchecked,omitempty"`
	Errors    int                  `json:"errors"`
	Warnings  int                  `json:"warnings"`
}

func (a *app) lintCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lint DIR",
		Short: "Report every problem in a folder's bundles, with no hub",
		Long: `Report every problem in a folder's bundles, with no hub.

Each bundle is rendered with its own options, with each customization, and for
each Cluster in the files. A warning marks what deploys, though perhaps not as
meant or not as on Fleet. The exit code is 2 if there is an error.

A field that a built-in kind does not have is an error in raw and Kustomize
manifests, and a warning in a chart's objects.`,
		Example: `  slipway lint .
  slipway lint . --strict -f clusters.yaml -o json`,
	}
	o := a.offline(cmd)
	o.outlineLocked = true
	strict := cmd.Flags().Bool("strict", false, "count warnings as errors")
	allowUnknown := cmd.Flags().Bool("allow-unknown-fields", false, "only warn of unknown fields in raw and Kustomize manifests, for clusters newer than this CLI")
	out := outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		rev, err := o.build(cmd.Context(), args[0])
		result := lintResult{Problems: problem.All(err)}
		if err != nil && len(result.Problems) == 0 {
			return err
		}
		if err == nil {
			result = o.lint(cmd.Context(), rev, findingReporter{files: os.DirFS(args[0]), allowUnknown: *allowUnknown})
		}
		if err := cmd.Context().Err(); err != nil {
			return err
		}
		return a.printLint(out, result, *strict)
	}
	return cmd
}

func (o *offline) lint(ctx context.Context, rev *revision.Revision, reporter findingReporter) lintResult {
	result := lintResult{Unchecked: rev.Unchecked()}
	var trials []revision.Trial
	result.Problems, trials = rev.Lint()
	_, ofHub := applyfile.ParseRendered(rev.ForHub(), o.workspace)
	result.Problems = append(result.Problems, ofHub...)
	for _, c := range o.clusters {
		for _, outcome := range rev.Assign(c, o.resources) {
			if outcome.Empty {
				continue // Lint has warned of it.
			}
			if outcome.Problem == nil {
				trials = append(trials, revision.Trial{Outcome: outcome, Cluster: c.Name})
			} else if !slices.Contains(result.Problems, *outcome.Problem) {
				outcome.Warnings = []problem.Problem{*outcome.Problem}
			}
			for _, p := range outcome.Warnings {
				p.Message = fmt.Sprintf("on cluster %s: %s", c.Name, p.Message)
				result.Problems = append(result.Problems, p)
			}
		}
	}
	// Many variants give the same assignment, or the same fault. Each is worth one mention.
	seen := map[string]bool{}
	first := func(bundle string, what any) bool {
		key := fmt.Sprint(bundle, " ", what)
		defer func() { seen[key] = true }()
		return !seen[key]
	}
	for _, trial := range trials {
		skip := func(reason string) {
			if (len(o.clusters) == 0 || !trial.Guessed) && first(trial.Bundle, reason) {
				result.Unchecked = append(result.Unchecked, revision.Unchecked{
					Bundle: trial.Bundle, Customization: trial.Customization, Reason: reason, Fix: "Give what it needs with -f",
				})
			}
		}
		if trial.Content == "" {
			skip("its templates need a cluster's labels or values")
			continue
		}
		if !first(trial.Bundle, []any{trial.Assignment.Digest, trial.Guessed}) {
			continue
		}
		switch rendered, err := renderWith(ctx, o, rev, trial.Outcome, release.Lint); {
		case err == nil:
			for _, p := range reporter.problems(trial.Outcome, rendered.result) {
				if first(trial.Bundle, []any{p, trial.Doubtful}) {
					result.Problems = append(result.Problems, trial.Qualify(p))
				}
			}
		case strings.HasPrefix(problem.From(err).Message, templateSyntaxError):
			// No values would mend it.
			if first(trial.Bundle, err) {
				result.Problems = append(result.Problems, trial.Qualify(problem.From(err)))
			}
		case trial.Outlined:
			if reason := "it fails with made-up values for the encrypted ones: " + problem.From(err).Message; first(trial.Bundle, reason) {
				result.Unchecked = append(result.Unchecked, revision.Unchecked{Bundle: trial.Bundle, Customization: trial.Customization, Reason: reason})
			}
		case len(rendered.unread) > 0:
			skip(fmt.Sprintf("it fails without the values in %s: %s", describeRef(rendered.unread[0]), problem.From(err).Message))
		case trial.Guessed:
			skip("it fails for a made-up cluster: " + problem.From(err).Message)
		case first(trial.Bundle, err):
			result.Problems = append(result.Problems, trial.Qualify(problem.From(err)))
		}
	}
	return result
}

func (a *app) printLint(out *output, result lintResult, strict bool) error {
	result.Problems = problem.Sort(append([]problem.Problem{}, result.Problems...))
	shown := groupRepeats(result.Problems)
	if strict {
		for i := range shown {
			shown[i].Severity = problem.Error
		}
	}
	for i := range result.Problems {
		if strict || result.Problems[i].Severity == problem.Error {
			result.Problems[i].Severity = problem.Error
			result.Errors++
		} else {
			result.Warnings++
		}
	}
	if err := a.report(out, result, view.Problems(a.out.Look, shown)); err != nil {
		return err
	}
	if !out.json() {
		for _, u := range result.Unchecked {
			text := fmt.Sprintf("Bundle %s was not fully checked: %s.", u.Bundle, u.Reason)
			if u.Fix != "" {
				text += " " + u.Fix + "."
			}
			a.sayf("%s", screen.Clean(text))
		}
		a.sayf("Errors: %d. Warnings: %d.", result.Errors, result.Warnings)
	}
	if result.Errors > 0 {
		return exitBadInput
	}
	return nil
}
