package workflows

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

func TestNextSteps(t *testing.T) {
	var (
		deploy  = func(n int) flow.Queued { return flow.Queued{Number: n, Gated: true} }
		fresh   = func(n int) flow.Queued { return flow.Queued{Number: n, Gated: true, AwaitsVersion: true} }
		undo    = func(n int) flow.Queued { return flow.Queued{Number: n, Urgent: true} }
		asking  = flow.Queued{Number: 1, Urgent: true, Idle: true}
		catchUp = func(n int) flow.Queued { return flow.Queued{Number: n, Background: true} }
	)
	type queued = []flow.Queued
	for name, tc := range map[string]struct {
		queue     queued
		letFinish bool
		started   underWay
		want      []step
	}{
		"the oldest gated rollout starts":     {queue: queued{deploy(1), fresh(2)}, want: []step{{startRollout, deploy(1)}}},
		"a catch-up runs beside it":           {queue: queued{deploy(1), catchUp(2)}, started: underWay{running: queued{deploy(1)}}, want: []step{{startRollout, catchUp(2)}}},
		"and so does an undo":                 {queue: queued{deploy(1), undo(2)}, started: underWay{running: queued{deploy(1)}}, want: []step{{startRollout, undo(2)}}},
		"undos go first, one at a time":       {queue: queued{fresh(1), undo(2), undo(3)}, want: []step{{startRollout, undo(2)}}},
		"one that asks holds up no fix":       {queue: queued{asking, fresh(2)}, started: underWay{running: queued{asking}}, want: []step{{startRollout, fresh(2)}}},
		"the newest successor is prepared":    {queue: queued{deploy(1), fresh(2), fresh(3)}, started: underWay{running: queued{deploy(1)}}, want: []step{{makeVersion, fresh(3)}}},
		"one at a time":                       {queue: queued{deploy(1), fresh(2)}, started: underWay{running: queued{deploy(1)}, making: true}},
		"unless the running one is to finish": {queue: queued{deploy(1), fresh(2)}, letFinish: true, started: underWay{running: queued{deploy(1)}}},
		"after which only the newest runs":    {queue: queued{deploy(2), fresh(3)}, letFinish: true, want: []step{{makeVersion, fresh(3)}}},
		"but one that is started again finishes first": {
			queue: queued{{Number: 1, Gated: true, Begun: true}, fresh(2)}, letFinish: true,
			want: []step{{startRollout, flow.Queued{Number: 1, Gated: true, Begun: true}}},
		},
		"it waits for the workflow to close": {queue: queued{deploy(2)}, started: underWay{running: queued{deploy(1)}}},
		"and for its own version":            {queue: queued{fresh(2)}, started: underWay{making: true}},
		"a needless question is ended": {
			queue: queued{{Number: 1, Obsolete: true}}, started: underWay{running: queued{catchUp(1)}},
			want: []step{{endObsolete, flow.Queued{Number: 1, Obsolete: true}}},
		},
	} {
		assert.Equal(t, tc.want, nextSteps(flow.Queue{Rollouts: tc.queue, LetFinish: tc.letFinish}, tc.started), name)
	}
}
