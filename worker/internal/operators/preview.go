package operators

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/hub/fetch"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// previewed is the releases that would change on one cluster.
type previewed struct {
	cluster  store.Cluster
	releases []api.PlanRelease
	// way is equal for clusters that go from the same assignments to the same others.
	way digest.Digest
}

func previewOf(change *planner.Change) *previewed {
	p := &previewed{cluster: change.Cluster, releases: changedReleases(change)}
	way := []string{fmt.Sprint(p.releases)}
	for _, wanted := range change.Altered() {
		way = append(way, string(change.From.Record.Entry(wanted.Assignment.Release).Digest), string(wanted.Assignment.Digest))
	}
	p.way = digest.Of([]byte(strings.Join(way, " ")))
	return p
}

// preview plans as a rollout would, and stores nothing that any rollout reads.
func (a *API) preview(ctx context.Context, r request, in api.Preview) (api.Plan, error) {
	if !r.is(api.RoleDeployer) {
		return a.previewIsolated(ctx, r, in)
	}
	src, settings, err := a.previewedSource(ctx, r, in)
	if err != nil {
		return api.Plan{}, err
	}
	got, err := a.buildPreview(ctx, r.source(), src)
	if err != nil {
		problems, _ := fetch.Problems(err)
		return api.Plan{}, refuseAll(problems)
	}

	out := api.Plan{Source: src.Name, Commit: got.Commit, Settings: settings}
	if stored, err := existing(ctx, &a.Store.Queries, r.source()); err == nil {
		if out.Pins, err = a.pinViews(ctx, stored); err != nil {
			return out, err
		}
	}
	var clusters []*previewed
	diffs := a.newDiffs(r.workspace, src, in.Diff)
	defer diffs.drop(ctx)
	draft, err := a.Planner.Preview(ctx, r.workspace, got.Revision, func(change *planner.Change) error {
		p, online := previewOf(change), a.Planner.Online(change.Cluster, time.Now())
		if !online {
			out.Offline = append(out.Offline, p.cluster.Name)
		}
		if in.Diff && online {
			if err := a.noteDrift(ctx, &out, change); err != nil {
				return err
			}
		}
		if len(p.releases) == 0 {
			return nil
		}
		if clusters = append(clusters, p); online {
			return diffs.ask(ctx, change, p)
		}
		return nil
	})
	if err != nil {
		return out, err
	}
	if draft.Refused() {
		return out, refuseAll(draft.Problems)
	}
	if err := diffs.gather(ctx); err != nil {
		return out, err
	}

	out.Problems = slices.Concat(got.Revision.Problems(), draft.Problems)
	if src.Spec.Managing() {
		if err := a.planManaged(ctx, r.source(), got.Revision, &out); err != nil {
			return out, err
		}
	}
	out.Changes, out.NeedsApproval, out.Groups = api.Changes(draft.Plan.Changes), draft.Plan.Doubts(), group(clusters)
	out.Waves = planWaves(src, draft.Plan)
	return out, nil
}

func planWaves(src source.Source, plan rollout.Plan) []api.PlanWave {
	views, planned := []api.PlanWave{}, rollout.Rollout{Source: src, Plan: &plan}
	for i, wave := range plan.Waves {
		views = append(views, api.PlanWave{Name: wave.Name, Clusters: wave.Clusters, Gates: gates(wave, planned.DeclaredWave(i))})
	}
	return views
}

// buildPreview fetches a source. For one with an upstream, it takes the newest version that could be promoted.
func (a *API) buildPreview(ctx context.Context, id rollout.SourceID, settings source.Source) (fetch.Fetched, error) {
	src := store.Source{ID: id}
	if from := settings.Spec.From; from != nil {
		newest, found, err := a.Planner.NewestProven(ctx, rollout.SourceID{Workspace: id.Workspace, Name: from.Source})
		if err != nil || !found {
			return fetch.Fetched{}, cmp.Or(err, fmt.Errorf("no version of the source %s can be promoted", from.Source))
		}
		src.Promoting = rollout.Promotion{Source: from.Source, Version: newest.ID.Number}
	}
	got, _, err := a.Planner.Build(ctx, src, settings)
	return got, err
}

