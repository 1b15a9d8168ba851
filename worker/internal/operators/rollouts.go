package operators

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

const (
	// searched is how many of a source's rollouts are searched for a commit.
	searched = 200
	// liveClusters is how many clusters at work are asked what they wait for.
	liveClusters = 50
)

func (r request) rollout() flow.Rollout {
	number, _ := strconv.Atoi(r.PathValue("number")) // No rollout is numbered 0.
	return r.source().Rollout(number)
}

func findRollout(ctx context.Context, q *store.Queries, ref flow.Rollout) (store.Rollout, error) {
	rollout, err := q.Rollout(ctx, ref)
	return rollout, orMissing(err, "rollout", ref.String(), ref.Workspace)
}

func (a *API) listRollouts(ctx context.Context, r request) ([]api.Rollout, error) {
	limit, err := r.limit()
	if err != nil {
		return nil, err
	}
	ref := flow.Source{Workspace: r.workspace, Name: r.URL.Query().Get("source")}
	rollouts, err := a.Store.Rollouts(ctx, ref, limit)
	if err == nil && len(rollouts) == 0 && ref.Name != "" {
		_, err = existing(ctx, &a.Store.Queries, ref)
	}
	views := make([]api.Rollout, len(rollouts))
	for i := 0; i < len(rollouts) && err == nil; i++ {
		views[i], err = a.summary(ctx, rollouts[i])
	}
	return views, err
}

func (a *API) getRollout(ctx context.Context, r request) (api.Rollout, error) {
	rollout, err := findRollout(ctx, &a.Store.Queries, r.rollout())
	if err != nil {
		return api.Rollout{}, err
	}
	return a.detail(ctx, rollout, r.URL.Query().Get("clusters") == "all")
}

func (a *API) findRollout(ctx context.Context, r request) (api.Rollout, error) {
	ref, commit, limit := r.source(), r.URL.Query().Get("commit"), searched
	if commit == "" {
		limit = 1
	}
	rollouts, err := a.Store.LatestRollouts(ctx, ref, limit)
	if err != nil {
		return api.Rollout{}, err
	}
	if commit != "" {
		rollouts = a.carrying(ctx, rollouts, commit)
	}
	if len(rollouts) == 0 {
		_, err := existing(ctx, &a.Store.Queries, ref)
		return api.Rollout{}, cmp.Or(err, web.Refuse(http.StatusNotFound, "the source %s has no such rollout yet: see `slipway rollout list`", ref.Name))
	}
	return a.detail(ctx, rollouts[0], r.URL.Query().Get("clusters") == "all")
}

// carrying returns the rollout that speaks for a commit, if there is one yet:
// its own latest, or if that was superseded, the newest of a later commit.
func (a *API) carrying(ctx context.Context, newestFirst []store.Rollout, commit string) []store.Rollout {
	rollouts := slices.DeleteFunc(newestFirst, func(r store.Rollout) bool {
		return r.Urgent() || r.Narrowed() || r.Origin.Commit == "" || r.State == api.RolloutSuperseded
	})
	if i := slices.IndexFunc(rollouts, func(r store.Rollout) bool { return strings.HasPrefix(r.Origin.Commit, commit) }); i >= 0 {
		return rollouts[i:]
	}
	if len(rollouts) == 0 || rollouts[0].Source.Spec.Repo == "" {
		return nil
	}
	newest := rollouts[0]
	// A remote that does not answer has not shown the commit yet. The caller keeps asking.
	if later, _ := a.Fetcher.Contains(ctx, newest.Ref.Workspace, newest.Source.Spec, commit, newest.Origin.Commit); !later {
		return nil
	}
	return rollouts
}

