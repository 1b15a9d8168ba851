package operators

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/worker/internal/web"
)

// settingChanges returns what new settings would change in a source. A source that is new has none to lose.
func settingChanges(src store.Source, to source.Spec) []api.SettingChange {
	if src.Name == "" {
		return nil
	}
	var changes []api.SettingChange
	for _, c := range source.Changes(src.Spec, to) {
		changes = append(changes, api.SettingChange{
			Workspace: src.ID.Workspace, Source: src.Name, Setting: c.Setting, From: c.From, To: c.To, Loses: c.Loses,
		})
	}
	return changes
}

// deployChanges is settingChanges for a deploy. Two folders of one name give a source the same name,
// so unless the person has chosen that, an upload from another folder is another repository.
func deployChanges(src store.Source, to source.Spec, named bool) []api.SettingChange {
	changes := settingChanges(src, to)
	if from := src.Spec.Folder; from != "" && to.Folder != "" && from != to.Folder && !named {
		moved := api.SettingChange{Workspace: src.ID.Workspace, Source: src.Name, Setting: "folder", From: from, To: to.Folder, Loses: true}
		changes = append([]api.SettingChange{moved}, changes...)
	}
	return changes
}

// refuseLosses lists the changes that a person must agree to, unless they have.
func refuseLosses(changes []api.SettingChange, agreed bool) error {
	var lines []string
	for _, c := range changes {
		if c.Loses {
			lines = append(lines, "  "+c.Source+": "+c.String())
		}
	}
	if agreed || len(lines) == 0 {
		return nil
	}
	return web.Refuse(api.StatusNeedsAgreement, "this would drop a safeguard of a source, or replace what it deploys:\n%s", strings.Join(lines, "\n"))
}

// checkNames refuses settings that newly name a group or a credential which the workspace lacks.
// A source would otherwise reach no cluster, or tell nobody of its failures.
func checkNames(ctx context.Context, q *store.Queries, workspace string, from, to source.Spec) error {
	err := checkNamed(ctx, q, store.Groups, workspace, from.Groups(), to.Groups(), "apply its ClusterGroup first, or with the source")
	if err != nil {
		return err
	}
	return checkNamed(ctx, q, store.Credentials, workspace, from.Credentials(), to.Credentials(), "add it first, with `slipway credential set` or by applying its Secret")
}

func checkNamed[T any](ctx context.Context, q *store.Queries, kind store.Kind[T], workspace string, from, to map[string]string, fix string) error {
	before := slices.Collect(maps.Values(from))
	for _, field := range slices.Sorted(maps.Keys(to)) {
		name := to[field]
		_, err := kind.Get(ctx, q, workspace, name)
		switch {
		case !errors.Is(err, store.ErrNotFound) && err != nil:
			return err
		case err != nil && !slices.Contains(before, name):
			return bad("%s: the workspace %s has no %s %q: %s", field, workspace, kind, name, fix)
		}
	}
	return nil
}
