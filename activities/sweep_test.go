package activities

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
)

// interrupted does something in the middle of its user's work: each query of the store looks up a value once it has begun.
type interrupted struct {
	context.Context
	left atomic.Int64
	by   func()
}

func (c *interrupted) Value(key any) any {
	if c.left.Add(-1) == 0 {
		c.by()
	}
	return c.Context.Value(key)
}

func TestNoCatchUpTakesBackAClusterWhoseTurnComesDuringTheSweep(t *testing.T) {
	f, ctx := newFleet(t, "a"), t.Context()
	f.deploy("web")
	for step := int64(1); ; step++ {
		ref := f.request(api.KindDeploy, fmt.Sprint("web=", step))
		turn := f.turn(ref, 0)
		during := &interrupted{Context: ctx, by: func() { must(f.record(ctx, turn)) }}
		during.left.Store(step)
		clusters, src := must(f.Store.Clusters(ctx, shop.Workspace)), must(f.Store.Source(ctx, shop))
		found := must(f.Sweep(during, must(f.Workspace(ctx, shop.Workspace)), clusters, src, must(f.Store.RolloutsUnderWay(ctx, shop))))
		require.Empty(t, found.CatchUp.Members, "step %d", step)
		require.Empty(t, found.Settled, "step %d", step)
		if during.left.Load() > 0 {
			require.Greater(t, step, int64(3), "the turn has come between all of the sweep's reads")
			return
		}
		f.run(ref)
	}
}
