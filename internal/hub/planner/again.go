package planner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/hub/plan"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
)

// planAgain drafts an undo or a narrowed retry. Both touch only the clusters
// that the revision reached and that are still on it, so neither can go round a gate.
func (j *Job) planAgain(ctx context.Context, clusters []store.Cluster) (*Draft, error) {
	r := j.Rollout
	first, err := j.planner.Store.Rollout(ctx, j.Source.Ref.Rollout(r.Origin.Rollout))
	if err != nil {
		return nil, err
	}
	history, err := j.planner.Store.MembersFrom(ctx, first.Ref)
	if err != nil {
		return nil, err
	}
	reported, err := j.planner.Store.Reported(ctx, j.Source.Ref)
	if err != nil {
		return nil, err
	}

	d, reaches := j.draft(), reachOf(history, first)
	earlier := superseded{job: j, reaches: map[int]map[string]reach{}}
	waves := make([][]string, len(first.Plan.Waves))
	complete := slices.ContainsFunc(j.Source.Passes, func(p plan.Pass) bool { return p.Rollout == r.Origin.Rollout && p.Complete })
	for _, c := range clusters {
		reach, ok := reaches[c.ID]
		if !ok {
			continue
		}
		m := store.Member{Origin: r.Origin}
		if m.Bundles, ok = narrow(r.Scope, reach.last); !ok {
			continue
		}
		approved := noneApproved
		if r.Kind == api.KindUndo {
			if reach.undo, err = earlier.pastUnproven(ctx, c, reach.undo); err != nil {
				return nil, err
			}
			m.Origin, m.Undo, approved = plan.Origin{}, &reach.undo, allApproved
		}
		change, err := j.Change(ctx, c, m)
		if err != nil {
			return nil, err
		}
		// Removals follow the revision's last gate, which a narrowed retry does not pass.
		change.deferRemovals = r.Kind != api.KindUndo && !complete
		if change.From.Standing.Origin.Rollout == r.Origin.Rollout {
			d.add(change, reported[c.ID], approved)
			waves[reach.wave] = append(waves[reach.wave], c.Name)
		}
	}

	var schedule plan.Schedule
	for i, names := range waves {
		if len(names) > 0 {
			wave := plan.Ungated(first.Plan.Waves[i].Name, names)
			wave.MaxConcurrent = max(1, first.Plan.Waves[i].MaxConcurrent)
			schedule.Waves = append(schedule.Waves, wave)
		}
	}
	if r.Kind == api.KindUndo {
		slices.Reverse(schedule.Waves)
	}
	d.arrange(schedule)
	if len(d.Members) == 0 && (r.Narrowed() || len(reaches) > 0) {
		d.Problems = append(d.Problems, problem.Problem{
			Severity: problem.Error,
			Message:  fmt.Sprintf("no cluster in scope runs what %s recorded", first.Ref),
			Fix:      "see `slipway rollout list` for a later rollout that replaced it",
		})
	}
	return d, nil
}

// reach is how a revision came to one cluster.
type reach struct {
	wave int
	undo store.Undo
	// last is the latest attempt.
	last store.Member
}

func reachOf(history []store.Member, first store.Rollout) map[string]reach {
	planned := map[string]int{}
	reaches := map[string]reach{}
	for _, m := range history {
		if m.Place.Rollout == first.Ref {
			planned[m.ClusterID] = m.Wave
		}
		if m.Before == nil {
			continue
		}
		r, seen := reaches[m.ClusterID]
		if !seen {
			// What the cluster ran unknown to the hub, as after a wipe, is older than the new record, but not than the old.
			r.undo = store.Undo{To: *m.Before, Since: max(m.Generation, m.Before.Record.Generation+1)}
			if r.wave, seen = planned[m.ClusterID]; !seen {
				r.wave = len(first.Plan.Waves) - 1 // It joined afterwards.
			}
		}
		r.last = m
		reaches[m.ClusterID] = r
	}
	return reaches
}

// superseded reads how far superseded rollouts came, each once.
type superseded struct {
	job *Job
	// reaches is by rollout, and empty for one that was not superseded.
	reaches map[int]map[string]reach
}

// pastUnproven takes an undo back past revisions that were superseded before
// they passed the cluster's wave. A rollout that takes over answers for those:
// otherwise, of two bad commits in a row, a canary would be left on the first.
func (s superseded) pastUnproven(ctx context.Context, c store.Cluster, undo store.Undo) (store.Undo, error) {
	for {
		to := undo.To.Standing
		if pass, _ := s.job.Source.Passes.For(s.job.Workspace.Target(c)); to.Pinned || to.Origin.Rollout <= pass.Rollout {
			return undo, nil
		}
		reaches, err := s.of(ctx, to.Origin.Rollout)
		older, ok := reaches[c.ID]
		if err != nil || !ok || older.undo.To.Standing.Origin.Rollout >= to.Origin.Rollout {
			return undo, err
		}
		undo = older.undo
	}
}

func (s superseded) of(ctx context.Context, number int) (map[string]reach, error) {
	if reaches, ok := s.reaches[number]; ok {
		return reaches, nil
	}
	s.reaches[number] = nil
	r, err := s.job.planner.Store.Rollout(ctx, s.job.Source.Ref.Rollout(number))
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil // It was pruned, which one that an undo must go past is not.
	}
	if err != nil || r.State != api.RolloutSuperseded {
		return nil, err
	}
	history, err := s.job.planner.Store.MembersFrom(ctx, r.Ref)
	s.reaches[number] = reachOf(history, r)
	return s.reaches[number], err
}

// narrow says whether a scope takes in a member, and which of its bundles: none means all.
func narrow(scope api.Scope, m store.Member) (bundles []string, ok bool) {
	if len(scope.Clusters) > 0 && !slices.Contains(scope.Clusters, m.Cluster) {
		return nil, false
	}
	if !scope.Failed {
		return scope.Bundles, true
	}
	for _, cause := range m.Causes {
		if cause.Bundle == "" {
			return scope.Bundles, true
		}
		if len(scope.Bundles) == 0 || slices.Contains(scope.Bundles, cause.Bundle) {
			bundles = append(bundles, cause.Bundle)
		}
	}
	return bundles, len(bundles) > 0
}
