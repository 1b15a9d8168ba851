package console

import (
	"cmp"
	"net/http"
	"slices"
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
		label: "Approve", done: "Your approval is recorded.", route: api.ApproveRollout, back: toRollout,
		command: func(f form) []string {
			return append([]string{"rollout", "approve", f.rollout()}, f.flags("gate")...)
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
		ask:     aboutRollout("Abort", abortEffects),
		run: func(v *visit, f form) (page, error) {
			return send(v, api.AbortRollout, nil, f.source(), f.Get("number"))
		},
	},
	"retry": sequel("retry", "Retry", api.RetryRollout, false, retryEffects),
	"undo": sequel("undo", "Undo", api.UndoRollout, true, func(r api.Rollout, f form) []string {
		where := "the " + count(reached(r), "cluster") + " that it reached, and any that have caught up since"
		if len(f.list("cluster")) > 0 {
			where = words.Names(f.list("cluster"))
		}
		return []string{
			sentence(cmp.Or(f.part(), "all that it changed") + " is taken back on " + where + ", last wave first"),
			words.When(r.Changes.Install > 0, "Releases that it created are uninstalled. Its plan had "+number(r.Changes.Install)+" to install."),
			words.When(!r.State.Ended(), "The rollout itself ends."),
			"A bundle stays undone until a commit changes it, or the rollout is retried.",
		}
	}),
}

// narrowed reports whether a retry or an undo is of only a part of its rollout.
func (f form) narrowed() bool { return len(f.list("cluster")) > 0 || f.part() != "" }

// part reads like "the failed releases of web". It is empty for all bundles.
func (f form) part() string {
	return words.Join(" of ", words.When(f.Get("failed") != "", "the failed releases"), words.Names(f.list("bundle")))
}

func abortEffects(r api.Rollout, _ form) []string {
	if len(r.Waves) > 0 && slices.Contains([]api.RolloutKind{api.KindUndo, api.KindRollback, api.KindPin}, r.Kind) {
		return []string{
			"The rollout ends, but the " + string(r.Kind) + " stays in force: the clusters that it has yet to reach still catch up with it.",
			words.When(r.Changes.Remove > 0, "The removals that it has left are declined."),
		}
	}
	return []string{
		"The rollout ends, and starts on no more clusters: " + count(clustersOf(r, api.OutcomePending), "cluster") + " will not get it.",
		"Nothing is taken back from the " + count(reached(r), "cluster") + " that it has reached. An undo does that.",
	}
}

func retryEffects(r api.Rollout, f form) []string {
	const rest = "Releases that are already in place are left alone. What undos of it took away comes back."
	switch {
	case f.narrowed():
		where := cmp.Or(words.Names(f.list("cluster")), "the clusters that it reached")
		return []string{"This repeats " + cmp.Or(f.part(), "all bundles") + " on " + where + ". It opens no gate, and goes on to no later wave.", rest}
	case len(r.Waves) == 0 && slices.Contains([]api.RolloutKind{api.KindDeploy, api.KindFollow, api.KindPromote}, r.Kind):
		return []string{"It made no plan, so the source is fetched again. What is newest then goes out through the waves, and may be a later commit."}
	default:
		return []string{
			"All of its revision goes out again to all of the source's clusters, from the first wave, as a new rollout.",
			words.When(r.Kind == api.KindRetry, "That is so even if "+r.Name()+" repeated only a part. To repeat a part, choose it below."),
			rest,
		}
	}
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
			return slices.Concat([]string{"rollout", verb, f.rollout()}, f.listFlags("cluster", "bundle"), f.tickFlag("failed"))
		},
		ask: aboutRollout(label, effects),
		run: func(v *visit, f form) (page, error) {
			scope := api.Scope{Clusters: f.list("cluster"), Bundles: f.list("bundle"), Failed: f.Get("failed") != ""}
			return begin(v, route, scope, f.source(), f.Get("number"))
		},
	}
}
