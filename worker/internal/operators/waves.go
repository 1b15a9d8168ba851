package operators

import (
	"fmt"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// waveView tells how far one wave of a planned rollout has come.
func waveView(r rollout.Rollout, i int, tally rollout.Tally) api.Wave {
	wave := r.Plan.Waves[i]
	view := api.Wave{Name: wave.Name, Clusters: map[api.Outcome]int{}, Gates: gates(wave, r.DeclaredWave(i)), GateID: wave.Gate.ID, Soak: wave.Soak}
	for outcome, n := range tally {
		view.Clusters[api.Outcome(outcome)] = n
	}
	if i < len(r.Verdicts) {
		verdict := r.Verdicts[i]
		view.Verdict = &api.Verdict{Passed: verdict.Passed(), Objection: verdict.Objection, At: verdict.At}
	}
	if r.Soak.Of(i) {
		view.SoakUntil = r.Soak.Until
	}
	if r.Closed.Wave == i {
		view.Opens = r.Closed.Until
	}
	if wave.Checks > 0 {
		view.Checks = checkViews(r, i)
	}
	return view
}

// checkViews has each of a wave's checks, with its result if it has run.
func checkViews(r rollout.Rollout, wave int) []api.Check {
	var views []api.Check
	for i, c := range r.DeclaredWave(wave).Checks {
		view := api.Check{Name: rollout.CheckName(c.Name, i)}
		if results := r.Checks[wave]; i < len(results) {
			view.Passed, view.Failed, view.Detail = results[i].Passed, results[i].Failed, results[i].Detail
		}
		views = append(views, view)
	}
	return views
}

func gates(wave rollout.Wave, declared source.Wave) []string {
	var phrases []string
	add := func(applies bool, format string, args ...any) {
		if applies {
			phrases = append(phrases, fmt.Sprintf(format, args...))
		}
	}
	add(wave.Approval && declared.Approvers.IsZero(), "waits for approval")
	add(wave.Approval && !declared.Approvers.IsZero(), "waits for the approval of %s", declared.Approvers)
	add(len(declared.Windows) > 0, "has its own windows")
	add(wave.MaxConcurrent < wave.Size, "%d at a time", wave.MaxConcurrent)
	add(wave.MaxFailed < wave.Size, "at most %d failed", wave.MaxFailed)
	add(wave.MinReady > 0, "at least %d ready", wave.MinReady)
	add(wave.Soak > 0, "soaks for %s", wave.Soak)
	add(wave.Checks > 0, "checks: %d", wave.Checks)
	return phrases
}
