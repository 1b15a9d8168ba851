package planner

import (
	"cmp"
	"context"
	"sync"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/hub/fetch"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// A policy judges what a cluster would newly be given, whichever kind of rollout gives it. What the cluster runs is left alone.

// verdicts remembers what a job's policy has said of assignments and revisions, by digest.
type verdicts struct{ sync.Map }

func (v *verdicts) of(key any, judge func() error) error {
	verdict, _ := v.LoadOrStore(key, sync.OnceValue(judge))
	return verdict.(func() error)()
}

// enforce breaks the bundles that the policy refuses, and works the change out again without them.
func (c *Change) enforce(ctx context.Context, intent rollout.Intent) error {
	if c.job.rules.None() {
		return nil
	}
	for _, wanted := range c.Altered() {
		err := c.judge(ctx, wanted)
		if err == nil {
			continue
		}
		refusals := problem.All(err)
		if len(refusals) == 0 {
			return err
		}
		refusal := refusals[0]
		refusal.Bundle = wanted.Bundle
		c.refusals = append(c.refusals, refusal)
		intent.Want = intent.Want.With(wanted.Broken(refusal))
	}
	if len(c.refusals) > 0 {
		c.want, c.Change = intent.Want, rollout.Compare(c.From.Record, intent)
	}
	return nil
}

func (c *Change) judge(ctx context.Context, wanted rollout.Wanted) error {
	j := c.job
	revision := j.history().Version(wanted.Version).Revision
	// A newer fetch of the same content answers for it: the source may have moved to a repository that is allowed.
	if latest := j.history().Latest; latest.Content == revision.Content && j.judgeRevision(ctx, latest) == nil {
		revision = latest
	}
	return cmp.Or(
		j.rules.CheckCluster(c.seen.Cluster),
		j.judgeRevision(ctx, revision),
		j.verdicts.of(wanted.Assignment.Digest, func() error { return j.rules.CheckAssignment(wanted.Assignment) }),
		c.judgeGates(wanted),
	)
}

func (j *Job) judgeRevision(ctx context.Context, r rollout.Revision) error {
	return j.verdicts.of(r.Digest, func() error {
		rev, err := j.library.revision(ctx, r.Digest)
		if err != nil {
			return err
		}
		return fetch.Judge(j.rules, rev, j.Workspace.Now)
	})
}

// judgeGates refuses what comes from a version that had too weak a gate before the cluster. It goes by what the
// cluster has been assigned, and not by its position, which moves on even when a bundle is refused.
func (c *Change) judgeGates(wanted rollout.Wanted) error {
	rules, entry := c.job.rules, c.From.Record.Entry(wanted.Assignment.Release)
	if !rules.Gated() || c.goesBack(wanted, entry) {
		return nil
	}
	var revision error
	if wanted.Version != entry.Version {
		revision = rules.CheckGate(c.seen.Cluster, c.approversOf(wanted.Version))
	}
	return cmp.Or(revision, rules.CheckGate(c.seen.Cluster, c.approversOf(c.to.Inputs)))
}

// goesBack reports whether a bundle returns to what the cluster had, which needs no gate: to one
// of its last assignments, or by an undo to a revision from the time since the cluster has had the source.
func (c *Change) goesBack(wanted rollout.Wanted, entry rollout.Entry) bool {
	r := c.job.Rollout
	if r.Traits().Urgent && entry.Had(wanted.Assignment.Digest) {
		return true
	}
	undone := r.Kind == rollout.KindUndo && len(c.want.Held[wanted.Bundle]) > 0
	return undone && c.From.Record.DatesFrom(wanted.Version)
}

// approversOf returns whose approval a version's wave asks for before the cluster, or nil if it asks for none.
func (c *Change) approversOf(version int) *source.Approvers {
	if r := c.job.Rollout; r.Traits().Gated && r.Version == version {
		// The version has no waves while it is being planned.
		return rollout.DeclaredWaveOf(r.Source.Spec.Rollout.Waves, c.seen.Cluster).Asks()
	}
	return c.job.history().Version(version).AskedFor(c.seen.Cluster)
}

// refuse rules a plan out for what the policy has refused of one cluster's change. An undo and a catch-up
// go on with the rest, since nobody is there to ask again: the bundle is then broken on that cluster.
func (d *Draft) refuse(c *Change) {
	r, refusals := d.job.Rollout, c.refusals
	if r.Traits().Background || r.Kind == rollout.KindUndo {
		return
	}
	if r.Traits().Gated && len(c.removals) > 0 {
		refusals = append(refusals, problem.All(d.job.rules.CheckGate(c.seen.Cluster, c.approversOf(r.Version)))...)
	}
	if len(refusals) > 0 && !d.Refused() {
		d.Problems = append(d.Problems, refusals[0]) // However many warnings there are.
	}
	d.warn(refusals...)
}
