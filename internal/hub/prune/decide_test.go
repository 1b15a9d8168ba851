package prune

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/hub/plan"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
)

var cutoff = time.UnixMilli(1_800_000_000_000)

// story reads a history, a word for each rollout. They have all expired, but
// for those that end in + (young) or … (under way).
//
//	ok, failed, superseded, undone  a revision that passed every gate, or did not
//	partial                         one that passed its first wave
//	idle                            one that has no plan
//	undo:N, retry:N                 of rollout N
//	catch:N:a,b                     brings the revision of rollout N to the clusters a and b
//	remove                          the source's removal
func story(t *testing.T, words string) history {
	t.Helper()
	var h history
	for i, word := range strings.Fields(words) {
		r := rollout{number: i + 1, origin: i + 1, kind: api.KindFollow, state: api.RolloutSucceeded, planned: true, ended: cutoff.Add(-time.Second)}
		if strings.HasSuffix(word, "+") {
			r.ended = cutoff
		} else if strings.HasSuffix(word, "…") {
			r.ended, r.state = time.Time{}, api.RolloutRunning
		}
		parts := strings.Split(strings.TrimRight(word, "+…"), ":")
		if len(parts) > 1 {
			var err error
			r.origin, err = strconv.Atoi(parts[1])
			require.NoError(t, err)
		}
		switch parts[0] {
		case "ok", "partial":
			h.passes, h.removed = h.passes.With(plan.Pass{Origin: plan.Origin{Rollout: r.number}, Complete: parts[0] == "ok"}), false
		case "failed":
			r.state = api.RolloutFailed
		case "superseded":
			r.state = api.RolloutSuperseded
		case "undone":
			r.undone = true
		case "idle":
			r.planned = false
		case "remove":
			r.kind, h.passes, h.removed = api.KindRemove, nil, true
		case "catch":
			r.kind = api.KindCatchUp
			for cluster := range strings.FieldsFuncSeq(parts[2], func(c rune) bool { return c == ',' }) {
				r.reached = append(r.reached, reach{cluster, r.origin})
			}
		default:
			require.Contains(t, []string{"undo", "retry"}, parts[0])
			r.kind = api.RolloutKind(parts[0])
		}
		h.rollouts = append(h.rollouts, r)
	}
	return h
}

func upTo(last int) (numbers []int) {
	for i := range last {
		numbers = append(numbers, i+1)
	}
	return numbers
}

func TestWhichRolloutsGo(t *testing.T) {
	const five = " ok ok ok ok ok"
	for name, tt := range map[string]struct {
		story string
		want  []int
	}{
		"none":                                          {"", nil},
		"the newest five stay, however old":             {"ok ok" + five, []int{1, 2}},
		"the young stay":                                {"ok ok+ ok+" + five, []int{1}},
		"all that follow a young one stay":              {"ok ok+ ok" + five, []int{1}},
		"one under way stays":                           {"ok catch:1:a… ok" + five, []int{1}},
		"one that was undone is not among the five":     {"ok ok ok ok ok ok undone undo:7", []int{1}},
		"nor is one that changed nothing":               {"ok" + five + " idle+ idle+", []int{1}},
		"an undo may go back past the unproven":         {"ok ok superseded failed partial" + five, []int{1, 2}},
		"with nothing proven, nothing goes":             {"failed superseded" + five, nil},
		"what follows the last proven one stays whole":  {"ok ok undone undo:3 retry:2" + five, []int{1}},
		"a retry holds its first rollout":               {"ok ok ok" + five + " retry:2", []int{1}},
		"an undo under way holds what it goes past":     {"ok superseded undone" + five + " undo:3…", []int{1}},
		"more revisions than a source keeps passes for": {"ok ok ok" + strings.Repeat(" ok+", 30), []int{1, 2, 3}},
		"the last to pass every gate may be far back":   {"ok ok" + strings.Repeat(" partial", 30), []int{1, 2}},
		"those with no plan go, but for the latest":     {"ok idle idle idle catch:1:a", []int{2, 3}},
		"a cluster's first and last catch-ups stay":     {"ok catch:1:a catch:1:a catch:1:a,b catch:1:a catch:1:a", []int{3, 5}},
		"a catch-up that reached nobody goes":           {"ok catch:1: catch:0:a", []int{2, 3}},
		"a catch-up goes with its revision":             {"ok partial catch:1:a partial partial partial partial", []int{1, 3}},
		"a removed source keeps nothing":                {"ok ok remove catch:0:a", upTo(4)},
		"a young removal keeps what it removed":         {"ok ok remove+", nil},
		"no undo goes back past a removal":              {"ok ok remove ok", upTo(3)},
	} {
		t.Run(name, func(t *testing.T) {
			h := story(t, tt.story)
			assert.Equal(t, tt.want, h.prunable(cutoff, h.floor(cutoff)))
		})
	}
}

func TestThePassThatTheOldestUndoLeadsToIsKept(t *testing.T) {
	h := story(t, "ok partial ok partial ok ok ok ok ok")
	var kept []int
	for _, p := range h.passes.Reachable(h.floor(cutoff)) {
		kept = append(kept, p.Rollout)
	}
	assert.Equal(t, []int{9, 8, 7, 6, 5, 4, 3}, kept)
}

func TestWhenPruningIsDue(t *testing.T) {
	const month = 30 * 24 * time.Hour
	ago := func(hours int) time.Time { return cutoff.Add(-time.Duration(hours) * time.Hour) }
	for name, tt := range map[string]struct {
		last      store.Pruning
		retention time.Duration
		want      bool
	}{
		"never pruned":                  {store.Pruning{}, month, true},
		"pruned today":                  {store.Pruning{Started: ago(24), Finished: ago(23)}, month, false},
		"pruned yesterday":              {store.Pruning{Started: ago(25), Finished: ago(24)}, month, true},
		"a short retention":             {store.Pruning{Started: ago(2), Finished: ago(2)}, time.Hour, true},
		"another worker is at it":       {store.Pruning{Started: ago(5), Finished: ago(50)}, month, false},
		"another worker died at it":     {store.Pruning{Started: ago(6), Finished: ago(50)}, month, true},
		"a clock was years ahead, once": {store.Pruning{Started: ago(-50000), Finished: ago(-50000)}, month, true},
	} {
		assert.Equal(t, tt.want, due(tt.last, tt.retention, cutoff), name)
	}
}
