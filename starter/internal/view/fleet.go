package view

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/starter/internal/screen"
)

const (
	// gridRows is the most clusters that are shown one by one.
	gridRows = 30
	// gridWidth stands in for a terminal's width where there is none.
	gridWidth = 120
	// fewLines is how many bundles a summary lists, and how many troubles.
	fewLines = 15
)

// stateLook is how a release's state is shown.
type stateLook struct {
	mark string
	tone screen.Tone
}

var stateLooks = map[wire.State]stateLook{
	wire.StateFailed:     {"✗", screen.Bad},
	wire.StateNotReady:   {"!", screen.Bad},
	wire.StateWaiting:    {"…", screen.Notice},
	wire.StateApplying:   {">", screen.Busy},
	wire.StatePending:    {"?", screen.Notice},
	wire.StateModified:   {"~", screen.Notice},
	wire.StateUnassigned: {"u", screen.Notice},
	wire.StatePaused:     {"=", screen.Notice},
	wire.StateReady:      {"✓", screen.Good},
}

func lookOf(state wire.State) stateLook {
	return cmp.Or(stateLooks[state], stateLook{"*", screen.Notice})
}

func stateName(l screen.Look, state wire.State) string {
	return l.Paint(lookOf(state).tone, string(state))
}

func stateMark(l screen.Look, state wire.State) string {
	return l.Paint(lookOf(state).tone, lookOf(state).mark)
}

// census counts releases by state.
type census map[wire.State]int

func (c census) worstFirst() []wire.State {
	var states []wire.State
	for state := range c {
		states = append(states, state)
	}
	slices.SortFunc(states, func(a, b wire.State) int { return cmp.Or(a.Rank()-b.Rank(), cmp.Compare(a, b)) })
	return states
}

func (c census) worst() int {
	worst := len(stateLooks)
	for state := range c {
		worst = min(worst, state.Rank())
	}
	return worst
}

func (c census) ready() string {
	ready, total := 0, 0
	for state, n := range c {
		if total += n; state.Ready() {
			ready += n
		}
	}
	return fmt.Sprintf("%d/%d", ready, total)
}

// unusual counts the states other than Ready.
func (c census) unusual(l screen.Look) string {
	var parts []string
	for _, state := range c.worstFirst() {
		parts = append(parts, when(state != wire.StateReady, counted(c[state], stateName(l, state))))
	}
	return join(", ", parts...)
}

type bundleID struct{ bundle, source string }

// fleet is a status arranged for showing: clusters and bundles, each worst first.
type fleet struct {
	clusters  []api.ClusterStatus
	bundles   []bundleID
	all       census
	byCluster map[string]census
	byBundle  map[bundleID]census
	// namesakes counts the sources that have a bundle of each name.
	namesakes map[string]int
}

func arrange(clusters []api.ClusterStatus) fleet {
	f := fleet{clusters: slices.Clone(clusters), all: census{}, byCluster: map[string]census{}, byBundle: map[bundleID]census{}, namesakes: map[string]int{}}
	worst := map[string]int{}
	for _, c := range clusters {
		f.byCluster[c.Name] = census{}
		for _, r := range c.Releases {
			id := bundleID{r.Bundle, r.Source}
			if f.byBundle[id] == nil {
				f.byBundle[id] = census{}
				f.bundles = append(f.bundles, id)
				f.namesakes[id.bundle]++
			}
			f.all[r.State]++
			f.byCluster[c.Name][r.State]++
			f.byBundle[id][r.State]++
		}
		if worst[c.Name] = f.byCluster[c.Name].worst(); c.State != api.ClusterOnline {
			worst[c.Name] = min(worst[c.Name], wire.StatePending.Rank())
		}
	}
	slices.SortFunc(f.clusters, func(a, b api.ClusterStatus) int {
		return cmp.Or(worst[a.Name]-worst[b.Name], cmp.Compare(a.Name, b.Name))
	})
	slices.SortFunc(f.bundles, func(a, b bundleID) int {
		return cmp.Or(f.byBundle[a].worst()-f.byBundle[b].worst(), cmp.Compare(a.bundle, b.bundle), cmp.Compare(a.source, b.source))
	})
	return f
}

