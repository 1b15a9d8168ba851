package planner

import (
	"slices"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/hub/plan"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// A plan's record lists this many of its removals, and of its clusters' warnings.
const (
	listedRemovals = 100
	listedWarnings = 20
)

// Draft is a plan that is not stored yet.
type Draft struct {
	Plan store.Plan
	// Members are in wave order. Their places lack the rollout.
	Members  []store.Member
	Problems []problem.Problem
	// Idle means that every cluster already runs the plan, and is ready or offline.
	Idle bool

	byName map[string]store.Member
	guard  plan.RemovalGuard
}

func (j *Job) draft() *Draft {
	return &Draft{byName: map[string]store.Member{}, guard: plan.RemovalGuard{Limits: j.Source.Spec.Rollout.Removals}}
}

// add makes a cluster a member. Removals that are approved already do not count against the limits.
func (d *Draft) add(c *Change, reported plan.Reported, approved func(assignment.Release) bool) {
	m := c.member
	m.ClusterID, m.Cluster, m.Outcome = c.Cluster.ID, c.Cluster.Name, api.OutcomePending
	m.Seen = store.Seen{Version: c.Cluster.Version, Recorded: c.From.Record.Generation, Reported: reported.Generation, Origin: c.From.Standing.Origin.Rollout}

	removals, unapproved := c.Removals(), 0
	for _, step := range removals {
		m.Removals = append(m.Removals, step.Release)
		if !approved(step.Release) {
			unapproved++
		}
		if len(d.Plan.Removals) < listedRemovals {
			d.Plan.Removals = append(d.Plan.Removals, api.Removal{Cluster: m.Cluster, Bundle: step.Bundle, Release: step.Release})
		}
	}
	d.guard.Add(m.Cluster, c.From.Record, unapproved)
	c.Count(&d.Plan.Changes)
	d.Plan.Changes.Remove += len(removals)
	d.byName[m.Cluster] = m
	for _, p := range c.warnings {
		if len(d.Problems) < listedWarnings && !slices.Contains(d.Problems, p) {
			d.Problems = append(d.Problems, p)
		}
	}
}

func noneApproved(assignment.Release) bool { return false }
func allApproved(assignment.Release) bool  { return true }

// arrange numbers the members in the order of the schedule's waves.
func (d *Draft) arrange(schedule plan.Schedule) {
	d.Plan.Schedule, d.Plan.Objection = schedule, d.guard.Objection()
	for i, wave := range schedule.Waves {
		d.Plan.Sizes = append(d.Plan.Sizes, len(wave.Clusters))
		for _, name := range wave.Clusters {
			m := d.byName[name]
			m.Wave, m.Place.Position = i, len(d.Members)
			d.Members = append(d.Members, m)
		}
	}
}

// Refused reports whether a problem rules the whole plan out.
func (d *Draft) Refused() bool { return problem.FirstError(d.Problems) != nil }
