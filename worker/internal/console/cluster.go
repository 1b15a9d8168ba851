package console

import (
	"net/http"
	"slices"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/protocol/words"
)

const (
	clusterHistory = 6
	listedReleases = 100
	listedTroubles = 10
)

type clusterPage struct {
	api.ClusterDetail
	// Releases is one page of them, worst first. Troubled are the first that say what is wrong.
	Releases, Troubled []api.ReleaseStatus
	Pages              pager
	Rollouts           []api.Rollout
	// Pinned has the sources of which a release is pinned here.
	Pinned map[string]bool
}

// releasesOn returns a cluster's releases, worst first. An empty source or bundle means any.
func (v *visit) releasesOn(cluster, source, bundle string) (api.ClusterStatus, error) {
	if cluster == "" {
		return api.ClusterStatus{}, refuse(http.StatusBadRequest, "the address names no cluster")
	}
	status, err := get[api.Status](v, api.GetStatus, values("cluster", cluster, "source", source, "bundle", bundle))
	if err != nil {
		return api.ClusterStatus{}, err
	}
	c := status.Clusters[0]
	slices.SortStableFunc(c.Releases, func(a, b api.ReleaseStatus) int { return a.State.Rank() - b.State.Rank() })
	return c, nil
}

func cluster(v *visit) (page, error) {
	var (
		name = v.request.PathValue("cluster")
		body = clusterPage{Pinned: map[string]bool{}}
		err  error
	)
	if body.ClusterDetail, err = get[api.ClusterDetail](v, api.GetCluster, nil, name); err != nil {
		return page{}, err
	}
	if body.Rollouts, err = get[[]api.Rollout](v, api.ListRollouts, values("cluster", name, "limit", clusterHistory)); err != nil {
		return page{}, err
	}
	status, err := v.releasesOn(name, "", "")
	if err != nil {
		return page{}, err
	}
	for _, r := range status.Releases {
		body.Pinned[r.Source] = body.Pinned[r.Source] || r.PinnedBy != 0
		if r.State != wire.StateReady && r.Reason != wire.ReasonOffline && r.Message != "" && len(body.Troubled) < listedTroubles {
			body.Troubled = append(body.Troubled, r)
		}
	}
	rest := status.Releases[min(v.number("offset"), len(status.Releases)):]
	body.Releases = rest[:min(len(rest), listedReleases)]
	body.Pages = v.pager("offset", listedReleases, len(body.Releases), len(status.Releases))
	return page{template: "cluster", Title: name, Section: "fleet", Live: true, Body: body}, nil
}

type releasePage struct {
	api.ClusterStatus
	// Main is the release that the bundle is assigned. Releases may also have one that it left behind.
	Main api.ReleaseStatus
	// Tab is empty for the status, or else a key of parts.
	Tab     string
	Part    slow[part]
	Command string
}

// part is what an agent has read of a release.
type part struct {
	api.ReleaseDetail
	Text listing
}

var parts = map[string]api.Route{"values": api.GetValues, "manifest": api.GetManifest, "history": api.GetHistory}

func release(v *visit) (page, error) {
	cluster, bundle, source := v.request.PathValue("cluster"), v.request.PathValue("bundle"), v.Query("source")
	status, err := v.releasesOn(cluster, source, bundle)
	if err != nil {
		return page{}, err
	}
	assigned := slices.IndexFunc(status.Releases, func(r api.ReleaseStatus) bool { return r.State != wire.StateUnassigned })
	body := releasePage{ClusterStatus: status, Main: status.Releases[max(assigned, 0)], Tab: v.Query("tab")}
	if body.Tab != "" {
		route, known := parts[body.Tab]
		if !known {
			return missing(v)
		}
		body.Command = v.Command("release", body.Tab, cluster, bundle, "--source", body.Main.Source)
		body.Part = load(v, func() (part, error) { return readPart(v, route, cluster, body.Main) })
	}
	return page{template: "release", Title: bundle + " on " + cluster, Section: "fleet", Live: true, Body: body}, nil
}

func readPart(v *visit, route api.Route, cluster string, r api.ReleaseStatus) (part, error) {
	detail, err := get[api.ReleaseDetail](v, route, values("source", r.Source), cluster, r.Bundle)
	if err != nil {
		return part{}, err
	}
	slices.Reverse(detail.History)
	asText := words.Manifest
	if route == api.GetValues {
		asText = words.Values
	}
	text, err := asText(detail)
	return part{detail, yamlLines(text)}, err
}
