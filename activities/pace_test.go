package activities

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

func TestOnlyLargeRecordsWaitInLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		record := paced(func(ctx context.Context, _ flow.Turns) (flow.Recorded, error) {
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
