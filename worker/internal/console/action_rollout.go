package console

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/words"
)

var scopeInputs = []input{
	{Name: "cluster", Label: "Only these clusters", Hint: "All, or names with commas"},
	{Name: "bundle", Label: "Only these bundles", Hint: "All, or names with commas"},
	{Name: "failed", Label: "Only the releases that failed", Tick: true},
}

var rolloutActions = map[string]action{
	"approve": {
		label: "Approve", done: "Your approval is recorded.", route: api.ApproveRollout, inputs: []input{reasonInput}, back: toRollout,
		command: func(f form) []string {
			return append([]string{"rollout", "approve", f.rollout()}, f.flags("gate", "reason")...)
		},
		ask: aboutRollout("Approve", func(_ api.Rollout, f form) []string {
			return []string{"This opens the gate " + f.Get("gate") + ", and no other. The rollout's page shows what would change."}
		}),
		run: func(v *visit, f form) (page, error) {
			// With no gate, the API would open whichever the rollout has come to since the page was made.
			if f.Get("gate") == "" {
				return page{}, refuse(http.StatusBadRequest, "this approval names no gate: approve on the rollout's page")
			}
			return send(v, api.ApproveRollout, api.Approve{GateID: f.Get("gate")}, f.source(), f.Get("number"))
		},
	},
	"pause":  pauseRollout(true, "Pause", "The rollout is paused.", "It starts on no more clusters until it is resumed. Those that it has started on finish."),
	"resume": pauseRollout(false, "Resume", "The rollout goes on.", "It goes on from where it was paused."),
	"abort": {
		label: "Abort", done: "The rollout is aborted.", route: api.AbortRollout, danger: true, back: toRollout,
		command: func(f form) []string { return []string{"rollout", "abort", f.rollout()} },
		ask: aboutRollout("Abort", func(r api.Rollout, _ form) []string {
			return []string{
				"The rollout ends, and starts on no more clusters: " + count(clustersOf(r, api.OutcomePending), "cluster") + " will not get it.",
				"Nothing is taken back from the " + count(reached(r), "cluster") + " that it has reached. An undo does that.",
			}
		}),
		run: func(v *visit, f form) (page, error) {
			return send(v, api.AbortRollout, nil, f.source(), f.Get("number"))
		},
	},
	"retry": sequel("retry", "Retry", api.RetryRollout, false, func(api.Rollout, form) []string {
		return []string{
			"Its revision goes out again, as a new rollout. Releases that are already in place are left alone.",
			"What undos of it took away comes back.",
		}
	}),
	"undo": sequel("undo", "Undo", api.UndoRollout, true, func(r api.Rollout, f form) []string {
		where := "the " + count(reached(r), "cluster") + " that it reached, and any that have caught up since"
		if len(f.list("cluster")) > 0 {
			where = words.Names(f.list("cluster"))
		}
		what := words.Join(" of ", words.When(f.Get("failed") != "", "the failed releases"), words.Names(f.list("bundle")))
		return []string{
			sentence(cmp.Or(what, "all that it changed") + " is taken back on " + where + ", last wave first"),
			words.When(r.Changes.Install > 0, "Releases that it created are uninstalled. Its plan had "+number(r.Changes.Install)+" to install."),
			words.When(!r.State.Ended(), "The rollout itself ends."),
			"A bundle stays undone until a commit changes it, or the rollout is retried.",
		}
	}),
}

func toRollout(v *visit, f form) string {
	number, _ := strconv.Atoi(f.Get("number")) // No rollout is numbered 0.
	return v.Rollout(f.source(), number)
}

func reached(r api.Rollout) int {
	return clustersOf(r, api.OutcomeReady, api.OutcomeRunning, api.OutcomeFailed, api.OutcomeStopped)
}

func aboutRollout(verb string, effects func(api.Rollout, form) []string) func(*visit, form) (question, error) {
	return func(v *visit, f form) (question, error) {
		r, err := v.rollout(f.source(), f.Get("number"), false)
		return question{Title: verb + " " + r.Name() + "?", Effects: effects(r, f), Rollout: &r}, err
	}
}

func pauseRollout(paused bool, label, done, effect string) action {
	return action{
		label: label, done: done, route: api.PauseRollout, back: toRollout,
		command: func(f form) []string { return []string{"rollout", strings.ToLower(label), f.rollout()} },
		ask:     aboutRollout(label, func(api.Rollout, form) []string { return []string{effect} }),
		run: func(v *visit, f form) (page, error) {
			return send(v, api.PauseRollout, api.Pause{Paused: paused}, f.source(), f.Get("number"))
		},
	}
}

// sequel is an action that starts a rollout from all or part of another.
func sequel(verb, label string, route api.Route, danger bool, effects func(api.Rollout, form) []string) action {
	return action{
		label: label, done: "The " + verb + " has started.", route: route, danger: danger, inputs: scopeInputs, back: toRollout,
		command: func(f form) []string {
			command := append([]string{"rollout", verb, f.rollout()}, f.listFlags("cluster", "bundle")...)
			if f.Get("failed") != "" {
				command = append(command, "--failed")
			}
			return command
		},
		ask: aboutRollout(label, effects),
		run: func(v *visit, f form) (page, error) {
			scope := api.Scope{Clusters: f.list("cluster"), Bundles: f.list("bundle"), Failed: f.Get("failed") != ""}
			return begin(v, route, scope, f.source(), f.Get("number"))
		},
	}
}
