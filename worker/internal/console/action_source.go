package console

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/words"
)

var releasesInputs = []input{
	{Name: "cluster", Label: "Only these clusters", Hint: "All, or names with commas"},
	{Name: "selector", Label: "Only clusters with these labels", Hint: "Such as env=prod"},
	{Name: "bundle", Label: "Only these bundles", Hint: "All, or names with commas"},
}

var sourceActions = map[string]action{
	"sync": {
		label: "Sync", done: "The source is being fetched.", route: api.SyncSource, back: toSource,
		command: func(f form) []string { return []string{"source", "sync", f.source()} },
		ask:     aboutSource("Sync", "The source is fetched now, and what is new goes out through its waves."),
		run:     func(v *visit, f form) (page, error) { return begin(v, api.SyncSource, nil, f.source()) },
	},
	"pause-source":  pauseSource(true, "Pause", "The source is paused.", "Nothing of it is rolled out until it is resumed, and its rollouts pause with it. Undos go on."),
	"resume-source": pauseSource(false, "Resume", "The source is resumed.", "Its rollouts go on, and its clusters catch up."),
	"rollback": {
		label: "Roll back", done: "The rollback has started.", route: api.RollBackSource, danger: true,
		inputs: releasesInputs, back: toSource,
		command: func(f form) []string {
			return slices.Concat([]string{"rollback", f.source(), "--to", f.rollout()}, f.releasesFlags())
		},
		ask: askRollback,
		run: func(v *visit, f form) (page, error) {
			to, err := f.number()
			if err != nil {
				return page{}, err
			}
			return begin(v, api.RollBackSource, api.Rollback{Rollout: to, Releases: f.releases()}, f.source())
		},
	},
	"promote": {
		label: "Promote", done: "The promotion has started.", route: api.PromoteToSource,
		back: func(v *visit, f form) string { return v.Source(f.Get("from")) },
		command: func(f form) []string {
			return []string{"promote", f.Get("from") + "/" + f.Get("number"), "--to", f.source()}
		},
		ask: askPromote,
		run: func(v *visit, f form) (page, error) {
			number, err := f.number()
			if err != nil {
				return page{}, err
			}
			return begin(v, api.PromoteToSource, api.Promote{Source: f.Get("from"), Rollout: number}, f.source())
		},
	},
	"pin": {
		label: "Pin", done: "The releases are being pinned.", route: api.PinSource, back: toSource,
		inputs: append(slices.Clip(releasesInputs),
			input{Name: "for", Label: "Let it expire after", Hint: "Never, or such as 12h or 3d"},
			input{Name: "reason", Label: "Reason", Hint: "Shown with the pin", Required: true}),
		command: func(f form) []string {
			return slices.Concat([]string{"pin", f.source()}, f.releasesFlags(), f.flags("for"))
		},
		ask: func(v *visit, f form) (question, error) {
			effect := "This holds " + f.chosen() + ". Later commits and changed values pass them by, until they are unpinned. Drift is still corrected."
			return aboutSource("Pin", effect)(v, f)
		},
		run: func(v *visit, f form) (page, error) {
			pin := api.NewPin{Releases: f.releases()}
			if text := strings.TrimSpace(f.Get("for")); text != "" {
				var err error
				if pin.TTL, err = duration.ParseTyped(text); err != nil {
					return page{}, refuse(http.StatusBadRequest, "%v", err)
				}
			}
			return begin(v, api.PinSource, pin, f.source())
		},
	},
	"unpin": {
		label: "Unpin", done: "The releases are unpinned.", route: api.UnpinSource, danger: true, back: toSource,
		inputs: append(slices.Clip(releasesInputs), input{Name: "yes", Label: "Even if that deploys again what was rolled back", Tick: true}),
		command: func(f form) []string {
			return slices.Concat([]string{"unpin", f.source()}, f.releasesFlags(), f.tickFlag("yes"))
		},
		ask: askUnpin,
		run: func(v *visit, f form) (page, error) {
			out, err := post[api.Unpinned](v, api.UnpinSource, api.Unpin{Releases: f.releases(), Agreed: f.Get("yes") != ""}, f.source())
			if err != nil || len(out.Rollouts) == 0 {
				return page{}, err
			}
			return page{redirect: v.Rollout(f.source(), out.Rollouts[0].Number)}, nil
		},
	},
}

// mostNamed bounds the clusters that an address names.
const mostNamed = 100

// Unpin returns the button that ends a pin. For one on too many clusters to name, the question offers all, or a selector.
func (v *visit) Unpin(source string, pin api.Pin) button {
	clusters := words.When(len(pin.Clusters) <= mostNamed, strings.Join(pin.Clusters, ","))
	return v.Action("unpin", "source", source, "cluster", clusters, "bundle", strings.Join(pin.Bundles, ","))
}

func toSource(v *visit, f form) string { return v.Source(f.source()) }

