package operators

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

// errDryRun rolls back a transaction that did all that a real one would.
var errDryRun = errors.New("dry run")

// applying is one transaction's progress.
type applying struct {
	tx     *store.Tx
	caller request
	// replan holds the workspaces in which any cluster's assignments may now differ.
	replan map[string]bool
	wake   []flow.Source
	pauses map[flow.Source]bool
}

func (a *API) apply(ctx context.Context, r request, in api.Apply) (api.Applied, error) {
	out := api.Applied{Objects: make([]api.AppliedObject, len(in.Objects))}
	first := map[api.AppliedObject]string{}
	for i, o := range in.Objects {
		kind, name, err := inspect(o)
		out.Objects[i] = api.AppliedObject{Workspace: o.Workspace, Kind: kind, Name: name}
		if origin, twice := first[out.Objects[i]]; twice {
			err = fmt.Errorf("it is also given at %s: keep one", origin)
		}
		if err := cmp.Or(checkWorkspace(o.Workspace), err); err != nil {
			return out, web.Refuse(http.StatusBadRequest, "%s: %s %s: %v", cmp.Or(o.Origin, "object"), kind, name, err)
		}
		if err := r.mayApply(o); err != nil {
			return out, forbidden("%s: %s %s: %v", cmp.Or(o.Origin, "object"), kind, name, err)
		}
		first[out.Objects[i]] = o.Origin
	}

	var p applying
	err := a.Store.Update(ctx, func(tx *store.Tx) (err error) {
		p = applying{tx: tx, caller: r, replan: map[string]bool{}, pauses: map[flow.Source]bool{}}
		if out.Warnings, err = newLoans(ctx, &tx.Queries, in.Objects); err != nil {
			return err
		}
		for i, o := range in.Objects {
			if out.Objects[i].Result, err = p.object(ctx, o); err != nil {
				return err
			}
		}
		if in.DryRun {
			return errDryRun
		}
		return p.touchClusters(ctx)
	})
	if errors.Is(err, errDryRun) {
		return out, nil
	}
	if err != nil {
		return out, err
	}

	for _, o := range in.Objects {
		a.Loops.Sweep(o.Workspace)
	}
	for ref, paused := range p.pauses {
		err = cmp.Or(err, a.passOnPause(ctx, ref, flow.Pause{Paused: paused, By: r.by}))
	}
	for _, ref := range p.wake {
		a.Loops.Wake(ctx, ref)
	}
	return out, err
}

// inspect names an object, and says what is wrong with it.
func inspect(o api.Object) (kind, name string, err error) {
	given := []bool{o.Source != nil, o.Cluster != nil, o.Group != nil, o.Credential != nil, o.Resource != nil, o.Schedule != nil}
	switch {
	case len(slices.DeleteFunc(given, func(set bool) bool { return !set })) != 1:
		return "object", "", errors.New("it must be of exactly one kind")
	case o.Source != nil:
		return "Source", o.Source.Name, checkSource(*o.Source)
	case o.Cluster != nil:
		if values := o.Cluster.TemplateValues; len(values) > 0 && json.Unmarshal(values, &map[string]json.RawMessage{}) != nil {
			err = errors.New("templateValues must be a map")
		}
		return "Cluster", o.Cluster.Name, cmp.Or(checkName("cluster", o.Cluster.Name), checkLabels(o.Cluster.Labels), err)
	case o.Group != nil:
		_, err := metav1.LabelSelectorAsSelector(o.Group.Selector)
		return "ClusterGroup", o.Group.Name, cmp.Or(checkName("group", o.Group.Name), err)
	case o.Credential != nil:
		return "Credential", o.Credential.Name, cmp.Or(checkName("credential", o.Credential.Name), o.Credential.ValidateImported())
	case o.Schedule != nil:
		return "Schedule", o.Schedule.Name, cmp.Or(checkName("schedule", o.Schedule.Name), o.Schedule.Validate())
	case o.Resource.Name == "" || (o.Resource.Kind != assignment.Secret && o.Resource.Kind != assignment.ConfigMap):
		return "resource", o.Resource.Name, errors.New("it must be a Secret or a ConfigMap with a name")
	default:
		return string(o.Resource.Kind), o.Resource.Name, nil
	}
}

