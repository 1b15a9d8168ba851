package store_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/duration"
	"github.com/slipway-cd/slipway/internal/hub/fetch"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// The recorded store has the clusters canary, late and prod, and a source for each case. Rollout 1 gave
// every cluster the bundles NAME and NAME-b, and rollout 2 changed NAME. Late went offline before the last three.
//
//	gate        2 changes both, adds gate-new, and waits for the approval of production
//	approved    2 has had the approval of canary, and waits for that of production
//	removal     2 drops removal-b, and waits for the approval of that
//	window      2 waits for its window
//	soak        2 soaks on canary
//	paused      2 waits for the approval of production, and is paused
//	queued      2 waits for the approval of production, and 3 for the end of 2
//	superseded  3 took over while 2 soaked on canary, and soaks there
//	halted      2 passed canary, and was aborted
//	undone      2 also adds a bundle that is not for canary; it passed canary, and 3 undid it
//	partly      2 changed both, and 3 undid the bundle partly on prod
//	exempt      2 changed both, and 3 undid it but for exempt-b
//	retried     3 undid 2, and 4 retried it
//	first       2 undid 1
//	idle        a later commit changed nothing
//	notified    2 has a receiver
//	catch-up    prod has lost its label, and the catch-up 2 waits for the approval of the removal
//	behind      late missed 2
//	undoing     2 changed both and added undoing-new; its undo 3 is at work on prod, and has yet to come to canary
//	removing    the removal 2 is at work

// upgraded is the recorded store after its migration, with every cluster online.
type upgraded struct {
	*planner.Planner
	t *testing.T
}

func upgrade(t *testing.T, f store.Format1) upgraded {
	t.Helper()
	f.Exec(`UPDATE clusters SET last_seen = $1`, time.Now().UnixMilli())
	s := f.Open()
	return upgraded{&planner.Planner{Store: s, Fetcher: fetch.New(s, nil), Timing: wire.Timing{CheckIn: duration.Duration(time.Minute)}}, t}
}

