package console

import (
	"net/http"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/hub/overview"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/words"
)

const (
	gridRows = 25
	// roomyBundles is the most columns whose names are written across.
	roomyBundles = 9
)

type fleetPage struct {
	api.Grid
	Sources   []api.Source
	States    []string
	ByVersion bool
	// Filtered means that the query leaves something out. Error says why the hub refuses it.
	Filtered           bool
	Error              string
	RowPages, ColPages pager
}

// pager is the place of a page in a list. First and Last count from one.
type pager struct {
	First, Last, All int
	// Before and After are the addresses of its neighbours, if it has any.
	Before, After string
}

func (v *visit) pager(name string, size, shown, all int) pager {
	offset := v.number(name)
	p := pager{First: min(offset+1, all), Last: min(offset+shown, all), All: all}
	if offset > 0 {
		p.Before = v.Here(name, max(min(offset, all)-size, 0))
	}
	if p.Last < all {
		p.After = v.Here(name, p.Last)
	}
	return p
}

func fleet(v *visit) (page, error) {
	body := fleetPage{States: overview.States(), ByVersion: v.Query("by") == "version"}
	query := values("limit", gridRows, "offset", v.number("offset"), "bundleOffset", v.number("bundleOffset"), "by", v.Query("by"), "each", v.Query("each"))
	for _, name := range []string{"search", "selector", "source", "bundle", "wave", "state", "like"} {
		changed(query, name, v.Query(name))
		body.Filtered = body.Filtered || v.Query(name) != ""
	}
	var err error
	if body.Sources, err = get[[]api.Source](v, api.ListSources, nil); err != nil {
		return page{}, err
	}
	// A selector that is half typed is no reason to take the form away.
	if body.Grid, err = get[api.Grid](v, api.GetGrid, query); transport.StatusOf(err) == http.StatusBadRequest {
		body.Error = err.Error()
	} else if err != nil {
		return page{}, err
	}
	body.RowPages = v.pager("offset", gridRows, len(body.Rows), body.AllRows)
	body.ColPages = v.pager("bundleOffset", api.GridBundles, len(body.Bundles), body.AllBundles)
	return page{template: "fleet", Title: "Fleet", Section: "fleet", Live: true, Body: body}, nil
}

// Dense reports whether the columns are too many for their names to be written across.
func (f fleetPage) Dense() bool { return len(f.Bundles) > roomyBundles }

// gridCell is a cell as it is drawn.
type gridCell struct {
	look
	Absent bool
	// Span is how many columns it covers.
	Span int
	// Text and Chart are shown if there is room, and Title says all of it.
	Text, Chart, Title string
	// URL is empty for many clusters on which all is well.
	URL string
	// Usual cells are no stop for the Tab key.
	Usual bool
}

// Cells draws a row. Among many bundles, neighbours at one version share a cell, so that an exception stands out.
func (f fleetPage) Cells(v frame, row api.GridRow) []gridCell {
	var cells []gridCell
	first := row.Clusters.Names[0]
	for i, c := range row.Cells {
		cell, bundle := f.cell(c), f.Bundles[i]
		switch {
		case i > 0 && f.ByVersion && f.Dense() && f.Bundles[i-1].Source == bundle.Source && sameVersion(row.Cells[i-1], c):
			last := &cells[len(cells)-1]
			last.Span, last.Title = last.Span+1, last.Label
			if row.Clusters.Count == 1 {
				last.URL = v.Cluster(first)
			}
			continue
		case row.Clusters.Count == 1:
			cell.URL = v.Release(first, bundle.Source, bundle.Name)
		case !cell.Usual:
			cell.URL = v.Here("like", first, "offset", "")
		}
		cells = append(cells, cell)
	}
	return cells
}

func sameVersion(a, b api.GridCell) bool {
	return !a.Absent && !b.Absent && a.Running == b.Running && a.Behind == b.Behind
}

func (f fleetPage) cell(c api.GridCell) gridCell {
	cell := stateCell(c)
	if f.ByVersion {
		cell = versionCell(c)
		cell.Chart = words.When(!f.Dense(), c.Chart)
	}
	cell.Absent, cell.Span = c.Absent, 1
	return cell
}

func stateCell(c api.GridCell) gridCell {
	l := releaseLook(c.State, c.Reason)
	reason := words.When(!strings.EqualFold(string(c.Reason), l.Label), string(c.Reason))
	return gridCell{look: l, Text: l.Label, Title: words.Join(": ", l.Label, reason), Usual: l.Tone == "good" || l.Icon == "offline"}
}

func versionCell(c api.GridCell) gridCell {
	cell := gridCell{look: look{"Newest", "busy", "check"}, Text: versionName(c.Running)}
	switch {
	case c.PinnedBy != 0:
		cell.look = look{"Pinned", "warn", "pin"}
	case c.HeldBy != 0:
		cell.look = look{"Held by an undo", "warn", "undo"}
	case c.Behind:
		cell.look = look{"Behind", "idle", "behind"}
	default:
		cell.Usual = true
	}
	cell.Title = words.Join(", ", cell.Label, c.Chart)
	return cell
}

// Legend has the looks that the page's cells have, unless the cells name them.
func (f fleetPage) Legend() []look {
	var legend []look
	for _, row := range f.Rows {
		for _, c := range row.Cells {
			if l := f.cell(c).look; !c.Absent && (f.Dense() || f.ByVersion) && !slices.Contains(legend, l) {
				legend = append(legend, l)
			}
		}
	}
	return legend
}