func (a *API) summary(ctx context.Context, r store.Rollout) (api.Rollout, error) {
	view := api.Rollout{
		Source: r.Ref.Name, Number: r.Ref.Number, Kind: r.Kind, State: r.State, Step: r.Step,
		Commit: r.Origin.Commit, Subject: r.Subject, Of: r.Of, UndoneBy: r.UndoneBy, By: r.By, Started: r.Started, Ended: r.Ended,
		BadInput: r.BadInput, Problems: r.Problems, Approvals: r.Approvals,
	}
	if r.State == api.RolloutPaused {
		view.PausedBy = r.PausedBy
	}
	if r.Begun || !r.State.Ended() {
		view.URL = a.Link(r.Ref)
	}
	if r.Plan == nil {
		return view, nil
	}
	view.Changes, view.Removals = r.Plan.Changes, r.Plan.Removals
	outcomes, err := a.Store.Outcomes(ctx, r.Ref)
	for i, wave := range r.Plan.Waves {
		view.Waves = append(view.Waves, api.Wave{Name: wave.Name, Clusters: outcomes[i]})
	}
	return view, err
}

func (a *API) detail(ctx context.Context, r store.Rollout, everyCluster bool) (api.Rollout, error) {
	view, err := a.summary(ctx, r)
	if err != nil || r.Plan == nil {
		return view, err
	}
	members, err := a.members(ctx, r, view, everyCluster)
	if err != nil {
		return view, err
	}
	for _, m := range members {
		if everyCluster {
			view.Clusters = append(view.Clusters, api.RolloutCluster{Name: m.Cluster, Wave: r.Plan.Waves[m.Wave].Name, Outcome: m.Outcome})
		}
		if m.Outcome == api.OutcomeOffline {
			view.Offline = append(view.Offline, m.Cluster)
		}
	}
	view.Causes, err = a.causes(ctx, members)
	return view, err
}

// members reads the members that a view tells of, which for a watch of a large rollout are few.
func (a *API) members(ctx context.Context, r store.Rollout, view api.Rollout, every bool) ([]store.Member, error) {
	if every {
		return a.Store.Members(ctx, r.Ref)
	}
	live := clustersToAsk(r.State, time.Since(r.Started), a.Timing.CheckIn.Std())
	var members []store.Member
	for i, wave := range view.Waves {
		for _, outcome := range []api.Outcome{api.OutcomeFailed, api.OutcomeOffline, api.OutcomeRunning} {
			n := wave.Clusters[outcome]
			if outcome == api.OutcomeRunning {
				n = min(n, live)
			}
			if n == 0 {
				continue
			}
			some, err := a.Store.MembersThatAre(ctx, flow.WaveOf{Rollout: r.Ref, Wave: i}, outcome, n)
			if err != nil {
				return nil, err
			}
			members = append(members, some...)
		}
	}
	return members, nil
}

// clustersToAsk says how many of the clusters at work are asked what they wait for. The CLI polls a young
// rollout most often, and a wait that short is not worth telling, unless a person must judge it.
func clustersToAsk(state api.RolloutState, age, checkIn time.Duration) int {
	if state == api.RolloutRunning && age < checkIn/2 {
		return 0
	}
	return liveClusters
}

// causes groups the members' failures, and what those at work are waiting for.
func (a *API) causes(ctx context.Context, members []store.Member) ([]api.Cause, error) {
	var groups []api.Cause
	asked := 0
	for _, m := range members {
		causes := m.Causes
		if m.Outcome == api.OutcomeRunning && asked < liveClusters {
			asked++
			var err error
			if causes, err = a.Unready(ctx, m.Place.Rollout.Source, m.ClusterID); err != nil && !errors.Is(err, store.ErrNotFound) {
				return nil, err
			}
		}
		for _, c := range causes {
			if c.Reason == "" && !c.Failed {
				continue // It is simply on its way.
			}
			i := slices.IndexFunc(groups, func(g api.Cause) bool { return g.Failed == c.Failed && g.Bundle == c.Bundle && g.Reason == c.Reason })
			if i < 0 {
				i, groups = len(groups), append(groups, c)
			}
			groups[i].Clusters = append(groups[i].Clusters, m.Cluster)
		}
	}
	return groups, nil
}
