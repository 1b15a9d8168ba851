package operators

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/protocol/api"
)

func TestARolloutThatAsksForApprovalSaysWhyHoweverYoung(t *testing.T) {
	assert.Positive(t, clustersToAsk(api.RolloutAwaitingApproval, 0, time.Minute))
	assert.Positive(t, clustersToAsk(api.RolloutRunning, time.Minute, time.Minute))
	assert.Zero(t, clustersToAsk(api.RolloutRunning, time.Second, time.Minute))
}
