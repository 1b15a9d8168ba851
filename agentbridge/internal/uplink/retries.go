package uplink

import (
	"math/rand/v2"
	"time"

	"github.com/slipway-cd/slipway/agentbridge/internal/backoff"
)

var reconnect = backoff.Policy{First: 250 * time.Millisecond, Max: 4 * time.Second}

// retries spaces the attempts to reach the hub. Slow failures may mean that the hub is swamped
// with handshakes, as after its restart. A fleet that then tried again at once would keep it so.
type retries struct {
	failures int
	// lost is how long those failures took together.
	lost time.Duration
}

// failed notes a failure that took so long, and returns the pause before the next attempt.
func (r *retries) failed(took, interval time.Duration) time.Duration {
	r.failures++
	r.lost += took
	quick := backoff.Policy{First: reconnect.First, Max: min(reconnect.Max, interval)}.Delay(r.failures)
	if r.failures == 1 {
		// One dead connection must not keep the cluster silent until it counts as offline.
		return quick
	}
	return max(quick, rand.N(2*min(r.lost, interval)+1)) //nolint:gosec // Jitter needs no secrecy.
}
