package view

import (
	"fmt"
	"strings"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/starter/internal/screen"
)

// WaveChanges says what a rollout has yet to change in each wave.
func WaveChanges(l screen.Look, waves []api.WaveChanges) string {
	var blocks []string
	for _, w := range waves {
		var from []string
		for _, commit := range w.From {
			from = append(from, short(commit))
		}
		between := when(w.To != "" && len(from) > 0, " ("+strings.Join(from, ", ")+" → "+short(w.To)+")")
		blocks = append(blocks, titled(l, "To change in wave "+w.Wave+between, indented(l, func(l screen.Look) string {
			body := commits(l, w)
			for _, group := range w.Groups {
				body += planGroup(l, group, Names(group.Clusters))
			}
			return body + when(w.Offline, l.Hang("", w.Unknown()))
		})))
	}
	return sections(blocks...)
}

func commits(l screen.Look, w api.WaveChanges) string {
	var rows [][]string
	for _, c := range w.Commits {
		rows = append(rows, []string{short(c.Hash), c.Author, c.Summary()})
	}
	return l.Table(nil, rows) + when(w.MoreCommits > 0, fmt.Sprintf("and %d more\n", w.MoreCommits)) +
		when(w.NoCommits != "", l.Hang("", "The commits cannot be listed: "+w.NoCommits))
}
