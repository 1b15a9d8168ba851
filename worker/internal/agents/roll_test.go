package agents

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/hub/store"
)

func TestCheckInsThatAreReadTogetherEachGetTheirOwnCluster(t *testing.T) {
	h := newTestHub(t)
	r := &roll{store: h.store, gather: 50 * time.Millisecond}
	const clusters = 40
	for i := range clusters {
		c := imported(fmt.Sprint("edge-", i))
		c.CredentialHash = store.Hash("secret of " + c.Name)
		h.put(c)
	}
	givenUp, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := r.find(givenUp, "secret of edge-0")
	require.ErrorIs(t, err, context.Canceled)

	var all sync.WaitGroup
	for i := range clusters {
		all.Go(func() {
			found, err := r.find(t.Context(), fmt.Sprint("secret of edge-", i))
			assert.NoError(t, err)
			assert.Equal(t, fmt.Sprint("edge-", i), found.Name)
		})
		all.Go(func() {
			_, err := r.find(t.Context(), fmt.Sprint("guess ", i))
			assert.ErrorIs(t, err, errRevoked)
		})
	}
	all.Wait()

	h.put(imported("edge-0"))
	for _, secret := range []string{"secret of edge-0", ""} {
		_, err = r.find(t.Context(), secret)
		assert.ErrorIs(t, err, errRevoked)
	}
}
