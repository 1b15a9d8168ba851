package rig

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/words"
)

func TestAnUndoGoesBackPastAVersionThatNeverPassed(t *testing.T) {
	for want, wait := range map[string]time.Duration{"v1": checkIn, "v2": 4 * checkIn} {
		scenario(t, policy{Waves: []wave{{Name: "canary", Soak: 2 * checkIn}, {Name: "prod", Approval: true}}, Undo: true}, func(r *rig) {
			r.Start(bundles{"web": "v1"})
			r.Ship(bundles{"web": "v2"}, wait)
			r.Ship(bundles{"web": "v3!"}, checkIn)
			require.Equal(r.t, want, r.Runs("canary", "web"))
		})
	}
}

func TestAnUndoOfARolloutThatReachedNobodyTakesBackWhatItTookOver(t *testing.T) {
	scenario(t, policy{Waves: []wave{{Name: "prod", Approval: true}}}, func(r *rig) {
		r.Start(bundles{"web": "v1", "db": "v1"})
		r.Ship(bundles{"web": "v2"}, checkIn)
		r.must(r.Undo(r.Ship(bundles{"web": "v3"}, checkIn), api.Scope{}))
		r.Settle()
		r.Commit(bundles{"db": "v2"})
		r.Finish()
		require.Equal(r.t, []string{"v1", "v2"}, []string{r.Runs("prod", "web"), r.Runs("prod", "db")})
	})
}

func TestARetryBringsBackTheFirstOfTwoUndoneCommits(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		for _, version := range []string{"v2", "v3"} {
			r.must(r.Undo(r.Ship(bundles{"web": version}, checkIn), api.Scope{}))
			r.Settle()
		}
		retry := r.must(r.Retry(2, api.Scope{}))
		r.Settle()
		require.Equal(r.t, "v2", r.Runs("prod", "web"))
		require.Equal(r.t, r.git.head().hash, r.Rollout(retry).Commit)
	})
}

func TestAnUndoAndARetryThatWaitTogetherKeepTheirOrder(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Join("other", "")
		r.Start(bundles{"web": "v1"})
		n := r.Ship(bundles{"web": "v2"}, checkIn)
		r.TemporalDown(true)
		r.must(r.Undo(n, api.Scope{}))
		r.must(r.Retry(n, api.Scope{Clusters: []string{"other"}}))
		r.TemporalDown(false)
		r.Settle()
		require.Equal(r.t, map[string]string{"other": "v2", "prod": "v1"}, r.Fleet("web"))
	})
}

func TestAClusterThatMovedToAnEarlierWaveIsUndoneToo(t *testing.T) {
	scenario(t, canaryThenProd, func(r *rig) {
		r.Join("moved", "prod")
		r.Start(bundles{"web": "v1"})
		n := r.Ship(bundles{"web": "v2"}, checkIn)
		r.Move("moved", "canary")
		r.Finish()
		r.must(r.Undo(n, api.Scope{}))
		r.Settle()
		require.Equal(r.t, map[string]string{"canary": "v1", "moved": "v1", "prod": "v1"}, r.Fleet("web"))
	})
}

func TestAfterPruningTheOldestUndoStillGoesPastAnUnprovenVersion(t *testing.T) {
	scenario(t, policy{Waves: []wave{{Name: "canary", Soak: checkIn}}}, func(r *rig) {
		r.Start(bundles{"web": "proven"})
		r.Ship(bundles{"web": "unproven"}, time.Second)
		var later []int
		for i := range 5 {
			later = append(later, r.Ship(bundles{"web": fmt.Sprint("v", i)}, 3*checkIn))
		}
		r.Prune()
		_, err := r.Undo(2, api.Scope{})
		require.True(r.t, missing(err), err)

		for _, n := range slices.Backward(later) {
			r.must(r.Undo(n, api.Scope{}))
			r.Advance(time.Second)
		}
		require.Equal(r.t, "proven", r.Runs("canary", "web"))
	})
}

func TestPruningForgetsNeitherNumbersNorWhatWasUndone(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Start(bundles{"web": "good", "db": "v0"})
		r.must(r.Undo(r.Ship(bundles{"web": "bad"}, checkIn), api.Scope{}))
		for i := range 7 {
			r.Ship(bundles{"db": fmt.Sprint("v", i+1)}, 2*checkIn)
		}
		r.Prune()
		_, err := r.Undo(1, api.Scope{})
		require.True(r.t, missing(err), err)

		require.Equal(r.t, 11, r.Ship(bundles{"db": "last"}, checkIn))
		r.Join("late", "")
		r.Settle()
		require.Equal(r.t, map[string]string{"late": "good", "prod": "good"}, r.Fleet("web"))
	})
}

func TestASecretThatWasUndoneAndChangedAgainReachesANewCluster(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Start(bundles{"db": "v1"})
		r.SetSecret("bad")
		r.Advance(checkIn)
		r.must(r.Undo(2, api.Scope{}))
		r.Advance(checkIn)
		r.SetSecret("good")
		r.Advance(checkIn)
		r.Join("late", "")
		r.Advance(checkIn)
		require.Equal(r.t, "secret-good", r.Content("late", "db")[inSecret])
	})
}

func TestUndoingARetryUndoesTheValueThatItBroughtBack(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		r.SetValue("prod", "bad")
		r.Advance(checkIn)
		r.must(r.Undo(2, api.Scope{}))
		r.Advance(checkIn)
		retry := r.must(r.Retry(2, api.Scope{}))
		r.Advance(checkIn)
		require.Equal(r.t, "bad", r.Content("prod", "web")[inValue])
		r.must(r.Undo(retry, api.Scope{}))
		r.Advance(checkIn)
		require.Equal(r.t, "a0", r.Content("prod", "web")[inValue])
	})
}

