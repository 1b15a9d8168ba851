package planner

import (
	"context"
	"slices"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/hub/plan"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// Job is a rollout with what planning it reads.
type Job struct {
	Rollout store.Rollout
	// Source is the source as it is now.
	Source    store.Source
	Workspace Workspace

	planner *Planner
	// unsaved is a preview's revision.
	unsaved *revision.Revision
	// passedOver remembers, for excused, the origin that each cluster missed.
	passedOver map[string]int
}

// Job prepares to plan a rollout. Like Workspace, call it after reading the clusters.
func (p *Planner) Job(ctx context.Context, r store.Rollout) (*Job, error) {
	src, err := p.Store.Source(ctx, r.Ref.Source)
	if err != nil {
		return nil, err
	}
	w, err := p.Workspace(ctx, r.Ref.Workspace)
	return &Job{Rollout: r, Source: src, Workspace: w, planner: p}, err
}

// Change is what a job does to one cluster.
type Change struct {
	plan.Change
	Cluster store.Cluster
	From    store.Assigned

	job      *Job
	member   store.Member
	revision *revision.Revision
	warnings []problem.Problem
	// deferRemovals leaves them all to a later catch-up.
	deferRemovals bool
}

// Change works out a member's change from the cluster's present record.
func (j *Job) Change(ctx context.Context, c store.Cluster, m store.Member) (*Change, error) {
	from, err := j.planner.Store.Assigned(ctx, c.ID, j.Source.Ref)
	if err != nil {
		return nil, err
	}
	change := &Change{Cluster: c, From: from, job: j, member: m}
	spec := j.Source.Spec
	intent := plan.Intent{
		Spare: j.spare(m, from),
		Keep:  assignment.Keep{Resources: spec.KeepResources, DeleteNamespaces: spec.DeleteNamespace, DeleteClaims: spec.DeleteClaims},
	}
	switch {
	case j.Rollout.Kind == api.KindRemove:
		intent.Forget = j.Rollout.Forget
	case c.Leaving:
		intent.Spare = nil
	case m.Redeliver:
		intent.Want, err = j.recorded(ctx, from.Record)
	case m.Undo != nil:
		intent.Want, err = j.recorded(ctx, m.Undo.To.Record)
		intent.CreatedSince = m.Undo.Since
	default:
		if change.revision, err = j.revision(ctx, m.Origin.Revision); err == nil {
			intent.Want = change.revision.Assign(j.Workspace.Target(c), j.Workspace.resources)
		}
	}
	if err != nil {
		return nil, err
	}
	for _, want := range intent.Want {
		change.warnings = append(change.warnings, want.Warnings...)
	}
	change.Change = plan.Compare(from.Record, intent)
	return change, nil
}

// spare picks the bundles outside a narrowed rollout's scope, those that a narrowed
// undo took back, and the exempt ones wherever a cluster is taken back to an older revision.
func (j *Job) spare(m store.Member, from store.Assigned) func(string) bool {
	var exempt []string
	backward := max(from.Standing.Origin.Rollout, j.Source.LastUndone) > m.Origin.Rollout
	for _, bundle := range j.Source.Spec.Rollout.UndoExempt {
		runs := slices.ContainsFunc(from.Record.Entries, func(e plan.Entry) bool { return e.Bundle == bundle })
		if m.Undo != nil || (j.Rollout.Kind == api.KindCatchUp && !m.Redeliver && backward && runs) {
			exempt = append(exempt, bundle)
		}
	}
	if taken := from.Record.TakenBack; j.Rollout.Kind == api.KindCatchUp && taken.Rollout == m.Origin.Rollout {
		exempt = append(exempt, taken.Bundles...)
	}
	if len(exempt)+len(m.Bundles) == 0 {
		return nil
	}
	return func(bundle string) bool {
		return slices.Contains(exempt, bundle) || (len(m.Bundles) > 0 && !slices.Contains(m.Bundles, bundle))
	}
}

func (j *Job) recorded(ctx context.Context, record plan.Record) ([]revision.Outcome, error) {
	set, err := j.planner.Store.Set(ctx, j.Workspace.Name, record.Set)
	if err != nil {
		return nil, err
	}
	return plan.Outcomes(record, set)
}

func (j *Job) revision(ctx context.Context, d digest.Digest) (*revision.Revision, error) {
	if j.unsaved != nil {
		return j.unsaved, nil
	}
	return j.planner.Fetcher.Load(ctx, j.Workspace.Name, d)
}

// Removals returns the removals that the job itself carries out. An undo, and
// the catch-up that finishes one, remove only what the undone rollout added.
func (c *Change) Removals() []plan.Step {
	if c.deferRemovals {
		return nil
	}
	removals := slices.DeleteFunc(c.Change.Removals(), func(step plan.Step) bool { return !c.inScope(step.Bundle) })
	// Only a removal's own record says whether it uninstalls.
	uninstalled := c.job.Source.Removed && c.From.Standing.Origin.Rollout != 0 && c.From.Standing.Origin.Revision == ""
	if c.Cluster.Leaving || uninstalled || (c.member.Undo == nil && !c.member.Redeliver) {
		return removals
	}
	return slices.DeleteFunc(removals, func(step plan.Step) bool {
		return slices.ContainsFunc(c.From.Record.Retiring, func(r assignment.Removal) bool {
			return r.Release == step.Release && r.CreatedSince == 0
		})
	})
}

func (c *Change) inScope(bundle string) bool {
	return len(c.member.Bundles) == 0 || slices.Contains(c.member.Bundles, bundle)
}

// takenBack adds what a narrowed undo changes, and strikes off what a retry brings back.
func (c *Change) takenBack() plan.TakenBack {
	r, taken := c.job.Rollout, c.From.Record.TakenBack
	taken.Bundles = slices.Clone(taken.Bundles)
	switch {
	case r.Kind == api.KindRetry && r.Origin.Rollout == taken.Rollout:
		taken.Bundles = slices.DeleteFunc(taken.Bundles, c.inScope)
	case r.Kind == api.KindUndo && r.Narrowed():
		if r.Origin.Rollout != taken.Rollout {
			taken = plan.TakenBack{Rollout: r.Origin.Rollout}
		}
		for _, step := range c.Steps {
			if step.Action != plan.Unchanged && !slices.Contains(taken.Bundles, step.Bundle) {
				taken.Bundles = append(taken.Bundles, step.Bundle)
			}
		}
	}
	return taken
}

// Next is a cluster's record after a change, with the blobs that it newly names.
type Next struct {
	store.Assigned
	Blobs map[digest.Digest][]byte
}

// Next builds the change's record. It has the old generation.
func (c *Change) Next(ctx context.Context) (Next, error) {
	var (
		recorded assignment.Set
		err      error
	)
	if c.NeedsSet() {
		if recorded, err = c.job.planner.Store.Set(ctx, c.job.Workspace.Name, c.From.Record.Set); err != nil {
			return Next{}, err
		}
	}
	record, set, err := c.Record(c.job.Source.Name, recorded)
	if err != nil {
		return Next{}, err
	}
	next := Next{Assigned: c.From, Blobs: map[digest.Digest][]byte{}}
	record.TakenBack = c.takenBack()
	next.Record, next.Standing = record, c.standing()
	if record.Set == c.From.Record.Set {
		return next, nil
	}
	next.Blobs[record.Set] = set
	known := c.From.Record.Blobs()
	for _, entry := range record.Entries {
		// Content that comes from no revision comes from an earlier record, and is stored.
		if c.revision != nil && !slices.Contains(known, entry.Content) {
			if content, ok := c.revision.Content(entry.Content); ok {
				next.Blobs[entry.Content] = content
			}
		}
	}
	return next, nil
}

// standing says where the new record comes from. A narrowed change leaves the
// cluster on its revision, so that no catch-up reverses it.
func (c *Change) standing() plan.Standing {
	s, r := c.From.Standing, c.job.Rollout
	switch {
	case r.Kind == api.KindRemove:
		s.Origin, s.Pinned, s.Declined = plan.Origin{Rollout: r.Ref.Number}, true, false
	case c.member.Undo != nil && r.Narrowed():
		s.Pinned = true
	case c.member.Undo != nil:
		to := c.member.Undo.To.Standing
		s.Origin, s.ClusterVersion, s.Pinned = to.Origin, to.ClusterVersion, true
	case c.Cluster.Leaving, c.member.Redeliver, len(c.member.Bundles) > 0:
	default:
		same := r.Kind == api.KindCatchUp && s.Origin.Rollout == c.member.Origin.Rollout && s.ClusterVersion == c.Cluster.Version
		s.Origin, s.ClusterVersion, s.Pinned, s.Declined = c.member.Origin, c.Cluster.Version, false, s.Declined && same
	}
	return s
}

// Idle reports whether the change leaves the cluster's set as it is, and removes nothing.
func (c *Change) Idle(next Next) bool {
	return len(c.Removals()) == 0 && (next.Record.Set == c.From.Record.Set || (next.Record.Empty() && c.From.Record.Empty()))
}
