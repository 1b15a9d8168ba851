package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

func TestStagedSteering(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	canary, prod := fleet.Join("canary", "ring=canary"), fleet.Join("prod")
	// atWork starts a rollout that stays on the canary until it is released.
	atWork := func(s staged, block, message string) (rollout string, release func()) {
		release = canary.Hold(harness.Namespace, s.name)
		s.push(serving(s.name, message))
		rollout = s.start(block)
		s.awaitMessage(canary, message)
		return rollout, release
	}

	t.Run("pause and resume", func(t *testing.T) {
		s := newStaged(t, fleet, "paused")
		rollout, release := atWork(s, canaryFirst, "one")
		s.Must("rollout", "pause", rollout)
		release()
		s.Await("the canary's gate is judged", func() bool {
			activities := s.History(s.RolloutID(rollout), "").Activities()
			last := activities[len(activities)-1]
			return last.Type == string(flow.JudgeHealth) && last.Completed > 0
		})
		assert.Equal(t, api.RolloutPaused, s.Rollout(rollout).State)
		assert.Empty(t, prod.Message(s.name))

		s.Must("rollout", "resume", rollout)
		s.watch(0, rollout)
		assert.Equal(t, "one", prod.Message(s.name))
	})

	t.Run("abort and retry", func(t *testing.T) {
		s := newStaged(t, fleet, "aborted")
		rollout, release := atWork(s, canaryFirst+undoOnFailure, "one")
		s.Must("rollout", "abort", rollout)
		assert.Equal(t, "aborted by admin", s.watch(1, rollout).Step)
		release()
		assert.Equal(t, []string{"one", ""}, messagesOf(s.name, canary, prod))

		s.exits(0, "rollout", "retry", rollout)
		assert.Equal(t, "one", prod.Message(s.name))
		assert.Equal(t, 1, canary.Deployed(harness.Namespace)[s.name])
	})

	t.Run("a newer commit takes over from a cluster at work", func(t *testing.T) {
		s := newStaged(t, fleet, "overtaken")
		older, release := atWork(s, canaryFirst, "one")
		s.push(serving(s.name, "two"))
		newer := s.start(canaryFirst)
		s.awaitMessage(canary, "two")
		release()
		s.watch(0, newer)
		assert.Equal(t, "superseded by "+newer, s.Rollout(older).Step)
		assert.Equal(t, "two", prod.Message(s.name))
		assert.Equal(t, 1, prod.Deployed(harness.Namespace)[s.name])
	})

	t.Run("or lets the running rollout finish", func(t *testing.T) {
		const block = approvedProduction + "onNewRevision: finish\n"
		s := newStaged(t, fleet, "finished")
		s.say("one")
		older := s.deploy(3, block)
		s.say("two")
		skipped := s.start(block)
		s.say("three")
		newest := s.start(block)
		assert.Equal(t, api.RolloutSuperseded, s.awaitEnd(skipped).State)
		assert.Equal(t, api.RolloutPending, s.Rollout(newest).State)

		s.Must("rollout", "approve", older)
		s.watch(0, older)
		s.watch(3, newest)
		assert.Equal(t, []string{"three", "one"}, messagesOf(s.name, canary, prod))
	})

	cancel := func(s staged, id string) error {
		_, err := s.Temporal().RequestCancelWorkflowExecution(s.t.Context(), &workflowservice.RequestCancelWorkflowExecutionRequest{
			Namespace: harness.TemporalNamespace, WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: id},
		})
		return err
	}
	terminate := func(s staged, id string) error {
		_, err := s.Temporal().TerminateWorkflowExecution(s.t.Context(), &workflowservice.TerminateWorkflowExecutionRequest{
			Namespace: harness.TemporalNamespace, WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: id},
		})
		return err
	}
	for how, end := range map[string]func(staged, string) error{"cancelled": cancel, "terminated": terminate} {
		t.Run("a rollout is "+how+" in Temporal", func(t *testing.T) {
			s := newStaged(t, fleet, how)
			rollout, release := atWork(s, canaryFirst, "one")
			require.NoError(t, end(s, s.RolloutID(rollout)))

			ended := s.watch(1, rollout)
			release()
			assert.Equal(t, api.RolloutAborted, ended.State)
			assert.Contains(t, ended.Step, how+" in Temporal")
			assert.Equal(t, []api.RolloutCluster{
				{Name: "canary", Wave: "canary", Outcome: api.OutcomeStopped}, {Name: "prod", Wave: "production", Outcome: api.OutcomePending},
			}, ended.Clusters)
			s.exits(0, "rollout", "undo", rollout)
			assert.Equal(t, []string{"", ""}, messagesOf(s.name, canary, prod))
		})
	}

	t.Run("a source's workflow is cancelled, then terminated", func(t *testing.T) {
		s := newStaged(t, fleet, "orphaned")
		id := "source/" + s.Workspace + "/" + s.name
		s.say("one")
		rollout := s.deploy(3, approvedProduction)
		require.NoError(t, cancel(s, id))
		assert.Equal(t, api.RolloutAborted, s.awaitEnd(rollout).State)

		rollout = s.deploy(3, approvedProduction)
		require.NoError(t, terminate(s, id))
		s.Await("the rollout is taken up again", func() bool {
			s.Run("rollout", "approve", rollout)
			return s.Rollout(rollout).State.Ended()
		})
		assert.Equal(t, api.RolloutSucceeded, s.Rollout(rollout).State)
		assert.Equal(t, []string{"one", "one"}, messagesOf(s.name, canary, prod))
	})
}

