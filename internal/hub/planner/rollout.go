package planner

import (
	"context"
	"slices"

	"github.com/slipway-cd/slipway/internal/hub/plan"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// Plan drafts a rollout of any kind but a catch-up, which Sweep plans as it finds it.
func (p *Planner) Plan(ctx context.Context, r store.Rollout) (*Draft, error) {
	clusters, err := p.Store.Clusters(ctx, r.Ref.Workspace)
	if err != nil {
		return nil, err
	}
	clusters = slices.DeleteFunc(clusters, func(c store.Cluster) bool { return c.Leaving })
	j, err := p.Job(ctx, r)
	switch {
	case err != nil:
		return nil, err
	case r.Kind == api.KindUndo || r.Narrowed():
		return j.planAgain(ctx, clusters)
	case r.Kind == api.KindRemove:
		return j.planRemoval(ctx, clusters)
	default:
		return j.planRevision(ctx, clusters, nil)
	}
}

// planRevision drafts the rollout of a revision. Visit, if set, sees each member's change.
func (j *Job) planRevision(ctx context.Context, clusters []store.Cluster, visit func(*Change) error) (*Draft, error) {
	rev, err := j.revision(ctx, j.Rollout.Origin.Revision)
	if err != nil {
		return nil, err
	}
	reported, err := j.planner.Store.Reported(ctx, j.Source.Ref)
	if err != nil {
		return nil, err
	}
	d := j.draft()
	d.Idle = j.Rollout.Kind == api.KindFollow
	var members []target.Cluster
	for change, err := range j.changes(ctx, clusters, store.Member{Origin: j.Rollout.Origin}) {
		if err != nil {
			return nil, err
		}
		c := change.Cluster
		if !change.Concerns() {
			continue
		}
		if !reported[c.ID].Ready {
			if err := change.countHeldUp(ctx); err != nil {
				return nil, err
			}
		}
		d.add(change, reported[c.ID], noneApproved)
		members = append(members, j.Workspace.Target(c))
		if d.Idle {
			if d.Idle, err = j.inPlace(ctx, change, reported[c.ID]); err != nil {
				return nil, err
			}
		}
		if visit != nil {
			if err := visit(change); err != nil {
				return nil, err
			}
		}
	}
	schedule, problems := plan.Arrange(j.Rollout.Source.Spec.Rollout, rev.Strategies(), members)
	d.Problems = append(d.Problems, problems...)
	d.arrange(schedule)
	return d, nil
}

// countHeldUp keeps a release that is recorded, but waits for Fleet or for a
// dependency, from passing as unchanged: a rehearsal must show what it would do.
func (c *Change) countHeldUp(ctx context.Context) error {
	if !slices.ContainsFunc(c.Steps, func(step plan.Step) bool { return step.Action == plan.Unchanged }) {
		return nil
	}
	report, err := c.job.planner.Store.Report(ctx, c.Cluster.ID, c.job.Source.Name)
	for _, status := range report.Body.Releases {
		heldUp := slices.Contains([]wire.Reason{wire.ReasonFleetRunning, wire.ReasonAdoptionDiffers, wire.ReasonDependency}, status.Reason)
		i := slices.IndexFunc(c.Steps, func(step plan.Step) bool { return step.Release == status.Release && step.Action == plan.Unchanged })
		switch {
		case !heldUp || i < 0:
		case status.Revision == 0:
			c.Steps[i].Action = plan.Install
		default:
			c.Steps[i].Action = plan.Upgrade
		}
	}
	return err
}

// inPlace reports whether a cluster needs nothing of a rollout, as far as the hub can know.
func (j *Job) inPlace(ctx context.Context, c *Change, reported plan.Reported) (bool, error) {
	// What it runs has yet to pass a gate, which a commit that changes nothing must not spare it.
	if passes := j.Source.Passes; len(passes) == 0 || c.From.Standing.Origin.Rollout > passes[0].Rollout {
		return false, nil
	}
	next, err := c.Next(ctx)
	if err != nil || !c.Idle(next) || len(next.Record.Problems) > 0 {
		return false, err
	}
	return !j.planner.Online(c.Cluster, j.Workspace.Now) || (reported.Holds(c.From.Standing) && reported.Ready), nil
}

// planRemoval drafts the removal of a source. Asking for it was its approval.
func (j *Job) planRemoval(ctx context.Context, clusters []store.Cluster) (*Draft, error) {
	reported, err := j.planner.Store.Reported(ctx, j.Source.Ref)
	if err != nil {
		return nil, err
	}
	d := j.draft()
	var names []string
	for change, err := range j.changes(ctx, clusters, store.Member{}) {
		if err != nil {
			return nil, err
		}
		if c := change.Cluster; change.Concerns() {
			d.add(change, reported[c.ID], allApproved)
			names = append(names, c.Name)
		}
	}
	d.arrange(plan.Schedule{Waves: []plan.Wave{plan.Ungated("all", names)}})
	return d, nil
}
