package planner

import (
	"context"
	"fmt"
	"slices"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// Change is what a job does to one cluster.
type Change struct {
	rollout.Change
	Holding

	job *Job
	// to is where the cluster is taken. Zero leaves its record as it is, unless the cluster or the source is being removed.
	to   rollout.Position
	want rollout.Want
	// removals are those of the change that the job itself carries out.
	removals []rollout.Step
	// refusals say why the policy has broken some bundles.
	refusals []problem.Problem
}

// change works out the way from a cluster's record to a position.
func (j *Job) change(ctx context.Context, h Holding, to rollout.Position) (*Change, error) {
	c, spec := &Change{Holding: h, job: j, to: to}, j.Source.Spec
	intent := rollout.Intent{Keep: spec.Keep(), Reported: h.Reported.Generation, Bounds: j.rules.Bounds()}
	intent.Forget = j.Rollout.Forget || c.overlooked()
	switch {
	case j.Rollout.Kind == rollout.KindRemove, h.Cluster.Leaving:
	case to.Revision == 0:
		intent.Spare = func(string) bool { return !c.overlooked() }
	default:
		var err error
		if c.want, err = j.want(ctx, h, to); err != nil {
			return nil, err
		}
		intent.Want, intent.At = c.want, to
		if err = j.keepExempt(ctx, h, &intent); err != nil {
			return nil, err
		}
	}
	c.Change = rollout.Compare(h.From.Record, intent)
	if err := c.enforce(ctx, intent); err != nil {
		return nil, err
	}
	c.removals = slices.DeleteFunc(c.Change.Removals(), func(step rollout.Step) bool { return !c.mayRemove(step) })
	return c, nil
}

// mayRemove reports whether a removal is the job's to carry out. What a version drops
// waits for that version's last gate. What an undo drops does not, and an undo removes nothing else.
// A cluster that goes back with no undo, as to another wave's version, keeps what the newer version had added.
func (c *Change) mayRemove(step rollout.Step) bool {
	r, history := c.job.Rollout, c.job.history()
	sourceRemoved := r.Kind == rollout.KindRemove || (c.to.Revision == 0 && c.From.Standing.At.Revision == 0)
	switch {
	case c.Cluster.Leaving, sourceRemoved, c.Undoes(step):
		return true
	case r.Traits().Urgent, c.From.Record.Entry(step.Release).NewerThan(c.to):
		return false
	case r.Traits().Gated:
		return c.to.Revision == r.Version || history.Finished(c.seen.Cluster, rollout.Position{Revision: c.to.Revision, Inputs: c.to.Revision})
	default:
		return history.Finished(c.seen.Cluster, c.to)
	}
}

// Removals returns the removals that the job itself carries out.
func (c *Change) Removals() []rollout.Step { return c.removals }

// Next is a cluster's record after a change, with the blobs that it newly names.
type Next struct {
	rollout.Assigned
	Blobs map[digest.Digest][]byte
}

// Next builds the change's record. It has the old generation.
func (c *Change) Next(ctx context.Context) (Next, error) {
	var recorded assignment.Set
	if c.NeedsSet() {
		var err error
		if recorded, err = c.job.planner.Store.Set(ctx, c.job.Workspace.Name, c.From.Record.Set); err != nil {
			return Next{}, fmt.Errorf("read the set of the cluster %s: %w", c.Cluster.Name, err)
		}
	}
	record, set, err := c.Record(c.job.Source.Name, recorded)
	if err != nil {
		return Next{}, fmt.Errorf("make the set of the cluster %s: %w", c.Cluster.Name, err)
	}
	record.Joined = c.seen.Joined
	next := Next{Assigned: c.From, Blobs: map[digest.Digest][]byte{}}
	next.Record, next.Standing = record, c.standing()
	if record.Set == c.From.Record.Set {
		return next, nil
	}
	next.Blobs[record.Set] = set
	known := c.From.Record.Blobs()
	for _, entry := range record.Entries {
		if slices.Contains(known, entry.Content) {
			continue
		}
		content, found := c.job.library.content(entry.Content)
		if !found {
			return Next{}, fmt.Errorf("no revision holds the content of the bundle %s", entry.Bundle)
		}
		next.Blobs[entry.Content] = content
	}
	return next, nil
}

// standing says where the new record comes from.
func (c *Change) standing() rollout.Standing {
	s, traits, history := c.From.Standing, c.job.Rollout.Traits(), c.job.history()
	if c.job.Rollout.Kind == rollout.KindRemove || (c.to.Revision == 0 && c.overlooked()) {
		s.At, s.Given, s.Urgent, s.Declined = rollout.Position{}, 0, true, false
		return s
	}
	if c.to.Revision == 0 {
		return s
	}
	if c.to != s.At || !traits.Background {
		s.Urgent, s.Declined = traits.Urgent, false
	}
	if c.to != s.At {
		s = s.Arrived(c.Reported)
	}
	if c.to.Revision != s.At.Revision {
		s.Wave = history.Version(c.to.Revision).WaveOf(c.seen.Cluster)
	}
	s.At, s.PinChanges = c.to, history.PinChanges
	return s
}

func (c *Change) overlooked() bool { return c.job.history().Overlooked(c.From.Record, c.Reported) }

// idle reports whether the change leaves the cluster's set as it is, and removes nothing.
func (c *Change) idle(next Next) bool {
	return len(c.removals) == 0 && (next.Record.Set == c.From.Record.Set || (next.Record.Empty() && c.From.Record.Empty()))
}
