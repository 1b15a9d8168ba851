package rig

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

func TestARestoredHubChangesNothingUntilItHasFetchedAfresh(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.spec.Follow = false
		r.Start(bundles{"web": "v1"})
		old := r.Ship(bundles{"web": "v2"}, checkIn)
		generation := r.RunAhead("prod", "")
		r.SetValue("prod", "a1")
		r.Settle()
		r.must(r.Undo(old, api.Scope{}))
		r.Settle()
		require.Equal(r.t, generation, r.agents["prod"].generation)

		r.Ship(bundles{"web": "v3"}, checkIn)
		require.Equal(r.t, "v3", r.Runs("prod", "web"))
	})
}

func TestARestoredHubAdoptsAClusterThatRunsWhatItFetches(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		generation := r.RunAhead("prod", r.agents["prod"].set)
		r.Settle()
		require.Greater(r.t, r.agents["prod"].generation, generation)
	})
}

func TestARemovedSourceLetsGoOfAClusterThatTheHubHasNoRecordOf(t *testing.T) {
	scenario(t, policy{Waves: []wave{{Name: "canary"}, {Name: "prod", Approval: true}}}, func(r *rig) {
		r.Join("canary", "canary")
		r.Join("prod", "prod")
		r.Ship(bundles{"web": "v1"}, checkIn)
		generation := r.RunAhead("prod", "")
		_, err := r.RemoveSource(true)
		require.ErrorContains(r.t, err, "does not know what the cluster prod runs")
		require.Equal(r.t, "v1", r.Runs("canary", "web"))

		removal := r.must(r.RemoveSource(false))
		r.Settle()
		r.Expect(removal, api.RolloutSucceeded, "2 of 2")
		require.Greater(r.t, r.agents["prod"].generation, generation)
	})
}

func TestARemovedSourceLetsGoOfAClusterThatWasAwaySinceTheRestore(t *testing.T) {
	for name, tc := range map[string]struct{ recorded, uninstall bool }{
		"no record":                       {},
		"no record, and an uninstall":     {uninstall: true},
		"an old record":                   {recorded: true},
		"an old record, and an uninstall": {recorded: true, uninstall: true},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, policy{Waves: []wave{{Name: "canary"}, {Name: "prod", Approval: !tc.recorded}}}, func(r *rig) {
				r.Join("canary", "canary")
				r.Join("prod", "prod")
				r.Ship(bundles{"web": "v1"}, 4*checkIn)
				r.Offline("prod")
				r.Advance(4 * checkIn)
				generation := r.RunAhead("prod", "")
				r.agents["prod"].releases["web"] = &release{
					name: assignment.Release{Namespace: "default", Name: "web"}, digest: "lost", content: content{inVersion: "v2"},
					revision: 2, assigned: true, written: generation,
				}
				r.Advance(checkIn)
				r.must(r.RemoveSource(tc.uninstall))
				r.Advance(4 * checkIn)
				r.Online("prod")
				r.Advance(4 * checkIn)
				require.False(r.t, r.agents["prod"].releases["web"].assigned, "another source cannot take it over")
				require.Equal(r.t, "v2", r.Runs("prod", "web"))
				listed := r.Status().Clusters[1].Releases
				if tc.uninstall {
					r.Expect(r.Newest(), api.RolloutFailed, "")
					require.Len(r.t, listed, 1)
					require.Contains(r.t, listed[0].Message, "not uninstalled")
				} else {
					r.Expect(r.Newest(), api.RolloutSucceeded, "1 of 1")
					require.Empty(r.t, listed)
				}

				rollouts := r.Newest()
				r.Advance(10 * time.Minute)
				require.Equal(r.t, rollouts, r.Newest(), "the hub keeps trying")
			})
		})
	}
}

// The source may have been added again since the backup.
func TestARemovedSourceLeavesALaterSetAlone(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		r.must(r.RemoveSource(false))
		r.Advance(4 * checkIn)
		generation := r.RunAhead("prod", "")
		r.Advance(10 * time.Minute)
		require.Equal(r.t, generation, r.agents["prod"].generation)
	})
}

// The set that the hub has lost may be a rollback of the very commit that it fetches.
func TestOnlyAPersonReplacesASetThatARestoredHubHasLost(t *testing.T) {
	for name, tc := range map[string]struct{ pushed, away bool }{
		"no commit since the backup":                     {},
		"a commit since the backup":                      {pushed: true},
		"a commit that passes while the cluster is away": {pushed: true, away: true},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, policy{}, func(r *rig) {
				r.Join("other", "")
				r.Start(bundles{"web": "v1"})
				if tc.away {
					r.Offline("prod")
					r.Advance(4 * checkIn)
				}
				generation := r.RunAhead("prod", "")
				if tc.pushed {
					r.Commit(bundles{"web": "v2"})
					r.Advance(4 * checkIn)
				}
				r.Online("prod")
				r.Advance(5 * time.Minute)
				rollouts := r.Newest()
				r.Advance(10 * time.Minute)
				require.Equal(r.t, generation, r.agents["prod"].generation)
				require.Equal(r.t, rollouts, r.Newest(), "the hub keeps trying")

				r.must(r.Sync())
				r.Settle()
				require.Greater(r.t, r.agents["prod"].generation, generation)
			})
		})
	}
}

