package rig

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/protocol/api"
)

// The rig's model knows no pins, so these scenarios are unjudged, and say themselves what must run.

func (r *rig) RollBack(to api.Rollback) (int, error) {
	r.Unjudged()
	r.step("roll back %+v", to)
	return r.add(api.RollBackSource, to, api.Scope{})
}

func (r *rig) Pin(releases api.Releases, ttl time.Duration) (int, error) {
	r.Unjudged()
	r.step("pin %+v", releases)
	return r.add(api.PinSource+"?reason=a+test", api.NewPin{Releases: releases, TTL: duration.Duration(ttl)}, api.Scope{})
}

func (r *rig) Unpin(releases api.Releases) error {
	r.step("unpin %+v", releases)
	return r.refused(r.call(api.UnpinSource, "", api.Unpin{Releases: releases, Agreed: true}, nil, sourceName))
}

// Release ships a commit through every gate.
func (r *rig) Release(changes bundles) int {
	n := r.Ship(changes, checkIn)
	r.Finish()
	return n
}

func both(version string) map[string]string {
	return map[string]string{"canary": version, "prod": version}
}

var onlyWeb = api.Releases{Bundles: []string{"web"}}

func TestARollbackGoesBackInOneStepAndLaterCommitsPassItBy(t *testing.T) {
	scenario(t, canaryThenProd, func(r *rig) {
		r.Start(bundles{"web": "v1", "db": "v1"})
		good := r.Release(bundles{"web": "v2"})
		r.Release(bundles{"web": "v3"})
		r.Release(bundles{"web": "v4", "db": "v2"})

		r.GitDown(true)
		back := r.must(r.RollBack(api.Rollback{Rollout: good, Releases: onlyWeb}))
		r.Settle()
		r.Expect(back, api.RolloutSucceeded, "2 of 2")
		require.Equal(r.t, both("v2"), r.Fleet("web"))
		require.Equal(r.t, both("v2"), r.Fleet("db"))

		r.GitDown(false)
		r.Release(bundles{"web": "v5", "db": "v3"})
		r.Join("late", "prod")
		r.Settle()
		require.Equal(r.t, map[string]string{"canary": "v2", "prod": "v2", "late": "v2"}, r.Fleet("web"))
		require.Equal(r.t, "v3", r.Runs("late", "db"))
		for _, release := range r.Status().Clusters[0].Releases {
			require.Equal(r.t, map[string]int{"web": back}[release.Bundle], release.PinnedBy, release.Bundle)
		}

		require.NoError(r.t, r.Unpin(api.Releases{}))
		r.Settle()
		require.Equal(r.t, map[string]string{"canary": "v5", "prod": "v2", "late": "v2"}, r.Fleet("web"), "what comes back goes through the gates")
		r.Finish()
		require.Equal(r.t, "v5", r.Runs("prod", "web"))
		require.Empty(r.t, r.Status().Sources[0].Pins)
	})
}

func TestARollbackFindsItsVersionByCommitOrTime(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		second := r.Release(bundles{"web": "v2"})
		r.SetValue("prod", "a1")
		r.Settle()
		then := time.Now()
		bad := r.Release(bundles{"web": "v3"})
		r.must(r.Undo(bad, api.Scope{}))
		r.Settle()
		r.Release(bundles{"web": "v4"})
		r.SetValue("prod", "a2")
		r.Settle()

		for _, tc := range []struct {
			to   api.Rollback
			want string
		}{
			{api.Rollback{Rollout: second}, "v2 a0"},
			{api.Rollback{Commit: r.Rollout(bad).Commit[:7]}, "v3 a1"},
			{api.Rollback{Commit: r.Rollout(second).Commit}, "v2 a1"},
			{api.Rollback{Rollout: 1}, "v1 a0"},
			{api.Rollback{Time: then}, "v2 a1"},
		} {
			r.must(r.RollBack(tc.to))
			r.Settle()
			require.Equal(r.t, tc.want, r.Runs("prod", "web")+" "+r.Content("prod", "web")[inValue], "%+v", tc.to)
		}
		require.Len(r.t, r.Status().Sources[0].Pins, 1, "each replaces the last")
		_, err := r.RollBack(api.Rollback{Time: epoch})
		require.ErrorContains(r.t, err, "keeps no version of that time")
	})
}

