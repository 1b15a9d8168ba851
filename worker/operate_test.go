package worker

import (
	"context"
	"errors"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/slipway-cd/slipway/internal/hub/store"
)

// simulatedTemporal answers only health checks.
type simulatedTemporal struct {
	client.Client
	err error
}

func (s simulatedTemporal) CheckHealth(context.Context, *client.CheckHealthRequest) (*client.CheckHealthResponse, error) {
	return &client.CheckHealthResponse{}, s.err
}

func TestAWorkerThatIsNotReadyMissesCheckIns(t *testing.T) {
	open := func(temporal error) *hub {
		s, err := store.Open(t.Context(), filepath.Join(t.TempDir(), storeFile), nil)
		require.NoError(t, err)
		t.Cleanup(func() { _ = s.Close() })
		return &hub{store: s, temporal: simulatedTemporal{err: temporal}}
	}
	h := open(nil)
	gone, hangUp := context.WithCancel(t.Context())
	hangUp()
	require.NoError(t, h.ready(gone))
	assert.Zero(t, h.store.Missed().UnixMilli(), "a caller that hangs up is no outage")

	require.NoError(t, h.store.Close())
	require.ErrorContains(t, h.ready(t.Context()), "the store")
	assert.NotZero(t, h.store.Missed().UnixMilli())

	h = open(errors.New("down"))
	require.ErrorContains(t, h.ready(t.Context()), "Temporal")
	assert.NotZero(t, h.store.Missed().UnixMilli())
}
