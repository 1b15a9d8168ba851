package activities

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"

	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
)

func isFinal(err error) bool {
	failure, ok := errors.AsType[*temporal.ApplicationError](err)
	return ok && failure.NonRetryable()
}

func TestAttemptsThatCannotReachTheStoreDoNotUseUpAFetch(t *testing.T) {
	f := newFleet(t)
	ref := f.request(api.KindDeploy, "web")
	cutOff, cancel := context.WithCancel(t.Context())
	cancel()
	for range 2 * maxFetches {
		_, err := f.fetch(cutOff, ref)
		require.Error(t, err)
		require.False(t, isFinal(err))
	}
	assert.Nil(t, must(f.fetch(t.Context(), ref)).End)
}

func TestAFetchThatKeepsKillingItsWorkerIsGivenUp(t *testing.T) {
	f := newFleet(t)
	ref := f.request(api.KindDeploy, "web")
	require.NoError(t, f.Store.ChangeRollout(t.Context(), ref, func(r *store.Rollout) error {
		r.Fetches = maxFetches
		return nil
	}))
	_, err := f.fetch(t.Context(), ref)
	assert.True(t, isFinal(err), err)
}
