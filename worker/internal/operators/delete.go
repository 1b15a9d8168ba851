package operators

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/policy"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

// deleteObjects changes no assignment, since it refuses what is in use. So it starts no rollout.
func (a *API) deleteObjects(ctx context.Context, r request, in api.Delete) ([]api.ObjectRef, error) {
	var gone planner.Deleted
	var objects []api.ObjectRef
	for _, o := range in.Objects {
		switch o.Kind {
		case api.KindGroup:
			gone.Groups = append(gone.Groups, o.Name)
		case api.KindSchedule:
			gone.Schedules = append(gone.Schedules, o.Name)
		case api.KindSecret, api.KindConfigMap:
			gone.Resources = append(gone.Resources, resourceKey(o))
		case api.KindPolicy, api.KindFleetPolicy, api.KindRestriction:
			gone.Policies = append(gone.Policies, policy.Key(policy.Kind(o.Kind), o.Name))
		default:
			return nil, bad("a %q cannot be deleted: name a %s, %s, %s, %s or %s", o.Kind, api.KindGroup, api.KindSchedule, api.KindPolicy, api.KindSecret, api.KindConfigMap)
		}
		if !slices.Contains(objects, o) {
			objects = append(objects, o)
		}
	}
	if len(objects) == 0 {
		return nil, bad("name an object to delete")
	}
	if err := a.Planner.CheckUnused(ctx, r.workspace, gone); err != nil {
		return nil, orRefused(err)
	}
	err := a.Store.Update(ctx, func(tx *store.Tx) error {
		for _, o := range objects {
			if err := deleteObject(ctx, tx, r.workspace, o); errors.Is(err, store.ErrNotFound) {
				return web.Refuse(http.StatusNotFound, "there is no %s %q in the workspace %s", o.Kind, o.Name, r.workspace)
			} else if err != nil {
				return err
			}
		}
		if in.DryRun {
			return errDryRun
		}
		return nil
	})
	if err != nil && !errors.Is(err, errDryRun) {
		return nil, err
	}
	a.Loops.Sweep(r.workspace)
	return objects, nil
}

func resourceKey(o api.ObjectRef) string { return string(o.Kind) + "/" + o.Name }

func deleteObject(ctx context.Context, tx *store.Tx, workspace string, o api.ObjectRef) error {
	switch o.Kind {
	case api.KindGroup:
		return store.Groups.Delete(ctx, tx, workspace, o.Name)
	case api.KindSchedule:
		return store.Schedules.Delete(ctx, tx, workspace, o.Name)
	case api.KindPolicy, api.KindFleetPolicy, api.KindRestriction:
		if err := store.Policies.Delete(ctx, tx, workspace, policy.Key(policy.Kind(o.Kind), o.Name)); err != nil {
			return err
		}
		return refetchFailed(ctx, tx, workspace)
	case api.KindSecret:
		if err := deleteImported(ctx, tx, workspace, o.Name); err != nil {
			return err
		}
	case api.KindConfigMap:
	}
	return store.Resources.Delete(ctx, tx, workspace, resourceKey(o))
}

// deleteImported deletes the credential that a Secret has brought, if it has. Only one that was set by a command has a URL.
func deleteImported(ctx context.Context, tx *store.Tx, workspace, name string) error {
	c, err := store.Credentials.Get(ctx, &tx.Queries, workspace, name)
	if errors.Is(err, store.ErrNotFound) || (err == nil && c.URL != "") {
		return nil
	}
	if err != nil {
		return err
	}
	sources, err := tx.Sources(ctx, workspace)
	if err != nil {
		return err
	}
	for _, src := range sources {
		for field, named := range src.Spec.Credentials() {
			if named == name && !src.Removed {
				return conflict("the Secret %s is in use: the source %s names it in %s", name, src.Name, field)
			}
		}
	}
	return store.Credentials.Delete(ctx, tx, workspace, name)
}
