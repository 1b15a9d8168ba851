package format1

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// The tests of package store migrate a recorded store. These are the cases that it lacks.

func origin(number int) Origin {
	return Origin{Rollout: number, Revision: digest.Of([]byte{byte(number)}), Fetched: int64(number)}
}

// planned returns a rollout with a wave for each outcome. The waves are automatic partitions of the clusters a, b, c and so on.
func planned(number int, kind rollout.Kind, of int, state rollout.State, outcomes ...rollout.Outcome) Rollout {
	r := Rollout{Origin: origin(of), Plan: &Plan{}}
	r.ID.Number, r.Kind, r.State = number, kind, state
	for i, outcome := range outcomes {
		r.Plan.Waves, r.Plan.Sizes = append(r.Plan.Waves, rollout.Wave{}), append(r.Plan.Sizes, 1)
		r.Count(rollout.Member{Wave: i, Cluster: string(rune('a' + i)), Outcome: outcome})
	}
	return r
}

func historyOf(t *testing.T, c *Conversion) rollout.History {
	t.Helper()
	h, err := c.History(func(digest.Digest) ([]string, error) { return []string{"web"}, nil })
	require.NoError(t, err)
	return h
}

func TestAPartitionThatFailedIsNotCleared(t *testing.T) {
	r := planned(1, rollout.KindDeploy, 1, rollout.Running, rollout.OutcomeFailed, rollout.OutcomeReady, rollout.OutcomeRunning)
	r.Plan.MaxFailedWaves = 1
	c := Convert(Input{Rollouts: []Rollout{r}})
	v := historyOf(t, c).Version(1)
	for name, want := range map[string]bool{"a": false, "b": true, "c": false} {
		assert.Equal(t, want, v.Clears(target.Cluster{Name: name}), name)
	}
	verdicts := c.Rollout(r, time.Now()).Verdicts
	require.Len(t, verdicts, 2)
	assert.False(t, verdicts[0].Passed())
}

func TestARetryPassesItsOwnWaves(t *testing.T) {
	retry := planned(2, rollout.KindRetry, 1, rollout.Running, rollout.OutcomeRunning, rollout.OutcomePending)
	c := Convert(Input{
		Source:   Source{Passes: []Pass{{Origin: origin(1), Complete: true}}},
		Rollouts: []Rollout{planned(1, rollout.KindDeploy, 1, rollout.Succeeded, rollout.OutcomeReady, rollout.OutcomeReady), retry},
	})
	h := historyOf(t, c)
	assert.True(t, h.Version(1).ClearsAll())
	assert.False(t, h.Version(2).Clears(target.Cluster{Name: "a"}))
	assert.Empty(t, c.Rollout(retry, time.Now()).Verdicts)
}

func TestAnUndoEndsTheRetryOfWhatItTakesBack(t *testing.T) {
	retry := planned(2, rollout.KindRetry, 1, rollout.Running, rollout.OutcomeRunning)
	undo := Rollout{Origin: origin(1)}
	undo.ID.Number, undo.Kind, undo.State = 3, rollout.KindUndo, rollout.Pending
	c := Convert(Input{Rollouts: []Rollout{planned(1, rollout.KindDeploy, 1, rollout.Failed, rollout.OutcomeFailed), retry, undo}})
	assert.Equal(t, rollout.Superseded, c.Rollout(retry, time.Now()).State)
	assert.Equal(t, 1, c.Rollout(undo, time.Now()).Version)
	assert.Empty(t, historyOf(t, c).Pins, "the undo makes its pin when it is planned")
}

func TestVersionsOlderThanTheKeptPassesCannotBeUndone(t *testing.T) {
	var in Input
	for number := 1; number <= 100; number++ {
		in.Rollouts = append(in.Rollouts, planned(number, rollout.KindFollow, number, rollout.Succeeded, rollout.OutcomeReady))
	}
	for number := 100; len(in.Passes) < maxPasses; number-- {
		in.Passes = append(in.Passes, Pass{Origin: origin(number), Complete: true})
	}
	h := historyOf(t, Convert(in))
	assert.Equal(t, 82, h.Floor)
	assert.True(t, h.Version(81).ClearsAll())
	assert.Len(t, h.Versions, newest)
	assert.Equal(t, origin(100).Revision, h.Latest.Digest)
}