func named(source string) rollout.SourceID {
	return rollout.SourceID{Workspace: "default", Name: source}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

func (u upgraded) source(name string) store.Source {
	return must(u.Store.Source(u.t.Context(), named(name)))(u.t)
}

func (u upgraded) rollout(source string, number int) rollout.Rollout {
	return must(u.Store.Rollout(u.t.Context(), named(source).Rollout(number)))(u.t)
}

func (u upgraded) record(source, cluster string) rollout.Assigned {
	c := must(u.Store.Cluster(u.t.Context(), "default", cluster))(u.t)
	return must(u.Store.Assigned(u.t.Context(), c.ID, named(source)))(u.t)
}

func (u upgraded) update(change func(*store.Tx) error) {
	u.t.Helper()
	require.NoError(u.t, u.Store.Update(u.t.Context(), change))
}

// sweep returns what the catch-ups that the hub starts would change, by source and cluster.
func (u upgraded) sweep() map[string]rollout.Changes {
	ctx, started := u.t.Context(), map[string]rollout.Changes{}
	fleet := must(u.Fleet(ctx, "default"))(u.t)
	for _, src := range must(u.Store.Sources(ctx, "default"))(u.t) {
		require.Nil(u.t, must(u.Review(ctx, fleet, src))(u.t), src.Name)
		src = u.source(src.Name)
		if !must(u.Sweep(ctx, fleet, src, must(u.Store.RolloutsUnderWay(ctx, src.ID))(u.t)))(u.t) {
			continue
		}
		r := u.rollout(src.Name, src.LastRollout+1)
		for _, m := range must(u.Store.Members(ctx, r.ID))(u.t) {
			started[src.Name+" on "+m.Cluster] = r.Plan.Changes
		}
	}
	return started
}

// undo asks for an undo, and gives each of its clusters its turn.
func (u upgraded) undo(source string, number int) (undo rollout.Rollout, err error) {
	ctx, src, of := u.t.Context(), u.source(source), u.rollout(source, number)
	err = u.Store.Update(ctx, func(tx *store.Tx) (err error) {
		undo, err = planner.Undo(ctx, tx, src, of, "a person", rollout.Scope{})
		return err
	})
	if err != nil {
		return undo, err
	}
	undo = must(u.Plan(ctx, undo.ID))(u.t)
	u.takeTurns(undo)
	return undo, nil
}

func (u upgraded) takeTurns(r rollout.Rollout) {
	ctx := u.t.Context()
	job := must(u.Job(ctx, r))(u.t)
	for _, m := range must(u.Store.Members(ctx, r.ID))(u.t) {
		turn := must(job.Turn(ctx, must(u.Store.ClusterByID(ctx, m.ClusterID))(u.t), m))(u.t)
		require.NotEqual(u.t, rollout.OutcomeStopped, turn.Member.Outcome, m.Cluster)
		require.NoError(u.t, job.Write(ctx, []planner.Turn{turn}))
	}
}

// requireAt checks that every cluster is assigned only what a rollout's commit gives.
func (u upgraded) requireAt(source string, number int) {
	u.t.Helper()
	commit := u.rollout(source, number).Commit
	require.NotEmpty(u.t, commit)
	for _, cluster := range []string{"canary", "late", "prod"} {
		commits := map[string]string{}
		for _, entry := range u.record(source, cluster).Record.Entries {
			commits[entry.Bundle] = entry.Commit
		}
		require.Equal(u.t, map[string]string{source: commit, source + "-b": commit}, commits, cluster)
	}
}

// owed is what v0.1.0 would itself have caught up.
func owed() map[string]rollout.Changes {
	return map[string]rollout.Changes{
		"behind on late":   {Upgrade: 1, Unchanged: 1},
		"undoing on late":  {Unchanged: 2, Remove: 1},
		"removing on late": {Remove: 2},
	}
}

func TestAMigratedHubLeavesClustersAsTheyAre(t *testing.T) {
	u := upgrade(t, store.RecordedFormat1(t))
	assert.Equal(t, owed(), u.sweep())
}

func TestMigratedHistoriesGiveEveryRecordAgain(t *testing.T) {
	u, ctx := upgrade(t, store.RecordedFormat1(t)), t.Context()
	var records []rollout.Assigned
	for _, c := range must(u.Store.Clusters(ctx, "default"))(t) {
		records = append(records, must(u.Store.AssignedTo(ctx, c.ID))(t)...)
	}
	u.update(func(tx *store.Tx) error {
		for _, a := range records {
			a.Standing.PinChanges++
			require.NoError(t, tx.PutAssigned(ctx, a))
		}
		// A change of inputs that no source reads must not roll out what was undone.
		for _, c := range must(tx.Clusters(ctx, "default"))(t) {
			require.NoError(t, tx.AddCluster(ctx, c))
		}
		return nil
	})
	assert.Equal(t, owed(), u.sweep())
	for _, source := range []string{"halted", "undone", "partly", "exempt", "retried", "idle"} {
		assert.Zero(t, u.record(source, "prod").Standing.PinChanges, "%s was not planned again", source)
	}
}

func TestAClusterThatWasOwedItsNewInputsIsPlannedAgain(t *testing.T) {
	f := store.RecordedFormat1(t)
	var id string
	require.NoError(t, f.DB.QueryRowContext(t.Context(), `SELECT id FROM clusters WHERE name = 'late'`).Scan(&id))
	f.Edit("clusters", "id = $1", []any{id}, func(c map[string]any) {
		c["labels"], c["version"] = map[string]string{"ring": "canary"}, 99
	})
	// As a canary, it is now cleared for what has passed that wave.
	assert.Equal(t, rollout.Changes{Install: 1, Upgrade: 2}, upgrade(t, f).sweep()["gate on late"])
}

func TestMigratedRolloutsKeepTheirProgress(t *testing.T) {
	u := upgrade(t, store.RecordedFormat1(t))
	for _, tt := range []struct {
		source string
		number int
		state  rollout.State
		judged int
		gate   string
		soaks  bool
	}{
		{"gate", 2, rollout.AwaitingApproval, 1, "wave-production", false},
		{"approved", 2, rollout.AwaitingApproval, 1, "wave-production", false},
		{"paused", 2, rollout.Paused, 1, "wave-production", false},
		{"removal", 2, rollout.AwaitingApproval, 0, "removals", false},
		{"catch-up", 2, rollout.AwaitingApproval, 1, "removals", false},
		{"window", 2, rollout.Running, 0, "", false},
		{"soak", 2, rollout.Running, 0, "", true},
		{"superseded", 3, rollout.Running, 0, "", true},
		{"undoing", 3, rollout.Running, 0, "", false},
		{"removing", 2, rollout.Running, 0, "", false},
	} {
		r := u.rollout(tt.source, tt.number)
		assert.Equal(t, tt.state, r.State, tt.source)
		assert.Len(t, r.Verdicts, tt.judged, tt.source)
		assert.Equal(t, tt.soaks, r.Soak.Of(0), tt.source)
		assert.True(t, u.source(tt.source).Unheard, tt.source)
		next := r.Plan.LastGate
		if tt.judged < len(r.Plan.Waves) {
			next = r.Plan.Waves[tt.judged].Gate
		}
		assert.Equal(t, tt.gate, next.ID, tt.source)
		assert.Equal(t, next, r.WaitsAt, tt.source)
	}
	assert.Equal(t, "wave-canary", u.rollout("approved", 2).Approvals[0].GateID)
	assert.True(t, u.rollout("queued", 3).AwaitsVersion())
	soak := u.rollout("soak", 2)
	assert.WithinDuration(t, soak.Started.Add(time.Hour), soak.Soak.Until, time.Minute)

	u.takeTurns(u.rollout("catch-up", 2))
	u.takeTurns(u.rollout("undoing", 3))
	u.requireAt("undoing", 1)
	assert.NotZero(t, u.record("undoing", "canary").Record.Retiring[0].CreatedSince)
}

func TestAnApprovalOfRemovalsDoesNotOpenTheWaveBesideThem(t *testing.T) {
	f := store.RecordedFormat1(t)
	f.Edit("rollouts", "workspace = $1 AND source = $2 AND number = $3", []any{"default", "removal", 2}, func(r map[string]any) {
		plan := r["plan"].(map[string]any)
		plan["waves"].([]any)[0].(map[string]any)["approval"] = true
		r["approvals"], r["gate"] = []any{map[string]any{"gate": plan["objection"], "by": "a person"}}, "wave all"
	})
	r := upgrade(t, f).rollout("removal", 2)
	assert.Equal(t, rollout.Gate{ID: "wave-all", What: "wave all"}, r.WaitsAt)
	assert.False(t, r.Approved(r.Plan.Waves[0].Gate))
}

func TestARolloutWhoseUndoWasAskedForDoesNotGoOn(t *testing.T) {
	f := store.RecordedFormat1(t)
	f.Edit("rollouts", "workspace = $1 AND source = $2 AND number = $3", []any{"default", "soak", 2}, func(r map[string]any) { r["undoneBy"] = 3 })
	u := upgrade(t, f)
	assert.Equal(t, rollout.Superseded, u.rollout("soak", 2).State)
	assert.Empty(t, must(u.Store.RolloutsUnderWay(t.Context(), named("soak")))(t))
}

func TestASoakKeepsTheTroubleThatItHasSeen(t *testing.T) {
	f := store.RecordedFormat1(t)
	troubleAfter := func(source string, number int, after time.Duration) {
		f.Exec(`UPDATE reports SET troubled_at = $3 + (SELECT started_at FROM rollouts WHERE source = $1 AND number = $2) WHERE source = $1`,
			source, number, after.Milliseconds())
	}
	troubleAfter("soak", 2, time.Minute)
	troubleAfter("superseded", 3, 0)
	u := upgrade(t, f)
	assert.Len(t, must(u.Store.ReadyButTroubled(t.Context(), named("soak").Rollout(2).Wave(0)))(t), 1)
	assert.Empty(t, must(u.Store.ReadyButTroubled(t.Context(), named("superseded").Rollout(3).Wave(0)))(t))
}

func TestMigratedRolloutsCanBeUndone(t *testing.T) {
	u := upgrade(t, store.RecordedFormat1(t))
	// A plan with removals would fetch this rollout's source, whose remote is gone.
	u.update(func(tx *store.Tx) error {
		return planner.Abort(t.Context(), tx, named("queued").Rollout(3), "a person")
	})
	for source, number := range map[string]int{"gate": 2, "soak": 2, "halted": 2, "superseded": 3, "retried": 4, "idle": 2, "partly": 2} {
		undo, err := u.undo(source, number)
		require.NoError(t, err, source)
		require.NotNil(t, undo.Plan, source)
		u.requireAt(source, 1)
		if source != "gate" {
			assert.Empty(t, undo.Plan.Removals, source)
		}
	}
	// The agent spares a release that is older than the rollout which added it.
	added := must(u.Store.Members(t.Context(), named("gate").Rollout(2)))(t)[0]
	retiring := u.record("gate", "canary").Record.Retiring
	require.Len(t, retiring, 1)
	assert.Equal(t, "gate-new", retiring[0].Bundle)
	assert.Equal(t, added.Generation, retiring[0].CreatedSince)
	assert.Equal(t, 2, u.record("gate", "canary").Record.Entry(retiring[0].Release).First)
}

func TestWhatWasUndoneStaysSoAfterAMigration(t *testing.T) {
	u, ctx := upgrade(t, store.RecordedFormat1(t)), t.Context()
	for _, source := range []string{"undone", "partly", "exempt", "first"} {
		// A deploy with a new policy goes through every wave, and this one brings the latest files under another commit.
		src := u.source(source)
		var r rollout.Rollout
		u.update(func(tx *store.Tx) (err error) {
			r, err = tx.AddRollout(ctx, &src, rollout.Rollout{Kind: rollout.KindDeploy, Insists: rollout.Always})
			return err
		})
		again := planner.Fetched{Revision: src.History.Latest}
		again.Revision.Commit = "another"
		r = must(u.Plan(ctx, must(u.MakeVersion(ctx, r, &again))(t).ID))(t)
		require.NotNil(t, r.Plan, source)
		assert.Equal(t, rollout.Changes{Unchanged: r.Plan.Changes.Unchanged}, r.Plan.Changes, source)
	}
	entries := u.record("partly", "prod").Record.Entries
	assert.Equal(t, []string{u.rollout("partly", 1).Commit, u.rollout("partly", 2).Commit}, []string{entries[0].Commit, entries[1].Commit})
	assert.Empty(t, u.source("retried").History.InForce())
}

func TestAfterPruningNoUndoIsLeftWithoutAWayBack(t *testing.T) {
	f := store.RecordedFormat1(t)
	f.Exec(`DELETE FROM rollouts WHERE number = 1 AND source <> 'first'`)
	f.Exec(`UPDATE rollouts SET pruned = TRUE WHERE number = 2 AND source = 'idle'`)
	// With the way back of its oldest rollout gone too, that one cannot be undone.
	f.Edit("sources", "workspace = $1 AND name = $2", []any{"default", "notified"}, func(s map[string]any) {
		passes := s["passes"].([]any)
		earlier := maps.Clone(passes[1].(map[string]any))
		earlier["complete"] = false
		s["passes"] = slices.Replace(passes, 1, 2, any(earlier))
	})
	u := upgrade(t, f)
	assert.Equal(t, owed(), u.sweep())

	undo, err := u.undo("halted", 2)
	require.NoError(t, err)
	assert.Equal(t, rollout.Changes{Upgrade: 1, Unchanged: 1}, undo.Plan.Changes)
	_, err = u.undo("notified", 2)
	assert.ErrorContains(t, err, "no longer keeps")
}