// Fleet shows all clusters at a glance: the richest of a grid of words, a grid
// of marks and a summary that fits, and then what needs attention.
func Fleet(l screen.Look, now time.Time, status api.Status) string {
	f := arrange(status.Clusters)
	return sections(f.headline(l), f.overview(l), pins(l, now, status.Sources...), f.troubles(l)+Warnings(l, f.clusters...)+sourceTroubles(l, now, status.Sources, status.Clusters...))
}

func (f fleet) headline(l screen.Look) string {
	states := map[api.ClusterState]int{}
	for _, c := range f.clusters {
		states[c.State]++
	}
	aside := func(text string) string { return when(text != "", " ("+text+")") }
	away := join(", ", counted(states[api.ClusterOffline], "offline"), counted(states[api.ClusterNotJoined], "not joined"))
	releases := "no releases"
	if len(f.all) > 0 {
		releases = f.all.ready() + " releases ready" + aside(f.all.unusual(l))
	}
	return l.Hang("", Count(len(f.clusters), "cluster")+aside(away)+", "+releases)
}

func (f fleet) overview(l screen.Look) string {
	if len(f.clusters) > gridRows {
		return f.summary(l)
	}
	fits := func(grid string) bool {
		return !slices.ContainsFunc(strings.Split(grid, "\n"), func(line string) bool { return screen.Width(line) > cmp.Or(l.Width, gridWidth) })
	}
	if grid := f.grid(l, stateName, func(i int) string { return f.title(f.bundles[i]) }); fits(grid) {
		return grid
	}
	if grid := f.grid(l, stateMark, func(i int) string { return strconv.Itoa(i + 1) }); fits(grid) {
		return sections(grid, f.legend(l))
	}
	return f.summary(l)
}

// title names a bundle, and its source too if another source has a bundle of that name.
func (f fleet) title(id bundleID) string {
	return id.bundle + when(f.namesakes[id.bundle] > 1, " ("+id.source+")")
}

func (f fleet) grid(l screen.Look, cell func(screen.Look, wire.State) string, title func(int) string) string {
	header := []string{"CLUSTER", "STATE"}
	for i := range f.bundles {
		header = append(header, title(i))
	}
	var rows [][]string
	for _, c := range f.clusters {
		// A bundle has two releases while one that it left behind still runs.
		states := map[bundleID]wire.State{}
		for _, r := range c.Releases {
			id := bundleID{r.Bundle, r.Source}
			if other, ok := states[id]; !ok || r.State.Rank() < other.Rank() {
				states[id] = r.State
			}
		}
		row := []string{c.Name, clusterState(l, c.Cluster)}
		for _, id := range f.bundles {
			if state, ok := states[id]; ok {
				row = append(row, cell(l, state))
			} else {
				row = append(row, l.Paint(screen.Faint, "·"))
			}
		}
		rows = append(rows, row)
	}
	return screen.Look{Color: l.Color}.Table(header, rows)
}

// legend names the numbered bundles, in as many columns as fit, and the marks in use.
func (f fleet) legend(l screen.Look) string {
	var entries, marks []string
	widest := 0
	for i, id := range f.bundles {
		entries = append(entries, l.Paint(screen.Faint, screen.Pad(strconv.Itoa(i+1), 3))+f.title(id))
		widest = max(widest, screen.Width(entries[i])+2)
	}
	var b strings.Builder
	for row := range slices.Chunk(entries, max(cmp.Or(l.Width, gridWidth)/widest, 1)) {
		line := ""
		for _, entry := range row {
			line += screen.Pad(entry, widest)
		}
		b.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	for _, state := range f.all.worstFirst() {
		marks = append(marks, stateMark(l, state)+" "+string(state))
	}
	return b.String() + l.Hang("", strings.Join(marks, "  "))
}

func (f fleet) summary(l screen.Look) string {
	var rows [][]string
	shown := l.First(len(f.bundles), fewLines)
	for _, id := range f.bundles[:shown] {
		rows = append(rows, []string{f.title(id), f.byBundle[id].ready(), f.byBundle[id].unusual(l)})
	}
	if len(rows) == 0 {
		return ""
	}
	return l.Table([]string{"BUNDLE", "READY", "OTHER STATES"}, rows) + more(l, len(f.bundles)-shown, "bundle")
}

func more(l screen.Look, n int, noun string) string {
	return when(n > 0, l.Hang("", "and "+Count(n, "more "+noun)+"; narrow with --source, --selector or --state"))
}