func (a *API) previewedSource(ctx context.Context, r request, in api.Preview) (source.Source, []api.SettingChange, error) {
	stored, err := existing(ctx, &a.Store.Queries, r.source())
	src := source.Source{Name: r.source().Name, Labels: stored.Labels, Spec: stored.Spec}
	if in.Spec != nil {
		src.Spec, err = *in.Spec, a.checkTargets(ctx, r.workspace, *in.Spec)
	}
	if err != nil {
		return src, nil, err
	}
	if in.Manages != nil {
		src.Spec.Manages = in.Manages
	}
	if err := r.mayPlanManaged(stored, src.Spec); err != nil {
		return src, nil, err
	}
	src.Spec = withOverrides(src.Spec, in)
	if err := checkSource(src); err != nil {
		return src, nil, err
	}
	if stored.Removed {
		stored = store.Source{}
	}
	if err := cmp.Or(r.mayTakeFrom(stored.Spec, src.Spec), r.mayFetch(ctx, &a.Store.Queries, r.source(), src.Spec)); err != nil {
		return src, nil, err
	}
	return src, deployChanges(stored, src.Spec, in.Named), checkNames(ctx, &a.Store.Queries, r.workspace, stored.Spec, src.Spec)
}

func withOverrides(spec source.Spec, in api.Preview) source.Spec {
	if in.Ref != "" {
		spec.Branch, spec.Revision = "", in.Ref
	}
	if in.Rollout != nil {
		spec.Rollout = *in.Rollout
	}
	return spec.WithImages(in.Images)
}

func refuseAll(problems []problem.Problem) error {
	var lines []string
	for _, p := range problems {
		if p.Severity == problem.Error {
			lines = append(lines, p.Error())
		}
	}
	return bad("%s", strings.Join(lines, "\n"))
}

func changedReleases(change *planner.Change) []api.PlanRelease {
	var releases []api.PlanRelease
	for _, step := range change.Steps {
		release := api.PlanRelease{Bundle: step.Bundle, Action: string(step.Action)}
		if step.Action == rollout.Broken {
			release.Error = step.Problem.Error()
		} else {
			release.Release = step.Release
		}
		if step.Action != rollout.Unchanged {
			releases = append(releases, release)
		}
	}
	return releases
}

// shareSoftware gives what one cluster has said of its charts and images to those that go the same way, and were not asked.
func shareSoftware(clusters []*previewed) {
	told := func(r api.PlanRelease) bool { return r.From != nil || r.To != nil }
	speakers := map[digest.Digest]*previewed{}
	for _, p := range clusters {
		if slices.ContainsFunc(p.releases, told) {
			speakers[p.way] = p
		}
	}
	for _, p := range clusters {
		if speaker := speakers[p.way]; speaker != nil && !slices.ContainsFunc(p.releases, told) {
			for i := range p.releases {
				p.releases[i].From, p.releases[i].To = speaker.releases[i].From, speaker.releases[i].To
			}
		}
	}
}

// group puts together the clusters whose changes are alike.
func group(clusters []*previewed) []api.PlanGroup {
	shareSoftware(clusters)
	groups, index := []api.PlanGroup{}, map[string]int{}
	for _, p := range clusters {
		encoded, _ := json.Marshal(p.releases) // They hold only text.
		key := string(encoded)
		i, ok := index[key]
		if !ok {
			i, index[key], groups = len(groups), len(groups), append(groups, api.PlanGroup{Releases: p.releases})
		}
		groups[i].Clusters = append(groups[i].Clusters, p.cluster.Name)
	}
	return groups
}
