package console

import (
	"slices"

	"github.com/slipway-cd/slipway/internal/protocol/api"
)

const sourceHistory = 10

func sources(v *visit) (page, error) {
	overview, err := get[api.Overview](v, api.GetOverview, nil)
	return page{template: "sources", Title: "Sources", Section: "sources", Live: true, Body: overview}, err
}

type sourcePage struct {
	api.SourceDetail
	Spread api.SourceSpread
	// Downstream are the sources that take this one's versions, and Further those that take theirs.
	Downstream, Further []api.SourceSpread
	Rollouts            []api.Rollout
}

func source(v *visit) (page, error) {
	var (
		name = v.request.PathValue("source")
		body sourcePage
		err  error
	)
	if body.SourceDetail, err = get[api.SourceDetail](v, api.GetSource, nil, name); err != nil {
		return page{}, err
	}
	if body.Rollouts, err = get[[]api.Rollout](v, api.ListRollouts, values("source", name, "limit", sourceHistory)); err != nil {
		return page{}, err
	}
	overview, err := get[api.Overview](v, api.GetOverview, nil)
	if err != nil {
		return page{}, err
	}
	body.Spread, body.Downstream = spreadOf(overview, name), downstreamOf(overview, name)
	for next := body.Downstream; len(next) > 0 && len(body.Further) < len(overview.Sources); next = next[1:] {
		further := downstreamOf(overview, next[0].Name)
		body.Further, next = append(body.Further, further...), append(slices.Clip(next), further...)
	}
	return page{template: "source", Title: name, Section: "sources", Live: true, Body: body}, nil
}

func spreadOf(overview api.Overview, source string) api.SourceSpread {
	for _, s := range overview.Sources {
		if s.Name == source {
			return s
		}
	}
	return api.SourceSpread{}
}

func downstreamOf(overview api.Overview, source string) []api.SourceSpread {
	return slices.DeleteFunc(slices.Clone(overview.Sources), func(s api.SourceSpread) bool { return s.Upstream != source })
}

// Everywhere reports whether a version is all that runs, so that there is nothing to roll back to it.
func (p sourcePage) Everywhere(version api.Version) bool {
	return !slices.ContainsFunc(p.Spread.Waves, func(w api.WaveSpread) bool {
		return slices.ContainsFunc(w.Runs, func(run api.Run) bool { return run.Version != version.Rollout })
	})
}
