package activities

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/hub/plan"
	"github.com/slipway-cd/slipway/internal/hub/planner"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
	"github.com/slipway-cd/slipway/internal/spec/window"
)

func canaryFirst() []source.Wave {
	return []source.Wave{{Name: "canary", Criteria: target.Criteria{ClusterName: "canary"}}}
}

func (f *fleet) freeze(frozen bool) {
	f.update(func(tx *store.Tx) error {
		return tx.ChangeSource(f.t.Context(), shop, func(src *store.Source) error {
			if src.Spec.Rollout.Freezes = nil; frozen {
				src.Spec.Rollout.Freezes = []window.Freeze{{From: "2000-01-01", To: "2200-01-01"}}
			}
			return nil
		})
	})
}

func TestAClusterThatWasOfflineGoesStraightToTheLastRevision(t *testing.T) {
	f := newFleet(t, "a", "b")
	first := f.deploy("web")
	f.set("b", offline)
	f.deploy("web=2")
	last := f.deploy("web=3")
	assert.Equal(t, first, f.on("b"))
	assert.Zero(t, f.sweep())

	f.set("b", online)
	catchUp := f.behind()
	assert.Zero(t, f.sweep(), "one is enough")
	f.run(catchUp)
	assert.Equal(t, last, f.on("b"))
	assert.Zero(t, f.sweep())
}

func TestACatchUpGoesRoundNoGate(t *testing.T) {
	f := newFleet(t, "canary", "production")
	f.policy.Waves = canaryFirst()
	good := f.deploy("web")
	next := f.request(api.KindDeploy, "web=2")
	f.deliver(next, 0)
	require.NoError(t, f.pass(t.Context(), flow.WaveOf{Rollout: next}))

	f.join("new")
	f.run(f.behind())
	assert.Equal(t, good, f.on("new"))

	f.run(next)
	f.run(f.behind())
	assert.Equal(t, next, f.on("new"))
}

func TestACatchUpGivesWayToTheRolloutThatGotThereFirst(t *testing.T) {
	f := newFleet(t, "a")
	f.deploy("web")
	f.join("b")
	catchUp := f.behind()
	next := f.deploy("web=2")
	assert.Empty(t, must(f.record(t.Context(), f.turn(catchUp, 0))).Tasks)
	assert.Equal(t, next, f.on("b"))
}

func TestACatchUpRecordsNoRevisionThatIsUndoneWhileItPlans(t *testing.T) {
	f, ctx := newFleet(t, "a"), t.Context()
	f.deploy("web")
	bad := f.deploy("web=2")
	f.join("b")
	in := f.turn(f.behind(), 0)
	s := must(f.seats(ctx, in))[0]
	turn := must(must(f.Job(ctx, must(f.Store.Rollout(ctx, in.Rollout)))).Turn(ctx, s.cluster, s.member))
	require.True(t, turn.Write)

	f.run(f.undo(bad))
	err := f.Store.Update(ctx, func(tx *store.Tx) error { return write(ctx, tx, in, []planner.Turn{turn}) })
	require.ErrorIs(t, err, errMoved)
	assert.Empty(t, must(f.record(ctx, in)).Tasks)
}

func TestACatchUpHeedsAFreezeThatBeginsAfterItsSweep(t *testing.T) {
	f := newFleet(t, "a")
	ref := f.deploy("web")
	f.join("b")
	catchUp := f.behind()
	f.freeze(true)
	f.run(catchUp)
	assert.True(t, f.assigned("b").Record.Empty())
	assert.Zero(t, f.sweep())

	f.freeze(false)
	f.run(f.behind())
	assert.Equal(t, ref, f.on("b"))
}

func TestAFetchThatDragsOnHoldsNoCatchUp(t *testing.T) {
	f := newFleet(t, "a")
	f.deploy("web")
	f.join("b")
	next := f.request(api.KindDeploy, "web=2")
	assert.Zero(t, f.sweep(), "the rollout will reach it in a moment")

	require.NoError(t, f.Store.ChangeRollout(t.Context(), next, func(r *store.Rollout) error {
		r.Started = r.Started.Add(-2 * f.Timing.Offline())
		return nil
	}))
	assert.NotZero(t, f.sweep())
}

