package console

import (
	"slices"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

const (
	// mostUnderWay is the API's limit, so that no approval is missed.
	mostUnderWay = 1000
	recentListed = 6
)

// homePage has first what needs a person, in the order of the page.
type homePage struct {
	api.Overview
	Approvals []api.Rollout
	Failed    []api.Rollout
	Broken    []api.Source
	Failures  []api.Trouble
	Drift     []api.Trouble

	// Holds are the sources that a pin, an undo or a pause keeps from following.
	Holds            []hold
	UnderWay, Recent []api.Rollout
}

type hold struct {
	api.Source
	// Undos counts the releases that each undo holds back.
	Undos map[int]int
}

func home(v *visit) (page, error) {
	overview, err := get[api.Overview](v, api.GetOverview, nil)
	if err != nil {
		return page{}, err
	}
	underWay, err := get[[]api.Rollout](v, api.ListRollouts, values("underWay", true, "limit", mostUnderWay))
	if err != nil {
		return page{}, err
	}
	recent, err := get[[]api.Rollout](v, api.ListRollouts, values("limit", recentListed+min(len(underWay), recentListed)))
	if err != nil {
		return page{}, err
	}
	body := arrangeHome(overview, underWay, recent)
	title := "All is well"
	switch n := body.Needs(); {
	case len(overview.Clusters) == 0:
		title = "Add a cluster"
	case n == 1:
		title = "1 thing needs a person"
	case n > 1:
		title = number(n) + " things need a person"
	}
	return page{template: "home", Title: title, Section: "home", Live: true, Body: body}, nil
}

func arrangeHome(overview api.Overview, underWay, recent []api.Rollout) homePage {
	h := homePage{Overview: overview}
	for _, r := range underWay {
		if r.GateID != "" {
			h.Approvals = append(h.Approvals, r)
		} else {
			h.UnderWay = append(h.UnderWay, r)
		}
	}
	recent = slices.DeleteFunc(recent, func(r api.Rollout) bool { return !r.State.Ended() })
	h.Recent = recent[:min(len(recent), recentListed)]

	for _, t := range overview.Troubles {
		if t.State == wire.StateModified || t.Reason == wire.ReasonDrifted {
			h.Drift = append(h.Drift, t)
		} else {
			h.Failures = append(h.Failures, t)
		}
	}
	for _, s := range overview.Sources {
		if s.Problem != "" || len(s.Unsent)+len(s.Left) > 0 || s.Held != nil {
			h.Broken = append(h.Broken, s.Source)
		}
		if s.Latest != nil && s.Latest.State == api.RolloutFailed && !s.Mended {
			h.Failed = append(h.Failed, *s.Latest)
		}
		if held := (hold{s.Source, undosOf(s)}); s.Paused || len(s.Pins)+len(held.Undos) > 0 {
			h.Holds = append(h.Holds, held)
		}
	}
	return h
}

func undosOf(s api.SourceSpread) map[int]int {
	undos := map[int]int{}
	for _, wave := range s.Waves {
		for _, run := range wave.Runs {
			if run.HeldBy != 0 {
				undos[run.HeldBy] += run.Releases
			}
		}
	}
	return undos
}

// Needs counts the entries that need a person. A pin or a pause is somebody's choice, and does not count.
func (h homePage) Needs() int {
	return len(h.Approvals) + len(h.Failed) + len(h.Broken) + len(h.Failures) + len(h.Drift) +
		min(h.Offline.Count, 1) + min(h.Claimed.Count, 1) + min(h.NotJoined.Count, 1)
}

// Look is that of the worst entry.
func (h homePage) Look() look {
	switch {
	case len(h.Failed)+len(h.Broken)+len(h.Failures) > 0:
		return lookOf(wire.StateNotReady)
	case h.Needs() > 0:
		return lookOf(api.RolloutAwaitingApproval)
	default:
		return lookOf(wire.StateReady)
	}
}

// Ready counts the releases that count as ready.
func (h homePage) Ready() int { return h.Releases[wire.StateReady] + h.Releases[wire.StateModified] }

// Online counts the clusters that are.
func (h homePage) Online() int { return h.Clusters[api.ClusterOnline] }
