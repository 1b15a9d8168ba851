package operators

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// liveClusters is how many clusters at work are asked what they wait for.
const liveClusters = 50

func (r request) rollout() rollout.ID {
	number, _ := strconv.Atoi(r.PathValue("number")) // No rollout is numbered 0.
	return r.source().Rollout(number)
}

func findRollout(ctx context.Context, q *store.Queries, ref rollout.ID) (rollout.Rollout, error) {
	r, err := q.Rollout(ctx, ref)
	return r, orMissing(err, "rollout", ref.String(), ref.Workspace)
}

func (a *API) listRollouts(ctx context.Context, r request) ([]api.Rollout, error) {
	limit, err := r.limit()
	if err != nil {
		return nil, err
	}
	ref := rollout.SourceID{Workspace: r.workspace, Name: r.URL.Query().Get("source")}
	if err := r.needsFor(api.RoleViewer, ref.Name); err != nil {
		return nil, err
	}
	filter, err := a.rolloutFilter(ctx, r)
	if err != nil {
		return nil, err
	}
	rollouts, err := a.Store.RolloutsWhere(ctx, ref, filter, limit)
	if err == nil && len(rollouts) == 0 && ref.Name != "" {
		_, err = existing(ctx, &a.Store.Queries, ref)
	}
	views := make([]api.Rollout, len(rollouts))
	for i := 0; i < len(rollouts) && err == nil; i++ {
		views[i], err = a.summary(ctx, rollouts[i])
	}
	return views, err
}

func (a *API) rolloutFilter(ctx context.Context, r request) (filter store.RolloutFilter, err error) {
	query := r.URL.Query()
	filter.UnderWay = query.Get("underWay") == "true"
	if filter.Since, filter.Until, err = r.period(); err != nil {
		return filter, err
	}
	if !r.is(api.RoleViewer) {
		if filter.Sources, err = a.seenSources(ctx, r); err != nil {
			return filter, err
		}
	}
	if filter.Cluster = query.Get("cluster"); filter.Cluster != "" {
		_, err = a.Store.Cluster(ctx, r.workspace, filter.Cluster)
	}
	return filter, orMissing(err, "cluster", filter.Cluster, r.workspace)
}

// seenSources names the sources that the caller may know of, removed ones too. It never returns nil for none.
func (a *API) seenSources(ctx context.Context, r request) ([]string, error) {
	sources, err := a.Store.Sources(ctx, r.workspace)
	names := []string{}
	for _, src := range sources {
		if r.sees(src.Name) {
			names = append(names, src.Name)
		}
	}
	return names, err
}

// period returns the times between which the caller asks for a list. Either may be zero.
func (r request) period() (since, until time.Time, err error) {
	for name, into := range map[string]*time.Time{"since": &since, "until": &until} {
		if text := r.URL.Query().Get(name); text != "" && into.UnmarshalText([]byte(text)) != nil {
			return since, until, bad("%s must be a time like 2027-01-31T09:00:00Z", name)
		}
	}
	return since, until, nil
}

// Page returns the address of a rollout's page in the console.
func (a *API) Page(id rollout.ID) string {
	return strings.TrimSuffix(a.Advertise, "/") + api.Pages(id.Workspace).Rollout(id.Name, id.Number)
}

func (a *API) getRollout(ctx context.Context, r request) (api.Rollout, error) {
	found, err := findRollout(ctx, &a.Store.Queries, r.rollout())
	if err != nil {
		return api.Rollout{}, err
	}
	return a.detail(ctx, found, r.URL.Query().Get("clusters") == "all")
}

func (a *API) summary(ctx context.Context, r rollout.Rollout) (api.Rollout, error) {
	var tallies []rollout.Tally
	if r.Plan != nil {
		var err error
		if tallies, err = a.Store.Tallies(ctx, r); err != nil {
			return api.Rollout{}, fmt.Errorf("count the clusters of %s: %w", r.ID, err)
		}
	}
	view := rolloutView(r, tallies)
	view.Page = a.Page(r.ID)
	if r.Begun || !r.State.Ended() {
		view.URL = a.Link(r.ID)
	}
	return view, nil
}

