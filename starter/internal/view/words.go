package view

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/api"
)

// fewNames is how many names a line gives before it counts the rest.
const fewNames = 10

// Count returns "1 cluster" or "3 clusters".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Names lists the first few names, and counts the rest.
func Names(names []string) string { return firstNames(names, fewNames) }

func firstNames(names []string, most int) string {
	if len(names) <= most+1 {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

// Labels returns labels as a selector would spell them, in order.
func Labels(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return strings.Join(pairs, ",")
}

// span is a length of time, as exactly as a person cares.
func span(d time.Duration) string {
	const day = 24 * time.Hour
	switch d = max(d, 0); {
	case d < 10*time.Second:
		return fmt.Sprintf("%.1fs", d.Seconds())
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%dh", d/time.Hour)
	default:
		return fmt.Sprintf("%dd", d/day)
	}
}

// ago is empty for a time that is not known.
func ago(now, then time.Time) string {
	switch d := now.Sub(then); {
	case then.IsZero():
		return ""
	case d < 10*time.Second:
		return fmt.Sprintf("%ds ago", max(d/time.Second, 0))
	default:
		return span(d) + " ago"
	}
}

// moment gives a time in now's zone, and how long ago that was.
func moment(now, then time.Time) string {
	if then.IsZero() {
		return ""
	}
	return then.In(now.Location()).Format("2006-01-02 15:04:05 MST") + " (" + ago(now, then) + ")"
}

var fullHash = regexp.MustCompile(`^[0-9a-f]{40,64}$`)

// short abbreviates a Git commit, and leaves a chart's version whole.
func short(commit string) string {
	if fullHash.MatchString(commit) {
		return commit[:7]
	}
	return commit
}

// commitOf marks an undo's commit, which is the one that it takes back.
func commitOf(r api.Rollout) string {
	return when(r.Kind == api.KindUndo && r.Commit != "", "undo ") + short(r.Commit)
}

// join leaves out the parts that are empty.
func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return part == "" }), separator)
}

// counted is empty for none.
func counted(n int, what string) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf("%d %s", n, what)
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// planned says what a plan does to how many releases.
func planned(c api.Changes) string {
	return join(", ", counted(c.Install, "to install"), counted(c.Upgrade, "to upgrade"), counted(c.Remove, "to remove"),
		counted(c.Unchanged, "unchanged"), counted(c.Broken, "broken"))
}
