package operators

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// labelClusters sets labels only once the caller has seen what they would remove. That is the removals' approval.
func (a *API) labelClusters(ctx context.Context, r request, in api.Relabel) (api.Relabelled, error) {
	chosen, err := r.chosen(ctx, &a.Store.Queries, in.Selector)
	if err := cmp.Or(err, checkLabels(in.Set)); err != nil {
		return api.Relabelled{}, err
	}
	var out api.Relabelled
	one := r.PathValue("cluster") != ""
	if one {
		out.Labels = relabel(chosen[0].Labels, in)
	} else {
		out.Clusters = clusterNames(chosen)
	}
	var changed []store.Cluster
	for _, c := range chosen {
		if labels := relabel(c.Labels, in); !maps.Equal(labels, c.Labels) {
			c.Labels = labels
			changed = append(changed, c)
		}
	}
	if out.Done = len(changed) == 0; out.Done {
		return out, nil
	}

	steps, err := a.Planner.Relabelled(ctx, r.workspace, changed)
	if err != nil {
		return out, err
	}
	listSteps(&out, steps, !one)
	confirmed := map[api.ReleaseRef]bool{}
	for _, ref := range in.Confirm {
		confirmed[ref] = true
	}
	if in.DryRun || slices.ContainsFunc(out.Removals, func(ref api.ReleaseRef) bool { return !confirmed[ref] }) {
		return out, nil
	}
	began := time.Now()
	if err := a.Store.Update(ctx, func(tx *store.Tx) error { return setLabels(ctx, tx, r, changed, steps) }); err != nil {
		return out, err
	}
	out.Done, out.Rollouts = true, a.rollOutInputs(ctx, r.workspace, began)
	return out, nil
}

func relabel(before map[string]string, in api.Relabel) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, before)
	maps.Copy(labels, in.Set)
	maps.DeleteFunc(labels, func(key, _ string) bool { return slices.Contains(in.Unset, key) })
	return labels
}

func listSteps(out *api.Relabelled, all []planner.Steps, withCluster bool) {
	for _, steps := range all {
		for _, step := range steps.Steps {
			ref := api.ReleaseRef{Cluster: when(withCluster, steps.Cluster.Name), Source: steps.Source, Bundle: step.Bundle, Release: step.Release}
			switch step.Action {
			case rollout.Remove:
				out.Removals = append(out.Removals, ref)
			case rollout.Upgrade:
				out.Upgrades = append(out.Upgrades, ref)
			case rollout.Install:
				out.Installs = append(out.Installs, ref)
			case rollout.Unchanged, rollout.Broken:
			}
		}
	}
}

// setLabels stores the labels of some clusters under one stamp, so that they go out as one rollout, and approves their removals.
func setLabels(ctx context.Context, tx *store.Tx, r request, planned []store.Cluster, all []planner.Steps) error {
	stamp, err := tx.NextStamp(ctx, r.workspace, r.by)
	if err != nil {
		return err
	}
	for _, p := range planned {
		c, err := tx.Cluster(ctx, r.workspace, p.Name)
		if err != nil {
			return orMissing(err, "cluster", p.Name, r.workspace)
		}
		if c.ID != p.ID || c.LabelsStamp != p.LabelsStamp {
			return conflict("the cluster %s has just been changed by someone else: try again", c.Name)
		}
		c.Labels, c.LabelsStamp, c.ChangedBy = p.Labels, stamp, r.by
		if err := tx.PutCluster(ctx, c); err != nil {
			return err
		}
	}
	for _, steps := range all {
		var removals []assignment.Release
		for _, step := range steps.Steps {
			if step.Action == rollout.Remove {
				removals = append(removals, step.Release)
			}
		}
		if len(removals) == 0 {
			continue
		}
		if err := tx.ApproveRemovals(ctx, steps.Cluster.ID, steps.Source, removals); err != nil {
			return err
		}
	}
	return nil
}