func (a *API) detail(ctx context.Context, r rollout.Rollout, everyCluster bool) (api.Rollout, error) {
	view, err := a.summary(ctx, r)
	if err != nil || r.Plan == nil {
		return view, err
	}
	members, err := a.members(ctx, r, view, everyCluster)
	if err != nil {
		return view, fmt.Errorf("read the clusters of %s: %w", r.ID, err)
	}
	for _, m := range members {
		if everyCluster {
			view.Clusters = append(view.Clusters, api.RolloutCluster{Name: m.Cluster, Wave: r.Plan.Waves[m.Wave].Name, Outcome: api.Outcome(m.Outcome)})
		}
		if m.Outcome == rollout.OutcomeOffline {
			view.Offline = append(view.Offline, m.Cluster)
		}
		if m.Outcome == rollout.OutcomePaused {
			view.Paused = append(view.Paused, m.Cluster)
		}
	}
	view.Causes, err = a.causes(ctx, r, members)
	return view, err
}

// members reads the members that a view tells of, which for a watch of a large rollout are few.
func (a *API) members(ctx context.Context, r rollout.Rollout, view api.Rollout, every bool) ([]rollout.Member, error) {
	if every {
		return a.Store.Members(ctx, r.ID)
	}
	live := clustersToAsk(view.State, time.Since(r.Started), a.Planner.Timing.CheckIn.Std())
	var members []rollout.Member
	for i, wave := range view.Waves {
		for _, outcome := range []api.Outcome{api.OutcomeFailed, api.OutcomeOffline, api.OutcomePaused, api.OutcomeRunning} {
			n := wave.Clusters[outcome]
			if outcome == api.OutcomeRunning && !r.WaitsAt.ForDeletions() {
				n = min(n, live)
			}
			if n == 0 {
				continue
			}
			some, err := a.Store.MembersThatAre(ctx, r.ID.Wave(i), rollout.Outcome(outcome), n)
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

// causes groups the members' failures, and what those at work are waiting for. An approval
// covers what every cluster holds, so at such a gate all are asked, and each list of deletions is shown.
func (a *API) causes(ctx context.Context, r rollout.Rollout, members []rollout.Member) ([]api.Cause, error) {
	var asked []string
	for _, m := range members {
		if m.Outcome == rollout.OutcomeRunning && (len(asked) < liveClusters || r.WaitsAt.ForDeletions()) {
			asked = append(asked, m.ClusterID)
		}
	}
	unready, err := a.Planner.Unready(ctx, r.ID.SourceID, asked...)
	if err != nil {
		return nil, err
	}
	var groups []api.Cause
	for _, m := range members {
		causes, live := unready[m.ClusterID]
		if !live {
			causes = m.Causes
		}
		groups = addCauses(groups, m.Cluster, causes)
	}
	return groups, nil
}

// addCauses puts a cluster in the group of each of its causes, once.
func addCauses(groups []api.Cause, cluster string, causes []rollout.Cause) []api.Cause {
	for _, c := range causes {
		if c.Reason == "" && !c.Failed {
			continue // It is simply on its way.
		}
		i := slices.IndexFunc(groups, func(g api.Cause) bool {
			return g.Failed == c.Failed && g.Bundle == c.Bundle && g.Reason == c.Reason && (c.Reason != wire.ReasonDeletionHeld || g.Diff == c.Diff)
		})
		if i < 0 {
			i, groups = len(groups), append(groups, causeView(c))
		}
		// Two bundles that claim one name give a cluster the same cause twice.
		if listed := groups[i].Clusters; len(listed) == 0 || listed[len(listed)-1] != cluster {
			groups[i].Clusters = append(groups[i].Clusters, cluster)
		}
	}
	return groups
}