func TestACatchUpThatWaitsForApprovalHoldsNoNewerRevision(t *testing.T) {
	f := newFleet(t, "a", "b")
	f.deploy("extra")
	f.set("b", unlabelled)
	waiting := f.behind()
	require.NotEmpty(t, f.prepare(waiting).Objection)
	f.deliver(waiting, 0)
	f.awaitApproval(waiting)
	assert.Zero(t, f.sweep())
	assert.False(t, must(f.queue(t.Context(), shop)).Rollouts[0].Obsolete)

	f.set("b", offline)
	next := f.deploy("extra", "web")
	f.set("b", online)
	f.run(f.behind())
	assert.Equal(t, next, f.on("b"))
	assert.True(t, must(f.queue(t.Context(), shop)).Rollouts[0].Obsolete)
}

func TestACatchUpThatWaitsToAdoptIsNotObsolete(t *testing.T) {
	f := newFleet(t, "a")
	f.deploy("web")
	f.join("b")
	catchUp := f.behind()
	must(f.record(t.Context(), f.turn(catchUp, 0)))
	f.awaitApproval(catchUp)
	assert.False(t, must(f.queue(t.Context(), shop)).Rollouts[0].Obsolete)

	f.deploy("web=2")
	assert.True(t, must(f.queue(t.Context(), shop)).Rollouts[0].Obsolete)
}

func TestAFailedDeliveryIsNotTriedAgainAtOnce(t *testing.T) {
	f, ctx := newFleet(t, "a"), t.Context()
	f.deploy("web")
	f.join("b")
	catchUp := f.behind()
	task := must(f.record(ctx, f.turn(catchUp, 0))).Tasks[0]
	must(f.report(ctx, flow.Report{Place: flow.Place{Rollout: catchUp}, Generation: task.Delivery.Generation, Reason: wire.ReasonAPIError}))
	f.end(catchUp, api.RolloutFailed)
	assert.Zero(t, f.sweep())

	f.update(func(tx *store.Tx) error { return tx.ClearBackoff(ctx, "b") })
	assert.NotZero(t, f.sweep())
}

func TestNoCatchUpReversesANarrowedUndo(t *testing.T) {
	f := newFleet(t, "a")
	f.deploy("web", "db", "extra")
	ref := f.deploy("web=2", "db=2", "extra", "new")
	whole := f.assigned("a").Record.Entries
	f.run(f.undo(ref, "web", "new"))
	undone := f.assigned("a").Record.Entries
	require.Len(t, undone, 3)
	require.NotEqual(t, whole[3], undone[2])

	f.set("a", unlabelled)
	f.run(f.behind())
	assert.Equal(t, []plan.Entry{whole[0], undone[2]}, f.assigned("a").Record.Entries)

	f.run(f.retry(ref, "web"))
	f.set("a", func(c *store.Cluster) { c.Version++ })
	assert.Zero(t, f.sweep())
	assert.Equal(t, []plan.Entry{whole[0], whole[3]}, f.assigned("a").Record.Entries)
}

// runAhead makes a cluster report a generation that the hub never issued, as after a restore.
func (f *fleet) runAhead(cluster string) int64 {
	generation := time.Now().Add(time.Hour).UnixMilli()
	f.checkIn(cluster, wire.SourceReport{Generation: generation, Set: "unknown"})
	return generation
}

func TestARestoredHubChangesNothingUntilItHasFetchedAfresh(t *testing.T) {
	f := newFleet(t, "a")
	old := f.deploy("web")
	generation, before := f.runAhead("a"), f.assigned("a")
	f.set("a", unlabelled)
	assert.Zero(t, f.sweep())
	f.run(f.undo(old))
	assert.Equal(t, before, f.assigned("a"))

	f.deploy("web=2")
	assert.Greater(t, f.assigned("a").Record.Generation, generation)
}

func TestAClusterThatIsAheadCanLeave(t *testing.T) {
	f := newFleet(t, "a")
	f.deploy("web")
	f.runAhead("a")
	f.set("a", func(c *store.Cluster) { c.Leaving, c.Version = true, c.Version+1 })
	f.run(f.behind())
	assert.Equal(t, []string{"web"}, f.removedBundles())
	assert.Zero(t, f.sweep())
}
