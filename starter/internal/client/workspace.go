package client

import (
	"context"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/spec/policy"
)

// Workspaces calls api.ListWorkspaces.
func (c *Client) Workspaces(ctx context.Context) ([]api.Workspace, error) {
	return list[api.Workspace](ctx, c, request{route: api.ListWorkspaces})
}

// Groups calls api.ListGroups.
func (c *Client) Groups(ctx context.Context) ([]api.Group, error) {
	return list[api.Group](ctx, c, request{route: api.ListGroups})
}

// Schedules calls api.ListSchedules.
func (c *Client) Schedules(ctx context.Context) ([]api.Schedule, error) {
	return list[api.Schedule](ctx, c, request{route: api.ListSchedules})
}

// Policies calls api.ListPolicies.
func (c *Client) Policies(ctx context.Context) ([]policy.Policy, error) {
	return list[policy.Policy](ctx, c, request{route: api.ListPolicies})
}

// Export calls api.ExportWorkspace. Its text is as the hub holds it, so the caller must escape what it prints.
func (c *Client) Export(ctx context.Context) (api.Export, error) {
	return fetch[api.Export](ctx, c, request{route: api.ExportWorkspace, verbatim: true})
}

// Delete calls api.DeleteObjects.
func (c *Client) Delete(ctx context.Context, objects api.Delete) ([]api.ObjectRef, error) {
	return list[api.ObjectRef](ctx, c, request{route: api.DeleteObjects, body: objects})
}