// number refuses a form without one, which the API would take to mean the newest.
func (f form) number() (int, error) {
	n, err := strconv.Atoi(f.Get("number"))
	if err != nil || n < 1 {
		return 0, refuse(http.StatusBadRequest, "the form names no rollout: choose a version on the source's page")
	}
	return n, nil
}

func (f form) releases() api.Releases {
	return api.Releases{Clusters: f.list("cluster"), Selector: strings.TrimSpace(f.Get("selector")), Bundles: f.list("bundle")}
}

func (f form) releasesFlags() []string {
	return append(f.listFlags("cluster", "bundle"), f.flags("selector")...)
}

// chosen reads like "all bundles on the clusters with env=prod".
func (f form) chosen() string {
	r := f.releases()
	clusters := words.Join(" ", words.Names(r.Clusters), words.When(r.Selector != "" && len(r.Clusters) == 0, "the clusters"), words.When(r.Selector != "", "with "+r.Selector))
	return cmp.Or(words.Names(r.Bundles), "all bundles") + " on " + cmp.Or(clusters, "all clusters")
}

// spread returns what a source runs now.
func (v *visit) spread(name string) (*api.SourceSpread, error) {
	if _, err := get[api.SourceDetail](v, api.GetSource, nil, name); err != nil {
		return nil, err
	}
	overview, err := get[api.Overview](v, api.GetOverview, nil)
	return new(spreadOf(overview, name)), err
}

func aboutSource(verb, effect string) func(*visit, form) (question, error) {
	return func(v *visit, f form) (question, error) {
		spread, err := v.spread(f.source())
		return question{Title: verb + " " + f.source() + "?", Effects: []string{effect}, Spread: spread}, err
	}
}

// askUnpin names each pin that is touched, since the button beside one pin ends all others on the same releases.
func askUnpin(v *visit, f form) (question, error) {
	effect := "This ends the pins on " + f.chosen() + ", those of rollbacks too. What they kept back goes out as a rollout, through the gates."
	q, err := aboutSource("Unpin", effect)(v, f)
	if err != nil {
		return q, err
	}
	q.Effects = append(q.Effects, unpinEffects(v.Now, q.Spread.Source, f.releases())...)
	return q, nil
}

func unpinEffects(now time.Time, src api.Source, chosen api.Releases) (effects []string) {
	for _, pin := range src.Pins {
		if !overlap(pin.Clusters, chosen.Clusters) || !overlap(pin.Bundles, chosen.Bundles) {
			continue
		}
		// Only the hub knows which clusters a selector matches, and what a pin leaves out.
		verb := "That includes "
		if chosen.Selector != "" || pin.Partly {
			verb = "That may include "
		}
		name := api.Rollout{Source: src.Name, Number: pin.Rollout}.Name()
		effects = append(effects, verb+name+", which holds "+words.Pin(now, pin))
	}
	return effects
}

// overlap reports whether two choices of names share one. An empty choice means all.
func overlap(a, b []string) bool {
	return len(a) == 0 || len(b) == 0 || slices.ContainsFunc(a, func(name string) bool { return slices.Contains(b, name) })
}

func pauseSource(paused bool, label, done, effect string) action {
	return action{
		label: label, done: done, route: api.PauseSource, back: toSource,
		command: func(f form) []string { return []string{"source", strings.ToLower(label), f.source()} },
		ask:     aboutSource(label, effect),
		run: func(v *visit, f form) (page, error) {
			return send(v, api.PauseSource, api.Pause{Paused: paused}, f.source())
		},
	}
}

// described reads like "shop/7 (0275768 Raise the limits)".
func described(r api.Rollout) string {
	commit := words.Join(" ", words.Short(r.Commit), r.Subject)
	return r.Name() + words.When(commit != "", " ("+commit+")")
}

func askRollback(v *visit, f form) (question, error) {
	to, err := v.rollout(f.source(), f.Get("number"), false)
	if err != nil {
		return question{}, err
	}
	spread, err := v.spread(f.source())
	if err != nil {
		return question{}, err
	}
	q := question{Title: "Roll back to " + to.Name() + "?", Spread: spread, Effects: []string{
		"This returns " + f.chosen() + " to " + described(to) + ", in one step. Releases that came later are uninstalled.",
		"They stay pinned there, so later commits pass them by until they are unpinned.",
	}}
	if latest := spread.Latest; latest != nil && !latest.State.Ended() {
		q.Effects = append(q.Effects, "The rollout "+latest.Name()+" is under way, and is aborted if it brings a version.")
	}
	return q, nil
}

func askPromote(v *visit, f form) (question, error) {
	of, err := v.rollout(f.Get("from"), f.Get("number"), false)
	if err != nil {
		return question{}, err
	}
	spread, err := v.spread(f.source())
	return question{Title: "Promote " + of.Name() + " to " + f.source() + "?", Spread: spread, Effects: []string{
		"Exactly the commit, charts and images of " + described(of) + " go through the waves of " + f.source() + ". Nothing is fetched.",
	}}, err
}
