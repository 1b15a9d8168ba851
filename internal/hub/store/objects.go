package store

import (
	"context"
	"fmt"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/policy"
	"github.com/slipway-cd/slipway/internal/spec/target"
	"github.com/slipway-cd/slipway/internal/spec/window"
)

// Kind is a kind of small, named object that is only ever read whole.
type Kind[T any] string

// The kinds that a workspace holds.
const (
	Credentials Kind[credential.Credential] = "credential"
	Groups      Kind[target.Group]          = "group"
	Policies    Kind[policy.Policy]         = "policy"
	Resources   Kind[rollout.Resource]      = "resource"
	Schedules   Kind[window.Schedule]       = "schedule"
)

// Settings are the hub's own, such as its CA. They are in the workspace "".
const Settings Kind[[]byte] = "setting"

// body is an object's sealed column. Name is a string, or a pointer to one.
func (k Kind[T]) body(q *Queries, workspace string, name any, object *T) document {
	return q.document(object, cellOf("objects.body", workspace, string(k), name))
}

// List returns a workspace's objects in name order.
func (k Kind[T]) List(ctx context.Context, q *Queries, workspace string) ([]T, error) {
	type row struct {
		name   string
		object T
	}
	rows, err := collect(ctx, q, func(r *row) []any { return []any{&r.name, k.body(q, workspace, &r.name, &r.object)} },
		`SELECT name, body FROM objects WHERE workspace = $1 AND kind = $2`, workspace, string(k))
	var objects []T
	for _, r := range sortedBy(rows, func(r row) string { return r.name }) {
		objects = append(objects, r.object)
	}
	return objects, err
}

// Get returns one object.
func (k Kind[T]) Get(ctx context.Context, q *Queries, workspace, name string) (T, error) {
	return first(collect(ctx, q, func(v *T) []any { return []any{k.body(q, workspace, name, v)} },
		`SELECT body FROM objects WHERE workspace = $1 AND kind = $2 AND name = $3`, workspace, string(k), name))
}

// Put creates or replaces an object.
func (k Kind[T]) Put(ctx context.Context, tx *Tx, workspace, name string, object T) error {
	tx.require(wholeStore)
	return tx.exec(ctx, `INSERT INTO objects (workspace, kind, name, body) VALUES ($1, $2, $3, $4)
		ON CONFLICT (workspace, kind, name) DO UPDATE SET body = excluded.body`, workspace, string(k), name, k.body(&tx.Queries, workspace, name, &object))
}

// Delete removes an object, which must exist.
func (k Kind[T]) Delete(ctx context.Context, tx *Tx, workspace, name string) error {
	return tx.execOne(ctx, `DELETE FROM objects WHERE workspace = $1 AND kind = $2 AND name = $3`, workspace, string(k), name)
}

// Rules returns what its workspace's policies ask of a source.
func (q *Queries) Rules(ctx context.Context, src rollout.SourceID) (policy.Rules, error) {
	policies, err := Policies.List(ctx, q, src.Workspace)
	if err != nil {
		return policy.Rules{}, fmt.Errorf("read the policies of %s: %w", src.Workspace, err)
	}
	return policy.Set(policies).For(src.Name), nil
}
