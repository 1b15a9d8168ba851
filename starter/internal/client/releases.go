package client

import (
	"context"
	"net/url"

	"github.com/slipway-cd/slipway/internal/protocol/api"
)

// Release calls api.GetValues, api.GetManifest or api.GetHistory. The source may be empty.
func (c *Client) Release(ctx context.Context, route api.Route, cluster, bundle, source string) (api.ReleaseDetail, error) {
	return fetch[api.ReleaseDetail](ctx, c, request{route: route, path: []any{cluster, bundle}, query: url.Values{"source": {source}}, slow: true})
}

// Repair calls api.RepairCluster.
func (c *Client) Repair(ctx context.Context, cluster string, repair api.Repair) (api.Repaired, error) {
	return fetch[api.Repaired](ctx, c, request{route: api.RepairCluster, path: []any{cluster}, body: repair})
}
