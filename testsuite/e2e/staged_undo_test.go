package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/testkit/cluster"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

func TestStagedUndo(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	canary, early, prod := fleet.Join("canary", "ring=canary"), fleet.Join("early", "ring=early"), fleet.Join("prod")
	all := []*harness.Member{canary, early, prod}
	image := func(m *harness.Member, name string) string {
		return m.Deployment(harness.Namespace, name).Spec.Template.Spec.Containers[0].Image
	}

	t.Run("a bad image is caught on the canary", func(t *testing.T) {
		s := newStaged(t, fleet, "caught")
		s.push(serving("caught", "good"))
		s.deploy(0, canaryFirst+undoOnFailure, "--follow", "--polling-interval", "300ms")
		writes, before := prod.Writes(), prod.Deployment(harness.Namespace, "caught")

		bad := s.push(harness.App("caught", "helm: "+brokenImage))
		result := s.Run("rollout", "watch", "caught", "--commit", bad, "-o", "json")

		require.Equal(t, 1, result.Code, result.String())
		failed := printedJSON[api.Rollout](t, result)
		assert.Contains(t, failed.Step, "wave canary failed its gate")
		undo := s.watch(0, s.numbered(failed.UndoneBy))
		assert.Equal(t, api.KindUndo, undo.Kind)
		assert.Equal(t, failed.Number, undo.Of)
		assert.Equal(t, "app:good", image(canary, "caught"))
		assert.Equal(t, 3, canary.Deployed(harness.Namespace)["caught"])

		assert.Contains(t, s.exits(1, "source", "sync", "caught").Step, "this commit was undone by "+undo.Name())
		assert.Equal(t, 3, canary.Deployed(harness.Namespace)["caught"])
		assert.Equal(t, writes, prod.Writes())
		assert.Equal(t, before, prod.Deployment(harness.Namespace, "caught"))

		s.exits(0, "rollout", "watch", "caught", "--commit", s.push(serving("caught", "fixed")))
		assert.Equal(t, []string{"fixed", "fixed", "fixed"}, messagesOf("caught", all...))
	})

	t.Run("a failure in the third wave undoes all three", func(t *testing.T) {
		const block = "waves: [" + canaryWave + ", {name: early, clusterName: early}]\n" + undoOnFailure
		s := newStaged(t, fleet, "third")
		s.push(serving("third", "one"), saying("dropped", "one"))
		s.deploy(0, "")
		s.repo.Delete("Drop a bundle", "dropped")
		s.push(serving("third", "two", brokenOn("prod")), saying("added", "two"))

		failed := s.Rollout(s.deploy(1, block))

		assert.Equal(t, []string{"canary", "early", "rest"}, waveNames(failed))
		s.requireOneAtATime(failed.Name(), "canary", "early", "prod")
		undo := s.watch(0, s.numbered(failed.UndoneBy))
		s.requireOneAtATime(undo.Name(), "prod", "early", "canary")
		for _, m := range all {
			assert.Equal(t, "app:one", image(m, "third"), m.Name)
			assert.Nil(t, m.ConfigMap(harness.Namespace, "added"), m.Name)
			deployed := m.Deployed(harness.Namespace)
			assert.Equal(t, 3, deployed["third"], m.Name)
			assert.Equal(t, 1, deployed["dropped"], m.Name)
			assert.NotContains(t, deployed, "added", m.Name)
		}
	})

	t.Run("undo and retry are narrowed to what failed", func(t *testing.T) {
		s := newStaged(t, fleet, "partly")
		s.push(serving("partly", "one"), saying("beside", "one"))
		s.deploy(0, "")
		s.push(serving("partly", "two", brokenOn("early")), saying("beside", "two"))
		failed := s.deploy(1, "")
		require.Equal(t, []string{"two", "bad", "two"}, messagesOf("partly", all...))

		retry := s.exits(1, "rollout", "retry", failed, "--failed")
		assert.Equal(t, []api.RolloutCluster{{Name: "early", Wave: "all", Outcome: api.OutcomeFailed}}, retry.Clusters)

		s.exits(0, "rollout", "undo", failed, "--failed")
		assert.Equal(t, []string{"two", "one", "two"}, messagesOf("partly", all...))
		assert.Equal(t, []string{"two", "two", "two"}, messagesOf("beside", all...))
	})

	t.Run("with Git down, sparing what is exempt or adopted", func(t *testing.T) {
		const block = canaryFirst + "undoExempt: [db]\n"
		s := newStaged(t, fleet, "offgit")
		s.push(saying("db", "one"), saying("api", "one"), saying("web", "one"), saying("cron", "one"))
		s.deploy(0, block)
		s.repo.Delete("Drop a bundle", "cron")
		canary.Helm("install", "theirs", s.Folder(harness.App("theirs"))+"/theirs", "--namespace", harness.Namespace, "--set", "message=by hand")
		s.push(saying("db", "two"), saying("api", "two"), saying("web", "two"), saying("theirs", "two"))
		rollout := s.deploy(0, block, "--adopt")
		require.Equal(t, []string{"", "", ""}, messagesOf("cron", all...))
		s.Git.SetDown(true)
		defer s.Git.SetDown(false)

		for _, flag := range []string{"--cluster", "--bundle"} {
			result := s.Run("rollout", "undo", rollout, flag, "misspelt")
			assert.Equal(t, 2, result.Code, result.String())
			assert.Contains(t, result.Stderr, "misspelt")
		}
		s.exits(0, "rollout", "undo", rollout, "--cluster", "early", "--bundle", "web")
		assert.Equal(t, []string{"two", "one", "two"}, messagesOf("web", all...))
		assert.Equal(t, []string{"two", "two", "two"}, messagesOf("api", all...))

		s.exits(0, "rollout", "undo", rollout)
		assert.Equal(t, []string{"one", "one", "one"}, messagesOf("web", all...))
		assert.Equal(t, []string{"one", "one", "one"}, messagesOf("api", all...))
		assert.Equal(t, []string{"one", "one", "one"}, messagesOf("cron", all...))
		assert.Equal(t, []string{"two", "two", "two"}, messagesOf("db", all...))
		assert.Equal(t, []string{"two", "", ""}, messagesOf("theirs", all...), "only where the rollout created it is it uninstalled")

		s.exits(0, "rollout", "retry", rollout)
		assert.Equal(t, []string{"two", "two", "two"}, messagesOf("web", all...))
	})
}

