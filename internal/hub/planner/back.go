package planner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// past is the rollout that an undo takes back, or a narrowed retry repeats.
type past struct {
	rollout rollout.Rollout
	version rollout.Version
	// members is by cluster ID.
	members map[string]rollout.Member
}

func (j *Job) past(ctx context.Context) (past, error) {
	of, err := j.planner.Store.Rollout(ctx, j.Source.ID.Rollout(j.Rollout.Version))
	if err != nil {
		return past{}, err
	}
	members, err := j.planner.Store.Members(ctx, of.ID)
	if err != nil {
		return past{}, fmt.Errorf("read the clusters of %s: %w", of.ID, err)
	}
	p := past{rollout: of, version: j.version(), members: map[string]rollout.Member{}}
	for _, m := range members {
		p.members[m.ClusterID] = m
	}
	return p, nil
}

// reached reports whether a cluster got the version, from its rollout or by catching up.
func (p past) reached(id string, c target.Cluster, s rollout.Standing) bool {
	return s.At.Has(p.version) && (p.members[id].Reached() || p.version.Clears(c))
}

// planBack drafts an undo or a narrowed retry. Either changes the pins, and then delivers
// what they make of each cluster's present position, so neither can go round a gate.
func (j *Job) planBack(ctx context.Context, f *Fleet) (*Draft, error) {
	of, err := j.past(ctx)
	if err != nil {
		return nil, err
	}
	if err := j.findBringing(ctx); err != nil {
		return nil, err
	}
	areas, err := j.areas(ctx, f, of)
	if err != nil {
		return nil, err
	}
	undoing := j.Rollout.Kind == rollout.KindUndo
	var concerned []store.Cluster
	switch {
	case of.version.Number == 0 || len(areas) == 0:
	case undoing:
		concerned, err = j.pin(ctx, f, of, areas)
	default:
		concerned, err = j.unpin(ctx, f, of, areas)
	}
	if err != nil {
		return nil, err
	}

	d := j.draft()
	waves := make([][]string, len(of.version.Waves)+1)
	for _, c := range concerned {
		change, err := j.changeInPlace(ctx, c, areas)
		if err != nil {
			return nil, err
		}
		free := noneFree
		if undoing {
			free = j.unproven(of, change.Holding)
		}
		if err := d.add(ctx, change, free); err != nil {
			return nil, err
		}
		wave := of.version.WaveOf(change.seen.Cluster)
		waves[wave] = append(waves[wave], c.Name)
	}
	d.arrange(of.rollout.Plan.Again(waves, j.Rollout.Traits().Urgent))
	if len(d.Members) == 0 && j.Rollout.Scope.Narrowed() {
		d.Problems = append(d.Problems, problem.Problem{
			Severity: problem.Error,
			Message:  fmt.Sprintf("no release in scope runs what %s brought", of.rollout.ID),
			Fix:      "see `slipway status` for what runs, and `slipway rollout list` for a later rollout that changed it",
		})
	} else if undoing {
		first, err := j.firstAttempt(ctx, of)
		if err != nil {
			return nil, err
		}
		d.Problems = append(d.Problems, j.leftStanding(of, first)...)
	}
	if stopped := of.rollout; d.Refused() && stopped.State == rollout.Superseded && stopped.UndoneBy == j.Rollout.ID.Number {
		d.Problems = append(d.Problems, problem.Problem{
			Severity: problem.Warning, Message: fmt.Sprintf("%s is stopped all the same", stopped.ID),
			Fix: fmt.Sprintf("to go on with it, run `slipway rollout retry %s`", stopped.ID),
		})
	}
	return d, nil
}

// firstAttempt returns the first of the unsuccessful rollouts that one has repeated, or zero.
// It stops at a success: nobody should be told to undo what has proved itself.
func (j *Job) firstAttempt(ctx context.Context, of past) (first int, err error) {
	for _, number := range j.history().Repeated(of.version) {
		earlier, err := j.planner.Store.Rollout(ctx, j.Source.ID.Rollout(number))
		if errors.Is(err, store.ErrNotFound) || earlier.State == rollout.Succeeded {
			break
		}
		if err != nil {
			return 0, fmt.Errorf("read the rollout that %s repeated: %w", of.rollout.ID, err)
		}
		first = number
	}
	return first, nil
}

