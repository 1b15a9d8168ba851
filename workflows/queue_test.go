package workflows

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
)

func TestDecide(t *testing.T) {
	// A queue lists kinds, numbered from 1. A star marks one that runs, a question mark one that is obsolete,
	// a tilde one that is being fetched, and a plus one that has been.
	for _, tc := range []struct {
		queue     string
		letFinish bool
		want      string
	}{
		{queue: "deploy", want: "start 1"},
		{queue: "*deploy"},
		{queue: "follow follow follow", want: "drop 1 for 2, drop 2 for 3, start 3"},
		{queue: "*follow follow", want: "fetch 2"},
		{queue: "*follow ~follow"},
		{queue: "*follow +follow", want: "supersede 1 for 2"},
		{queue: "*follow +follow follow", want: "drop 2 for 3, fetch 3"},
		{queue: "*follow ~follow follow", want: "drop 2 for 3"},
		{queue: "*follow ~follow undo catch-up", want: "start 4, supersede 1 for 3"},
		{queue: "~follow"},
		{queue: "~follow undo", want: "start 2"},
		{queue: "*follow retry", want: "supersede 1 for 2"},
		{queue: "*follow follow follow", letFinish: true, want: "drop 2 for 3"},
		{queue: "*follow undo", letFinish: true, want: "supersede 1 for 2"},
		{queue: "follow undo", want: "start 2"},
		{queue: "undo follow", want: "start 1"},
		{queue: "*undo follow"},
		{queue: "follow remove", want: "drop 1 for 2, start 2"},
		{queue: "*remove deploy"},
		{queue: "*deploy catch-up catch-up", want: "start 2, start 3"},
		{queue: "*catch-up deploy", want: "start 2"},
		{queue: "*?catch-up", want: "supersede 1"},
	} {
		t.Run(tc.queue, func(t *testing.T) {
			queue := flow.Queue{LetFinish: tc.letFinish}
			var p progress
			for i, word := range strings.Fields(tc.queue) {
				kind := api.RolloutKind(strings.TrimLeft(word, "*?~+"))
				queue.Rollouts = append(queue.Rollouts, flow.Queued{Number: i + 1, Kind: kind, Obsolete: strings.Contains(word, "?")})
				switch word[0] {
				case '*':
					p.running = append(p.running, i+1)
				case '~':
					p.fetching = true
				case '+':
					p.fetched = i + 1
				}
			}
			var got []string
			for _, o := range decide(queue, p) {
				name := map[verb]string{startIt: "start", dropIt: "drop", supersedeIt: "supersede", fetchIt: "fetch"}[o.verb]
				got = append(got, strings.TrimSuffix(fmt.Sprintf("%s %d for %d", name, o.rollout.Number, o.by.Number), " for 0"))
			}
			assert.Equal(t, tc.want, strings.Join(got, ", "))
		})
	}
}
