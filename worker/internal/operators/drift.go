package operators

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// noteDrift adds to a plan what a cluster reports of the releases that the deploy would not write to.
func (a *API) noteDrift(ctx context.Context, plan *api.Plan, change *planner.Change) error {
	report, err := a.Store.Report(ctx, change.Cluster.ID, plan.Source)
	if err != nil {
		return fmt.Errorf("read the report of the cluster %s: %w", change.Cluster.Name, err)
	}
	for _, said := range report.Body.Releases {
		unchanged := func(step rollout.Step) bool { return step.Release == said.Release && step.Action == rollout.Unchanged }
		if (said.Drifted || said.Reason == wire.ReasonDrifted) && slices.ContainsFunc(change.Steps, unchanged) {
			plan.Drift = withDrift(plan.Drift, change.Cluster.Name, said)
		}
	}
	return nil
}

// withDrift puts together the clusters on which a release has drifted alike.
func withDrift(all []api.PlanDrift, cluster string, said wire.ReleaseStatus) []api.PlanDrift {
	i := slices.IndexFunc(all, func(d api.PlanDrift) bool {
		return d.Release == said.Release && reflect.DeepEqual(d.Objects, said.Objects)
	})
	if i < 0 {
		i, all = len(all), append(all, api.PlanDrift{Bundle: said.Bundle, Release: said.Release, Objects: said.Objects})
	}
	all[i].Clusters = append(all[i].Clusters, cluster)
	return all
}