func TestARollbackGoesRoundNoGate(t *testing.T) {
	scenario(t, canaryThenProd, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		waiting := r.Ship(bundles{"web": "v2"}, checkIn)
		_, err := r.RollBack(api.Rollback{Rollout: waiting})
		require.ErrorContains(r.t, err, "never passed the wave of the cluster prod")

		r.must(r.RollBack(api.Rollback{Rollout: 1, Releases: api.Releases{Clusters: []string{"canary"}}}))
		r.Finish()
		r.Expect(waiting, api.RolloutAborted, "stopped by the rollback")
		require.Equal(r.t, both("v1"), r.Fleet("web"))
	})
}

func TestARollbackOfAMistypedBundleAbortsNothing(t *testing.T) {
	scenario(t, canaryThenProd, func(r *rig) {
		r.Start(bundles{"web": "v1", "db": "v1", "cache": "v1"})
		r.Release(bundles{"cache": absent})
		waiting := r.Ship(bundles{"web": "v2"}, checkIn)
		_, err := r.RollBack(api.Rollback{Rollout: 1, Releases: api.Releases{Bundles: []string{"wep"}}})
		require.ErrorContains(r.t, err, `a bundle named "wep"`)
		r.Finish()
		r.Expect(waiting, api.RolloutSucceeded, "")

		r.must(r.RollBack(api.Rollback{Rollout: 1, Releases: api.Releases{Bundles: []string{"cache"}}}))
		r.Settle()
		require.Equal(r.t, both("v1"), r.Fleet("cache"), "a bundle that only the old version has is known")
	})
}

func TestARollbackHidesNoOlderPin(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Join("store", "")
		r.Start(bundles{"web": "v1"})
		r.Release(bundles{"web": "v2"})
		pin := r.must(r.Pin(api.Releases{Clusters: []string{"store"}}, time.Hour))
		r.Settle()
		r.must(r.Pin(api.Releases{}, time.Hour))
		r.Settle()
		back := r.must(r.RollBack(api.Rollback{Rollout: 1}))
		r.Settle()
		require.Len(r.t, r.Status().Sources[0].Pins, 3)
		require.Contains(r.t, fmt.Sprint(r.Rollout(back).Problems), fmt.Sprintf("the pin of %s/%d", sourceName, pin))

		r.Advance(2 * time.Hour)
		require.Equal(r.t, map[string]string{"prod": "v1", "store": "v1"}, r.Fleet("web"), "the rollback outlasts the pin")
	})
}

func TestARollbackKeepsToTheLimitsOfRemovalsAndSparesExemptBundles(t *testing.T) {
	scenario(t, policy{Exempt: []string{"db"}, MaxPercent: 20}, func(r *rig) {
		r.Join("adopted", "", "cache")
		r.Start(bundles{"web": "v1", "db": "v1"})
		r.Release(bundles{"web": "v2", "db": "v2", "cache": "v1"})
		back := r.must(r.RollBack(api.Rollback{Rollout: 1}))
		r.Settle()
		r.Expect(back, api.RolloutAwaitingApproval, "removing 1")
		r.Finish()
		require.Equal(r.t, []string{"v1", "v2"}, []string{r.Runs("prod", "web"), r.Runs("prod", "db")})
		require.Equal(r.t, map[string]string{"adopted": "v1"}, r.Fleet("cache"))
	})
}

func TestAPinExpiresAndPruningKeepsWhatItNeeds(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Start(bundles{"web": "v1", "db": "v0"})
		r.must(r.Pin(onlyWeb, 60*checkIn))
		r.Settle()
		for i := range 8 {
			r.Ship(bundles{"web": fmt.Sprint("v", i+2), "db": fmt.Sprint("v", i+1)}, checkIn)
		}
		r.Prune()
		r.Join("late", "")
		r.Settle()
		require.Equal(r.t, map[string]string{"prod": "v1", "late": "v1"}, r.Fleet("web"))

		r.Advance(60 * checkIn)
		require.Equal(r.t, map[string]string{"prod": "v9", "late": "v9"}, r.Fleet("web"))
	})
}

func TestAPinnedCanaryProvesNothing(t *testing.T) {
	scenario(t, policy{Waves: []wave{{Name: "canary"}, {Name: "prod"}}}, func(r *rig) {
		r.Start(bundles{"web": "v1", "db": "v1"})
		r.must(r.Pin(api.Releases{Clusters: []string{"canary"}, Bundles: []string{"web"}}, 0))
		r.Settle()
		r.Expect(r.Ship(bundles{"db": "v2"}, checkIn), api.RolloutSucceeded, "")
		r.Expect(r.Ship(bundles{"web": "v2"}, checkIn), api.RolloutAwaitingApproval, "web, which pins keep from all of an earlier wave")
		require.Equal(r.t, both("v1"), r.Fleet("web"))
	})
}

