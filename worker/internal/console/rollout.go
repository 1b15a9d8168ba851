package console

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/words"
)

const (
	listedRollouts = 50
	listedClusters = 200
	// namedClusters is the most clusters that a timeline names. It is also the most whose diffs are made unasked, since each takes its agent.
	namedClusters = 30
	listedCauses  = 20
)

type rolloutsPage struct {
	Rollouts []api.Rollout
	Sources  []api.Source
	// Older is the address of the next page, if there may be one.
	Older string
}

func rollouts(v *visit) (page, error) {
	var (
		body rolloutsPage
		err  error
	)
	if body.Sources, err = get[[]api.Source](v, api.ListSources, nil); err != nil {
		return page{}, err
	}
	query := values("limit", listedRollouts+1, "source", v.Query("source"), "cluster", v.Query("cluster"), "underWay", v.Query("underWay"), "until", v.Query("until"))
	if body.Rollouts, err = get[[]api.Rollout](v, api.ListRollouts, query); err != nil {
		return page{}, err
	}
	if len(body.Rollouts) > listedRollouts {
		body.Older, body.Rollouts = v.Here("until", body.Rollouts[listedRollouts].Started.Format(time.RFC3339Nano)), body.Rollouts[:listedRollouts]
	}
	return page{template: "rollouts", Title: "Rollouts", Section: "rollouts", Live: true, Body: body}, nil
}

type rolloutPage struct {
	api.Rollout
	Stages []stage
	// OtherApprovals are of no wave's own gate.
	OtherApprovals []api.Approval
	MoreCauses     int
	Temporal       string

	// Remains means that it has clusters yet to reach, and Pending says what those would get.
	Remains bool
	Pending slow[[]waveChanges]
	// WithDiff says whether Pending has diffs. NoDiff says why the visitor cannot have them.
	WithDiff bool
	NoDiff   string
}

func (v *visit) rollout(source, number string, everyCluster bool) (api.Rollout, error) {
	if n, err := strconv.Atoi(number); err != nil || n < 1 {
		return api.Rollout{}, refuse(http.StatusNotFound, "%q is not the number of a rollout", number)
	}
	return get[api.Rollout](v, api.GetRollout, values("clusters", words.When(everyCluster, "all")), source, number)
}

func rollout(v *visit) (page, error) {
	source, number := v.request.PathValue("source"), v.request.PathValue("number")
	r, err := v.rollout(source, number, false)
	if err == nil && clustersOf(r) <= namedClusters {
		r, err = v.rollout(source, number, true)
	}
	if err != nil {
		return page{}, err
	}
	body := rolloutPage{Rollout: r, Stages: timeline(r, v.Now), Temporal: v.temporalLink(r), MoreCauses: max(len(r.Causes)-listedCauses, 0)}
	body.Causes = r.Causes[:min(len(r.Causes), listedCauses)]
	body.OtherApprovals = slices.DeleteFunc(slices.Clone(r.Approvals), func(a api.Approval) bool {
		return slices.ContainsFunc(r.Waves, func(w api.Wave) bool { return opens(a, w) })
	})

	pending := clustersOf(r, api.OutcomePending)
	if body.Remains = pending > 0 && !r.State.Ended(); body.Remains {
		body.NoDiff = v.refusalsOf(source, number)[api.GetChanges]
		body.WithDiff = body.NoDiff == "" && (v.Query("diff") != "" || (pending <= namedClusters && r.GateID != ""))
		body.Pending = load(v, func() ([]waveChanges, error) {
			waves, err := get[[]api.WaveChanges](v, api.GetChanges, values("diff", words.When(body.WithDiff, "true")), source, number)
			return arrangeChanges(waves), err
		})
	}
	return page{template: "rollout", Title: r.Name() + " · " + lookOf(r.State).Label, Section: "rollouts", Live: true, Body: body}, nil
}

// clustersOf counts a rollout's clusters with some outcomes, or with none all.
func clustersOf(r api.Rollout, outcomes ...api.Outcome) (total int) {
	for _, wave := range r.Waves {
		for outcome, n := range wave.Clusters {
			if len(outcomes) == 0 || slices.Contains(outcomes, outcome) {
				total += n
			}
		}
	}
	return total
}

// Key changes whenever what is pending may have, so that the script asks for it again.
func (p rolloutPage) Key() string {
	judged := slices.IndexFunc(p.Waves, func(w api.Wave) bool { return w.Verdict == nil })
	return strings.Join([]string{strconv.Itoa(judged), p.GateID, strconv.FormatBool(p.WithDiff)}, "-")
}

// Removed has the plan's removals by release.
func (p rolloutPage) Removed() []change {
	groups := make([]api.PlanGroup, len(p.Removals))
	for i, r := range p.Removals {
		groups[i] = api.PlanGroup{Clusters: []string{r.Cluster}, Releases: []api.PlanRelease{{Bundle: r.Bundle, Release: r.Release}}}
	}
	return alike(groups)
}

// IsNew reports whether the rollout asks about a warning.
func (p rolloutPage) IsNew(warning problem.Problem) bool {
	return slices.Contains(p.NewWarnings, warning)
}

// Aside reports whether there is anything to show beside the timeline.
func (p rolloutPage) Aside() bool {
	return p.GateID != "" || p.Remains || len(p.Causes)+len(p.Problems)+len(p.Removals) > 0
}

type rolloutClustersPage struct {
	api.Rollout
	Outcomes []api.Outcome
	Pages    pager
}

func rolloutClusters(v *visit) (page, error) {
	r, err := v.rollout(v.request.PathValue("source"), v.request.PathValue("number"), true)
	if err != nil {
		return page{}, err
	}
	wave, outcome, search := v.Query("wave"), api.Outcome(v.Query("outcome")), strings.ToLower(v.Query("search"))
	chosen := slices.DeleteFunc(r.Clusters, func(c api.RolloutCluster) bool {
		return (wave != "" && c.Wave != wave) || (outcome != "" && c.Outcome != outcome) || !strings.Contains(c.Name, search)
	})
	r.Clusters = chosen[min(v.number("offset"), len(chosen)):]
	r.Clusters = r.Clusters[:min(len(r.Clusters), listedClusters)]
	body := rolloutClustersPage{Rollout: r, Outcomes: api.Outcomes(), Pages: v.pager("offset", listedClusters, len(r.Clusters), len(chosen))}
	return page{template: "members", Title: "Clusters of " + r.Name(), Section: "rollouts", Live: true, Body: body}, nil
}
