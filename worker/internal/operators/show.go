package operators

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
	"github.com/slipway-cd/slipway/internal/spec/window"
)

func (a *API) getSource(ctx context.Context, r request) (out api.SourceDetail, err error) {
	src, err := existing(ctx, &a.Store.Queries, r.source())
	if err != nil {
		return out, err
	}
	if out.Source, err = a.sourceView(ctx, src); err != nil {
		return out, err
	}
	out.Labels, out.ChangedBy, out.Settings = src.Labels, src.ChangedBy, src.Spec.Shown()
	if out.Objects, err = a.managedBy(ctx, src); err != nil {
		return out, err
	}
	out.Versions, err = a.keptVersions(ctx, src)
	return out, err
}

// keptVersions returns those that a rollback can name, newest first.
func (a *API) keptVersions(ctx context.Context, src store.Source) ([]api.Version, error) {
	views := []api.Version{}
	for _, v := range slices.Backward(src.History.Versions) {
		if v.Number < src.History.Floor || len(v.Waves) == 0 {
			continue
		}
		r, err := a.Store.Rollout(ctx, src.ID.Rollout(v.Number))
		if err != nil {
			return nil, fmt.Errorf("read the rollout of a version: %w", err)
		}
		views = append(views, versionView(v, r))
	}
	return views, nil
}

func versionView(v rollout.Version, r rollout.Rollout) api.Version {
	view := api.Version{Rollout: v.Number, Commit: v.Revision.Commit, Subject: r.Subject, Started: r.Started, UndoneBy: v.UndoneBy, Passed: []string{}}
	for _, wave := range v.Waves {
		if wave.Passed {
			view.Passed = append(view.Passed, wave.Name)
		}
	}
	return view
}

func (a *API) getCluster(ctx context.Context, r request) (out api.ClusterDetail, err error) {
	chosen, err := r.chosen(ctx, &a.Store.Queries, "")
	if err != nil {
		return out, err
	}
	w, err := a.Planner.Workspace(ctx, r.workspace)
	if err != nil {
		return out, err
	}
	c, seen := chosen[0], w.Target(chosen[0])
	if out.Cluster, err = a.clusterView(ctx, c, w.Now); err != nil {
		return out, err
	}
	var values map[string]json.RawMessage
	_ = json.Unmarshal(c.Values, &values) // They are a map, or there are none.
	out.Annotations, out.ValueKeys, out.Closed = c.Annotations, slices.Sorted(maps.Keys(values)), w.Closed(c)
	for _, group := range seen.Groups {
		out.Groups = append(out.Groups, group.Name)
	}
	for _, schedule := range w.Schedules {
		if target.Any(schedule.Targets, seen) {
			out.Schedules = append(out.Schedules, schedule.Name)
		}
	}
	out.Sources, err = a.sourcesOn(ctx, c, seen)
	out.Sources = slices.DeleteFunc(out.Sources, func(s api.ClusterSource) bool { return !r.sees(s.Name) })
	return out, err
}

// sourcesOn returns the sources that have assigned a cluster anything.
func (a *API) sourcesOn(ctx context.Context, c store.Cluster, seen target.Cluster) ([]api.ClusterSource, error) {
	records, err := a.Store.AssignedTo(ctx, c.ID)
	if err != nil {
		return nil, fmt.Errorf("read the records of %s: %w", c.Name, err)
	}
	views := []api.ClusterSource{}
	for _, assigned := range slices.DeleteFunc(records, func(a rollout.Assigned) bool { return a.Record.Empty() }) {
		src, err := a.Store.Source(ctx, assigned.Source)
		if err != nil {
			return nil, err
		}
		views = append(views, api.ClusterSource{Name: src.Name, Wave: waveName(src.Spec.Rollout, seen), Releases: len(assigned.Record.Entries)})
	}
	return views, nil
}

func waveName(policy source.Rollout, c target.Cluster) string {
	if name := rollout.DeclaredWaveOf(policy.Waves, c).Name; name != "" || len(policy.Waves) == 0 {
		return name
	}
	return source.RestWave
}

func (a *API) listGroups(ctx context.Context, r request) ([]api.Group, error) {
	f, err := a.Planner.Fleet(ctx, r.workspace)
	if err != nil {
		return nil, err
	}
	views := []api.Group{}
	for _, group := range f.Groups {
		outside := func(c store.Cluster) bool { return len(target.GroupsOf(c.Labels, []target.Group{group})) == 0 }
		views = append(views, api.Group{Group: group, Clusters: clusterNames(slices.DeleteFunc(slices.Clone(f.Clusters), outside))})
	}
	return views, nil
}

func (a *API) listSchedules(ctx context.Context, r request) ([]api.Schedule, error) {
	f, err := a.Planner.Fleet(ctx, r.workspace)
	if err != nil {
		return nil, err
	}
	views := []api.Schedule{}
	for _, schedule := range f.Schedules {
		views = append(views, scheduleView(f, schedule))
	}
	return views, nil
}

func (a *API) listWorkspaces(ctx context.Context, r request) ([]api.Workspace, error) {
	names, err := a.Store.Workspaces(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the workspaces: %w", err)
	}
	views := []api.Workspace{}
	for _, name := range slices.Sorted(slices.Values(names)) {
		if r.within(name) != nil {
			continue
		}
		clusters, err := a.Store.CountClusters(ctx, name)
		if err != nil {
			return nil, err
		}
		sources, err := a.Store.Sources(ctx, name)
		if err != nil {
			return nil, err
		}
		sources = slices.DeleteFunc(sources, func(s store.Source) bool { return s.Removed || !r.about(s.ID).is(api.RoleViewer) })
		views = append(views, api.Workspace{Name: name, Clusters: clusters, Sources: len(sources)})
	}
	return views, nil
}

func scheduleView(f *planner.Fleet, s window.Schedule) api.Schedule {
	outside := func(c store.Cluster) bool { return !target.Any(s.Targets, f.Target(c)) }
	return api.Schedule{Schedule: s, Clusters: clusterNames(slices.DeleteFunc(slices.Clone(f.Clusters), outside)), Open: s.Open(f.Now), Opens: s.Opens(f.Now)}
}
