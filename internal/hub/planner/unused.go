package planner

import (
	"context"
	"fmt"
	"slices"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/spec/target"
	"github.com/slipway-cd/slipway/internal/spec/window"
)

// Deleted names objects of a workspace. Resources and policies are by their keys.
type Deleted struct{ Groups, Schedules, Resources, Policies []string }

// CheckUnused refuses to delete what a source names, or what decides a cluster's assignments, wave or schedule.
func (p *Planner) CheckUnused(ctx context.Context, workspace string, gone Deleted) error {
	with, err := p.Fleet(ctx, workspace)
	if err != nil {
		return err
	}
	without := with.without(gone)
	for _, schedule := range without.Schedules {
		for _, t := range schedule.Targets {
			if choosesBy(t.Criteria, with, without, gone) {
				return rollout.Refuse("it is in use: the Schedule %s chooses clusters by that group", schedule.Name)
			}
		}
	}
	if err := checkPolicies(with, without, gone); err != nil {
		return err
	}
	sources, err := p.Store.Sources(ctx, workspace)
	if err != nil {
		return fmt.Errorf("read the sources of %s: %w", workspace, err)
	}
	for _, src := range slices.DeleteFunc(sources, func(s store.Source) bool { return s.Removed }) {
		for field, group := range src.Spec.Groups() {
			if slices.Contains(gone.Groups, group) {
				return rollout.Refuse("the group %s is in use: the source %s names it in %s", group, src.Name, field)
			}
		}
		if err := p.catchUpJob(src, with.Workspace).checkAlike(ctx, with, without); err != nil {
			return err
		}
	}
	return nil
}

// checkPolicies refuses to delete a group by which a policy that stays chooses clusters.
func checkPolicies(with, without *Fleet, gone Deleted) error {
	for _, p := range with.Policies {
		for _, criteria := range p.Criteria() {
			if !slices.Contains(gone.Policies, p.Key()) && choosesBy(criteria, with, without, gone) {
				return rollout.Refuse("it is in use: the policy %s chooses clusters by that group", p.Name)
			}
		}
	}
	return nil
}

// choosesBy reports whether criteria name a group that is deleted, or choose other clusters without it.
func choosesBy(criteria target.Criteria, with, without *Fleet, gone Deleted) bool {
	differs := func(c store.Cluster) bool {
		return criteria.Matches(with.Target(c)) != criteria.Matches(without.Target(c))
	}
	return slices.Contains(gone.Groups, criteria.ClusterGroup) || slices.ContainsFunc(with.Clusters, differs)
}

func (f *Fleet) without(gone Deleted) *Fleet {
	less := *f
	less.Groups = slices.DeleteFunc(slices.Clone(f.Groups), func(g target.Group) bool { return slices.Contains(gone.Groups, g.Name) })
	less.Schedules = slices.DeleteFunc(slices.Clone(f.Schedules), func(s window.Schedule) bool { return slices.Contains(gone.Schedules, s.Name) })
	less.Resources = slices.DeleteFunc(slices.Clone(f.Resources), func(r rollout.Resource) bool { return slices.Contains(gone.Resources, r.Key()) })
	return &less
}

// checkAlike refuses unless the source treats two fleets alike, by the revision that each cluster has and by its latest.
func (j *Job) checkAlike(ctx context.Context, with, without *Fleet) error {
	standings, err := j.planner.Store.Standings(ctx, j.Source.ID)
	if err != nil {
		return err
	}
	library, history, waves := j.library.within(ctx), j.history(), j.Source.Spec.Rollout.Waves
	for _, c := range with.staying() {
		before, after := with.Target(c), without.Target(c)
		running := history.Version(standings[c.ID].At.Revision)
		if rollout.DeclaredWaveOf(waves, before).Name != rollout.DeclaredWaveOf(waves, after).Name || running.WaveOf(before) != running.WaveOf(after) {
			return rollout.Refuse("it is in use: it puts the cluster %s in its wave of the source %s", c.Name, j.Source.Name)
		}
		for _, revision := range slices.Compact([]rollout.Revision{running.Revision, history.Latest}) {
			if revision.Digest == "" {
				continue
			}
			first, err := library.Assign(revision.Digest, before, with.copies())
			if err != nil {
				return err
			}
			second, err := library.Assign(revision.Digest, after, without.copies())
			if err != nil {
				return err
			}
			if bundles := rollout.Differences(first, second); len(bundles) > 0 {
				return rollout.Refuse("it is in use: the bundle %s of the source %s reads it on the cluster %s", bundles[0], j.Source.Name, c.Name)
			}
		}
	}
	return nil
}
