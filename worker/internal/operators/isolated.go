package operators

import (
	"cmp"
	"context"
	"slices"

	"github.com/slipway-cd/slipway/internal/base/imageref"
	"github.com/slipway-cd/slipway/internal/hub/fetch"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/worker/internal/isolated"
)

// previewIsolated is the plan of a caller who may not deploy, and so may read no secret and run nothing.
func (a *API) previewIsolated(ctx context.Context, r request, in api.Preview) (api.Plan, error) {
	if in.Spec != nil {
		return api.Plan{}, r.needs(api.RoleDeployer, "a plan of a folder or a URL, and not of a source with --ref,")
	}
	stored, err := existing(ctx, &a.Store.Queries, r.source())
	if err != nil {
		return api.Plan{}, err
	}
	proposed := stored.Source
	proposed.Spec = withOverrides(stored.Spec, in)
	if err := cmp.Or(r.mayPropose(stored.Spec, in.Images), checkSource(proposed)); err != nil {
		return api.Plan{}, err
	}
	if _, err := settled(ctx, &a.Store.Queries, stored.ID, proposed.Spec); err != nil {
		return api.Plan{}, err
	}
	commits, err := isolated.Fetch(ctx, a.Planner.Fetcher, stored, proposed)
	if err != nil {
		problems, _ := fetch.Problems(err)
		return api.Plan{}, refuseAll(problems)
	}
	fleet, err := a.Planner.Fleet(ctx, r.workspace)
	if err != nil {
		return api.Plan{}, err
	}
	result, err := commits.Compare(ctx, fleet, in.Diff)
	if err != nil {
		return api.Plan{}, err
	}

	var clusters []*previewed
	for _, c := range result.Clusters {
		clusters = append(clusters, &previewed{cluster: store.Cluster{Name: c.Name}, releases: c.Releases})
	}
	out := api.Plan{
		Source: stored.Name, Commit: commits.Proposed.Commit, Isolated: true, Base: commits.Current.Commit, Problems: result.Problems,
		Changes: api.Changes(result.Plan.Changes), NeedsApproval: result.Plan.Doubts(), Settings: settingChanges(stored, proposed.Spec),
		Waves: planWaves(proposed, result.Plan), Groups: group(clusters),
	}
	out.Pins, err = a.pinViews(ctx, stored)
	return out, err
}

// mayPropose keeps a planner to a source's own repository and registries.
func (r request) mayPropose(stored source.Spec, images []source.Image) error {
	if stored.Repo == "" {
		return r.needs(api.RoleDeployer, "a plan of a source that is not in Git")
	}
	for _, image := range images {
		own := func(i source.Image) bool {
			return imageref.FullRepository(i.Repository) == imageref.FullRepository(image.Repository)
		}
		if !slices.ContainsFunc(stored.Images, own) {
			return r.needs(api.RoleDeployer, "a plan with an image from a repository that the source does not name")
		}
	}
	return nil
}
