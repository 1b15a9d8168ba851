package view

import (
	"strings"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/protocol/words"
	"github.com/slipway-cd/slipway/starter/internal/screen"
)

// Repaired says what a repair did to each release that needed one, and sums it up.
func Repaired(l screen.Look, repaired api.Repaired) string {
	var b strings.Builder
	for _, r := range repaired.Releases {
		list := func(state wire.State, what string, list []wire.ObjectStatus) {
			b.WriteString(when(len(list) > 0, l.Hang(stateMark(l, state)+" ", r.Bundle+": "+what)+objects(l, "    ", list)))
		}
		list(wire.StateReady, "put back", r.Repaired)
		list(wire.StateModified, "left", r.Exempt)
		list(wire.StateFailed, "cannot put back", r.Failed)
		b.WriteString(when(r.Skipped != "", l.Hang(stateMark(l, wire.StatePending)+" ", r.Bundle+": skipped")+brief(l, r.Skipped)))
	}
	return b.String() + l.Hang("", words.Repaired(repaired))
}

const driftTitle = "Drift that a deploy leaves"

// planDrift lists the drift in the releases that a plan leaves as they are.
func planDrift(l screen.Look, all []api.PlanDrift) string {
	var b strings.Builder
	for _, d := range all {
		b.WriteString(l.Hang("  "+stateMark(l, wire.StateModified)+" ", d.Bundle+" ("+d.Release.String()+") on "+strings.Join(d.Clusters, ", ")))
		b.WriteString(objects(l, "      ", d.Objects))
	}
	return b.String()
}

func driftSummary(all []api.PlanDrift) string {
	releases := 0
	for _, d := range all {
		releases += len(d.Clusters)
	}
	return when(releases > 0, counted(releases, "drifted")+", which `slipway repair` puts back")
}
