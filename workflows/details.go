package workflows

import (
	"fmt"
	"strings"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

// show updates what the Temporal UI shows of the rollout.
func (r *rollout) show(ctx workflow.Context, state api.RolloutState) {
	if state != r.shown {
		r.shown = state
		upsert(ctx, flow.AttributeState.ValueSet(string(state)))
	}
	workflow.SetCurrentDetails(ctx, r.details())
}

func (r *rollout) showCommit(ctx workflow.Context, commit string) {
	if r.Commit = commit; commit != "" {
		upsert(ctx, flow.AttributeCommit.ValueSet(commit))
	}
}

func (r *rollout) showTally(ctx workflow.Context, t flow.Tally) {
	r.tallies[t.Wave] = t
	r.show(ctx, r.shown)
}

func upsert(ctx workflow.Context, update temporal.SearchAttributeUpdate) {
	if err := workflow.UpsertTypedSearchAttributes(ctx, update); err != nil {
		workflow.GetLogger(ctx).Warn("Cannot set a search attribute", "error", err)
	}
}

// details is Markdown.
func (r *rollout) details() string {
	var b strings.Builder
	fmt.Fprintf(&b, "**%s**", r.shown)
	if r.step != "" {
		fmt.Fprintf(&b, ": %s", code(r.step))
	}
	if len(r.tallies) == 0 {
		return b.String()
	}
	b.WriteString("\n\n")
	if r.Commit != "" {
		fmt.Fprintf(&b, "Commit %s. ", code(r.Commit))
	}
	fmt.Fprintf(&b, "Releases: %s.\n", describe(r.plan.Changes))
	for i, t := range r.tallies {
		fmt.Fprintf(&b, "\n- Wave %s: %s", code(r.plan.Waves[i].Name), summarize(t.Clusters))
		for _, f := range t.Failures {
			fmt.Fprintf(&b, "\n  - %s failed: %s", code(f.Cluster), code(f.Why))
		}
	}
	return b.String()
}

func describe(c api.Changes) string {
	text := fmt.Sprintf("%d to install, %d to upgrade, %d to remove, %d unchanged", c.Install, c.Upgrade, c.Remove, c.Unchanged)
	if c.Broken > 0 {
		text += fmt.Sprintf(", %d broken", c.Broken)
	}
	return text
}

// verdict is the line in the history of a cluster that is not ready.
func verdict(cluster string, report flow.Report) string {
	if report.Reason != "" {
		return code(cluster) + " gave no result: " + code(string(report.Reason))
	}
	failed := report.Result.Failed
	return fmt.Sprintf("%s failed %s, such as %s", code(cluster), count(len(failed), "bundle"), code(failed[0].Bundle+": "+string(failed[0].Reason)))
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
func firstFailures(tallies []flow.Tally) string {
	var parts []string
	for _, t := range tallies {
		for _, f := range t.Failures {
			parts = append(parts, fmt.Sprintf("%s (%s)", f.Cluster, f.Why))
		}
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
