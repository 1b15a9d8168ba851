package overview

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Query chooses a page of a grid.
type Query struct {
	// Search is words, each of which a release must have in its cluster's name or labels,
	// or in its bundle, source, commit, chart or images.
	Search   string
	Selector labels.Selector
	// Visible and Source choose among the sources, and Wave among the waves.
	Visible              func(source string) bool
	Source, Bundle, Wave string
	// State keeps the clusters that are in it, or have a release in it.
	State string
	// ByVersion fills the cells with versions, in place of states.
	ByVersion bool
	// Each gives every cluster a row. Like does so for only those that would share a row with the cluster of that name.
	Each bool
	Like string

	Rows, Bundles Range
}

// Range is part of a list.
type Range struct{ Offset, Limit int }

func within[T any](list []T, r Range) []T {
	list = list[min(r.Offset, len(list)):]
	return list[:min(r.Limit, len(list))]
}

// Grid returns the page that a query chooses.
func (f Fleet) Grid(q Query) api.Grid {
	out := api.Grid{Census: newCensus(f.AsOf), Rows: []api.GridRow{}}
	t := &table{byVersion: q.ByVersion, cells: map[cellKey]*cell{}, newest: map[api.GridBundle]int{}, rows: map[string]*row{}}
	choice := newChoice(q, t.cellOf)
	for i := range f.Clusters {
		c := &f.Clusters[i]
		releases, chosen := choice.of(c)
		if !chosen {
			continue
		}
		out.Clusters[c.State]++
		for _, r := range releases {
			out.Releases[r.state]++
		}
		if inState(c, releases, q.State) {
			t.add(c, releases)
		}
	}

	rows := t.worstFirst()
	if q.Like != "" {
		rows = slices.DeleteFunc(rows, func(r *row) bool {
			return !slices.ContainsFunc(r.clusters, func(c *Cluster) bool { return c.Name == q.Like })
		})
	}
	bundles := t.columns(rows)
	if q.Each || q.Like != "" {
		rows = apart(rows)
	}
	for _, r := range rows {
		out.Matched += len(r.clusters)
	}
	out.AllRows, out.AllBundles, out.Bundles = len(rows), len(bundles), within(bundles, q.Bundles)
	for _, r := range within(rows, q.Rows) {
		out.Rows = append(out.Rows, t.view(r, out.Bundles))
	}
	return out
}

// table gathers clusters into rows.
type table struct {
	byVersion bool
	cells     map[cellKey]*cell
	// newest is each bundle's highest version in the whole fleet.
	newest map[api.GridBundle]int
	// rows is by what tells a row from the others, and key is room to build that.
	rows map[string]*row
	key  []byte
}

type cellKey struct {
	api.GridBundle
	api.GridCell
}

// cell is what the grid shows of any number of releases.
type cell struct {
	cellKey
	id uint32
}

type row struct {
	clusters []*Cluster
	cells    []*cell
	// worst is the lowest rank among its cells, and unusual counts those that are not as they should be.
	worst, unusual int
}

func (t *table) cellOf(r release) *cell {
	t.newest[r.GridBundle] = max(t.newest[r.GridBundle], r.Version)
	key := cellKey{r.GridBundle, api.GridCell{State: r.state, Reason: r.reason}}
	if t.byVersion {
		key.GridCell = api.GridCell{Running: r.Running, Chart: r.chart}
	}
	if t.cells[key] == nil {
		t.cells[key] = &cell{key, uint32(len(t.cells))}
	}
	return t.cells[key]
}

func (t *table) add(c *Cluster, releases []*candidate) {
	t.key = append(t.key[:0], c.State...)
	if c.Paused {
		t.key = append(t.key, '=')
	}
	t.key = append(t.key, 0)
	for _, r := range releases {
		t.key = binary.BigEndian.AppendUint32(t.key, r.cell.id)
	}
	alike := t.rows[string(t.key)]
	if alike == nil {
		alike = &row{}
		for _, r := range releases {
			alike.cells = append(alike.cells, r.cell)
		}
		t.rows[string(t.key)] = alike
	}
	alike.clusters = append(alike.clusters, c)
}

func (t *table) behind(c *cell) bool { return t.byVersion && c.Version < t.newest[c.GridBundle] }

// rank is lower for a worse cell. A version that is behind ranks with a release that has yet to come.
func (t *table) rank(c *cell) int {
	switch {
	case !t.byVersion:
		return c.State.Rank()
	case t.behind(c):
		return wire.StatePending.Rank()
	default:
		return wire.StateReady.Rank()
	}
}

func (t *table) worstFirst() []*row {
	rows, fine := slices.Collect(maps.Values(t.rows)), wire.StateReady.Rank()
	for _, r := range rows {
		if r.worst = fine; r.clusters[0].State != api.ClusterOnline {
			r.worst = wire.StatePending.Rank()
		}
		for _, c := range r.cells {
			if rank := t.rank(c); rank < fine {
				r.worst, r.unusual = min(r.worst, rank), r.unusual+1
			}
		}
	}
	slices.SortFunc(rows, func(a, b *row) int {
		return cmp.Or(a.worst-b.worst, b.unusual-a.unusual, len(b.clusters)-len(a.clusters), cmp.Compare(a.clusters[0].Name, b.clusters[0].Name))
	})
	return rows
}

// columns returns the bundles that some rows have. What an offline cluster says of all of them makes none worse.
func (t *table) columns(rows []*row) []api.GridBundle {
	worst := map[api.GridBundle]int{}
	for _, r := range rows {
		for _, c := range r.cells {
			rank := t.rank(c)
			if c.Reason == wire.ReasonOffline {
				rank = wire.StateReady.Rank()
			}
			if known, ok := worst[c.GridBundle]; !ok || rank < known {
				worst[c.GridBundle] = rank
			}
		}
	}
	bundles := slices.AppendSeq([]api.GridBundle{}, maps.Keys(worst))
	slices.SortFunc(bundles, func(a, b api.GridBundle) int {
		return cmp.Or(worst[a]-worst[b], cmp.Compare(a.Source, b.Source), cmp.Compare(a.Name, b.Name))
	})
	return bundles
}

func apart(rows []*row) []*row {
	var each []*row
	for _, r := range rows {
		for i := range r.clusters {
			each = append(each, &row{clusters: r.clusters[i : i+1], cells: r.cells})
		}
	}
	return each
}

func (t *table) view(r *row, bundles []api.GridBundle) api.GridRow {
	first := r.clusters[0]
	view := api.GridRow{State: first.State, Paused: first.Paused, Labels: maps.Clone(first.Labels), Cells: make([]api.GridCell, len(bundles))}
	for _, c := range r.clusters {
		add(&view.Clusters, c.Name)
		maps.DeleteFunc(view.Labels, func(key, value string) bool {
			own, has := c.Labels[key]
			return !has || own != value
		})
	}
	// A bundle has two releases while one that it left behind still runs.
	worst := map[api.GridBundle]*cell{}
	for _, c := range r.cells {
		if other := worst[c.GridBundle]; other == nil || t.rank(c) < t.rank(other) {
			worst[c.GridBundle] = c
		}
	}
	for i, bundle := range bundles {
		c := worst[bundle]
		if c == nil {
			view.Cells[i].Absent = true
			continue
		}
		view.Cells[i] = c.GridCell
		view.Cells[i].Behind = t.behind(c)
	}
	return view
}
