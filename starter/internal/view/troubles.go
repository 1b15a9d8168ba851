package view

import (
	"slices"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/protocol/words"
	"github.com/slipway-cd/slipway/starter/internal/screen"
)

// troubles groups the releases that are not Ready by cause. A cluster that is
// away is named once, not for each of its releases.
func (f fleet) troubles(l screen.Look) string {
	type cause struct {
		bundleID
		state  wire.State
		reason wire.Reason
	}
	var order []cause
	var claimed []string
	clusters, messages, away := map[cause][]string{}, map[cause]string{}, map[api.ClusterState][]string{}
	for _, c := range f.clusters {
		if len(c.Claims) > 0 {
			claimed = append(claimed, c.Name)
			continue
		}
		if c.State != api.ClusterOnline {
			away[c.State] = append(away[c.State], c.Name)
			continue
		}
		for _, r := range c.Releases {
			if r.State == wire.StateReady {
				continue
			}
			key := cause{bundleID{r.Bundle, r.Source}, r.State, r.Reason}
			if clusters[key] == nil {
				order, messages[key] = append(order, key), r.Message
			}
			clusters[key] = append(clusters[key], c.Name)
		}
	}
	slices.SortStableFunc(order, func(a, b cause) int { return a.state.Rank() - b.state.Rank() })
	var b strings.Builder
	shown := l.First(len(order), fewLines)
	for _, key := range order[:shown] {
		title := key.bundle + " is " + string(key.state) + " on " + Names(clusters[key])
		b.WriteString(l.Hang(stateMark(l, key.state)+" ", join(": ", title, string(key.reason))))
		b.WriteString(brief(l, messages[key]))
	}
	b.WriteString(more(l, len(order)-shown, "cause"))
	for _, state := range []api.ClusterState{api.ClusterOffline, api.ClusterNotJoined} {
		b.WriteString(when(len(away[state]) > 0, l.Hang(stateMark(l, wire.StatePending)+" ", string(state)+": "+Names(away[state]))))
	}
	b.WriteString(when(len(claimed) > 0, l.Hang(stateMark(l, wire.StatePending)+" ", "Waiting for `slipway cluster approve`: "+Names(claimed))))
	return b.String()
}

// sourceTroubles names the sources that cannot be fetched, are paused, or whose
// latest rollout has not succeeded and still matters to these clusters.
func sourceTroubles(l screen.Look, now time.Time, sources []api.Source, clusters ...api.ClusterStatus) string {
	var b strings.Builder
	b.WriteString(sourceProblems(l, now, sources))
	for _, s := range sources {
		b.WriteString(when(s.Paused, l.Hang(stateMark(l, wire.StatePaused)+" ", "Source "+s.Name+" is paused.")))
		if r := s.Latest; r != nil && r.State != api.RolloutSucceeded && !mended(*r, clusters) {
			mark := l.Paint(rolloutTone(r.State), "•") + " "
			b.WriteString(l.Hang(mark, "Rollout "+result(l, *r)))
			// A source that could not be read has no release whose state would say why.
			if p := problem.FirstError(r.Problems); p != nil && s.Problem == "" && s.Held == nil && len(r.Waves) == 0 {
				b.WriteString(brief(l, p.Error()))
			}
		}
		b.WriteString(unsent(l, s.Latest))
	}
	return b.String()
}

// unsent tells of the notifications of a rollout that could not be sent. Nobody else would.
func unsent(l screen.Look, r *api.Rollout) string {
	if r == nil {
		return ""
	}
	var b strings.Builder
	for _, p := range r.Problems {
		if p.Severity == problem.Warning && strings.HasPrefix(p.Field, "rollout.notify[") {
			b.WriteString(l.Hang(l.Paint(screen.Notice, "•")+" ", "Rollout "+r.Name()+": "+p.Error()))
		}
	}
	return b.String()
}

// mended reports whether a rollout's failure no longer matters, since the clusters that are online have become ready on its commit.
func mended(r api.Rollout, clusters []api.ClusterStatus) bool {
	if !words.MayMend(r) {
		return false
	}
	ready := false
	for _, c := range clusters {
		for _, release := range c.Releases {
			if release.Source != r.Source || c.State != api.ClusterOnline {
				continue
			}
			if ready = release.State.Ready() && release.Running().Answers(r); !ready {
				return false
			}
		}
	}
	return ready
}
