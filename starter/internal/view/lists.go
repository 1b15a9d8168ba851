package view

import (
	"fmt"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/words"
	"github.com/slipway-cd/slipway/starter/internal/screen"
)

// Clusters is the table of `cluster list`, and the claims that wait.
func Clusters(l screen.Look, now time.Time, clusters []api.Cluster) string {
	var rows [][]string
	var claims []api.Claim
	for _, c := range clusters {
		claims = append(claims, c.Claims...)
		rows = append(rows, []string{c.Name, clusterState(l, c), lastSeen(now, c), c.KubernetesVersion, Labels(c.Labels)})
	}
	return sections(
		l.Table([]string{"NAME", "STATE", "LAST SEEN", "KUBERNETES", "LABELS"}, rows),
		when(len(claims) > 0, "Waiting for `slipway cluster approve`:\n"+Claims(l, now, claims)),
	)
}

// Claims lists machines that ask to be clusters.
func Claims(l screen.Look, now time.Time, claims []api.Claim) string {
	var rows [][]string
	for _, c := range claims {
		rows = append(rows, []string{c.Cluster, c.Code, ago(now, c.Since), c.EnrolledWith, c.Address, c.UID})
	}
	return indented(l, func(l screen.Look) string {
		return l.Table([]string{"CLUSTER", "CLAIM", "SINCE", "TOKEN", "FROM", "UID"}, rows)
	})
}

func clusterState(l screen.Look, c api.Cluster) string {
	tone := screen.Notice
	if c.State == api.ClusterOnline && !c.Paused && !c.Leaving {
		tone = screen.Good
	}
	return l.Paint(tone, join(",", string(c.State), when(len(c.Claims) > 0, "Claimed"), when(c.Paused, "Paused"), when(c.Leaving, "Leaving")))
}

func lastSeen(now time.Time, c api.Cluster) string {
	return when(c.State == api.ClusterOffline, ago(now, c.LastSeen))
}

// Credentials is the table of `credential list`.
func Credentials(l screen.Look, credentials []api.Credential) string {
	var rows [][]string
	for _, c := range credentials {
		rows = append(rows, []string{c.Name, c.URL, strings.Join(c.Holds, ", ")})
	}
	return l.Table([]string{"NAME", "URL", "HOLDS"}, rows)
}

// Sources is the table of `source list`, and why any source cannot be fetched.
func Sources(l screen.Look, now time.Time, sources []api.Source) string {
	var rows [][]string
	for _, s := range sources {
		var latest, state, commit string
		if r := s.Latest; r != nil {
			latest, state, commit = r.Name(), rolloutState(l, r.State), words.CommitOf(*r)
		}
		rows = append(rows, []string{s.Name, mode(l, s), latest, state, commit, short(s.Ref), s.From})
	}
	return sections(l.Table([]string{"NAME", "MODE", "ROLLOUT", "STATE", "COMMIT", "REF", "FROM"}, rows), pins(l, now, sources...), sourceProblems(l, now, sources))
}

func mode(l screen.Look, s api.Source) string {
	switch {
	case s.Paused:
		return l.Paint(screen.Notice, "paused")
	case s.Follow:
		return "follows"
	default:
		return "once"
	}
}

func sourceProblems(l screen.Look, now time.Time, sources []api.Source) string {
	var b strings.Builder
	for _, s := range sources {
		if s.Problem != "" {
			since := when(!s.ProblemSince.IsZero(), " for "+span(now.Sub(s.ProblemSince)))
			b.WriteString(l.Hang(l.Paint(screen.Bad, "✗")+" ", "Source "+s.Name+" could not be fetched"+since+"; what it last rolled out keeps running."))
			b.WriteString(l.Hang("    ", s.Problem))
		}
		for _, why := range s.Unsent {
			b.WriteString(l.Hang(l.Paint(screen.Notice, "•")+" ", "Source "+s.Name+": a notification could not be sent: "+why))
		}
	}
	return b.String() + managedTroubles(l, now, sources)
}

// Rollouts is the table of `rollout list`.
func Rollouts(l screen.Look, now time.Time, rollouts []api.Rollout) string {
	var rows [][]string
	for _, r := range rollouts {
		rows = append(rows, []string{r.Name(), string(r.Kind), rolloutState(l, r.State), words.CommitOf(r), ago(now, r.Started), r.Step})
	}
	return l.Table([]string{"NAME", "KIND", "STATE", "COMMIT", "STARTED", "STEP"}, rows)
}

// Releases lists releases.
func Releases(l screen.Look, releases []api.ReleaseRef) string {
	var rows [][]string
	for _, r := range releases {
		rows = append(rows, []string{r.Release.String(), r.Bundle, r.Source, r.Cluster})
	}
	return indented(l, func(l screen.Look) string { return l.Table([]string{"RELEASE", "BUNDLE", "SOURCE", "CLUSTER"}, rows) })
}

// Applied says what became of each object.
func Applied(l screen.Look, applied api.Applied) string {
	var rows [][]string
	for _, o := range applied.Objects {
		tone := screen.Good
		if o.Result == api.Unchanged {
			tone = screen.Plain
		}
		rows = append(rows, []string{o.Workspace, o.Kind, o.Name, l.Paint(tone, string(o.Result))})
	}
	return sections(l.Table([]string{"WORKSPACE", "KIND", "NAME", "RESULT"}, rows), settings(l, applied.Settings))
}

// settings lists the changes of sources' settings, and marks those that must be agreed to.
func settings(l screen.Look, changes []api.SettingChange) string {
	var b strings.Builder
	for _, c := range changes {
		b.WriteString(l.Hang("  "+c.Source+": ", c.String()+when(c.Loses, " (a loss)")))
	}
	return titled(l, "Settings", b.String())
}

// Relabelled lists the releases that a cluster's new labels would change.
func Relabelled(l screen.Look, cluster string, r api.Relabelled) string {
	list := func(verb, preposition string, releases []api.ReleaseRef) string {
		title := fmt.Sprintf("The new labels %s %s %s %s:", verb, Count(len(releases), "release"), preposition, cluster)
		return when(len(releases) > 0, screen.OneLine(title)+"\n"+Releases(l, releases))
	}
	return list("install", "on", r.Installs) + list("upgrade", "on", r.Upgrades) + list("remove", "from", r.Removals)
}
