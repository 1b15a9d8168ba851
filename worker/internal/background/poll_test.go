package background

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/seal"
	"github.com/slipway-cd/slipway/internal/hub/store"
)

func TestAfterPoll(t *testing.T) {
	const (
		interval = 15 * time.Second
		claim    = time.Minute
		never    = 0
	)
	now, down := time.Unix(1e9, 0), errors.New("the remote is down")
	same := func(*store.Source) {}
	failing := func(retryIn time.Duration) func(*store.Source) {
		return func(s *store.Source) { s.Poll.Failures, s.Poll.RetryAt = 1, now.Add(retryIn) }
	}
	unsigned := func(s *store.Source) { s.Poll.Unsigned, s.Poll.Failures = true, 1 }
	unpolled := func(s *store.Source) { s.Spec.DisablePolling = true }
	for name, tc := range map[string]struct {
		// before changes the source before it is claimed, and during while the remote is asked.
		before, during func(*store.Source)
		found          polled
		start          bool
		next           time.Duration
		problem        string
	}{
		"nothing new":                     {same, same, polled{head: "old"}, false, interval, ""},
		"a new commit":                    {same, same, polled{head: "new"}, true, interval, ""},
		"an outage":                       {same, same, polled{failure: down}, false, interval, down.Error()},
		"the end of an outage":            {func(s *store.Source) { s.Poll.Problem = "down" }, same, polled{head: "old"}, false, interval, ""},
		"a webhook alone":                 {unpolled, same, polled{head: "new"}, true, never, ""},
		"a webhook alone, in an outage":   {unpolled, same, polled{failure: down}, false, interval, down.Error()},
		"a failed fetch backs off":        {failing(time.Minute), same, polled{head: "old"}, false, interval, ""},
		"a failed fetch is tried again":   {failing(-time.Second), same, polled{head: "old"}, true, interval, ""},
		"a new commit does not back off":  {failing(time.Minute), same, polled{head: "new"}, true, interval, ""},
		"it is still unsigned":            {unsigned, same, polled{head: "old", signed: recheck{retryAt: now.Add(time.Minute)}}, false, interval, ""},
		"it has been signed":              {unsigned, same, polled{head: "old", signed: recheck{changed: true}}, true, interval, ""},
		"a commit after an unsigned one":  {unsigned, same, polled{head: "new"}, true, interval, ""},
		"a rollout is about to fetch":     {same, same, polled{head: "new", unfetched: now}, false, pollAgain, ""},
		"a rollout has long been queued":  {same, same, polled{head: "new", unfetched: now.Add(-time.Hour)}, false, interval, ""},
		"a rollout was added meanwhile":   {same, func(s *store.Source) { s.LastRollout++ }, polled{head: "new"}, false, pollAgain, ""},
		"a later commit fetched already":  {same, func(s *store.Source) { s.Poll.Seen = "later" }, polled{head: "new"}, false, pollAgain, ""},
		"a webhook came meanwhile":        {same, func(s *store.Source) { s.PollAt = now.Add(-time.Second) }, polled{head: "new"}, false, -time.Second, ""},
		"the source was paused meanwhile": {same, func(s *store.Source) { s.Spec.Paused = true }, polled{head: "new"}, false, claim, ""},
		"it was removed meanwhile":        {same, func(s *store.Source) { s.Removed = true }, polled{head: "new"}, false, claim, ""},
	} {
		t.Run(name, func(t *testing.T) {
			claimed := store.Source{PollAt: now.Add(claim), Poll: store.Poll{Seen: "old"}}
			claimed.Spec.Follow = true
			tc.before(&claimed)
			src := claimed
			tc.during(&src)

			got, start := afterPoll(claimed, src, tc.found, now)
			wantSeen, wantAt := src.Poll.Seen, time.Time{}
			if tc.start {
				wantSeen = tc.found.head
			}
			if tc.next != never {
				wantAt = now.Add(tc.next)
			}
			assert.Equal(t, tc.start, start)
			assert.Equal(t, wantSeen, got.Poll.Seen)
			assert.Equal(t, wantAt, got.PollAt)
			assert.Equal(t, tc.problem, got.Poll.Problem)
		})
	}
}

func TestAClaimTakesOnlyWhatCanBePolledAndOutlastsThePoll(t *testing.T) {
	ctx := t.Context()
	keys, err := seal.Parse(seal.NewKey())
	require.NoError(t, err)
	s, err := store.Open(ctx, filepath.Join(t.TempDir(), "store.db"), keys)
	require.NoError(t, err)
	defer s.Close()
	for _, name := range []string{"a", "b", "c"} {
		src := store.Source{ID: rollout.SourceID{Workspace: "default", Name: name}, PollAt: time.Now().Add(-time.Minute)}
		require.NoError(t, s.Update(ctx, func(tx *store.Tx) error { return tx.PutSource(ctx, src) }))
	}
	l := &Loops{store: s, planner: &planner.Planner{Store: s}}
	for _, step := range []struct{ free, want int }{{0, 0}, {2, 2}, {maxPolls, 1}, {maxPolls, 0}} {
		began := time.Now()
		claimed, err := l.claim(ctx, step.free)
		require.NoError(t, err)
		require.Len(t, claimed, step.want)
		for _, src := range claimed {
			assert.Greater(t, src.PollAt.Sub(began), l.pollTimeout()+claimMargin/2)
		}
	}
}
