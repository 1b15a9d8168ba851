package view

import (
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/words"
	"github.com/slipway-cd/slipway/starter/internal/screen"
)

const barWidth = 20

// outcomeLooks is in the order in which a wave's bar fills.
var outcomeLooks = []struct {
	outcome api.Outcome
	tone    screen.Tone
	block   string
}{
	{api.OutcomeReady, screen.Good, "█"},
	{api.OutcomeFailed, screen.Bad, "✗"},
	{api.OutcomeRunning, screen.Busy, "▒"},
	{api.OutcomeStopped, screen.Notice, "▒"},
	{api.OutcomeOffline, screen.Notice, "-"},
	{api.OutcomePaused, screen.Notice, "="},
	{api.OutcomePending, screen.Faint, "░"},
}

// Facts returns what a watcher is told once, when it becomes known: the links,
// the commit, the plan and the problems.
func Facts(l screen.Look, r api.Rollout) []string {
	fact := func(name, value string) string {
		return when(value != "", l.Hang(screen.Pad(l.Paint(screen.Faint, name), len("Workflow  ")), value))
	}
	of := when(r.Of != 0, ", the "+words.Kind(r))
	facts := []string{
		fact("Rollout", l.Paint(screen.Strong, r.Name())+of),
		fact("Console", r.Page),
		fact("Workflow", r.URL),
		fact(subjectLabel(r), join(" ", words.CommitOf(r), r.Subject)),
		fact("Hub", r.Applied),
		fact("Releases", words.Planned(r.Changes)),
	}
	for i := range r.Problems {
		facts = append(facts, Problems(l, r.Problems[i:i+1]))
	}
	return facts
}

// Progress is how a rollout stands. On a terminal it is a frame to redraw.
// Elsewhere each line stands alone, and changes only when there is news.
func Progress(l screen.Look, now time.Time, r api.Rollout) string {
	var b strings.Builder
	if l.Terminal() {
		state := rolloutState(l, r.State) + " for " + span(now.Sub(r.Started).Truncate(time.Second/10))
		b.WriteString(l.Hang("", join(": ", state, r.Step)))
	} else {
		b.WriteString(screen.OneLine(result(l, r)) + "\n")
	}
	b.WriteString(Waves(l, r.Waves))
	for _, c := range r.Causes {
		title := causeMark(l, c) + screen.OneLine(causeTitle(c, 3))
		if l.Terminal() {
			b.WriteString(title + "\n" + brief(l, c.Message))
		} else {
			b.WriteString(join(": ", title, screen.OneLine(c.Message)) + "\n")
		}
	}
	return b.String()
}

// Waves has a line for each wave.
func Waves(l screen.Look, list []api.Wave) string {
	var rows [][]string
	for _, w := range list {
		rows = append(rows, []string{when(!l.Terminal(), "wave ") + w.Name, when(l.Terminal(), bar(l, w)), words.Tally(w)})
	}
	return indented(l, func(l screen.Look) string { return l.Table(nil, rows) })
}

// bar gives every outcome that occurs at least one block, so that one failure
// among a thousand clusters shows.
func bar(l screen.Look, w api.Wave) string {
	blocks := make([]int, len(outcomeLooks))
	used, largest := 0, 0
	for i, o := range outcomeLooks {
		if n := w.Clusters[o.outcome]; n > 0 {
			blocks[i] = max(n*barWidth/w.Size(), 1)
		}
		if used += blocks[i]; blocks[i] > blocks[largest] {
			largest = i
		}
	}
	if used == 0 {
		return l.Paint(screen.Faint, strings.Repeat("░", barWidth))
	}
	blocks[largest] += barWidth - used
	var b strings.Builder
	for i, o := range outcomeLooks {
		b.WriteString(l.Paint(o.tone, strings.Repeat(o.block, blocks[i])))
	}
	return b.String()
}
