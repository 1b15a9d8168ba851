package workflows

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

func TestDetailsKeepUsersTextAsText(t *testing.T) {
	r := run{
		shown: rollout.Running, step: "soaking", plan: rollout.Plan{Waves: []rollout.Wave{{Name: "a`\n# [b](c)"}}},
		tallies: []rollout.Tally{{rollout.OutcomeFailed: 1}}, failures: [][]flow.Failure{{{Cluster: "c0", Why: "web: Unhealthy"}}},
	}
	assert.Contains(t, r.details(), "- Wave `a  # [b](c)`: 0 of 1 cluster ready, 1 failed\n  - `c0` failed: `web: Unhealthy`")
}
