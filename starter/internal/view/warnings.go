package view

import (
	"strings"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/starter/internal/screen"
)

// Warnings names the bundles that were deployed with warnings. For each it gives
// the first warning, and the command that shows them all.
func Warnings(l screen.Look, clusters ...api.ClusterStatus) string {
	var order []bundleID
	names, first := map[bundleID][]string{}, map[bundleID]string{}
	for _, c := range clusters {
		for _, r := range c.Releases {
			if len(r.Warnings) == 0 {
				continue
			}
			id := bundleID{r.Bundle, r.Source}
			if names[id] == nil {
				order, first[id] = append(order, id), r.Warnings[0]
			}
			names[id] = append(names[id], c.Name)
		}
	}
	var b strings.Builder
	shown := l.First(len(order), fewLines)
	for _, id := range order[:shown] {
		title := id.bundle + " has warnings on " + Names(names[id]) + ": see `slipway status " + names[id][0] + " " + id.bundle + "`"
		b.WriteString(l.Hang(l.Paint(screen.Notice, "•")+" ", title))
		b.WriteString(brief(l, first[id]))
	}
	b.WriteString(more(l, len(order)-shown, "bundle"))
	return b.String()
}

func warningList(l screen.Look, warnings []string) string {
	var b strings.Builder
	for _, warning := range warnings {
		b.WriteString(l.Hang("  - ", warning))
	}
	return b.String()
}
