package operators

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/slipway-cd/slipway/internal/base/panics"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
)

// openAtOnce is how many clusters' records and reports a core holds at once.
const openAtOnce = 64

// releaseReader works out the releases of a workspace's clusters.
type releaseReader struct {
	planner   *planner.Planner
	workspace planner.Workspace
	sources   []store.Source
	// wanted picks the sources to tell of.
	wanted func(source string) bool
	// glances are by cluster ID. Without them, no cluster is like another.
	glances map[string][]store.Glance
}

// releaseReader is for the sources for which the caller has the route's role. Only, if set, names the one to tell of.
func (a *API) releaseReader(ctx context.Context, r request, only string) (releaseReader, error) {
	w, err := a.Planner.Workspace(ctx, r.workspace)
	if err != nil {
		return releaseReader{}, err
	}
	sources, err := a.Store.Sources(ctx, r.workspace)
	if err != nil {
		return releaseReader{}, fmt.Errorf("read the sources of %s: %w", r.workspace, err)
	}
	wanted := func(source string) bool { return (only == "" || source == only) && r.isFor(r.role, source) }
	return releaseReader{planner: a.Planner, workspace: w, sources: sources, wanted: wanted}, nil
}

// visitor is given the indexes of some like clusters, in order, and the releases of the first.
type visitor func(group []int, releases []api.ReleaseStatus)

// each visits every cluster once, and opens only the first of each group. It visits several groups at a time.
func (r releaseReader) each(ctx context.Context, clusters []store.Cluster, visit visitor) error {
	groups, err := r.group(ctx, clusters)
	for err == nil && len(groups) > 0 {
		groups, err = r.openAll(ctx, clusters, groups, visit)
	}
	return err
}

// likeClusters are the indexes of some clusters with one likeness.
type likeClusters struct {
	likeness string
	indexes  []int
}

func (r releaseReader) group(ctx context.Context, clusters []store.Cluster) ([]likeClusters, error) {
	var groups []likeClusters
	statuses, places := r.statuses(), map[string]int{}
	for i, c := range clusters {
		var likeness string
		if r.glances != nil {
			var err error
			if likeness, err = statuses.likeness(ctx, c, r.glances[c.ID]); err != nil {
				return nil, err
			}
		}
		if _, known := places[likeness]; !known || likeness == "" {
			places[likeness] = len(groups)
			groups = append(groups, likeClusters{likeness: likeness})
		}
		g := &groups[places[likeness]]
		g.indexes = append(g.indexes, i)
	}
	return groups, nil
}

// openAll is open on every core.
func (r releaseReader) openAll(ctx context.Context, clusters []store.Cluster, groups []likeClusters, visit visitor) (left []likeClusters, _ error) {
	var (
		mu    sync.Mutex
		relay panics.Relay
	)
	defer relay.Raise()
	cores, ctx := errgroup.WithContext(ctx)
	cores.SetLimit(runtime.GOMAXPROCS(0))
	for some := range slices.Chunk(groups, openAtOnce) {
		cores.Go(func() error {
			return relay.Do(func() error {
				rest, err := r.open(ctx, clusters, some, visit)
				mu.Lock()
				defer mu.Unlock()
				left = append(left, rest...)
				return err
			})
		})
	}
	err := cores.Wait()
	return left, err
}

// open visits groups. A first cluster that has changed since its glance stands for no other, so the rest of its group is returned.
func (r releaseReader) open(ctx context.Context, clusters []store.Cluster, groups []likeClusters, visit visitor) (left []likeClusters, _ error) {
	ids := make([]string, len(groups))
	for i, g := range groups {
		ids[i] = clusters[g.indexes[0]].ID
	}
	holdings, err := r.planner.Store.Holdings(ctx, ids...)
	if err != nil {
		return nil, fmt.Errorf("read the records of %s: %w", r.workspace.Name, err)
	}
	statuses := r.statuses()
	for _, g := range groups {
		c := clusters[g.indexes[0]]
		releases, err := statuses.of(ctx, c, holdings[c.ID])
		if err != nil {
			return nil, err
		}
		if len(g.indexes) > 1 {
			likeness, err := statuses.likeness(ctx, c, glancesAt(holdings[c.ID]))
			if err != nil {
				return nil, err
			}
			if likeness != g.likeness {
				left, g.indexes = append(left, likeClusters{g.likeness, g.indexes[1:]}), g.indexes[:1]
			}
		}
		visit(g.indexes, releases)
	}
	return left, nil
}

func glancesAt(held map[string]store.Holding) []store.Glance {
	var glances []store.Glance
	for source, h := range held {
		glances = append(glances, h.Glance(source))
	}
	return glances
}

// statuses works out releases by source, for one goroutine.
type statuses struct {
	known map[string]planner.Statuses
	// unknown is for a source that only a cluster knows of.
	unknown planner.Statuses
	wanted  func(source string) bool
}

func (r releaseReader) statuses() statuses {
	all := statuses{known: map[string]planner.Statuses{}, unknown: r.planner.Statuses(store.Source{}, r.workspace), wanted: r.wanted}
	for _, src := range r.sources {
		all.known[src.Name] = r.planner.Statuses(src, r.workspace)
	}
	return all
}

// sourcesWith returns the wanted sources in order, of the hub's and those that a cluster holds.
func (s statuses) sourcesWith(held []string) []string {
	names := slices.AppendSeq(held, maps.Keys(s.known))
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return !s.wanted(name) })
}

// of returns a cluster's releases, by source and bundle.
func (s statuses) of(ctx context.Context, c store.Cluster, held map[string]store.Holding) ([]api.ReleaseStatus, error) {
	views := []api.ReleaseStatus{}
	for _, name := range s.sourcesWith(slices.Collect(maps.Keys(held))) {
		releases, err := cmp.Or(s.known[name], s.unknown).Of(ctx, c, held[name].Assigned, held[name].Report)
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

// nothingHeld is the glance of a cluster that has neither a record nor a report.
var nothingHeld = store.Holding{}.Glance("")

// likeness is planner.Statuses.Likeness for all sources. It is empty if that is for any.
func (s statuses) likeness(ctx context.Context, c store.Cluster, glances []store.Glance) (string, error) {
	held := make([]string, len(glances))
	for i, g := range glances {
		held[i] = g.Source
	}
	var all strings.Builder
	all.WriteString("sources:")
	for _, name := range s.sourcesWith(slices.Clone(held)) {
		glance := nothingHeld
		if i := slices.Index(held, name); i >= 0 {
			glance = glances[i]
		}
		likeness, err := cmp.Or(s.known[name], s.unknown).Likeness(ctx, c, glance)
		if likeness == "" {
			return "", err
		}
		all.WriteString(" " + name + "=" + likeness)
	}
	return all.String(), nil
}
