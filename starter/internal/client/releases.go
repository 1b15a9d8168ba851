package client

import (
	"context"
	"net/url"
	"strconv"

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

// Changes calls api.GetChanges.
func (c *Client) Changes(ctx context.Context, source string, number int, diff bool) ([]api.WaveChanges, error) {
	query := url.Values{"diff": {strconv.FormatBool(diff)}}
	return fetch[[]api.WaveChanges](ctx, c, request{route: api.GetChanges, path: []any{source, number}, query: query, slow: true})
}
