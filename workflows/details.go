package workflows

import (
	"fmt"
	"slices"
	"strings"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

// show updates what the Temporal UI shows of the rollout.
func (r *run) show(ctx workflow.Context, state rollout.State) {
	if state != r.shown {
		r.shown = state
		upsert(ctx, flow.AttributeState.ValueSet(string(state)))
	}
	workflow.SetCurrentDetails(ctx, r.details())
}

func (r *run) showCommit(ctx workflow.Context, commit string) {
	if r.commit = commit; commit != "" {
		upsert(ctx, flow.AttributeCommit.ValueSet(commit))
	}
}

func (r *run) showProgress(ctx workflow.Context, p flow.Progress) {
	r.tallies[p.Wave], r.failures[p.Wave] = p.Tally, p.Failures
	r.show(ctx, r.shown)
}

func upsert(ctx workflow.Context, update temporal.SearchAttributeUpdate) {
	if err := workflow.UpsertTypedSearchAttributes(ctx, update); err != nil {
		workflow.GetLogger(ctx).Warn("Cannot set a search attribute", "error", err)
	}
}

// details is Markdown.
func (r *run) details() string {
	var b strings.Builder
	fmt.Fprintf(&b, "**%s**", r.shown)
	if r.step != "" {
		fmt.Fprintf(&b, ": %s", code(r.step))
	}
	if len(r.tallies) == 0 {
		return b.String()
	}
	b.WriteString("\n\n")
	if r.commit != "" {
		fmt.Fprintf(&b, "Commit %s. ", code(r.commit))
	}
	fmt.Fprintf(&b, "Releases: %s.\n", r.plan.Changes)
	for i, t := range r.tallies {
		fmt.Fprintf(&b, "\n- Wave %s: %s", code(r.plan.Waves[i].Name), t)
		for _, f := range r.failures[i] {
			fmt.Fprintf(&b, "\n  - %s failed: %s", code(f.Cluster), code(f.Why))
		}
	}
	return b.String()
}

// notReady is the line in the history of a cluster that is not ready.
func notReady(cluster string, report flow.Report) string {
	if report.Reason != "" {
		return code(cluster) + " gave no result: " + code(string(report.Reason))
	}
	failed := report.Result.Failed
	return fmt.Sprintf("%s failed %s, such as %s", code(cluster), rollout.Count(len(failed), "bundle"), code(failed[0].Bundle+": "+string(failed[0].Reason)))
}

// areReady is the line of clusters that are.
func areReady(clusters []string) string {
	switch first := code(clusters[0]); len(clusters) {
	case 1:
		return first + " is ready"
	case 2:
		return first + " and " + code(clusters[1]) + " are ready"
	default:
		return fmt.Sprintf("%s and %d more are ready", first, len(clusters)-1)
	}
}

// firstFailures names some failed clusters, for the error that the UI shows on a failed workflow.
func firstFailures(byWave [][]flow.Failure) string {
	var parts []string
	for _, f := range slices.Concat(byWave...) {
		parts = append(parts, fmt.Sprintf("%s (%s)", f.Cluster, f.Why))
	}
	if len(parts) == 0 {
		return ""
	}
	return ". Failed: " + strings.Join(parts[:min(len(parts), 5)], ", ")
}

// code keeps users' text from being read as Markdown.
func code(text string) string {
	return "`" + strings.Map(func(r rune) rune {
		if r == '`' || r < ' ' {
			return ' '
		}
		return r
	}, text) + "`"
}