func TestStagedWindows(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	canary, prod := fleet.Join("canary", "ring=canary"), fleet.Join("prod")
	tokyo := time.FixedZone("JST", 9*60*60)
	now := time.Now().In(tokyo)
	window := func(from, to time.Duration) string {
		return fmt.Sprintf("windows: [{from: '%s', to: '%s', timeZone: Asia/Tokyo}]", now.Add(from).Format("15:04"), now.Add(to).Format("15:04"))
	}
	hotfix := func(s staged, rollout string) {
		s.Must("rollout", "approve", rollout, "--override", "window,soak", "--reason", "the till is down")
	}

	t.Run("an override holds for one rollout", func(t *testing.T) {
		block := "waves: [{name: canary, clusterName: canary, " + window(-time.Hour, time.Hour) + "}, {name: production, soak: 1h}]\n" + window(2*time.Hour, 3*time.Hour)
		opens := "opens at " + now.Add(2*time.Hour).Truncate(time.Minute).UTC().Format(time.RFC3339)
		s := newStaged(t, fleet, "hotfix")
		s.say("one")
		rollout := s.start(block)
		s.awaitStep(rollout, opens)
		assert.Equal(t, []string{"one", ""}, messagesOf(s.name, canary, prod))

		assert.Equal(t, 2, s.Run("rollout", "approve", rollout, "--override", "window").Code, "it needs a reason")
		hotfix(s, rollout)
		s.watch(0, rollout)
		assert.Equal(t, "one", prod.Message(s.name))
		assert.Contains(t, s.Must("rollout", "show", rollout).Stdout, "the till is down")

		s.say("two")
		rollout = s.start(block)
		s.awaitStep(rollout, opens)
		assert.Equal(t, []string{"two", "one"}, messagesOf(s.name, canary, prod))
		s.exits(0, "rollout", "undo", rollout)
		assert.Equal(t, []string{"one", "one"}, messagesOf(s.name, canary, prod))
	})

	t.Run("a freeze ends by itself", func(t *testing.T) {
		s := newStaged(t, fleet, "frozen")
		s.say("one")
		thaw := time.Now().Add(5 * time.Second).Truncate(time.Second)
		s.deploy(0, fmt.Sprintf("freezes: [{from: '2020-01-01', to: '%s', reason: stocktaking}]", thaw.Format(time.RFC3339)))
		assert.False(t, canary.ConfigMap(harness.Namespace, s.name).CreationTimestamp.Time.Before(thaw))
	})

	// The sweep that catches up the one source would have caught up the other.
	t.Run("a catch-up waits out a freeze", func(t *testing.T) {
		frozen, free := newStaged(t, fleet, "chilled"), newStaged(t, fleet, "free")
		free.Must("cluster", "pause", "prod")
		frozen.say("one")
		rollout := frozen.start("freezes: [{from: '2020-01-01', to: '2999-01-01'}]")
		hotfix(frozen, rollout)
		frozen.watch(0, rollout)
		free.say("one")
		free.deploy(0, "")
		assert.Empty(t, prod.Message(free.name))

		free.Must("cluster", "resume", "prod")
		free.awaitMessage(prod, "one")
		assert.Equal(t, []string{"one", ""}, messagesOf(frozen.name, canary, prod))
	})

	t.Run("Fleet's Schedule", func(t *testing.T) {
		s := newStaged(t, fleet, "scheduled")
		// schedule gives a cluster the hour that begins in so many hours.
		schedule := func(cluster string, in time.Duration) {
			at := now.Add(in)
			s.Must("apply", "-f", s.file(fmt.Sprintf(`{apiVersion: fleet.cattle.io/v1alpha1, kind: Schedule, metadata: {name: %s}, spec: {
  schedule: "0 %d %d * * *", duration: 1h, location: Asia/Tokyo, targets: {clusters: [{clusterName: %[1]s}]}}}`, cluster, at.Minute(), at.Hour())))
		}
		schedule("canary", 2*time.Hour)
		schedule("prod", 2*time.Hour)
		s.say("one")
		rollout := s.start(canaryFirst + undoOnFailure)
		s.awaitStep(rollout, "waiting for its window")
		assert.Empty(t, canary.Message(s.name))

		schedule("canary", 0)
		assert.Equal(t, api.OutcomePaused, s.watch(0, rollout).Clusters[1].Outcome)
		assert.Equal(t, []string{"one", ""}, messagesOf(s.name, canary, prod))
		hotfix(s, rollout)
		s.awaitMessage(prod, "one")

		s.say("two")
		s.deploy(0, canaryFirst)
		assert.Equal(t, []string{"two", "one"}, messagesOf(s.name, canary, prod))
		s.Must("apply", "-f", s.file("{apiVersion: fleet.cattle.io/v1alpha1, kind: Schedule, metadata: {name: prod}, spec: {schedule: '0 0 0 1 1 *', duration: 1s}}"))
		s.awaitMessage(prod, "two")

		schedule("prod", 2*time.Hour)
		s.say("three")
		s.deploy(0, canaryFirst)
		assert.Equal(t, "two", prod.Message(s.name))
		schedule("prod", 0)
		s.awaitMessage(prod, "three")
	})
}
