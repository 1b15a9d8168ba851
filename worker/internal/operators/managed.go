package operators

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
)

// objectID names an object that can be applied. Its kind is as inspect gives it.
type objectID struct{ workspace, kind, name string }

func idOf(o api.Object) objectID {
	kind, name, _ := inspect(o)
	return objectID{o.Workspace, kind, name}
}

func (id objectID) String() string { return id.kind + " " + id.workspace + "/" + id.name }

func sortedIDs(records map[objectID]store.Managed) []objectID {
	return slices.SortedFunc(maps.Keys(records), func(a, b objectID) int {
		return cmp.Or(cmp.Compare(a.workspace, b.workspace), cmp.Compare(a.kind, b.kind), cmp.Compare(a.name, b.name))
	})
}

// managedIn returns the records of some workspaces, but for those whose source no longer manages the workspace.
func managedIn(ctx context.Context, q *store.Queries, workspaces []string) (map[objectID]store.Managed, error) {
	records := map[objectID]store.Managed{}
	for _, workspace := range workspaces {
		all, err := store.ManagedObjects.List(ctx, q, workspace)
		if err != nil {
			return nil, fmt.Errorf("read the managed objects of %s: %w", workspace, err)
		}
		still := map[rollout.SourceID]bool{}
		for _, record := range all {
			if _, known := still[record.By]; !known {
				if still[record.By], err = manages(ctx, q, record.By, workspace); err != nil {
					return nil, err
				}
			}
			if still[record.By] {
				records[objectID{workspace, record.Kind, record.Name}] = record
			}
		}
	}
	return records, nil
}

func manages(ctx context.Context, q *store.Queries, id rollout.SourceID, workspace string) (bool, error) {
	src, err := q.Source(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	return !src.Removed && slices.Contains(src.Spec.Manages, workspace), err
}

// stateOf returns a digest of all that applying an object would replace, or nothing if there is no such object.
func stateOf(ctx context.Context, q *store.Queries, id objectID) (digest.Digest, error) {
	state, err := appliedPart(ctx, q, id)
	if errors.Is(err, store.ErrNotFound) {
		return "", nil
	}
	if err != nil {
		return "", fmt.Errorf("read the %s: %w", id, err)
	}
	data, err := json.Marshal(state)
	return digest.Of(data), err
}

// appliedPart leaves out what a file keeps: a pause by a command, and the labels that no file has held.
func appliedPart(ctx context.Context, q *store.Queries, id objectID) (any, error) {
	switch id.kind {
	case "Source":
		src, err := q.Source(ctx, rollout.SourceID{Workspace: id.workspace, Name: id.name})
		if src.Removed {
			return nil, store.ErrNotFound
		}
		src.Spec.Paused = src.Spec.Paused && !src.PausedByHand
		return src.Source, err
	case "Cluster":
		c, err := q.Cluster(ctx, id.workspace, id.name)
		maps.DeleteFunc(c.Labels, func(key, _ string) bool { return !slices.Contains(c.AppliedLabels, key) })
		return api.ClusterSpec{Labels: c.Labels, Annotations: c.Annotations, TemplateValues: c.Values, Paused: c.Paused && !c.PausedByHand}, err
	case "ClusterGroup":
		return store.Groups.Get(ctx, q, id.workspace, id.name)
	case "Schedule":
		return store.Schedules.Get(ctx, q, id.workspace, id.name)
	case "Credential":
		return store.Credentials.Get(ctx, q, id.workspace, id.name)
	default:
		resource, err := store.Resources.Get(ctx, q, id.workspace, id.kind+"/"+id.name)
		return resource.Copy, err
	}
}

// person is the applier of a request to apply.
type person struct{}

func (person) before(context.Context, *store.Tx) error { return nil }

// after makes an object that has left Git the person's own, and warns of a change to one that has not.
func (person) after(ctx context.Context, tx *store.Tx, applied *api.Applied) error {
	workspaces := map[string]bool{}
	for _, o := range applied.Objects {
		workspaces[o.Workspace] = true
	}
	records, err := managedIn(ctx, &tx.Queries, slices.Collect(maps.Keys(workspaces)))
	if err != nil {
		return err
	}
	for _, o := range applied.Objects {
		id := objectID{o.Workspace, o.Kind, o.Name}
		switch record, managed := records[id]; {
		case !record.Left.IsZero():
			if err := store.ManagedObjects.Delete(ctx, tx, o.Workspace, record.Key()); err != nil {
				return err
			}
		case managed && o.Result != api.Unchanged:
			applied.Warnings = append(applied.Warnings, fmt.Sprintf(
				"%s is managed by the source %s: make this change in Git too, or its next commit waits for an admin to agree", id, fullName(record.By)))
		}
	}
	return nil
}

// addManaged adds to a source's view who manages it, and what of its own has left Git or is held.
func (a *API) addManaged(ctx context.Context, view *api.Source, src store.Source) error {
	view.Manages, view.Held = src.Spec.Manages, heldOf(src)
	objects, err := a.managedBy(ctx, src)
	if err != nil {
		return err
	}
	view.Left = slices.DeleteFunc(objects, func(o api.ManagedObject) bool { return o.Left.IsZero() })

	id := objectID{src.ID.Workspace, "Source", src.Name}
	record, err := store.ManagedObjects.Get(ctx, &a.Store.Queries, id.workspace, store.Managed{Kind: id.kind, Name: id.name}.Key())
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("read who manages the %s: %w", id, err)
	}
	still, err := manages(ctx, &a.Store.Queries, record.By, id.workspace)
	if still {
		view.Managed = new(managedView(id, record))
	}
	return err
}

// managedBy returns the objects that a source has applied. One that has left Git counts until it is removed.
func (a *API) managedBy(ctx context.Context, src store.Source) ([]api.ManagedObject, error) {
	records, err := managedIn(ctx, &a.Store.Queries, src.Spec.Manages)
	if err != nil {
		return nil, err
	}
	var views []api.ManagedObject
	for _, id := range sortedIDs(records) {
		record := records[id]
		if record.By != src.ID {
			continue
		}
		if !record.Left.IsZero() {
			if state, err := stateOf(ctx, &a.Store.Queries, id); err != nil {
				return nil, err
			} else if state == "" {
				continue
			}
		}
		views = append(views, managedView(id, record))
	}
	return views, nil
}

func managedView(id objectID, record store.Managed) api.ManagedObject {
	return api.ManagedObject{Workspace: id.workspace, Kind: id.kind, Name: id.name, By: fullName(record.By), Left: record.Left, LeftIn: record.LeftIn}
}

func heldOf(src store.Source) *api.Held {
	held := src.Managing.Held
	if held == nil || !src.Spec.Managing() {
		return nil
	}
	return &api.Held{ID: held.ID, Commit: held.Commit, Losses: held.Losses}
}
