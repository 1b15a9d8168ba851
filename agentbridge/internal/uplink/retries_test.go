package uplink

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOnlySlowFailuresSpreadAFleetOverTwoIntervals(t *testing.T) {
	const interval, fleet = 10 * time.Second, 10_000
	// pauses returns each agent's pause after the last of some failures, shortest first.
	pauses := func(failures ...time.Duration) []time.Duration {
		all := make([]time.Duration, fleet)
		for i := range all {
			var r retries
			for _, took := range failures {
				all[i] = r.failed(took, interval)
			}
		}
		slices.Sort(all)
		return all
	}
	assert.LessOrEqual(t, pauses(make([]time.Duration, 100)...)[fleet-1], reconnect.Max)
	assert.LessOrEqual(t, pauses(interval)[fleet-1], reconnect.First)
	for _, failures := range [][]time.Duration{{interval / 2, interval / 2}, {interval, 0}, {time.Hour, time.Hour}} {
		slow := pauses(failures...)
		assert.InDelta(t, interval, slow[fleet/2], float64(interval/10), "after %v", failures)
		assert.LessOrEqual(t, slow[fleet-1], 2*interval)
	}
}
