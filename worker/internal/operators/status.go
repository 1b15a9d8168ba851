package operators

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

// holding is what one cluster is assigned and reports for one source.
type holding struct {
	assigned store.Assigned
	report   store.Report
}

func (a *API) status(ctx context.Context, r request) (api.Status, error) {
	query := r.URL.Query()
	name, bundle, source := query.Get("cluster"), query.Get("bundle"), query.Get("source")
	selector, err := labels.Parse(query.Get("selector"))
	if err != nil {
		return api.Status{}, bad("the selector is not valid: %v", err)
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

	status, now := api.Status{Sources: sources, Clusters: []api.ClusterStatus{}}, time.Now()
	for _, c := range clusters {
		if !selector.Matches(labels.Set(c.Labels)) {
			continue
		}
		view := api.ClusterStatus{Releases: []api.ReleaseStatus{}}
		if view.Cluster, err = a.clusterView(ctx, c, now); err != nil {
			return status, err
		}
		for from, h := range holdings[c.ID] {
			// What a removed source left running is no longer Slipway's to tell of.
			forgotten := h.assigned.Record.Empty() && h.assigned.Standing.Pinned
			if (source != "" && from != source) || forgotten {
				continue
			}
			for _, release := range planner.Releases(h.assigned, h.report, view.State == api.ClusterOnline) {
				if release.Reason == wire.ReasonOffline && !c.LastSeen.IsZero() {
					release.Since = c.LastSeen
				}
				if name == "" {
					release.Objects, release.Diff = nil, ""
					release.Warnings = release.Warnings[:min(len(release.Warnings), 1)]
				}
				if bundle == "" || release.Bundle == bundle {
					view.Releases = append(view.Releases, api.ReleaseStatus{Source: from, Commit: h.assigned.Standing.Origin.Commit, ReleaseStatus: release})
				}
			}
		}
		slices.SortStableFunc(view.Releases, func(x, y api.ReleaseStatus) int { return cmp.Compare(x.Source, y.Source) })
		if name != "" && bundle != "" && len(view.Releases) == 0 {
			return status, web.Refuse(http.StatusNotFound, "the cluster %s has no bundle %q: see `slipway status %[1]s`", name, bundle)
		}
		status.Clusters = append(status.Clusters, view)
	}
	return status, nil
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
		records []store.Assigned
		reports []store.Report
		reading errgroup.Group
	)
	reading.Go(func() (err error) { records, err = readRecords(ctx, of); return err })
	reading.Go(func() (err error) { reports, err = readReports(ctx, of); return err })
	if err := reading.Wait(); err != nil {
		return nil, nil, err
	}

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
	return clusters, holdings, nil
}
