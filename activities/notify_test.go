package activities

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/hub/notify"
	"github.com/slipway-cd/slipway/internal/hub/plan"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

func TestWhichEventsSetACommitsStatus(t *testing.T) {
	tests := map[string]struct {
		rollout store.Rollout
		event   flow.Event
		want    bool
	}{
		"a start":               {store.Rollout{Kind: api.KindDeploy, State: api.RolloutRunning}, flow.EventStarted, true},
		"a start that is late":  {store.Rollout{Kind: api.KindDeploy, State: api.RolloutFailed}, flow.EventStarted, false},
		"a failure":             {store.Rollout{Kind: api.KindFollow, State: api.RolloutFailed, UndoneBy: 3}, flow.EventEnded, true},
		"a success that is old": {store.Rollout{Kind: api.KindFollow, State: api.RolloutSucceeded, UndoneBy: 3}, flow.EventEnded, false},
		"a retry":               {store.Rollout{Kind: api.KindRetry, State: api.RolloutSucceeded}, flow.EventEnded, true},
		"a narrowed retry":      {store.Rollout{Kind: api.KindRetry, State: api.RolloutSucceeded, Scope: api.Scope{Failed: true}}, flow.EventEnded, false},
		"a catch-up":            {store.Rollout{Kind: api.KindCatchUp, State: api.RolloutFailed}, flow.EventEnded, false},
		"an undo's start":       {store.Rollout{Kind: api.KindUndo, State: api.RolloutRunning}, flow.EventStarted, false},
		"an undo's end":         {store.Rollout{Kind: api.KindUndo, State: api.RolloutSucceeded}, flow.EventEnded, true},
	}
	for name, test := range tests {
		assert.Equal(t, test.want, speaksForCommit(test.rollout, test.event, nil), name)
	}
}

func TestASupersededRolloutClosesItsCommitsStatus(t *testing.T) {
	rollout := func(number int, commit string, state api.RolloutState) store.Rollout {
		return store.Rollout{Ref: shop.Rollout(number), Kind: api.KindFollow, State: state, Begun: true, Origin: plan.Origin{Revision: "r", Commit: commit}}
	}
	old, ended := rollout(7, "a", api.RolloutSuperseded), flow.Notice{Event: flow.EventEnded}
	assert.Equal(t, notify.Superseded, eventOf(old, ended).Kind)
	assert.Empty(t, eventOf(store.Rollout{Kind: api.KindFollow, State: api.RolloutSuperseded}, ended).Kind, "one that was never fetched")

	silent := rollout(8, "a", api.RolloutAborted)
	silent.Begun = false
	for name, test := range map[string]struct {
		other store.Rollout
		want  bool
	}{
		"another commit takes over":        {rollout(8, "b", api.RolloutRunning), true},
		"the same commit takes over":       {rollout(8, "a", api.RolloutSucceeded), false},
		"the same commit came before":      {rollout(6, "a", api.RolloutSucceeded), true},
		"the same commit will say nothing": {silent, true},
	} {
		assert.Equal(t, test.want, speaksForCommit(old, flow.EventEnded, []store.Rollout{old, test.other}), name)
	}
}
