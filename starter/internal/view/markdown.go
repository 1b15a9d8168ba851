package view

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/words"
	"github.com/slipway-cd/slipway/starter/internal/screen"
)

// PlanMarkdown shows a plan for a pull request. All text that comes from the
// hub is set as code, where it can neither format, link nor mention anyone.
func PlanMarkdown(p api.Plan) string {
	blocks := []string{
		"### Slipway plan for " + join(" at ", code(p.Source), code(short(p.Commit))) + "\n",
		"**Releases:** " + planSummary(p) + "\n",
		when(p.Isolated, "**Compared** "+isolation(p, code(short(p.Base)))+"\n"),
		when(p.NeedsApproval != "", "**Needs approval:** "+code(p.NeedsApproval)+"\n"),
		when(len(p.Offline) > 0, "**Offline:** "+strings.Join(codes(p.Offline), ", ")+"\n"),
	}
	if len(p.Problems) > 0 {
		blocks = append(blocks, "#### Problems\n", fenced("text", Problems(screen.Look{}, p.Problems)))
	}
	if len(p.Settings) > 0 {
		var list strings.Builder
		for _, c := range p.Settings {
			list.WriteString("- " + code(c.String()) + when(c.Loses, " (a loss)") + "\n")
		}
		blocks = append(blocks, "#### Settings\n", list.String())
	}
	if hubChanges(p.Hub) > 0 {
		blocks = append(blocks, "#### On the hub\n", fenced("text", hubPlan(screen.Look{}, p.Hub)))
	}
	if len(p.Pins) > 0 {
		var list strings.Builder
		for _, pin := range p.Pins {
			list.WriteString("- " + code(rolloutName(p.Source, pin.Rollout)+": "+words.Pin(time.Now().UTC(), pin)) + "\n")
		}
		blocks = append(blocks, "#### Pins\n", list.String())
	}
	if len(p.Waves) > 0 {
		var list strings.Builder
		for i, w := range p.Waves {
			gates := when(len(w.Gates) > 0, " ("+strings.Join(codes(w.Gates), ", ")+")")
			fmt.Fprintf(&list, "%d. %s: %s%s\n", i+1, code(w.Name), cmp.Or(Names(codes(w.Clusters)), "no clusters"), gates)
		}
		blocks = append(blocks, "#### Waves\n", list.String())
	}
	for _, group := range p.Groups {
		blocks = append(blocks, "#### On "+Names(codes(group.Clusters))+"\n")
		for _, r := range group.Releases {
			blocks = append(blocks,
				"- "+code(r.Action)+" "+code(r.Bundle)+when(r.Release.Name != "", " ("+code(r.Release.String())+")")+
					when(r.SoftwareChanges() != nil, ": "+strings.Join(codes(r.SoftwareChanges()), ", "))+"\n",
				when(r.Error != "", fenced("text", r.Error)),
				when(r.NeedsApproval != "", "**Needs approval:** "+code(r.NeedsApproval)+"\n\n"+fenced("diff", r.Deletions)),
				when(r.Diff != "", "<details><summary>Diff</summary>\n\n"+fenced("diff", r.Diff)+"\n</details>\n"),
			)
		}
	}
	if len(p.Drift) > 0 {
		blocks = append(blocks, "#### "+driftTitle+"\n", fenced("text", planDrift(screen.Look{}, p.Drift)))
	}
	return sections(blocks...)
}

func code(text string) string {
	text = screen.OneLine(text)
	fence := fenceFor(text, "`")
	space := when(len(fence) > 1, " ")
	return when(text != "", fence+space+text+space+fence)
}

func codes(texts []string) []string {
	spans := make([]string, len(texts))
	for i, text := range texts {
		spans[i] = code(text)
	}
	return spans
}

func fenced(language, text string) string {
	fence := fenceFor(text, "```")
	return fence + language + "\n" + strings.TrimRight(text, "\n") + "\n" + fence + "\n"
}

// fenceFor lengthens a fence until nothing in the text can close it.
func fenceFor(text, fence string) string {
	for strings.Contains(text, fence) {
		fence += "`"
	}
	return fence
}
