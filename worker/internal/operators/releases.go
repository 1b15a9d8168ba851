package operators

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

// chosenReleases is some of a cluster's releases, and its holdings by source.
type chosenReleases struct {
	cluster  store.Cluster
	held     map[string]store.Holding
	releases []api.ReleaseStatus
}

// releasesOn returns those on the cluster that a request names, of the sources for which the caller has the route's role.
// A source or a bundle that is given must have some.
func (a *API) releasesOn(ctx context.Context, r request, source, bundle string) (chosenReleases, error) {
	if err := r.needsFor(r.role, source); err != nil {
		return chosenReleases{}, err
	}
	c, err := a.Store.Cluster(ctx, r.workspace, r.PathValue("cluster"))
	if err != nil {
		return chosenReleases{}, orMissing(err, "cluster", r.PathValue("cluster"), r.workspace)
	}
	holdings, err := a.Store.Holdings(ctx, c.ID)
	if err != nil {
		return chosenReleases{}, fmt.Errorf("read the records of %s: %w", c.Name, err)
	}
	reader, err := a.releaseReader(ctx, r, source)
	if err != nil {
		return chosenReleases{}, err
	}
	on := chosenReleases{cluster: c, held: holdings[c.ID]}
	if on.releases, err = reader.statuses().of(ctx, c, on.held); err != nil {
		return on, err
	}
	if source != "" && len(on.releases) == 0 {
		return on, web.Refuse(http.StatusNotFound, "the cluster %s has nothing of a source %q: see `slipway cluster show %[1]s`", on.cluster.Name, source)
	}
	if bundle == "" {
		return on, nil
	}
	if on.releases = slices.DeleteFunc(on.releases, func(r api.ReleaseStatus) bool { return r.Bundle != bundle }); len(on.releases) == 0 {
		return on, noBundle(on.cluster.Name, bundle)
	}
	return on, nil
}

func noBundle(cluster, bundle string) error {
	return web.Refuse(http.StatusNotFound, "the cluster %s has no bundle %q: see `slipway status %[1]s`", cluster, bundle)
}

// theRelease picks one among the releases of a bundle. One that was left behind counts only if there is no other.
func theRelease(releases []api.ReleaseStatus) (api.ReleaseStatus, error) {
	assigned := slices.DeleteFunc(slices.Clone(releases), func(r api.ReleaseStatus) bool { return r.State == wire.StateUnassigned })
	if len(assigned) > 0 {
		releases = assigned
	}
	first := releases[0]
	if sources := sourcesOf(releases); len(sources) > 1 {
		return first, bad("the sources %s each have a bundle %s: choose one with --source", strings.Join(sources, ", "), first.Bundle)
	}
	if first.Release.Name == "" {
		return first, conflict("the bundle %s is broken, and has no release: see `slipway status`", first.Bundle)
	}
	return first, nil
}

// sourcesOf takes releases in the order of their sources.
func sourcesOf(releases []api.ReleaseStatus) []string {
	var sources []string
	for _, r := range releases {
		sources = append(sources, r.Source)
	}
	return slices.Compact(sources)
}

// inspect returns the endpoint that shows one part of a release.
func (a *API) inspect(route api.Route, part wire.Part) endpoint {
	return gives(func(ctx context.Context, r request) (api.ReleaseDetail, error) {
		on, err := a.releasesOn(ctx, r, r.URL.Query().Get("source"), r.PathValue("bundle"))
		if err != nil {
			return api.ReleaseDetail{}, err
		}
		release, err := theRelease(on.releases)
		if err != nil {
			return api.ReleaseDetail{}, err
		}
		q := a.newInquiry(route, r.workspace, "release", on.cluster.Name, "Show a release of")
		request := wire.InspectRequest{ID: q.id, Source: release.Source, Release: release.Release, Part: part}
		answer, err := q.putOne(ctx, on.cluster, flow.Question{Inspect: &request})
		if err != nil {
			return api.ReleaseDetail{}, err
		}
		return on.detail(release, answer.Inspection)
	})
}

func (on chosenReleases) detail(release api.ReleaseStatus, said *wire.Inspection) (api.ReleaseDetail, error) {
	if said == nil {
		return api.ReleaseDetail{}, unanswered(on.cluster, wire.ReasonUnaccounted)
	}
	if said.Error != "" {
		return api.ReleaseDetail{}, conflict("%s; see `slipway status %s %s`", said.Error, on.cluster.Name, release.Bundle)
	}
	out := api.ReleaseDetail{
		Cluster: on.cluster.Name, Source: release.Source, Bundle: release.Bundle, Release: release.Release,
		Revision: said.Revision, Values: said.Values, Objects: said.Objects, Note: said.Note,
	}
	entry := on.held[release.Source].Assigned.Record.Entry(release.Release)
	for _, revision := range said.History {
		out.History = append(out.History, api.HelmRevision{HelmRevision: revision, Commit: entry.CommitOf(revision.Digest)})
	}
	return out, nil
}

func (a *API) repair(ctx context.Context, r request, in api.Repair) (api.Repaired, error) {
	on, err := a.releasesOn(ctx, r, in.Source, in.Bundle)
	if err != nil {
		return api.Repaired{}, err
	}
	c := on.cluster
	if c.Paused {
		return api.Repaired{}, conflict("the cluster %s is paused, so nothing is written to it: run `slipway cluster resume %[1]s` first", c.Name)
	}
	// To an agent, no source means every source.
	sources := []string{in.Source}
	if !r.is(api.RoleDeployer) {
		sources = sourcesOf(on.releases)
	}
	repairs := []wire.ReleaseRepair{}
	for _, source := range sources {
		q := a.newInquiry(api.RepairCluster, r.workspace, "repair", c.Name, "Repair")
		answer, err := q.putOne(ctx, c, flow.Question{Repair: &wire.RepairRequest{ID: q.id, Source: source, Bundle: in.Bundle, By: r.by}})
		if err != nil {
			return api.Repaired{}, err
		}
		repairs = append(repairs, answer.Repairs...)
	}
	if in.Bundle != "" && len(repairs) == 0 {
		return api.Repaired{}, conflict("the cluster %s has no assignment to repair the bundle %s by: see `slipway status %[1]s %[2]s`", c.Name, in.Bundle)
	}
	return api.Repaired{Cluster: c.Name, Releases: repairs}, nil
}