func TestAPinCannotBlindARolloutThatIsUnderWay(t *testing.T) {
	scenario(t, policy{Waves: []wave{{Name: "canary", Approval: true}, {Name: "prod"}}}, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		r.Ship(bundles{"web": "v2"}, checkIn)
		_, err := r.Pin(api.Releases{Clusters: []string{"canary"}}, 0)
		require.ErrorContains(r.t, err, "has yet to reach the wave canary")

		r.must(r.Pin(api.Releases{Clusters: []string{"prod"}}, 0))
		r.Finish()
		require.Equal(r.t, map[string]string{"canary": "v2", "prod": "v1"}, r.Fleet("web"))
	})
}

func TestAnUnpinThatFailsIsUndoneLikeAnyRollout(t *testing.T) {
	scenario(t, policy{Waves: canaryThenProd.Waves, Undo: true}, func(r *rig) {
		r.Start(bundles{"web": "v1", "db": "v1"})
		r.must(r.Pin(onlyWeb, 0))
		r.Settle()
		r.Release(bundles{"web": "v2!", "db": "v2"})
		require.NoError(r.t, r.Unpin(onlyWeb))
		r.Finish()
		require.Equal(r.t, api.KindUndo, r.Latest().Kind)
		require.Equal(r.t, both("v1"), r.Fleet("web"))

		r.Release(bundles{"web": "v3"})
		require.Equal(r.t, both("v3"), r.Fleet("web"))
	})
}

func TestWhatIsUndoneUnderAPinStaysUndoneAfterIt(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Start(bundles{"web": "v1", "db": "v1"})
		r.must(r.Pin(onlyWeb, 0))
		r.Settle()
		r.must(r.Undo(r.Release(bundles{"web": "v2", "db": "v2"}), api.Scope{}))
		r.Settle()
		r.Release(bundles{"db": "v3"})
		require.NoError(r.t, r.Unpin(onlyWeb))
		r.Finish()
		require.Equal(r.t, "v1", r.Runs("prod", "web"))
	})
}

func TestAPinLeavesARollbackWhereItIs(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Start(bundles{"web": "v1", "db": "v1"})
		r.Release(bundles{"web": "v2"})
		r.must(r.RollBack(api.Rollback{Rollout: 1, Releases: onlyWeb}))
		r.Settle()
		r.must(r.Pin(api.Releases{}, 0))
		r.Settle()
		r.Release(bundles{"db": "v2"})
		require.Equal(r.t, []string{"v1", "v1"}, []string{r.Runs("prod", "web"), r.Runs("prod", "db")})

		mistyped := r.must(r.Pin(api.Releases{Bundles: []string{"wep"}}, 0))
		r.Expect(mistyped, api.RolloutPending, "")
		r.Settle()
		require.True(r.t, r.Rollout(mistyped).BadInput)
	})
}

func TestAPinDoesNotHideAFailedRollout(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Start(bundles{"web": "v1", "db": "v1"})
		failed := r.Release(bundles{"web": "v2!"})
		pin := r.must(r.Pin(api.Releases{Bundles: []string{"db"}}, 0))
		r.Settle()
		r.Expect(pin, api.RolloutSucceeded, "")

		latest := r.Status().Sources[0].Latest
		require.Equal(r.t, failed, latest.Number)
		require.Equal(r.t, api.RolloutFailed, latest.State)
	})
}

func TestAShorterPinDoesNotEndALongerOne(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Start(bundles{"web": "v1", "db": "v1"})
		r.must(r.Pin(onlyWeb, 0))
		r.Settle()
		r.must(r.Pin(api.Releases{}, time.Minute))
		r.Advance(2 * time.Minute)
		r.Release(bundles{"web": "v2", "db": "v2"})
		require.Equal(r.t, []string{"v1", "v2"}, []string{r.Runs("prod", "web"), r.Runs("prod", "db")})
	})
}

