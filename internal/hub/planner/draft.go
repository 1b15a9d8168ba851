package planner

import (
	"context"
	"fmt"
	"slices"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// A plan's record lists this many of its removals, and of its clusters' warnings.
const (
	listedRemovals = 100
	listedWarnings = 20
)

// Draft is a plan that is not stored yet.
type Draft struct {
	Plan rollout.Plan
	// Members are in wave order. Their IDs lack the rollout.
	Members  []rollout.Member
	Problems []problem.Problem
	// Slips are the warnings that the plan counts.
	Slips []problem.Problem

	job    *Job
	byName map[string]rollout.Member
	guard  rollout.RemovalGuard
	// dropped has each release that the plan removes, with the clusters that lose it.
	dropped map[assignment.Release]*dropped
}

func (j *Job) draft() *Draft {
	return &Draft{
		job: j, byName: map[string]rollout.Member{}, dropped: map[assignment.Release]*dropped{},
		guard: rollout.RemovalGuard{Limits: j.Source.Spec.Rollout.Removals},
	}
}

// add makes a cluster a member. Its removals count against the source's limits, unless they are free or approved already.
func (d *Draft) add(ctx context.Context, c *Change, free func(assignment.Release) bool) error {
	m := rollout.Member{
		ClusterID: c.Cluster.ID, Cluster: c.Cluster.Name, Outcome: rollout.OutcomePending,
		Seen: rollout.Seen{At: c.From.Standing.At, Recorded: c.From.Record.Generation, Reported: c.Reported.Generation},
	}
	if d.job.Rollout.Traits().Background {
		m.To = c.to
	}
	for _, step := range c.removals {
		m.Removals = append(m.Removals, step.Release)
		d.drop(c, step)
	}
	if err := d.guardRemovals(ctx, c, slices.DeleteFunc(slices.Clone(m.Removals), free)); err != nil {
		return fmt.Errorf("judge the removals from the cluster %s: %w", m.Cluster, err)
	}
	d.refuse(c)
	c.Count(&d.Plan.Changes)
	d.byName[m.Cluster] = m
	for _, wanted := range c.want.Bundles {
		d.warn(wanted.Warnings...)
	}
	return nil
}

// guardRemovals counts those of a cluster's removals that are not approved. Only its report says which may hold data.
func (d *Draft) guardRemovals(ctx context.Context, c *Change, removals []assignment.Release) error {
	if len(removals) == 0 {
		return nil
	}
	db, src := d.job.planner.Store, d.job.Source
	approved, err := db.ApprovedRemovals(ctx, c.Cluster.ID, src.Name)
	if err != nil {
		return err
	}
	removals = slices.DeleteFunc(removals, func(r assignment.Release) bool { return slices.Contains(approved, r) })
	d.guard.Add(c.Cluster.Name, len(removals), c.Among(removals))
	if len(removals) == 0 || src.Spec.Keep().Resources {
		return nil
	}
	report, err := db.Report(ctx, c.Cluster.ID, src.Name)
	for _, status := range report.Body.Releases {
		if status.Software != nil && slices.Contains(removals, status.Release) {
			d.guard.AddStateful(rollout.Removal{Cluster: c.Cluster.Name, Bundle: status.Bundle, Release: status.Release}, status.Software.Stateful)
		}
	}
	return err
}

func noneFree(assignment.Release) bool { return false }
func allFree(assignment.Release) bool  { return true }

func (d *Draft) drop(c *Change, step rollout.Step) {
	d.Plan.Changes.Remove++
	if len(d.Plan.Removals) < listedRemovals {
		d.Plan.Removals = append(d.Plan.Removals, rollout.Removal{Cluster: c.Cluster.Name, Bundle: step.Bundle, Release: step.Release})
	}
	if !slices.Contains(d.Plan.Dropped, step.Bundle) {
		d.Plan.Dropped = append(d.Plan.Dropped, step.Bundle)
	}
	if d.dropped[step.Release] == nil {
		d.dropped[step.Release] = &dropped{entry: c.From.Record.Entry(step.Release)}
	}
	moved := d.dropped[step.Release]
	moved.clusters = append(moved.clusters, c.Cluster)
	moved.entry.HeldBy = max(moved.entry.HeldBy, c.From.Record.Entry(step.Release).HeldBy)
}

func (d *Draft) warn(warnings ...problem.Problem) {
	for _, p := range warnings {
		if len(d.Problems) < listedWarnings && !slices.Contains(d.Problems, p) {
			d.Problems = append(d.Problems, p)
		}
	}
}

// arrange gives the draft its waves, and numbers the members in their order.
func (d *Draft) arrange(waves rollout.Plan) {
	waves.Changes, waves.Removals, waves.Dropped = d.Plan.Changes, d.Plan.Removals, d.Plan.Dropped
	d.Plan = waves
	for i, wave := range d.Plan.Waves {
		for _, name := range wave.Clusters {
			m := d.byName[name]
			m.Wave, m.ID.Index = i, len(d.Members)
			d.Members = append(d.Members, m)
		}
	}
}

// placeGates comes last, once every doubt about the plan is known.
func (d *Draft) placeGates() {
	d.Plan.Objection = d.guard.Objection()
	d.Plan.PlaceGates(d.job.Rollout.Traits())
}

// Refused reports whether a problem rules the whole plan out.
func (d *Draft) Refused() bool { return problem.FirstError(d.Problems) != nil }
