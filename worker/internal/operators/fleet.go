package operators

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/slipway-cd/slipway/internal/hub/overview"
	"github.com/slipway-cd/slipway/internal/protocol/api"
)

func (a *API) overview(ctx context.Context, r request) (api.Overview, error) {
	sources, err := a.listSources(ctx, r)
	if err != nil {
		return api.Overview{}, err
	}
	fleet, err := a.fleet(ctx, r.workspace)
	if err != nil {
		return api.Overview{}, err
	}
	return fleet.Overview(sources, r.sees), nil
}

func (a *API) grid(ctx context.Context, r request) (api.Grid, error) {
	q, err := r.gridQuery()
	if err != nil {
		return api.Grid{}, err
	}
	fleet, err := a.fleet(ctx, r.workspace)
	if err != nil {
		return api.Grid{}, err
	}
	return fleet.Grid(q), nil
}

func (r request) gridQuery() (q overview.Query, err error) {
	query := r.URL.Query()
	q = overview.Query{
		Search: query.Get("search"), Visible: r.sees, Source: query.Get("source"), Bundle: query.Get("bundle"), Wave: query.Get("wave"),
		State: query.Get("state"), ByVersion: query.Get("by") == "version", Each: query.Get("each") == "true", Like: query.Get("like"),
		Bundles: overview.Range{Limit: api.GridBundles},
	}
	switch {
	case !slices.Contains([]string{"", "state", "version"}, query.Get("by")):
		return q, bad("by must be state or version")
	case q.State != "" && !slices.Contains(overview.States(), q.State):
		return q, bad("%q is not a state: use one of %s", q.State, strings.Join(overview.States(), ", "))
	case len(strings.Fields(q.Search)) > overview.MaxTerms:
		return q, bad("a search may have at most %d words", overview.MaxTerms)
	}
	if err := r.needsFor(api.RoleViewer, q.Source); err != nil {
		return q, err
	}
	if q.Selector, err = parseSelector(query.Get("selector")); err != nil {
		return q, err
	}
	if q.Rows.Limit, err = r.limit(); err != nil {
		return q, err
	}
	for name, into := range map[string]*int{"offset": &q.Rows.Offset, "bundleOffset": &q.Bundles.Offset} {
		if text := query.Get(name); text != "" {
			if *into, err = strconv.Atoi(text); err != nil || *into < 0 {
				return q, bad("%s must be a number, from 0", name)
			}
		}
	}
	return q, nil
}