func TestAPinHoldsWhatAnOlderOneIsAboutToLetGo(t *testing.T) {
	for name, letGo := range map[string]func(*rig){
		"by its expiry": func(*rig) {},
		"by an unpin that waits at a gate": func(r *rig) {
			require.NoError(r.t, r.Unpin(onlyWeb))
			r.Settle()
		},
		"by an unpin that was undone": func(r *rig) {
			require.NoError(r.t, r.Unpin(onlyWeb))
			r.Finish()
			r.must(r.Undo(r.Latest().Number, api.Scope{}))
			r.Settle()
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, canaryThenProd, func(r *rig) {
				r.Start(bundles{"web": "v1", "db": "v1"})
				r.must(r.Pin(onlyWeb, time.Hour))
				r.Settle()
				r.Release(bundles{"web": "v2", "db": "v2"})
				letGo(r)
				r.must(r.Pin(api.Releases{Clusters: []string{"prod"}}, 0))
				r.Advance(time.Hour)
				r.Finish()
				r.Release(bundles{"web": "v3"})
				require.Equal(r.t, map[string]string{"canary": "v3", "prod": "v1"}, r.Fleet("web"))

				require.NoError(r.t, r.Unpin(api.Releases{}))
				r.Finish()
				require.Equal(r.t, both("v3"), r.Fleet("web"))
			})
		})
	}
}

func TestARollbackToATimeFindsTheRollbackOfThatTime(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Start(bundles{"web": "v1", "db": "v1"})
		r.Release(bundles{"web": "v2", "db": "v2"})
		r.must(r.RollBack(api.Rollback{Rollout: 1, Releases: onlyWeb}))
		r.Settle()
		r.Release(bundles{"db": "v3"})
		then := time.Now()
		require.NoError(r.t, r.Unpin(api.Releases{}))
		r.Finish()
		r.Release(bundles{"db": "v4"})

		_, err := r.RollBack(api.Rollback{Time: then})
		require.ErrorContains(r.t, err, "no one version")
		for bundle, want := range map[string]string{"web": "v1", "db": "v3"} {
			r.must(r.RollBack(api.Rollback{Time: then, Releases: api.Releases{Bundles: []string{bundle}}}))
			r.Settle()
			require.Equal(r.t, want, r.Runs("prod", bundle))
		}
	})
}

func TestAWatchIsToldThatPinsKeepItsCommitBack(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		r.must(r.Pin(api.Releases{}, 0))
		r.Settle()
		commit := r.Commit(bundles{"web": "v2"})
		sync := r.must(r.Sync())
		r.Settle()
		_, err := r.Carrying(commit)
		require.ErrorContains(r.t, err, "pins keep this commit")
		r.Expect(sync, api.RolloutSucceeded, "pins keep this commit back")
		_, err = r.Carrying(r.Rollout(1).Commit)
		require.NoError(r.t, err)
	})
}

// Whatever has happened before a pin, and whatever happens after it, the pinned releases stay as they are.
func TestRandomSequencesMoveNothingThatIsPinned(t *testing.T) {
	from, count := *first, *sequences/10
	if *replay != 0 {
		from, count = *replay, 1
	}
	for seed := from; seed < from+count; seed++ {
		runPinnedSequence(t, seed)
	}
}

// In this sequence an undo that is refused stops a rollout, and a later undo leaves what that one brought.
func TestASequenceWithARefusedUndo(t *testing.T) { runPinnedSequence(t, 100296) }

func runPinnedSequence(t *testing.T, seed uint64) {
	t.Helper()
	t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
		t.Parallel()
		random := rand.New(rand.NewPCG(seed, 1))
		seeded(t, seed, drawPolicy(random), func(r *rig) { (&sequence{rig: r, random: random}).runPinned() })
	})
}

func (s *sequence) runPinned() {
	steps := func(n int, after func()) {
		for range n {
			s.act()
			s.Advance(s.pause())
			after()
		}
	}
	s.begin()
	steps(6, func() {})
	s.clearTheWay()
	s.converge()

	name, bundle := pick(s, s.names()), pick(s, bundleNames)
	releases := pick(s, []api.Releases{{}, {Clusters: []string{name}}, {Bundles: []string{bundle}}})
	runs := func() content { return maps.Clone(s.agents[name].assigned()[bundle]) }
	before := runs()
	pin := s.must(s.Pin(releases, 0))
	s.approveUntilDone(time.Second)
	if before == nil && s.Rollout(pin).BadInput {
		return // No cluster has the bundle.
	}
	steps(8, func() { require.Equal(s.t, before, runs(), "%s on %s", bundle, name) })

	s.clearTheWay()
	require.NoError(s.t, s.Unpin(releases))
	s.approveUntilDone(checkIn)
	s.Commit(bundles{"web": s.word("v"), "db": s.word("v"), "cache": s.word("v")})
	s.Advance(2 * checkIn)
	s.approveUntilDone(checkIn)
	if s.Latest().State == api.RolloutSucceeded {
		s.Advance(15 * checkIn)
		require.Equal(s.t, s.git.head().bundles[bundle], s.Runs(name, bundle))
	}
}
