package gather_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/gather"
)

const spacing = 50 * time.Millisecond

func TestCallersShareReadsThatBeginAfterTheyAsk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const callers, period = 1000, time.Second
		var reads atomic.Int64
		// Each even key is found, with the time at which its read began.
		reader := gather.Reader[int, time.Time]{Spacing: spacing, Read: func(_ context.Context, keys []int) (map[int]time.Time, error) {
			reads.Add(1)
			found := map[int]time.Time{}
			for _, key := range keys {
				if key%2 == 0 {
					found[key] = time.Now()
				}
			}
			time.Sleep(3 * spacing)
			return found, nil
		}}
		random := rand.New(rand.NewPCG(1, 0))
		var all sync.WaitGroup
		for key := range callers {
			delay := time.Duration(random.Int64N(int64(period)))
			all.Go(func() {
				time.Sleep(delay)
				asked := time.Now()
				began, found, err := reader.Get(t.Context(), key)
				assert.NoError(t, err)
				if assert.Equal(t, key%2 == 0, found) && found {
					assert.WithinRange(t, began, asked, asked.Add(spacing))
				}
			})
		}
		all.Wait()
		assert.LessOrEqual(t, reads.Load(), int64(period/spacing)+1)

		asked := time.Now()
		began, _, err := reader.Get(t.Context(), 0)
		require.NoError(t, err)
		assert.Equal(t, asked, began, "after a quiet spell nobody waits")
	})
}

func TestACallerWhoGivesUpFailsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		broken := errors.New("broken")
		reader := gather.Reader[int, int]{Spacing: spacing, Read: func(ctx context.Context, keys []int) (map[int]int, error) {
			if keys[0] == 0 {
				return nil, broken
			}
			return map[int]int{2: len(keys)}, ctx.Err()
		}}
		_, _, err := reader.Get(t.Context(), 0)
		require.ErrorIs(t, err, broken)

		impatient, cancel := context.WithTimeout(t.Context(), spacing/2)
		defer cancel()
		_, _, err = reader.Get(impatient, 1)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		shared, _, err := reader.Get(t.Context(), 2)
		require.NoError(t, err)
		assert.Equal(t, 2, shared)
	})
}