func TestStagedUndoAfterAnAgentIsKilledMidUpgrade(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	canary := fleet.Add("canary", "ring=canary")
	apiServer := canary.FaultyAPI()
	canary.Start()
	s := newStaged(t, fleet, "web")
	const block = "waves: [{name: canary, minReady: 1}]\n" + undoOnFailure
	const settings = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata: {kept: here"
	s.push(serving("web", "good"), remotes.Files{"web/templates/settings.yaml": settings + "}"})
	s.deploy(0, block)

	// Helm writes ConfigMaps before Deployments, so it dies with half of the revision in place.
	stall := apiServer.Stall(func(r cluster.Request) bool { return r.Writes() && r.Resource == "deployments" })
	s.push(serving("web", "bad"), saying("added", "bad"), remotes.Files{
		"web/templates/settings.yaml": settings + ", added: bad}",
		"web/templates/extra.yaml":    "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: extra}",
	})
	rollout := s.start(block)
	s.Await("the upgrade is half done", func() bool { return stall.Hits() > 0 && canary.Message("added") == "bad" })
	canary.Agent.Kill()
	stall.Lift()
	require.NotNil(t, canary.ConfigMap(harness.Namespace, "extra"))
	require.Equal(t, "bad", canary.ConfigMap(harness.Namespace, "settings").Data["added"])
	require.Zero(t, canary.Deployed(harness.Namespace)["web"])

	failed := s.watch(1, rollout)
	assert.Equal(t, []string{"canary"}, s.awaitEnd(s.numbered(failed.UndoneBy)).Offline)
	canary.Start()

	s.Await("only web is left, and is deployed", func() bool {
		deployed := canary.Deployed(harness.Namespace)
		return len(deployed) == 1 && deployed["web"] > 2
	})
	assert.Equal(t, "good", canary.Message("web"))
	assert.Equal(t, "app:good", canary.Deployment(harness.Namespace, "web").Spec.Template.Spec.Containers[0].Image)
	assert.Equal(t, map[string]string{"kept": "here"}, canary.ConfigMap(harness.Namespace, "settings").Data)
	assert.Nil(t, canary.ConfigMap(harness.Namespace, "extra"))
	assert.Nil(t, canary.ConfigMap(harness.Namespace, "added"))
}
