package view

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/words"
	"github.com/slipway-cd/slipway/starter/internal/screen"
)

// Cluster shows one cluster, and a table of its releases with the worst first.
func Cluster(l screen.Look, now time.Time, c api.ClusterStatus, sources []api.Source) string {
	releases := slices.Clone(c.Releases)
	slices.SortStableFunc(releases, func(a, b api.ReleaseStatus) int { return a.State.Rank() - b.State.Rank() })
	var rows [][]string
	for _, r := range releases {
		rows = append(rows, []string{r.Bundle, stateName(l, r.State), revision(r), commitCell(r), ago(now, r.Since), when(r.Release.Name != "", r.Release.String())})
	}
	releasesTable := "It has no releases.\n"
	if len(rows) > 0 {
		releasesTable = l.Table([]string{"BUNDLE", "STATE", "REV", "COMMIT", "SINCE", "RELEASE"}, rows)
	}
	return sections(
		record(l,
			field{"Cluster", l.Paint(screen.Strong, c.Name)},
			field{"State", join(", last seen ", clusterState(l, c.Cluster), lastSeen(now, c.Cluster))},
			field{"Labels", Labels(c.Labels)},
			field{"Kubernetes", c.KubernetesVersion},
			field{"Agent", c.AgentVersion},
		),
		releasesTable,
		pins(l, now, pinsOn(c, sources)...),
		arrange([]api.ClusterStatus{c}).troubles(l)+Warnings(l, c)+sourceTroubles(l, now, sourcesOf(c, sources), c),
	)
}

// Bundle says of each release in c what it waits for, since when, and what happens next.
func Bundle(l screen.Look, now time.Time, c api.ClusterStatus, sources []api.Source) string {
	var blocks []string
	for _, r := range c.Releases {
		blocks = append(blocks,
			record(l,
				field{"Bundle", l.Paint(screen.Strong, r.Bundle)},
				field{"Cluster", c.Name + " (" + join(", last seen ", clusterState(l, c.Cluster), lastSeen(now, c.Cluster)) + ")"},
				field{"Source", join(" at ", r.Source, short(r.Commit))},
				field{"Held by", when(r.HeldBy != 0, "the undo "+rolloutName(r.Source, r.HeldBy))},
				field{"Pinned by", when(r.PinnedBy != 0, rolloutName(r.Source, r.PinnedBy))},
				field{"Release", when(r.Release.Name != "", join(", revision ", r.Release.String(), revision(r)))},
				field{"Chart", words.Chart(r.Software)},
				field{"Images", strings.Join(imagesOf(r.Software), "\n")},
				field{"State", join(": ", stateName(l, r.State), string(r.Reason))},
				field{"Why", r.Message},
				field{"Since", moment(now, r.Since)},
				field{"Next", r.Next},
			),
			titled(l, "Objects", objects(l, "  ", r.Objects)),
			titled(l, "Warnings", warningList(l, r.Warnings)),
			titled(l, words.HeldTitle(r.Reason), diff(l, "  ", r.Diff)),
		)
	}
	return sections(append(blocks, pins(l, now, pinsOn(c, sources)...), sourceTroubles(l, now, sourcesOf(c, sources), c))...)
}

func revision(r api.ReleaseStatus) string { return when(r.Revision > 0, strconv.Itoa(r.Revision)) }

// pinsOn returns sources with only the pins that hold a release of the cluster.
func pinsOn(c api.ClusterStatus, sources []api.Source) []api.Source {
	sources = slices.Clone(sources)
	for i, s := range sources {
		sources[i].Pins = slices.DeleteFunc(slices.Clone(s.Pins), func(p api.Pin) bool {
			return !slices.ContainsFunc(c.Releases, func(r api.ReleaseStatus) bool { return r.Source == s.Name && r.PinnedBy == p.Rollout })
		})
	}
	return sources
}

func sourcesOf(c api.ClusterStatus, sources []api.Source) []api.Source {
	return slices.DeleteFunc(slices.Clone(sources), func(s api.Source) bool {
		return !slices.ContainsFunc(c.Releases, func(r api.ReleaseStatus) bool { return r.Source == s.Name })
	})
}
