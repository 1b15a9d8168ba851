package operators

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

// errDryRun rolls back a transaction that did all that a real one would.
var errDryRun = errors.New("dry run")

// applying is one transaction's progress.
type applying struct {
	tx     *store.Tx
	caller request
	// stamps has one for each workspace whose inputs have changed.
	stamps map[string]rollout.Stamp
	// wake are the sources that have changed.
	wake     []rollout.SourceID
	settings []api.SettingChange
}

// applier is whoever applies objects: a person, or a source at a commit. It has its say within the transaction.
type applier interface {
	before(context.Context, *store.Tx) error
	after(context.Context, *store.Tx, *api.Applied) error
}

func (a *API) apply(ctx context.Context, r request, in api.Apply) (api.Applied, error) {
	return a.applyWith(ctx, r, in, person{})
}

func (a *API) applyWith(ctx context.Context, r request, in api.Apply, by applier) (api.Applied, error) {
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
	began := time.Now()
	err := a.Store.Update(ctx, func(tx *store.Tx) (err error) {
		p = applying{tx: tx, caller: r, stamps: map[string]rollout.Stamp{}}
		if err := by.before(ctx, tx); err != nil {
			return err
		}
		if out.Warnings, err = newExposures(ctx, &tx.Queries, in.Objects); err != nil {
			return err
		}
		// Sources come last, since they may name any of the others.
		for _, sources := range []bool{false, true} {
			for i, o := range in.Objects {
				if (o.Source != nil) != sources {
					continue
				}
				if out.Objects[i].Result, err = p.object(ctx, o); err != nil {
					return err
				}
			}
		}
		for i, o := range in.Objects {
			if o.Source != nil && out.Objects[i].Result != api.Unchanged {
				if err := checkUpstreams(ctx, &tx.Queries, o.Workspace, *o.Source); err != nil {
					return err
				}
			}
		}
		refused, err := a.checkPolicies(ctx, &tx.Queries, in.Objects)
		if err != nil {
			return err
		}
		out.Warnings = append(out.Warnings, refused...)
		out.Settings = p.settings
		if err := by.after(ctx, tx, &out); err != nil {
			return err
		}
		if in.DryRun {
			return errDryRun
		}
		return refuseLosses(p.settings, in.Agreed)
	})
	if errors.Is(err, errDryRun) {
		return out, nil
	}
	if err != nil {
		return out, err
	}

	for _, id := range p.wake {
		a.Loops.Wake(ctx, id)
	}
	a.Loops.Poll()
	for _, workspace := range slices.Sorted(maps.Keys(p.stamps)) {
		out.Rollouts = append(out.Rollouts, a.rollOutInputs(ctx, workspace, began)...)
	}
	for _, o := range in.Objects {
		a.Loops.Sweep(o.Workspace)
	}
	return out, nil
}

// inspect names an object, and says what is wrong with it.
func inspect(o api.Object) (kind, name string, err error) {
	given := []bool{o.Source != nil, o.Cluster != nil, o.Group != nil, o.Credential != nil, o.Resource != nil, o.Schedule != nil, o.Policy != nil}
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
	case o.Policy != nil:
		return string(o.Policy.Kind()), o.Policy.Name, cmp.Or(checkName("policy", o.Policy.Name), o.Policy.Validate())
	case o.Resource.Name == "" || (o.Resource.Kind != assignment.Secret && o.Resource.Kind != assignment.ConfigMap):
		return "resource", o.Resource.Name, errors.New("it must be a Secret or a ConfigMap with a name")
	default:
		return string(o.Resource.Kind), o.Resource.Name, nil
	}
}

func (p *applying) object(ctx context.Context, o api.Object) (api.ApplyResult, error) {
	switch {
	case o.Source != nil:
		return p.source(ctx, o)
	case o.Cluster != nil:
		return p.cluster(ctx, o.Workspace, *o.Cluster)
	case o.Credential != nil:
		return putCredential(ctx, p.tx, o.Workspace, *o.Credential)
	case o.Schedule != nil:
		return put(ctx, p.tx, store.Schedules, o.Workspace, o.Schedule.Name, *o.Schedule)
	case o.Policy != nil:
		return p.policy(ctx, o.Workspace, *o.Policy)
	case o.Group != nil:
		return p.group(ctx, o.Workspace, *o.Group)
	default:
		return p.resource(ctx, o.Workspace, *o.Resource)
	}
}

// about says which object of a file a refusal concerns. Any other error stays as it is.
func about(o api.Object, kind, name string, err error) error {
	if transport.StatusOf(err) != http.StatusBadRequest {
		return err
	}
	return bad("%s: %s %s: %v", cmp.Or(o.Origin, "object"), kind, name, err)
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

func (p *applying) source(ctx context.Context, o api.Object) (api.ApplyResult, error) {
	workspace, to := o.Workspace, *o.Source
	src, err := sourceOrNew(ctx, p.tx, rollout.SourceID{Workspace: workspace, Name: to.Name})
	if err != nil {
		return "", err
	}
	if to.Spec.Paused = to.Spec.Paused || src.PausedByHand; sameJSON(src.Source, to) {
		return api.Unchanged, nil
	}
	if err := p.caller.maySet(ctx, &p.tx.Queries, src, to.Spec); err != nil {
		return "", err
	}
	if err := checkNames(ctx, &p.tx.Queries, workspace, src.Spec, to.Spec); err != nil {
		return "", about(o, "Source", to.Name, err)
	}
	p.settings = append(p.settings, settingChanges(src, to.Spec)...)
	result := api.Changed
	if src.Name == "" {
		result = api.Created
	}
	p.wake = append(p.wake, src.ID)
	// A paused source gets no rollout now, and the one that a poll starts later is by nobody.
	if person := p.caller.who.Person; to.Spec.Paused && !planner.FetchAlike(src.Source, to) && !slices.Contains(src.Editors, person) {
		src.Editors = append(src.Editors, person)
	}
	if err := planner.Configure(ctx, p.tx, src, to, p.caller.by); err != nil {
		return "", err
	}
	return result, planner.NoteRequester(ctx, p.tx, src.ID, src.LastRollout, p.caller.who.Person)
}
