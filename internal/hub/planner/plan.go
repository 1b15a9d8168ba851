package planner

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
)

// Plan plans a rollout, once, and returns it. One whose plan is refused comes back with BadInput and no plan.
// A catch-up needs no call: the sweep plans it as it finds it.
func (p *Planner) Plan(ctx context.Context, id rollout.ID) (rollout.Rollout, error) {
	r, err := p.Store.Rollout(ctx, id)
	if err != nil {
		return r, err
	}
	if r.Plan != nil || r.State.Ended() {
		return r, nil
	}
	src, err := p.Store.Source(ctx, id.SourceID)
	if err != nil {
		return r, err
	}
	f, err := p.Fleet(ctx, id.Workspace)
	if err != nil {
		return r, err
	}
	j := p.job(r, src, f.Workspace)
	d, err := j.plan(ctx, f)
	if err == nil && src.Spec.Managing() && (r.Kind == rollout.KindUndo || r.Kind.Anchors()) {
		d.warn(problem.Problem{
			Severity: problem.Warning, Message: "this concerns only releases: what the source applies to the hub goes on following Git",
			Fix: "revert the commit, or pause the source",
		})
	}
	if err == nil {
		err = d.refuseTakenBack(ctx)
	}
	if err == nil && !d.Refused() {
		err = d.findHeirs(ctx, f)
	}
	if err == nil {
		d.placeGates()
		err = p.Store.UpdateSource(ctx, id.SourceID, func(tx *store.Tx) error {
			return tx.ChangeRollout(ctx, id, func(stored *rollout.Rollout) error {
				defer func() { r = *stored }()
				return d.store(ctx, tx, stored, src.History)
			})
		})
	}
	if err != nil {
		return r, fmt.Errorf("plan %s: %w", id, err)
	}
	return r, nil
}

func (j *Job) plan(ctx context.Context, f *Fleet) (*Draft, error) {
	switch r := j.Rollout; {
	case r.Traits().Gated:
		return j.planVersion(ctx, f, nil)
	case r.Kind.Anchors():
		return j.planAnchor(ctx, f)
	case r.Kind == rollout.KindRemove:
		return j.planRemoval(ctx, f)
	default:
		return j.planBack(ctx, f)
	}
}

// store makes the draft a rollout's plan, and the job's history the source's. Seen is the history that the job began with.
func (d *Draft) store(ctx context.Context, tx *store.Tx, r *rollout.Rollout, seen rollout.History) error {
	if r.Plan != nil || r.State.Ended() {
		return nil
	}
	for _, p := range d.Problems {
		if !slices.Contains(r.Problems, p) {
			r.Problems = append(r.Problems, p)
		}
	}
	if r.BadInput = d.Refused(); r.BadInput {
		return nil
	}
	r.Plan, r.Slips = &d.Plan, d.Slips
	err := tx.ChangeSource(ctx, r.ID.SourceID, func(src *store.Source) error {
		if !reflect.DeepEqual(src.History.Clone(), seen.Clone()) {
			return ErrMoved
		}
		src.History, src.Heirs = d.job.Source.History, d.job.Source.Heirs
		return nil
	})
	if err != nil {
		return err
	}
	return tx.PutMembers(ctx, r.ID, d.Members)
}

// planRemoval drafts the removal of a source. Asking for it was its approval.
func (j *Job) planRemoval(ctx context.Context, f *Fleet) (*Draft, error) {
	reported, err := j.planner.Store.Reported(ctx, j.Source.ID)
	if err != nil {
		return nil, err
	}
	d := j.draft()
	var names []string
	for change, err := range each(f.staying(), func(c store.Cluster) (*Change, error) {
		h, err := j.holding(ctx, c, reported[c.ID])
		if err != nil {
			return nil, err
		}
		return j.change(ctx, h, rollout.Position{})
	}) {
		if err != nil {
			return nil, err
		}
		if !change.Concerns() && !change.Reported.Unrecorded(change.From.Standing) {
			continue
		}
		if err := d.add(ctx, change, allFree); err != nil {
			return nil, err
		}
		names = append(names, change.Cluster.Name)
	}
	d.arrange(rollout.Plan{Waves: []rollout.Wave{rollout.Ungated("all", names)}})
	return d, nil
}