func (p *applying) object(ctx context.Context, o api.Object) (result api.ApplyResult, err error) {
	switch {
	case o.Source != nil:
		return p.source(ctx, o.Workspace, *o.Source)
	case o.Cluster != nil:
		return p.cluster(ctx, o.Workspace, *o.Cluster)
	case o.Credential != nil:
		return putCredential(ctx, p.tx, o.Workspace, *o.Credential)
	case o.Schedule != nil:
		return put(ctx, p.tx, store.Schedules, o.Workspace, o.Schedule.Name, *o.Schedule)
	case o.Group != nil:
		result, err = put(ctx, p.tx, store.Groups, o.Workspace, o.Group.Name, *o.Group)
	default:
		result, err = put(ctx, p.tx, store.Resources, o.Workspace, string(o.Resource.Kind)+"/"+o.Resource.Name, *o.Resource)
	}
	if result != api.Unchanged {
		p.replan[o.Workspace] = true
	}
	return result, err
}

func put[T any](ctx context.Context, tx *store.Tx, kind store.Kind[T], workspace, name string, object T) (api.ApplyResult, error) {
	switch before, err := kind.Get(ctx, &tx.Queries, workspace, name); {
	case errors.Is(err, store.ErrNotFound):
		return api.Created, kind.Put(ctx, tx, workspace, name, object)
	case err != nil || sameJSON(before, object):
		return api.Unchanged, err
	default:
		return api.Changed, kind.Put(ctx, tx, workspace, name, object)
	}
}

func (p *applying) cluster(ctx context.Context, workspace string, spec api.ClusterSpec) (api.ApplyResult, error) {
	result := api.Changed
	before, err := p.tx.Cluster(ctx, workspace, spec.Name)
	if errors.Is(err, store.ErrNotFound) {
		result, before, err = api.Created, newCluster(workspace, spec.Name), nil
	}
	c := before
	c.Labels, c.Annotations, c.Values, c.Paused = spec.Labels, spec.Annotations, spec.TemplateValues, spec.Paused || c.PausedByHand
	if err != nil || (result == api.Changed && sameJSON(before, c)) {
		return api.Unchanged, err
	}
	c.Version, c.ChangedBy = c.Version+1, p.caller.by
	return result, p.tx.PutCluster(ctx, c)
}

func (p *applying) source(ctx context.Context, workspace string, to source.Source) (api.ApplyResult, error) {
	src, err := sourceOrNew(ctx, p.tx, flow.Source{Workspace: workspace, Name: to.Name})
	to.Spec.Paused = to.Spec.Paused || src.PausedByHand
	if err != nil || sameJSON(src.Source, to) {
		return api.Unchanged, err
	}
	if err := p.caller.maySet(ctx, &p.tx.Queries, src, to.Spec); err != nil {
		return "", err
	}
	result := api.Changed
	if src.Name == "" {
		result = api.Created
	}
	if src.Spec.Paused != to.Spec.Paused {
		setPaused(&src, to.Spec.Paused, p.caller.by)
		p.pauses[src.Ref] = to.Spec.Paused
	}
	if sameJSON(src.Source, to) {
		return result, p.tx.PutSource(ctx, src)
	}
	// One that is paused is found new by its first poll after it is resumed.
	if set(&src, to, p.caller.by); to.Spec.Paused {
		return result, p.tx.PutSource(ctx, src)
	}
	p.wake = append(p.wake, src.Ref)
	_, err = p.tx.AddRollout(ctx, &src, store.Rollout{Kind: api.KindFollow, By: p.caller.by})
	return result, err
}

// touchClusters raises the versions of clusters that must be planned again, which the next sweep then does.
func (p *applying) touchClusters(ctx context.Context) error {
	for workspace := range p.replan {
		clusters, err := p.tx.Clusters(ctx, workspace)
		if err != nil {
			return err
		}
		for _, c := range clusters {
			c.Version++
			if err := p.tx.PutCluster(ctx, c); err != nil {
				return err
			}
		}
	}
	return nil
}
