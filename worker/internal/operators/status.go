package operators

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
)

// holding is what one cluster is assigned and reports for one source.
type holding struct {
	assigned rollout.Assigned
	report   store.Report
}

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
	clusters, holdings, err := a.holdings(ctx, r.workspace, name)
	if err != nil {
		return api.Status{}, err
	}

	statuses, err := a.statuses(ctx, r)
	if err != nil {
		return api.Status{}, err
	}

	out, now := api.Status{Sources: sources, Clusters: []api.ClusterStatus{}}, time.Now()
	for _, c := range clusters {
		if !selector.Matches(labels.Set(c.Labels)) {
			continue
		}
		view := api.ClusterStatus{}
		if view.Cluster, err = a.clusterView(ctx, c, now); err != nil {
			return out, err
		}
		if view.Releases, err = statuses.of(ctx, c, holdings[c.ID], source); err != nil {
			return out, err
		}
		view.Releases = slices.DeleteFunc(view.Releases, func(r api.ReleaseStatus) bool { return bundle != "" && r.Bundle != bundle })
		if name == "" {
			abridge(view.Releases)
		} else if bundle != "" && len(view.Releases) == 0 {
			return out, noBundle(name, bundle)
		}
		out.Clusters = append(out.Clusters, view)
	}
	return out, nil
}

// abridge leaves out what only the status of one cluster shows.
func abridge(releases []api.ReleaseStatus) {
	for i := range releases {
		r := &releases[i]
		r.Objects, r.Diff, r.Warnings = nil, "", r.Warnings[:min(len(r.Warnings), 1)]
	}
}

// statuses works out releases by source.
type statuses struct {
	known map[string]planner.Statuses
	// unknown is for a source that only a cluster knows of.
	unknown planner.Statuses
	// allowed reports whether the caller may have a source's releases.
	allowed func(source string) bool
}

// statuses is for the sources for which the caller has the route's role.
func (a *API) statuses(ctx context.Context, r request) (statuses, error) {
	workspace := r.workspace
	w, err := a.Planner.Workspace(ctx, workspace)
	if err != nil {
		return statuses{}, err
	}
	sources, err := a.Store.Sources(ctx, workspace)
	if err != nil {
		return statuses{}, fmt.Errorf("read the sources of %s: %w", workspace, err)
	}
	return a.statusesOf(w, sources, func(source string) bool { return r.isFor(r.role, source) }), nil
}

func (a *API) statusesOf(w planner.Workspace, sources []store.Source, allowed func(source string) bool) statuses {
	all := statuses{known: map[string]planner.Statuses{}, unknown: a.Planner.Statuses(store.Source{}, w), allowed: allowed}
	for _, src := range sources {
		all.known[src.Name] = a.Planner.Statuses(src, w)
	}
	return all
}

// of returns a cluster's releases, by source and bundle. Only, if set, names the one source to tell of.
func (s statuses) of(ctx context.Context, c store.Cluster, held map[string]holding, only string) ([]api.ReleaseStatus, error) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(s.known)), maps.Keys(held))
	slices.Sort(names)
	views := []api.ReleaseStatus{}
	for _, name := range slices.Compact(names) {
		if (only != "" && name != only) || !s.allowed(name) {
			continue
		}
		releases, err := cmp.Or(s.known[name], s.unknown).Of(ctx, c, held[name].assigned, held[name].report)
		if err != nil {
			return nil, err
		}
		for _, release := range releases {
			views = append(views, api.ReleaseStatus{
				Source: name, Commit: release.Commit, Version: release.Version, HeldBy: release.HeldBy, PinnedBy: release.PinnedBy,
				ReleaseStatus: release.ReleaseStatus,
			})
		}
	}
	return views, nil
}

// holdings reads one cluster or all, with their holdings by cluster ID and source.
func (a *API) holdings(ctx context.Context, workspace, name string) ([]store.Cluster, map[string]map[string]holding, error) {
	clusters := make([]store.Cluster, 1)
	readRecords, readReports, of := a.Store.AssignedIn, a.Store.ReportsIn, workspace
	var err error
	if name == "" {
		clusters, err = a.Store.Clusters(ctx, workspace)
	} else {
		clusters[0], err = a.Store.Cluster(ctx, workspace, name)
		readRecords, readReports, of = a.Store.AssignedTo, a.Store.ReportsOf, clusters[0].ID
	}
	if err != nil {
		return nil, nil, orMissing(err, "cluster", name, workspace)
	}
	// Decoding these is most of the work.
	var (
		records []rollout.Assigned
		reports []store.Report
		reading errgroup.Group
	)
	reading.Go(func() (err error) { records, err = readRecords(ctx, of); return err })
	reading.Go(func() (err error) { reports, err = readReports(ctx, of); return err })
	if err := reading.Wait(); err != nil {
		return nil, nil, err
	}
	return clusters, bySource(clusters, records, reports), nil
}

// bySource pairs records with reports, by cluster ID and source.
func bySource(clusters []store.Cluster, records []rollout.Assigned, reports []store.Report) map[string]map[string]holding {
	holdings := map[string]map[string]holding{}
	for _, c := range clusters {
		holdings[c.ID] = map[string]holding{}
	}
	for _, record := range records {
		if held := holdings[record.ClusterID]; held != nil {
			held[record.Source.Name] = holding{assigned: record}
		}
	}
	for _, report := range reports {
		if held := holdings[report.ClusterID]; held != nil {
			held[report.Source.Name] = holding{assigned: held[report.Source.Name].assigned, report: report}
		}
	}
	return holdings
}
