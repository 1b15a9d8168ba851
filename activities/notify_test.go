package activities

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/hub/notify"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

func TestWhichEventsSetACommitsStatus(t *testing.T) {
	tests := map[string]struct {
		of    rollout.Rollout
		event flow.Event
		want  bool
	}{
		"a start":               {rollout.Rollout{Kind: rollout.KindDeploy, State: rollout.Running}, flow.EventStarted, true},
		"a start that is late":  {rollout.Rollout{Kind: rollout.KindDeploy, State: rollout.Failed}, flow.EventStarted, false},
		"a failure":             {rollout.Rollout{Kind: rollout.KindFollow, State: rollout.Failed, UndoneBy: 3}, flow.EventEnded, true},
		"a success that is old": {rollout.Rollout{Kind: rollout.KindFollow, State: rollout.Succeeded, UndoneBy: 3}, flow.EventEnded, false},
		"a retry":               {rollout.Rollout{Kind: rollout.KindRetry, State: rollout.Succeeded}, flow.EventEnded, true},
		"a narrowed retry":      {rollout.Rollout{Kind: rollout.KindRetry, State: rollout.Succeeded, Scope: rollout.Scope{Failed: true}}, flow.EventEnded, false},
		"a catch-up":            {rollout.Rollout{Kind: rollout.KindCatchUp, State: rollout.Failed}, flow.EventEnded, false},
		"an undo's start":       {rollout.Rollout{Kind: rollout.KindUndo, State: rollout.Running}, flow.EventStarted, false},
		"an undo's end":         {rollout.Rollout{Kind: rollout.KindUndo, State: rollout.Succeeded}, flow.EventEnded, true},
	}
	for name, test := range tests {
		assert.Equal(t, test.want, speaksForCommit(test.of, test.event, nil), name)
	}
}

func TestASupersededRolloutClosesItsCommitsStatus(t *testing.T) {
	follow := func(number int, commit string, state rollout.State) rollout.Rollout {
		return rollout.Rollout{ID: rollout.ID{Number: number}, Kind: rollout.KindFollow, State: state, Begun: true, Version: number, Commit: commit}
	}
	old, ended := follow(7, "a", rollout.Superseded), flow.Notice{Event: flow.EventEnded}
	assert.Equal(t, notify.Superseded, eventOf(old, ended).Kind)
	assert.Empty(t, eventOf(rollout.Rollout{Kind: rollout.KindFollow, State: rollout.Superseded}, ended).Kind, "one that was never fetched")

	silent := follow(8, "a", rollout.Aborted)
	silent.Begun = false
	for name, test := range map[string]struct {
		other rollout.Rollout
		want  bool
	}{
		"another commit takes over":        {follow(8, "b", rollout.Running), true},
		"the same commit takes over":       {follow(8, "a", rollout.Succeeded), false},
		"the same commit came before":      {follow(6, "a", rollout.Succeeded), true},
		"the same commit will say nothing": {silent, true},
	} {
		assert.Equal(t, test.want, speaksForCommit(old, flow.EventEnded, []rollout.Rollout{old, test.other}), name)
	}
}

func TestAFailureIsNamedWithoutItsText(t *testing.T) {
	const value = "it quotes a value"
	assert.Equal(t, []notify.Affected{{Cluster: "a", Bundle: "web", Cause: "RenderFailed"}, {Cluster: "b", Cause: "Offline"}}, causesOf([]rollout.Member{
		{Cluster: "a", Outcome: rollout.OutcomeFailed, Causes: []rollout.Cause{{Bundle: "web", Reason: "RenderFailed", Message: value, Diff: value}}},
		{Cluster: "b", Outcome: rollout.OutcomeOffline},
	}))
	broken := problem.Problem{Severity: problem.Error, Bundle: "web", Message: value}
	assert.Equal(t, []notify.Affected{{Bundle: "web", Cause: "BadBundle"}},
		brokenBundles([]problem.Problem{broken, broken, {Severity: problem.Warning, Bundle: "db"}}))
}
