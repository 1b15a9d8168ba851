package prune

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

var cutoff = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func TestWhichRolloutsGo(t *testing.T) {
	before := cutoff
	expired, recent := before.Add(-time.Hour), before.Add(time.Hour)
	// Rollouts 1 to 8 bring a version each, and 9 is a catch-up.
	story := func() (store.Source, []record) {
		var (
			src     store.Source
			records []record
		)
		for n := 1; n <= 8; n++ {
			src.History.Add(passed(n))
			records = append(records, record{number: n, version: n, ended: expired})
		}
		return src, append(records, record{number: 9, background: true, ended: expired})
	}
	for name, tc := range map[string]struct {
		change func(*store.Source, []record)
		gone   []int
	}{
		"all but the newest five versions": {func(*store.Source, []record) {}, []int{1, 2, 3, 9}},
		"none from a recent one on":        {func(_ *store.Source, r []record) { r[1].ended = recent }, []int{1, 9}},
		"none that is under way":           {func(_ *store.Source, r []record) { r[8].ended = time.Time{} }, []int{1, 2, 3}},
		"not what a recent undo is of":     {func(_ *store.Source, r []record) { r[8] = record{number: 9, version: 2, ended: recent} }, []int{1}},
		"one that was undone is not of the five": {
			func(s *store.Source, _ []record) { s.History.AddPin(rollout.Pin{Undo: 10, Of: 8}) }, []int{1, 2, 9},
		},
		"not one that is still pinned": {
			func(s *store.Source, _ []record) {
				s.History.AddPin(rollout.Pin{Undo: 10, Of: 2, Later: 3, Changed: []string{"web"}})
			}, []int{1, 3, 9},
		},
		"all of a removed source": {
			func(s *store.Source, _ []record) { s.Removed, s.History = true, rollout.History{} }, []int{1, 2, 3, 4, 5, 6, 7, 8, 9},
		},
	} {
		t.Run(name, func(t *testing.T) {
			src, records := story()
			tc.change(&src, records)
			src.History.Trim(floor(src.History, records, before))
			assert.Equal(t, tc.gone, prunable(src, records, before))
		})
	}
}

// passed returns a version that every cluster is cleared for.
func passed(number int) rollout.Version {
	wave := rollout.Clearance{Selection: rollout.Selection{Criteria: target.All()}, Passed: true}
	return rollout.Version{Number: number, Revision: rollout.Revision{Digest: "revision"}, Waves: []rollout.Clearance{wave}, Complete: true}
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
