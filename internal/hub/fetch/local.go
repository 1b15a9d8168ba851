package fetch

import (
	"context"
	"errors"
	"fmt"

	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// local returns the cluster for which a workspace's sources render the hub's objects.
func (f *Fetcher) local(ctx context.Context, workspace string) (target.Cluster, error) {
	c, err := f.store.Cluster(ctx, workspace, revision.LocalName)
	if errors.Is(err, store.ErrNotFound) {
		return revision.DefaultLocal(workspace), nil
	}
	if err != nil {
		return target.Cluster{}, fmt.Errorf("read the cluster %s: %w", revision.LocalName, err)
	}
	groups, err := store.Groups.List(ctx, &f.store.Queries, workspace)
	if err != nil {
		return target.Cluster{}, fmt.Errorf("read the groups of %s: %w", workspace, err)
	}
	return c.Target(groups), nil
}