// leftStanding says what an undo leaves running that a person may expect to go: what an earlier rollout had brought already.
func (j *Job) leftStanding(of past, first int) []problem.Problem {
	idle := slices.ContainsFunc(j.history().Pins, func(p rollout.Pin) bool { return p.Undo == j.Rollout.ID.Number && len(p.Changed) == 0 })
	earlier, repeats := j.Source.ID.Rollout(first), first != 0
	undoEarlier := fmt.Sprintf("run `slipway rollout undo %s`", earlier)
	switch {
	case idle && repeats:
		message := fmt.Sprintf("%s only repeated %s, so it has nothing to take back", of.rollout.ID, earlier)
		return []problem.Problem{{Severity: problem.Error, Message: message, Fix: undoEarlier}}
	case idle:
		// It is not refused, since the rollouts before it cannot be undone until it is.
		message := fmt.Sprintf("%s changed no release that can go back, so all stays as it is", of.rollout.ID)
		return []problem.Problem{{Severity: problem.Warning, Message: message, Fix: "see `slipway rollout list` for the rollout that made the change"}}
	case repeats:
		message := fmt.Sprintf("%s repeated %s, and a cluster that this earlier one reached may keep it", of.rollout.ID, earlier)
		return []problem.Problem{{Severity: problem.Warning, Message: message, Fix: undoEarlier + " too"}}
	default:
		return nil
	}
}

func (j *Job) changeInPlace(ctx context.Context, c store.Cluster, areas []rollout.Area) (*Change, error) {
	h, err := j.holdingNow(ctx, c)
	if err != nil {
		return nil, err
	}
	change, err := j.change(ctx, h, j.inPlace(h))
	if err != nil {
		return nil, err
	}
	change.removals = slices.DeleteFunc(change.removals, func(step rollout.Step) bool {
		return !slices.ContainsFunc(areas, func(a rollout.Area) bool { return a.HasCluster(c.ID) && a.HasBundle(step.Bundle) })
	})
	return change, nil
}

// unproven picks the releases of a cluster that never passed a gate there. An undo removes those whatever the source's limits.
func (j *Job) unproven(of past, h Holding) func(assignment.Release) bool {
	passed := j.history().Cleared(h.seen.Cluster).Inputs
	if passed == of.version.Number && of.members[h.Cluster.ID].Outcome == rollout.OutcomeFailed {
		// The wave has passed without this cluster.
		passed--
	}
	return func(release assignment.Release) bool { return h.From.Record.Entry(release).First > passed }
}

// areas resolves the rollout's scope. The whole is one empty area, and none means that nothing is in scope.
func (j *Job) areas(ctx context.Context, f *Fleet, of past) ([]rollout.Area, error) {
	scope := j.Rollout.Scope
	if !scope.Failed && len(scope.Clusters) == 0 {
		return []rollout.Area{{Bundles: scope.Bundles}}, nil
	}
	var areas []rollout.Area
	for _, c := range f.staying() {
		if !scope.HasCluster(c.Name) {
			continue
		}
		bundles, some := scope.Bundles, true
		if scope.Failed {
			causes, err := j.failures(ctx, c, of)
			if err != nil {
				return nil, err
			}
			bundles, some = failedBundles(causes, scope.Bundles)
		}
		if !some {
			continue
		}
		i := slices.IndexFunc(areas, func(a rollout.Area) bool { return slices.Equal(a.Bundles, bundles) })
		if i < 0 {
			i, areas = len(areas), append(areas, rollout.Area{Bundles: bundles})
		}
		areas[i].Clusters = append(areas[i].Clusters, c.ID)
	}
	for _, area := range areas {
		slices.Sort(area.Clusters)
	}
	return areas, nil
}

// failures returns why a cluster failed in a rollout. For one that caught up afterwards, it is what fails there now.
func (j *Job) failures(ctx context.Context, c store.Cluster, of past) ([]rollout.Cause, error) {
	if m := of.members[c.ID]; m.Outcome == rollout.OutcomeFailed || m.Outcome == rollout.OutcomeReady {
		return m.Causes, nil
	}
	report, err := j.planner.Store.Report(ctx, c.ID, j.Source.Name)
	if err != nil {
		return nil, fmt.Errorf("read the report of the cluster %s: %w", c.Name, err)
	}
	_, trouble := rollout.Summarize(report.Body)
	causes := make([]rollout.Cause, len(trouble))
	for i, status := range trouble {
		causes[i] = rollout.CauseOf(status, true)
	}
	return causes, nil
}

// failedBundles narrows some bundles, or with none all, to those that failed. A cause that names no bundle fails them all.
func failedBundles(causes []rollout.Cause, among []string) (bundles []string, some bool) {
	for _, cause := range causes {
		if cause.Bundle == "" {
			return among, true
		}
		if len(among) == 0 || slices.Contains(among, cause.Bundle) {
			bundles = append(bundles, cause.Bundle)
		}
	}
	slices.Sort(bundles)
	return bundles, len(bundles) > 0
}

// idsOf returns the IDs of some of the clusters, in order.
func idsOf(clusters []store.Cluster, pick func(store.Cluster) bool) []string {
	var ids []string
	for _, c := range clusters {
		if pick(c) {
			ids = append(ids, c.ID)
		}
	}
	slices.Sort(ids)
	return ids
}
