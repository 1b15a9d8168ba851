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

const nothingChanges = "nothing would change"

// Plan shows what a deploy would do, its problems aside.
func Plan(l screen.Look, p api.Plan) string {
	var waves strings.Builder
	for i, w := range p.Waves {
		waves.WriteString(l.Hang(fmt.Sprintf("  %d. ", i+1), w.Name+": "+cmp.Or(Names(w.Clusters), "no clusters")))
		waves.WriteString(when(len(w.Gates) > 0, l.Hang("     ", strings.Join(w.Gates, "; "))))
	}
	blocks := []string{settings(l, p.Settings), hubPlan(l, p.Hub), titled(l, "Waves", waves.String()), pins(l, time.Now(), api.Source{Name: p.Source, Pins: p.Pins})}
	for _, group := range p.Groups {
		blocks = append(blocks, planGroup(l, group, strings.Join(group.Clusters, ", ")))
	}
	return sections(append(blocks, titled(l, driftTitle, planDrift(l, p.Drift)), record(l,
		field{"Source", join(" at ", p.Source, short(p.Commit))},
		field{"Compared", isolation(p, short(p.Base))},
		field{"Releases", planSummary(p)},
		field{"Offline", strings.Join(p.Offline, ", ")},
		field{"Approval", p.NeedsApproval},
	))...)
}

// isolation says what a planner's plan rests on.
func isolation(p api.Plan, base string) string {
	return when(p.Isolated, "with "+cmp.Or(when(p.Base != "", base), "nothing")+", without secrets, and not with the clusters")
}

func planGroup(l screen.Look, group api.PlanGroup, clusters string) string {
	var b strings.Builder
	b.WriteString(l.Hang(l.Paint(screen.Strong, "On")+" ", clusters))
	for _, r := range group.Releases {
		b.WriteString(l.Hang("  "+action(l, r.Action)+" ", r.Bundle+when(r.Release.Name != "", " ("+r.Release.String()+")")))
		for _, line := range r.SoftwareChanges() {
			b.WriteString(l.Hang("      ", line))
		}
		b.WriteString(when(r.Error != "", l.Hang("      ", r.Error)))
		b.WriteString(when(r.NeedsApproval != "", l.Hang("      ", r.NeedsApproval)))
		b.WriteString(diff(l, "        ", r.Deletions))
		b.WriteString(diff(l, "      ", r.Diff))
	}
	return b.String()
}

// Changes reports whether a deploy would install, upgrade or remove anything, or change an object on the hub.
func Changes(p api.Plan) bool {
	return p.Changes.Install+p.Changes.Upgrade+p.Changes.Remove+hubChanges(p.Hub) > 0
}

func planSummary(p api.Plan) string {
	onHub := when(hubChanges(p.Hub) > 0, words.Count(hubChanges(p.Hub), "change")+" on the hub")
	return join("; ", words.Planned(p.Changes), onHub, driftSummary(p.Drift), when(!Changes(p) && len(p.Drift) == 0, nothingChanges))
}

func action(l screen.Look, name string) string {
	switch name {
	case "install":
		return l.Paint(screen.Good, "+ install")
	case "upgrade":
		return l.Paint(screen.Notice, "~ upgrade")
	case "remove":
		return l.Paint(screen.Bad, "- remove ")
	default:
		return l.Paint(screen.Bad, screen.Pad("! "+name, len("+ install")))
	}
}
