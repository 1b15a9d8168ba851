package uplink

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOnlyASlowFailureSpreadsAFleetOverTwoIntervals(t *testing.T) {
	const interval, fleet = 10 * time.Second, 10_000
	delays := func(took time.Duration) []time.Duration {
		all := make([]time.Duration, fleet)
		for i := range all {
			all[i] = retryDelay(100, took, interval)
		}
		slices.Sort(all)
		return all
	}
	assert.LessOrEqual(t, delays(0)[fleet-1], reconnect.Max)
	assert.LessOrEqual(t, retryDelay(1, interval, interval), reconnect.First)
	for _, took := range []time.Duration{interval, time.Hour} {
		slow := delays(took)
		assert.InDelta(t, interval, slow[fleet/2], float64(interval/10))
		assert.LessOrEqual(t, slow[fleet-1], 2*interval)
	}
}