func TestAnUndoOfARolloutThatStillFetchesPointsToAbort(t *testing.T) {
	scenario(t, canaryThenProd, func(r *rig) {
		r.spec.Follow = false
		r.Start(bundles{"web": "v1"})
		r.GitTakes(2 * checkIn)
		_, err := r.Undo(r.Ship(bundles{"web": "v2"}, checkIn), api.Scope{})
		require.ErrorContains(r.t, err, "slipway rollout abort")
	})
}

func TestARetryThatNeverArrivedDoesNotExposeAnAdoptedRelease(t *testing.T) {
	scenario(t, policy{Undo: true}, func(r *rig) {
		r.Join("adopter", "", "db")
		r.Start(bundles{"web": "v1"})
		adopting := r.Ship(bundles{"db": "v1!prod"}, 0)
		r.Finish()
		r.Offline("adopter")
		again := r.must(r.Retry(adopting, api.Scope{}))
		r.Advance(time.Second)
		require.NoError(r.t, r.Abort(again))
		r.Settle()
		r.Online("adopter")
		r.Finish()
		require.NotEmpty(r.t, r.Runs("adopter", "db"))
	})
}

func TestAnUndoneSecretStaysFromAWaveThatHadNothingYet(t *testing.T) {
	scenario(t, canaryThenProd, func(r *rig) {
		r.Join("canary", "canary")
		r.Join("prod", "prod")
		first := r.Ship(bundles{"db": "v1"}, 0)
		r.Settle()
		require.NoError(r.t, r.Abort(first))
		r.Settle()
		r.SetSecret("2")
		r.Finish()
		r.must(r.Undo(r.Newest(), api.Scope{}))
		r.Finish()
		r.Commit(bundles{"web": "v1"})
		r.Finish()
		require.Equal(r.t, "secret-1", r.Content("prod", "db")[inSecret])
	})
}

func TestGoingBackFailsIfItReachesNoCluster(t *testing.T) {
	for name, goBack := range map[string]func(r *rig, bad int) (int, error){
		"undo":     func(r *rig, bad int) (int, error) { return r.Undo(bad, api.Scope{}) },
		"rollback": func(r *rig, bad int) (int, error) { return r.RollBack(api.Rollback{Rollout: bad - 1}) },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, policy{}, func(r *rig) {
				r.Unjudged()
				r.Start(bundles{"web": "v1"})
				bad := r.Ship(bundles{"web": "v2"}, 2*checkIn)
				r.PauseCluster("prod", true)
				back := r.must(goBack(r, bad))
				r.Settle()
				r.Expect(back, api.RolloutFailed, "1 paused")
				require.Equal(r.t, "v2", r.Runs("prod", "web"))
				require.True(r.t, words.MayMend(r.Rollout(back)), "status would show the failure for ever")

				r.PauseCluster("prod", false)
				r.Settle()
				require.Equal(r.t, "v1", r.Runs("prod", "web"))
			})
		})
	}
}

func TestAnUndoOfARepeatedRolloutNamesTheFirst(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		first := r.Release(bundles{"web": "v2!"})
		r.must(r.Deploy())
		r.Settle()
		last := r.must(r.Retry(r.Newest(), api.Scope{}))
		r.Settle()

		idle := r.must(r.Undo(last, api.Scope{}))
		r.Settle()
		r.Expect(idle, api.RolloutFailed, "")
		require.Contains(r.t, fmt.Sprint(r.Rollout(idle).Problems), fmt.Sprintf("undo %s/%d", sourceName, first))

		r.must(r.Undo(first, api.Scope{}))
		r.Settle()
		require.Equal(r.t, "v1", r.Runs("prod", "web"))
	})
}

func TestAnUndoSaysWhatTheRolloutThatItRepeatedKeeps(t *testing.T) {
	scenario(t, canaryThenProd, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		first := r.Ship(bundles{"web": "v2"}, checkIn)
		require.NoError(r.t, r.Abort(first))
		again := r.must(r.Deploy())
		r.Finish()

		undo := r.must(r.Undo(again, api.Scope{}))
		r.Settle()
		require.Equal(r.t, map[string]string{"canary": "v2", "prod": "v1"}, r.Fleet("web"))
		require.Contains(r.t, fmt.Sprint(r.Rollout(undo).Problems), fmt.Sprintf("undo %s/%d` too", sourceName, first))
		r.must(r.Undo(first, api.Scope{}))
		r.Settle()
		require.Equal(r.t, both("v1"), r.Fleet("web"))
	})
}

func TestARefusedUndoSaysThatItStoppedItsRollout(t *testing.T) {
	scenario(t, policy{Waves: []wave{{Name: "canary"}, {Name: "prod", Approval: true}}}, func(r *rig) {
		r.Join("canary", "canary")
		r.Join("prod", "prod")
		require.NoError(r.t, r.Approve(r.Ship(bundles{"web": "v1", "db": "v1"}, 4*checkIn)))
		r.Settle()
		waiting := r.Ship(bundles{"web": "v2", "db": "v1"}, 4*checkIn)
		undo := r.must(r.Undo(waiting, api.Scope{Bundles: []string{"db"}}))
		r.Advance(4 * checkIn)
		require.Contains(r.t, fmt.Sprint(r.Rollout(undo).Problems), "shop/2 is stopped all the same")

		retry := r.must(r.Retry(waiting, api.Scope{}))
		r.Advance(4 * checkIn)
		require.NoError(r.t, r.Approve(retry))
		r.Settle()
		require.Equal(r.t, "v2", r.Runs("prod", "web"))
	})
}
