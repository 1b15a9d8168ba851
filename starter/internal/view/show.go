package view

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/words"
	"github.com/slipway-cd/slipway/starter/internal/screen"
)

// Source is all that is known of a source.
func Source(l screen.Look, now time.Time, s api.SourceDetail) string {
	var latest string
	if s.Latest != nil {
		latest = result(l, *s.Latest)
	}
	var settings []field
	for _, name := range slices.Sorted(maps.Keys(s.Settings)) {
		settings = append(settings, field{name, s.Settings[name]})
	}
	var versions [][]string
	for _, v := range s.Versions {
		undone := when(v.UndoneBy != 0, "(undone)")
		passed := join(" ", cmp.Or(Names(v.Passed), "none"), undone)
		versions = append(versions, []string{rolloutName(s.Name, v.Rollout), short(v.Commit), ago(now, v.Started), passed, v.Subject})
	}
	return sections(
		record(l,
			field{"Source", l.Paint(screen.Strong, s.Name)},
			field{"Mode", mode(l, s.Source)},
			field{"Labels", Labels(s.Labels)},
			field{"Set by", s.ChangedBy},
			field{"Managed by", managedBy(s.Source)},
			field{"Latest", latest},
		),
		titled(l, "Settings", indented(l, func(l screen.Look) string { return record(l, settings...) })),
		pins(l, now, s.Source),
		titled(l, "Versions", table(l, []string{"ROLLOUT", "COMMIT", "STARTED", "WAVES PASSED", "SUBJECT"}, versions)),
		managedObjects(l, s.Objects),
		sourceProblems(l, now, []api.Source{s.Source}),
	)
}

// table is indented, and empty if it has no rows.
func table(l screen.Look, header []string, rows [][]string) string {
	return when(len(rows) > 0, indented(l, func(l screen.Look) string { return l.Table(header, rows) }))
}

func rolloutName(source string, number int) string {
	return api.Rollout{Source: source, Number: number}.Name()
}

// pins lists those of some sources.
func pins(l screen.Look, now time.Time, sources ...api.Source) string {
	var b strings.Builder
	for _, s := range sources {
		for _, p := range s.Pins {
			b.WriteString(l.Hang("  "+rolloutName(s.Name, p.Rollout)+": ", words.Pin(now, p)))
		}
	}
	return titled(l, "Pins", b.String())
}

// ClusterDetail is all that is known of a cluster, but for its releases' states.
func ClusterDetail(l screen.Look, now time.Time, c api.ClusterDetail) string {
	var sources [][]string
	for _, s := range c.Sources {
		sources = append(sources, []string{s.Name, s.Wave, strconv.Itoa(s.Releases)})
	}
	return sections(
		record(l,
			field{"Cluster", l.Paint(screen.Strong, c.Name)},
			field{"State", join(", last seen ", clusterState(l, c.Cluster), lastSeen(now, c.Cluster))},
			field{"Labels", Labels(c.Labels)},
			field{"Annotations", Labels(c.Annotations)},
			field{"Values", strings.Join(c.ValueKeys, ", ")},
			field{"Groups", strings.Join(c.Groups, ", ")},
			field{"Schedules", strings.Join(c.Schedules, ", ") + when(c.Closed, " (closed now)")},
			field{"Kubernetes", c.KubernetesVersion},
			field{"Agent", c.AgentVersion},
			field{"Enrolled with", c.EnrolledWith},
		),
		titled(l, "Sources", table(l, []string{"SOURCE", "WAVE", "RELEASES"}, sources)),
		when(len(c.Claims) > 0, titled(l, "Claims", Claims(l, now, c.Claims))),
	)
}

// Workspaces is the table of `workspace list`.
func Workspaces(l screen.Look, workspaces []api.Workspace) string {
	var rows [][]string
	for _, w := range workspaces {
		rows = append(rows, []string{w.Name, strconv.Itoa(w.Clusters), strconv.Itoa(w.Sources)})
	}
	return l.Table([]string{"NAME", "CLUSTERS", "SOURCES"}, rows)
}

// Groups is the table of `group list`.
func Groups(l screen.Look, groups []api.Group) string {
	var rows [][]string
	for _, g := range groups {
		selector := metav1.FormatLabelSelector(g.Selector)
		if g.Selector != nil && g.Selector.Size() == 0 {
			selector = "all"
		}
		rows = append(rows, []string{g.Name, selector, Labels(g.Labels), cmp.Or(Names(g.Clusters), "none")})
	}
	return l.Table([]string{"NAME", "SELECTOR", "LABELS", "CLUSTERS"}, rows)
}

// Schedules is the table of `schedule list`.
func Schedules(l screen.Look, now time.Time, schedules []api.Schedule) string {
	var rows [][]string
	for _, s := range schedules {
		state := l.Paint(screen.Good, "open")
		if !s.Open {
			state = l.Paint(screen.Notice, "closed") + when(!s.Opens.IsZero(), ", opens in "+span(s.Opens.Sub(now)))
		}
		rows = append(rows, []string{s.Name, s.Cron, span(s.Duration.Std()), cmp.Or(s.Location, "UTC"), state, cmp.Or(Names(s.Clusters), "none")})
	}
	return l.Table([]string{"NAME", "SCHEDULE", "FOR", "ZONE", "STATE", "CLUSTERS"}, rows)
}
