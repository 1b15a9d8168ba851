package activities

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// busyHub has too many sets in transit until some time, and rollouts of one kind.
type busyHub struct {
	until time.Time
	kind  rollout.Kind
}

func (b *busyHub) Rollout(context.Context, rollout.ID) (rollout.Rollout, error) {
	return rollout.Rollout{Kind: b.kind}, nil
}

func (b *busyHub) SetsInTransit(context.Context) (int, error) {
	if time.Now().Before(b.until) {
		return maxInTransit, nil
	}
	return maxInTransit - 1, nil
}

func TestALargeRecordWaitsForRoom(t *testing.T) {
	for name, c := range map[string]struct {
		kind       rollout.Kind
		busy, want time.Duration
	}{
		"until sets have arrived": {rollout.KindDeploy, 5 * time.Second, 5 * time.Second},
		"but not for ever":        {rollout.KindDeploy, time.Hour, wire.DefaultTiming.Offline()},
		"unless it goes back":     {rollout.KindRollback, time.Hour, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				record := newPace(&busyHub{began.Add(c.busy), c.kind}, wire.DefaultTiming).limit(func(context.Context, flow.Turns) (flow.Recorded, error) {
					return flow.Recorded{}, nil
				})
				_, err := record(t.Context(), flow.Turns{Members: make([]int, 100)})
				assert.NoError(t, err)
				assert.Equal(t, c.want, time.Since(began))
			})
		})
	}
}

func TestOnlyLargeRecordsWaitInLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		record := newPace(&busyHub{}, wire.DefaultTiming).limit(func(ctx context.Context, _ flow.Turns) (flow.Recorded, error) {
			return flow.Recorded{}, sleep(ctx, time.Minute)
		})
		took := func(ctx context.Context, clusters int) <-chan time.Duration {
			done, began := make(chan time.Duration, 1), time.Now()
			go func() {
				_, err := record(ctx, flow.Turns{Members: make([]int, clusters)})
				assert.Equal(t, ctx.Err(), err)
				done <- time.Since(began)
			}()
			synctest.Wait()
			return done
		}
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		first, cancelled, second, small := took(t.Context(), 100), took(impatient, 100), took(t.Context(), 100), took(t.Context(), largeRecord)
		assert.Equal(t, []time.Duration{time.Minute, time.Second, 2 * time.Minute, time.Minute}, []time.Duration{<-first, <-cancelled, <-second, <-small})
	})
}