func TestOnlyAPersonReplacesALostSetOnAClusterWithNoRecord(t *testing.T) {
	scenario(t, policy{Waves: []wave{{Name: "canary"}, {Name: "prod", Approval: true}}}, func(r *rig) {
		r.Join("canary", "canary")
		r.Join("prod", "prod")
		r.Ship(bundles{"web": "v1"}, 4*checkIn)
		generation := r.RunAhead("prod", "")
		r.Commit(bundles{"web": "v2"})
		r.Advance(4 * checkIn)
		require.NoError(r.t, r.Approve(r.Newest()))
		r.Advance(5 * time.Minute)
		require.Equal(r.t, generation, r.agents["prod"].generation)

		sync := r.must(r.Sync())
		r.Advance(4 * checkIn)
		require.NoError(r.t, r.Approve(sync))
		r.Settle()
		require.Equal(r.t, "v2", r.Runs("prod", "web"))
	})
}

func TestASyncReplacesARolloutThatFailsOnALostSet(t *testing.T) {
	scenario(t, policy{Waves: []wave{{Name: "canary", Soak: 10 * time.Minute}, {Name: "prod"}}}, func(r *rig) {
		r.Join("canary", "canary")
		r.Join("prod", "prod")
		r.Ship(bundles{"web": "v1"}, 15*time.Minute)
		r.RunAhead("prod", "")
		r.Commit(bundles{"web": "v2"})
		r.Advance(2 * time.Minute)
		automatic := r.Newest()
		r.Expect(automatic, api.RolloutRunning, "soaking")

		sync := r.must(r.Sync())
		r.Advance(15 * time.Minute)
		r.Expect(sync, api.RolloutSucceeded, "2 of 2")
		r.Expect(automatic, api.RolloutSuperseded, "superseded by")
		require.Equal(r.t, "v2", r.Runs("prod", "web"))
	})
}

func TestASourceThatIsAddedAgainLetsGoOfAnOverlookedCluster(t *testing.T) {
	scenario(t, policy{Waves: []wave{{Name: "canary"}, {Name: "prod", Approval: true}}}, func(r *rig) {
		r.Join("canary", "canary")
		r.Join("prod", "prod")
		r.Ship(bundles{"web": "v1"}, 4*checkIn)
		r.Offline("prod")
		r.Advance(4 * checkIn)
		generation := r.RunAhead("prod", "")
		r.must(r.RemoveSource(false))
		r.Advance(4 * checkIn)
		r.Apply(func(*source.Spec) {})
		r.Advance(4 * checkIn)
		r.Online("prod")
		r.Advance(4 * checkIn)
		require.Greater(r.t, r.agents["prod"].generation, generation)
	})
}

func TestAClusterThatIsAheadIsEmptiedOnlyAfterADeploy(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.spec.Follow = false
		r.Start(bundles{"web": "v1"})
		r.RunAhead("prod", "")
		remove := func() error { return r.call(api.RemoveCluster, "", api.Remove{Uninstall: true}, nil, "prod") }
		require.ErrorContains(r.t, remove(), "does not know what the cluster prod runs")
		r.Ship(bundles{"web": "v2"}, checkIn)
		require.NoError(r.t, remove())
		r.Settle()
		require.Empty(r.t, r.Fleet("web"))
		require.Empty(r.t, r.Status().Clusters)
	})
}

func TestALostSetStartsNoUndo(t *testing.T) {
	scenario(t, policy{Undo: true}, func(r *rig) {
		r.Join("other", "")
		r.Start(bundles{"web": "v1"})
		r.RunAhead("prod", "")
		r.Commit(bundles{"web": "v2"})
		r.Advance(time.Minute)
		require.Equal(r.t, map[string]string{"other": "v2", "prod": "v1"}, r.Fleet("web"))

		r.must(r.Sync())
		r.Finish()
		require.Equal(r.t, "v2", r.Runs("prod", "web"))
	})
}

func TestAnUndoReplacesNoLostSetOfAClusterThatIsAway(t *testing.T) {
	scenario(t, policy{Undo: true, Waves: []wave{{Name: "prod", Soak: 3 * time.Minute}}}, func(r *rig) {
		r.Join("other", "prod")
		r.Start(bundles{"web": "v1"})
		r.Ship(bundles{"web": "v2"}, 2*checkIn)
		r.Offline("prod")
		r.Advance(8 * checkIn)
		lost := r.RunAhead("prod", "")
		r.Sicken("other", true)
		r.Advance(4 * time.Minute)
		require.Equal(r.t, "v1", r.Runs("other", "web"))
		r.Online("prod")
		r.Advance(2 * time.Minute)
		require.Equal(r.t, lost, r.agents["prod"].generation)

		r.must(r.Sync())
		r.Advance(time.Minute)
		require.Equal(r.t, "v1", r.Runs("prod", "web"))
	})
}

// A managing source applies settings too, with nobody looking.
func TestAppliedSettingsReplaceNoLostSet(t *testing.T) {
	scenario(t, policy{}, func(r *rig) {
		r.Start(bundles{"web": "v1"})
		lost := r.RunAhead("prod", "")
		r.Commit(bundles{"web": "v2"})
		r.Apply(func(spec *source.Spec) { spec.KeepResources = true })
		r.Advance(time.Minute)
		require.Equal(r.t, lost, r.agents["prod"].generation)
	})
}
