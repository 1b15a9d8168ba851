package operators

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
)

func (a *API) status(ctx context.Context, r request) (api.Status, error) {
	query := r.URL.Query()
	name, bundle, source := query.Get("cluster"), query.Get("bundle"), query.Get("source")
	selector, err := parseSelector(query.Get("selector"))
	if err := cmp.Or(r.needsFor(api.RoleViewer, source), err); err != nil {
		return api.Status{}, err
	}
	sources, err := a.listSources(ctx, r)
	if err != nil {
		return api.Status{}, err
	}
	if source != "" {
		if sources = slices.DeleteFunc(sources, func(s api.Source) bool { return s.Name != source }); len(sources) == 0 {
			return api.Status{}, orMissing(store.ErrNotFound, "source", source, r.workspace)
		}
	}
	clusters, err := a.clustersNamed(ctx, r.workspace, name)
	if err != nil {
		return api.Status{}, err
	}
	clusters = slices.DeleteFunc(clusters, func(c store.Cluster) bool { return !selector.Matches(labels.Set(c.Labels)) })
	reader, err := a.releaseReader(ctx, r, source)
	if err != nil {
		return api.Status{}, err
	}
	if name == "" && query.Get("alike") == "true" {
		if reader.glances, err = a.Store.Glances(ctx, r.workspace); err != nil {
			return api.Status{}, fmt.Errorf("read the records of %s: %w", r.workspace, err)
		}
	}

	out := api.Status{Sources: sources, Clusters: make([]api.ClusterStatus, len(clusters))}
	for i, c := range clusters {
		if out.Clusters[i].Cluster, err = a.clusterView(ctx, c, reader.workspace.Now); err != nil {
			return out, err
		}
	}
	err = reader.each(ctx, clusters, func(group []int, releases []api.ReleaseStatus) {
		releases = slices.DeleteFunc(releases, func(r api.ReleaseStatus) bool { return bundle != "" && r.Bundle != bundle })
		if name == "" {
			abridge(releases)
		}
		out.Clusters[group[0]].Releases = releases
		for _, i := range group[1:] {
			out.Clusters[i].Like = clusters[group[0]].Name
		}
	})
	if err == nil && name != "" && bundle != "" && len(clusters) > 0 && len(out.Clusters[0].Releases) == 0 {
		err = noBundle(name, bundle)
	}
	return out, err
}

// clustersNamed returns one cluster, or all of a workspace's if there is no name.
func (a *API) clustersNamed(ctx context.Context, workspace, name string) ([]store.Cluster, error) {
	if name == "" {
		return a.Store.Clusters(ctx, workspace)
	}
	c, err := a.Store.Cluster(ctx, workspace, name)
	return []store.Cluster{c}, orMissing(err, "cluster", name, workspace)
}

// abridge leaves out what only the status of one cluster shows.
func abridge(releases []api.ReleaseStatus) {
	for i := range releases {
		r := &releases[i]
		r.Objects, r.Diff, r.Warnings = nil, "", r.Warnings[:min(len(r.Warnings), 1)]
	}
}
