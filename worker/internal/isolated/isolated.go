// Package isolated plans a commit that a stranger may have written, as in a pull request.
//
// Masking cannot protect a secret from a template that is written to reveal it, so such a plan is never
// given one. It builds the commit and the source's current one with stand-ins for encrypted values,
// for clusters' template values and for the workspace's Secrets, and compares the two. It asks no
// cluster: lookup and valuesFrom find nothing, no live object is read, and nothing is tried by a dry run.
package isolated

import (
	"context"
	"fmt"
	"slices"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/hub/fetch"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// Commits are the two that a plan compares. They hold no secret.
type Commits struct {
	// Current is empty if the source has fetched nothing yet.
	Current, Proposed *revision.Revision
}

// Fetch builds a source's current commit, and then other settings for it, which may fetch only from where that one does.
func Fetch(ctx context.Context, fetcher *fetch.Fetcher, stored store.Source, proposed source.Source) (Commits, error) {
	workspace, current := stored.ID.Workspace, revision.Empty(stored.Source)
	if commit := stored.History.Latest.Commit; commit != "" {
		settings := stored.Source
		settings.Spec.Branch, settings.Spec.Revision = "", commit
		got, err := fetcher.FetchOutline(ctx, workspace, settings)
		if err != nil {
			return Commits{}, fmt.Errorf("build the source's current commit %.7s: %w", commit, err)
		}
		current = got.Revision
	}
	got, err := fetcher.FetchUntrusted(ctx, workspace, proposed, current.Origins)
	return Commits{Current: current, Proposed: got.Revision}, err
}

// Result is what a deploy of the proposed commit would do after one of the current.
type Result struct {
	Plan     rollout.Plan
	Problems []problem.Problem
	// Clusters are those on which anything would change.
	Clusters []Cluster
}

// Cluster is the releases that would change on one.
type Cluster struct {
	Name     string
	Releases []api.PlanRelease
}

// Compare plans for a fleet. It fills in the releases' diffs only if they are wanted.
func (c Commits) Compare(ctx context.Context, f *planner.Fleet, withDiff bool) (Result, error) {
	var (
		out       Result
		members   []target.Cluster
		changes   rollout.Changes
		settings  = c.Proposed.Source
		rules     = f.Policies.For(settings.Name)
		guard     = rollout.RemovalGuard{Limits: settings.Spec.Rollout.Removals}
		resources = blankResources(f.Resources)
		renders   = &renderings{Commits: c, withDiff: withDiff, known: map[pair]rendering{}}
	)
	for _, stored := range f.Clusters {
		cluster := blankCluster(f.Target(stored))
		before, after := c.Current.Assign(cluster, resources), c.Proposed.Assign(cluster, resources)
		if stored.Leaving || len(before)+len(after) == 0 {
			continue
		}
		members = append(members, cluster)
		changed, removed := Cluster{Name: cluster.Name}, changes.Remove
		for _, s := range c.steps(before, after) {
			s = s.judged(rules, cluster)
			count(&changes, s.action)
			switch {
			case s.brokenBefore:
				renders.warn(s.after.Bundle, "it is not compared, since it fails in both commits, perhaps only for want of a real value: "+s.after.Problem.Message)
			case s.action != rollout.Unchanged:
				changed.Releases = append(changed.Releases, renders.describe(ctx, s))
			}
		}
		if err := ctx.Err(); err != nil {
			return out, err
		}
		guard.Add(cluster.Name, changes.Remove-removed, len(before))
		if len(changed.Releases) > 0 {
			out.Clusters = append(out.Clusters, changed)
		}
	}

	var strategies []rollout.Strategy
	for _, s := range c.Proposed.Strategies() {
		strategies = append(strategies, rollout.Strategy(s))
	}
	plan, problems := rollout.Arrange(settings.Spec.Rollout, strategies, members, false)
	plan.Changes, plan.Objection = changes, guard.Objection()
	out.Plan, out.Problems = plan, slices.Concat(c.Proposed.Problems(), problems, renders.warnings)
	return out, nil
}

func count(changes *rollout.Changes, action rollout.Action) {
	switch action {
	case rollout.Install:
		changes.Install++
	case rollout.Upgrade:
		changes.Upgrade++
	case rollout.Remove:
		changes.Remove++
	case rollout.Unchanged:
		changes.Unchanged++
	case rollout.Broken:
		changes.Broken++
	}
}
