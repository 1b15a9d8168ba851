package rollout_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

func TestWhereARolloutAsks(t *testing.T) {
	gated := rollout.Rollout{Kind: rollout.KindDeploy}.Traits()
	canary, empty := rollout.Wave{Name: "canary", Size: 1, Approval: true}, rollout.Wave{Name: "empty", Approval: true}
	open, production := rollout.Wave{Name: "open", Size: 1}, rollout.Wave{Name: "production", Size: 1, Approval: true}
	for name, tc := range map[string]struct {
		plan   rollout.Plan
		traits rollout.Traits
		gates  []rollout.Gate
	}{
		"before each wave that says so": {
			rollout.Plan{Waves: []rollout.Wave{canary, open, production}}, gated,
			[]rollout.Gate{{ID: "wave-canary", What: "wave canary"}, {}, {ID: "wave-production", What: "wave production"}, {}},
		},
		"once for removals and the first wave": {
			rollout.Plan{Objection: "removing 9", Waves: []rollout.Wave{canary, production}}, gated,
			[]rollout.Gate{{ID: "removals", What: "removing 9, and of wave canary"}, {ID: "wave-production", What: "wave production"}, {}},
		},
		"once across a wave with no clusters": {
			rollout.Plan{Waves: []rollout.Wave{open, empty, production}}, gated,
			[]rollout.Gate{{}, {ID: "wave-empty", What: "wave empty, and of wave production"}, {}, {}},
		},
		"last, for an undo's removals": {
			rollout.Plan{Objection: "removing 9", Waves: []rollout.Wave{open}}, rollout.Rollout{Kind: rollout.KindUndo}.Traits(),
			[]rollout.Gate{{}, {ID: "removals", What: "removing 9"}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			tc.plan.PlaceGates(tc.traits)
			var gates []rollout.Gate
			for _, wave := range tc.plan.Waves {
				gates = append(gates, wave.Gate)
			}
			assert.Equal(t, tc.gates, append(gates, tc.plan.LastGate))
		})
	}
}

func TestAnApprovalOpensOneGateOnce(t *testing.T) {
	canary, production := rollout.Gate{ID: "wave-canary", What: "wave canary"}, rollout.Gate{ID: "wave-production", What: "wave production"}
	r := rollout.Rollout{ID: rollout.SourceID{Name: "shop"}.Rollout(7), Kind: rollout.KindDeploy}
	r.Begin()
	assert.ErrorContains(t, r.Approve(rollout.Approval{}), "not waiting for approval")
	assert.ErrorContains(t, r.Approve(rollout.Approval{GateID: canary.ID}), `not waiting at the gate "wave-canary": it is`)

	r.Note("waiting", canary, rollout.Closed{})
	assert.ErrorContains(t, r.Approve(rollout.Approval{GateID: production.ID}), `not waiting at the gate "wave-production", but at "wave-canary"`)
	require.NoError(t, r.Approve(rollout.Approval{GateID: canary.ID, By: "admin"}))
	r.Note("waiting", canary, rollout.Closed{})
	assert.Equal(t, rollout.Running, r.State, "a workflow that has yet to hear of the approval does not close the gate again")

	r.Note("waiting", production, rollout.Closed{})
	assert.ErrorContains(t, r.Approve(rollout.Approval{GateID: canary.ID}), "already has its approval of wave canary, by admin")
	assert.False(t, r.Approved(production))
	require.NoError(t, r.Approve(rollout.Approval{}))
	assert.True(t, r.Approved(production))
}

func TestARolloutThatMadeNoClusterReady(t *testing.T) {
	offline, paused := rollout.Tally{rollout.OutcomeOffline: 1}, rollout.Tally{rollout.OutcomePaused: 1}
	for _, tc := range []struct {
		kind            rollout.Kind
		offline, paused rollout.State
	}{
		{rollout.KindDeploy, rollout.Failed, rollout.Succeeded},
		{rollout.KindRetry, rollout.Failed, rollout.Failed},
		{rollout.KindInputs, rollout.Succeeded, rollout.Succeeded},
		{rollout.KindUndo, rollout.Failed, rollout.Failed},
		{rollout.KindRollback, rollout.Failed, rollout.Failed},
		{rollout.KindRemove, rollout.Succeeded, rollout.Succeeded},
	} {
		reach := rollout.Rollout{Kind: tc.kind}.Traits().Reach
		assert.Equal(t, tc.offline, rollout.Plan{}.Conclude(reach, offline, offline).State, tc.kind)
		assert.Equal(t, tc.paused, rollout.Plan{}.Conclude(reach, paused, paused).State, tc.kind)
	}
}

func TestAnAutomaticPartitionIsClearedByItself(t *testing.T) {
	strategy := rollout.Strategy{}
	strategy.AutoPartitionThreshold = new(1)
	clusters := []target.Cluster{{Name: "b"}, {Name: "d"}, {Name: "f"}, {Name: "h"}}
	plan, _ := rollout.Arrange(source.Rollout{}, []rollout.Strategy{strategy}, clusters, false)
	v := rollout.Version{Waves: plan.Clearances(nil)}
	require.Len(t, v.Waves, 4)
	v.Waves[0].Passed, v.Waves[2].Passed, v.Waves[3].Passed, v.Complete = true, true, true, true

	for name, cleared := range map[string]bool{"a": true, "b": true, "c": false, "d": false, "e": true, "z": true} {
		assert.Equal(t, cleared, v.Clears(target.Cluster{Name: name}), name)
	}
}
