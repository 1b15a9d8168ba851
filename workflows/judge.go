package workflows

import (
	"fmt"
	"strings"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

// outcomes is every outcome, in the order in which they are shown.
func outcomes() []api.Outcome {
	return []api.Outcome{
		api.OutcomeReady, api.OutcomeRunning, api.OutcomeFailed, api.OutcomeOffline,
		api.OutcomePaused, api.OutcomeStopped, api.OutcomePending,
	}
}

// judge returns why a wave may not open the next, or nothing if it may.
func judge(wave flow.Wave, t flow.Tally) string {
	ready, failures := t.Clusters[api.OutcomeReady], t.Clusters[api.OutcomeFailed]
	switch {
	case failures > wave.MaxFailed:
		return fmt.Sprintf("%d of %s failed, and maxFailed is %d", failures, count(wave.Clusters, "cluster"), wave.MaxFailed)
	case ready < wave.MinReady:
		return fmt.Sprintf("%s, and minReady is %d", summarize(t.Clusters), wave.MinReady)
	default:
		return ""
	}
}

// conclude ends a rollout that passed its gates, given its clusters after delivery and after removals.
func conclude(plan flow.Plan, kind api.RolloutKind, delivered, final map[api.Outcome]int) flow.End {
	tolerated := 0
	if plan.Tolerant {
		tolerated = delivered[api.OutcomeFailed]
	}
	end := flow.End{State: api.RolloutSucceeded, Step: summarize(final)}
	// Offline clusters fail no rollout, but one that reached none has shown nothing.
	// A catch-up, an undo and a removal have nothing to show: their clusters get their turn later.
	unreached := final[api.OutcomeOffline] > 0 && delivered[api.OutcomeReady] == 0 && !kind.Urgent() && kind != api.KindCatchUp
	if final[api.OutcomeFailed] > tolerated || unreached {
		end.State = api.RolloutFailed
	}
	return end
}

func total(tallies []flow.Tally) map[api.Outcome]int {
	sum := map[api.Outcome]int{}
	for _, t := range tallies {
		for _, outcome := range outcomes() {
			sum[outcome] += t.Clusters[outcome]
		}
	}
	return sum
}

// summarize reads like "2 of 4 clusters ready, 1 failed, 1 offline".
func summarize(clusters map[api.Outcome]int) string {
	all, rest := 0, ""
	for _, outcome := range outcomes() {
		all += clusters[outcome]
		if n := clusters[outcome]; n > 0 && outcome != api.OutcomeReady {
			rest += fmt.Sprintf(", %d %s", n, strings.ToLower(string(outcome)))
		}
	}
	if all == 0 {
		return "no cluster is concerned"
	}
	return fmt.Sprintf("%d of %s ready%s", clusters[api.OutcomeReady], count(all, "cluster"), rest)
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
