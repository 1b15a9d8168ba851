package planner

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/postgres"
)

func TestClustersGetTimeToCheckInAfterADatabaseOutage(t *testing.T) {
	ctx := t.Context()
	server, err := postgres.New(ctx)
	require.NoError(t, err)
	defer server.Close()
	location, err := server.NewDatabase(ctx)
	require.NoError(t, err)
	s, err := store.Open(ctx, location, nil)
	require.NoError(t, err)
	defer s.Close()

	now, timing := time.Now(), wire.DefaultTiming
	p := &Planner{Store: s, Timing: timing, Started: now.Add(-time.Hour)}
	silent := store.Cluster{LastSeen: now.Add(-time.Minute)}
	assert.Less(t, p.Expected(silent, now).Sub(now), timing.CheckIn.Std())

	server.Stop()
	require.Error(t, s.Ping(ctx))
	assert.Greater(t, p.Expected(silent, now).Sub(now), timing.Offline())
}
