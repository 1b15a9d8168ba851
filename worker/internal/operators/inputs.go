package operators

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// reviewWait bounds how long a request waits to name the rollouts that it has started. The sweep starts any others.
const reviewWait = 10 * time.Second

// rollOutInputs has a workspace's changed inputs rolled out, and returns the rollouts that do so.
// Since is when the change was begun. It cannot fail its caller, whose change is stored.
func (a *API) rollOutInputs(ctx context.Context, workspace string, since time.Time) []api.StartedRollout {
	var started []api.StartedRollout
	for _, id := range a.review(ctx, workspace) {
		// The sweep may have been the one to start it.
		latest, _ := a.Store.LatestRollouts(ctx, id, 1)
		if len(latest) > 0 && latest[0].Kind == rollout.KindInputs && !latest[0].Started.Before(since.Truncate(time.Millisecond)) {
			started = append(started, api.StartedRollout{Workspace: workspace, Source: id.Name, Number: latest[0].ID.Number})
		}
	}
	return started
}

// review starts the rollouts that a workspace's changes call for, and returns the sources that it has looked at in time.
func (a *API) review(ctx context.Context, workspace string) []rollout.SourceID {
	defer a.Loops.Sweep(workspace)
	bounded, cancel := context.WithTimeout(ctx, reviewWait)
	defer cancel()
	return a.Loops.Review(bounded, workspace)
}

// stamp returns the one stamp of all that the transaction changes in a workspace's inputs.
func (p *applying) stamp(ctx context.Context, workspace string) (stamp rollout.Stamp, err error) {
	if p.stamps[workspace] == 0 {
		p.stamps[workspace], err = p.tx.NextStamp(ctx, workspace, p.caller.by)
	}
	return p.stamps[workspace], err
}

func (p *applying) cluster(ctx context.Context, workspace string, spec api.ClusterSpec) (api.ApplyResult, error) {
	result := api.Changed
	before, err := p.tx.Cluster(ctx, workspace, spec.Name)
	if errors.Is(err, store.ErrNotFound) {
		result, before = api.Created, newCluster(workspace, spec.Name)
	} else if err != nil {
		return "", err
	}
	c := before
	c.Labels = appliedOver(before, spec.Labels)
	c.Annotations, c.Values, c.Paused = spec.Annotations, spec.TemplateValues, spec.Paused || c.PausedByHand
	unchanged := result == api.Changed && sameJSON(before, c)
	if c.AppliedLabels = slices.Sorted(maps.Keys(spec.Labels)); unchanged {
		return api.Unchanged, p.tx.PutCluster(ctx, c)
	}
	stamp, err := p.stamp(ctx, workspace)
	if err != nil {
		return "", err
	}
	if result == api.Created || !maps.Equal(c.Labels, before.Labels) || !maps.Equal(c.Annotations, before.Annotations) {
		c.LabelsStamp = stamp
	}
	if result == api.Created || !sameJSON(c.Values, before.Values) {
		c.ValuesStamp = stamp
	}
	c.ChangedBy = p.caller.by
	return result, p.tx.PutCluster(ctx, c)
}

// appliedOver returns a cluster's labels after a file has given these. As with kubectl apply, it keeps those that no file has held.
func appliedOver(c store.Cluster, given map[string]string) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, c.Labels)
	maps.DeleteFunc(labels, func(key, _ string) bool { return slices.Contains(c.AppliedLabels, key) })
	maps.Copy(labels, given)
	return labels
}

// group stores a group, and stamps the clusters that were in it or now are.
func (p *applying) group(ctx context.Context, workspace string, group target.Group) (api.ApplyResult, error) {
	before, err := store.Groups.Get(ctx, &p.tx.Queries, workspace, group.Name)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return "", err
	}
	result, err := put(ctx, p.tx, store.Groups, workspace, group.Name, group)
	if err != nil || result == api.Unchanged {
		return result, err
	}
	stamp, err := p.stamp(ctx, workspace)
	if err != nil {
		return "", err
	}
	clusters, err := p.tx.Clusters(ctx, workspace)
	if err != nil {
		return "", err
	}
	for _, c := range clusters {
		was, is := target.GroupsOf(c.Labels, []target.Group{before}), target.GroupsOf(c.Labels, []target.Group{group})
		if len(was) == len(is) && (len(is) == 0 || maps.Equal(before.Labels, group.Labels)) {
			continue
		}
		c.LabelsStamp = stamp
		if err := p.tx.PutCluster(ctx, c); err != nil {
			return "", err
		}
	}
	return result, nil
}

func (p *applying) resource(ctx context.Context, workspace string, content assignment.Copy) (api.ApplyResult, error) {
	resource, result := rollout.Resource{Copy: content}, api.Changed
	switch before, err := store.Resources.Get(ctx, &p.tx.Queries, workspace, resource.Key()); {
	case errors.Is(err, store.ErrNotFound):
		result = api.Created
	case err != nil:
		return "", err
	case sameJSON(before.Copy, content):
		return api.Unchanged, nil
	}
	var err error
	if resource.Stamp, err = p.stamp(ctx, workspace); err != nil {
		return "", err
	}
	return result, store.Resources.Put(ctx, p.tx, workspace, resource.Key(), resource)
}
