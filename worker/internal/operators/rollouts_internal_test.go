package operators

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/api"
)

func TestARolloutThatAsksForApprovalSaysWhyHoweverYoung(t *testing.T) {
	assert.Positive(t, clustersToAsk(api.RolloutAwaitingApproval, 0, time.Minute))
	assert.Positive(t, clustersToAsk(api.RolloutRunning, time.Minute, time.Minute))
	assert.Zero(t, clustersToAsk(api.RolloutRunning, time.Second, time.Minute))
}

func TestACauseNamesEachClusterOnce(t *testing.T) {
	twice := []rollout.Cause{{Bundle: "web", Failed: true}, {Bundle: "web", Failed: true}}
	groups := addCauses(addCauses(nil, "eu", twice), "us", twice)
	if assert.Len(t, groups, 1) {
		assert.Equal(t, []string{"eu", "us"}, groups[0].Clusters)
	}
}
