package operators

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/fetch"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

const (
	listedCommits = 30
	// logWait bounds the wait for Git, which an approver must be able to do without.
	logWait = 10 * time.Second
	// longestChain bounds the upstreams that are followed to a repository.
	longestChain = 16
)

// rolloutChanges works out afresh what a rollout has yet to do, since a gate may have waited for days.
func (a *API) rolloutChanges(ctx context.Context, r request) ([]api.WaveChanges, error) {
	withDiff := r.URL.Query().Get("diff") == "true"
	if withDiff {
		if err := r.mayDiff(); err != nil {
			return nil, err
		}
	}
	found, err := findRollout(ctx, &a.Store.Queries, r.rollout())
	if err != nil {
		return nil, err
	}
	return a.changesOf(ctx, found, withDiff)
}

func (r request) mayDiff() error { return r.needs(api.RoleApprover, "a diff") }

// NextChanges says in a few lines what a rollout's next wave would get, for a request for approval.
func (a *API) NextChanges(ctx context.Context, r rollout.Rollout) ([]string, error) {
	waves, err := a.changesOf(ctx, r, false)
	if err != nil || len(waves) == 0 {
		return nil, err
	}
	return waves[0].Lines(), nil
}

func (a *API) changesOf(ctx context.Context, found rollout.Rollout, withDiff bool) ([]api.WaveChanges, error) {
	diffs := a.newDiffs(found.ID.Workspace, found.Source, withDiff)
	defer diffs.drop(ctx)
	waves := map[int]*waveChanges{}
	err := a.Planner.Remaining(ctx, found, func(rest planner.Remaining) error {
		if waves[rest.Wave] == nil {
			waves[rest.Wave] = &waveChanges{}
			diffs.nextWave()
		}
		return waves[rest.Wave].add(ctx, diffs, rest)
	})
	if err == nil {
		err = diffs.gather(ctx)
	}
	if err != nil {
		return nil, err
	}

	views, logs := []api.WaveChanges{}, map[string]api.WaveChanges{}
	for i := 0; found.Plan != nil && i < len(found.Plan.Waves); i++ {
		wave := waves[i]
		if wave == nil || len(wave.clusters) == 0 {
			continue
		}
		key := fmt.Sprint(wave.from)
		if _, listed := logs[key]; !listed {
			logs[key] = a.commitsSince(ctx, found, wave.from)
		}
		view := logs[key]
		view.Wave, view.Groups, view.Offline = found.Plan.Waves[i].Name, group(wave.clusters), !wave.online
		views = append(views, view)
	}
	return views, nil
}

// waveChanges gathers one wave's.
type waveChanges struct {
	from     []string
	clusters []*previewed
	online   bool
}

func (w *waveChanges) add(ctx context.Context, diffs *diffs, rest planner.Remaining) error {
	p := previewOf(rest.Change)
	if len(p.releases) == 0 {
		return nil
	}
	w.clusters = append(w.clusters, p)
	if rest.Commit != "" && !slices.Contains(w.from, rest.Commit) {
		w.from = append(w.from, rest.Commit)
	}
	if !diffs.Planner.Online(rest.Cluster, time.Now()) {
		return nil
	}
	w.online = true
	return diffs.ask(ctx, rest.Change, p)
}

// commitsSince lists the commits that lead to a rollout's from any of some others, and those that it takes away.
func (a *API) commitsSince(ctx context.Context, r rollout.Rollout, from []string) api.WaveChanges {
	view := api.WaveChanges{From: from, To: r.Commit}
	origin := a.originOf(ctx, r.ID.Workspace, r.Source)
	if origin.Spec.Repo == "" || r.Commit == "" {
		return view
	}
	ctx, cancel := context.WithTimeout(ctx, logWait)
	defer cancel()
	seen := map[string]bool{}
	list := func(without, with string) error {
		log, err := a.Planner.Fetcher.Log(ctx, r.ID.Workspace, origin, without, with)
		for _, c := range log {
			if !seen[c.Hash] {
				seen[c.Hash] = true
				view.Commits = append(view.Commits, api.Commit{Hash: c.Hash, Author: c.Author, Subject: c.Subject, Time: c.Time, TakenAway: with != r.Commit})
			}
		}
		return err
	}
	for _, running := range slices.DeleteFunc(slices.Clone(from), func(commit string) bool { return commit == r.Commit }) {
		err := list(running, r.Commit)
		if err == nil {
			err = list(r.Commit, running)
		}
		if err != nil {
			problems, _ := fetch.Problems(err)
			view.NoCommits = problems[0].Error()
			break
		}
	}
	slices.SortStableFunc(view.Commits, func(x, y api.Commit) int { return y.Time.Compare(x.Time) })
	view.Commits, view.MoreCommits = view.Commits[:min(len(view.Commits), listedCommits)], max(len(view.Commits)-listedCommits, 0)
	return view
}

// originOf returns the settings of the source that fetches for another, or empty ones if it is gone.
func (a *API) originOf(ctx context.Context, workspace string, src source.Source) source.Source {
	for i := 0; src.Spec.From != nil && i < longestChain; i++ {
		upstream, _ := a.Store.Source(ctx, rollout.SourceID{Workspace: workspace, Name: src.Spec.From.Source})
		src = upstream.Source
	}
	return src
}
