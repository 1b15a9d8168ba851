package activities

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// soaking returns the soak of a wave that has been delivered.
func (f *fleet) soaking() flow.Soak {
	ref := f.request(api.KindDeploy, "web")
	f.deliver(ref, 0)
	return flow.Soak{WaveOf: flow.WaveOf{Rollout: ref}, From: time.Now().Add(-time.Second)}
}

// says has a cluster report its one release.
func (f *fleet) says(cluster string, status wire.ReleaseStatus) {
	assigned := f.assigned(cluster)
	entry := assigned.Record.Entries[0]
	status.Bundle, status.Release, status.Digest = entry.Bundle, entry.Release, entry.Digest
	f.checkIn(cluster, wire.SourceReport{Generation: assigned.Standing.Generation, Set: assigned.Standing.Set, Releases: []wire.ReleaseStatus{status}})
}

var (
	isReady      = wire.ReleaseStatus{State: wire.StateReady}
	isUnhealthy  = wire.ReleaseStatus{State: wire.StateNotReady, Reason: wire.ReasonUnhealthy}
	isRecovering = wire.ReleaseStatus{State: wire.StateNotReady, Reason: wire.ReasonUnhealthy, Recovering: true}
)

func TestASoakFailsOnTroubleThatIsNotRecovering(t *testing.T) {
	f := newFleet(t, "scaled", "crashed")
	soak := f.soaking()
	f.says("scaled", isRecovering)
	f.says("crashed", isUnhealthy)
	f.says("scaled", isReady)
	f.says("crashed", isReady)
	tally := must(f.soak(t.Context(), soak))
	assert.Equal(t, 1, tally.Clusters[api.OutcomeReady])
	assert.Equal(t, "crashed", tally.Failures[0].Cluster)
}

func TestAGateWaitsUntilEachClusterHasRecoveredOnce(t *testing.T) {
	f := newFleet(t, "a", "b")
	soak, passed := f.soaking(), map[string]bool{}
	f.Timing.CheckIn /= 60
	// Longer than a cluster that is merely not ready is waited for.
	began := time.Now().Add(-longestRecovery / 2)
	f.says("a", isRecovering)
	assert.True(t, must(f.examine(t.Context(), soak, began, passed)))
	f.says("a", isReady)
	f.says("b", isRecovering)
	assert.False(t, must(f.examine(t.Context(), soak, began, passed)))
	assert.Equal(t, 2, must(f.tally(t.Context(), soak.WaveOf)).Clusters[api.OutcomeReady])
}

func TestAGateDoesNotWaitForEver(t *testing.T) {
	f := newFleet(t, "a")
	soak := f.soaking()
	f.Timing.CheckIn /= 60
	f.says("a", isRecovering)
	assert.False(t, must(f.examine(t.Context(), soak, time.Now().Add(-longestRecovery), map[string]bool{})))
	assert.Equal(t, 1, must(f.tally(t.Context(), soak.WaveOf)).Clusters[api.OutcomeFailed])
}
