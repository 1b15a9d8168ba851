package planner

import (
	"context"
	"fmt"
	"slices"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
)

// planAnchor drafts a rollback or a pin. Like an undo, it changes the history, and then delivers what that makes of each cluster's present position.
func (j *Job) planAnchor(ctx context.Context, f *Fleet) (*Draft, error) {
	anchor, moves, err := j.tryAnchor(ctx, f)
	if err != nil {
		return nil, err
	}

	d := j.draft()
	d.Problems = j.unknownBundles(moves)
	moves = slices.DeleteFunc(moves, func(m move) bool { return len(m.changed) == 0 })
	var renewals rollout.Renewals
	if j.Rollout.Kind == rollout.KindPin {
		// A pin moves nothing. Only what an older anchor holds elsewhere would, and that stays where it is.
		for _, m := range moves {
			anchor.LeaveOut(m.Cluster.ID, m.changed)
			renewals.Add(*j.history(), anchor, m.Cluster.ID, m.before, m.changed)
		}
		moves = nil
	}
	if j.Rollout.Kind == rollout.KindRollback {
		j.history().RollBackTo(anchor.Version)
	}
	for _, a := range append([]rollout.Anchor{anchor}, renewals.Anchors()...) {
		j.history().AddAnchor(a)
	}
	if j.Rollout.Kind == rollout.KindRollback {
		d.warn(j.outranked(anchor)...)
	}
	return d, j.deliverMoves(ctx, d, moves, anchor.Area)
}

// tryAnchor returns the job's anchor, and what it would do to each cluster in scope.
func (j *Job) tryAnchor(ctx context.Context, f *Fleet) (rollout.Anchor, []move, error) {
	if err := j.findBringing(ctx); err != nil {
		return rollout.Anchor{}, nil, err
	}
	anchor := j.newAnchor(f)
	holdings, err := j.holdingsIn(ctx, f, anchor.Area)
	if err != nil {
		return anchor, nil, err
	}
	if j.Rollout.Kind == rollout.KindPin {
		for _, h := range holdings {
			if at := j.inPlace(h); at.Revision != 0 && j.history().Keeps(at) {
				anchor.Keep(h.Cluster.ID, at)
			}
		}
	}
	moves, err := j.movesBy(ctx, anchor, holdings)
	return anchor, moves, err
}

// outranked warns of the older anchors that a rollback overrides. They may be someone else's.
func (j *Job) outranked(rollback rollout.Anchor) (warnings []problem.Problem) {
	for _, older := range j.history().Anchors {
		if older.Rollout != rollback.Rollout && older.HoldsIn(rollback.Area) {
			warnings = append(warnings, problem.Problem{
				Severity: problem.Warning,
				Message:  fmt.Sprintf("it outranks the pin of %s, and an `unpin` of the same releases ends both", j.Source.ID.Rollout(older.Rollout)),
			})
		}
	}
	return warnings
}

func (j *Job) newAnchor(f *Fleet) rollout.Anchor {
	r, history := j.Rollout, j.history().Clone()
	anchor := rollout.Anchor{Rollout: r.ID.Number, Terms: r.Terms, Area: areaOf(r.Scope, f.staying()), Version: r.Version, Pins: history.Pins}
	if r.Kind == rollout.KindPin {
		// A cluster that joins later gets nothing that is still on its way.
		for _, v := range history.Versions {
			if !slices.Contains(j.bringing, v.Number) {
				anchor.Version = v.Number
			}
		}
		return anchor
	}
	anchor.Pins = slices.DeleteFunc(anchor.Pins, func(p rollout.Pin) bool { return p.Undo > r.AsOf })
	if len(r.Scope.Bundles) == 0 {
		anchor.Exempt = j.Source.Spec.Rollout.UndoExempt
	}
	return anchor
}

func (j *Job) holdingsIn(ctx context.Context, f *Fleet, area rollout.Area) ([]Holding, error) {
	reported, err := j.planner.Store.Reported(ctx, j.Source.ID)
	if err != nil {
		return nil, err
	}
	var holdings []Holding
	clusters := slices.DeleteFunc(f.staying(), func(c store.Cluster) bool { return !area.HasCluster(c.ID) })
	for h, err := range each(clusters, func(c store.Cluster) (Holding, error) { return j.holding(ctx, c, reported[c.ID]) }) {
		if err != nil {
			return nil, err
		}
		holdings = append(holdings, h)
	}
	return holdings, nil
}

// move is what a new anchor would do to a cluster.
type move struct {
	Holding
	before rollout.Want
	// known are the bundles that the cluster has with or without it, and changed those that differ.
	known, changed []string
}

func (j *Job) movesBy(ctx context.Context, anchor rollout.Anchor, holdings []Holding) ([]move, error) {
	with := j.history().Clone()
	with.AddAnchor(anchor)
	var moves []move
	for _, h := range holdings {
		at := j.inPlace(h)
		if at.Revision == 0 || !with.Keeps(at) {
			continue // A catch-up plans it afresh.
		}
		before, err := j.want(ctx, h, at)
		if err != nil {
			return nil, err
		}
		after, err := with.Want(j.library.within(ctx), h.seen, at)
		if err != nil {
			return nil, err
		}
		m := move{Holding: h, before: before, changed: rollout.Differences(before.Bundles, after.Bundles)}
		for _, w := range slices.Concat(before.Bundles, after.Bundles) {
			if slices.Contains(anchor.Area.Bundles, w.Bundle) {
				m.known = append(m.known, w.Bundle)
			}
		}
		moves = append(moves, m)
	}
	return moves, nil
}

// unknownBundles refuses a name that would silently narrow the scope to nothing.
func (j *Job) unknownBundles(moves []move) (problems []problem.Problem) {
	for _, bundle := range j.Rollout.Scope.Bundles {
		if !slices.ContainsFunc(moves, func(m move) bool { return slices.Contains(m.known, bundle) }) {
			problems = append(problems, problem.Problem{
				Severity: problem.Error, Message: fmt.Sprintf("no cluster in scope has a bundle named %q", bundle), Fix: "see `slipway status`",
			})
		}
	}
	return problems
}

// deliverMoves makes the moved clusters members, in the waves and at the pace of the last rollout, from its last wave back.
func (j *Job) deliverMoves(ctx context.Context, d *Draft, moves []move, area rollout.Area) error {
	var (
		last rollout.Version
		pace rollout.Plan
	)
	for _, v := range j.history().Versions {
		if len(v.Waves) > 0 {
			last = v
		}
	}
	if len(moves) > 0 {
		r, err := j.planner.Store.Rollout(ctx, j.Source.ID.Rollout(last.Number))
		if err != nil {
			return fmt.Errorf("read the waves of the last rollout: %w", err)
		}
		pace = *r.Plan
	}
	waves := make([][]string, len(last.Waves)+1)
	for _, m := range moves {
		change, err := j.changeInPlace(ctx, m.Cluster, []rollout.Area{area})
		if err != nil {
			return err
		}
		if err := d.add(ctx, change, noneFree); err != nil {
			return err
		}
		wave := last.WaveOf(m.seen.Cluster)
		waves[wave] = append(waves[wave], m.Cluster.Name)
	}
	d.arrange(pace.Again(waves, true))
	return nil
}
