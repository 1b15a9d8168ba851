package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

func TestARolloutOutlivesItsWorker(t *testing.T) {
	t.Parallel()
	fleet := harness.NewWithOwnHub(t)
	members := []*harness.Member{fleet.Join("east"), fleet.Join("west")}
	repo := fleet.Repo("site",
		harness.App("db", "helm: {values: {image: 'db:1'}}"),
		harness.App("web", "helm: {values: {message: '${ .ClusterName }'}}", "dependsOn: [{name: db}]"))
	var releases []func()
	for _, m := range members {
		releases = append(releases, m.Hold(harness.Namespace, "db"))
	}
	fleet.Must("deploy", repo.URL, "--name", "site", "--all", "--detach")
	for _, m := range members {
		fleet.Await("db is installed on "+m.Name, func() bool { return m.Deployment(harness.Namespace, "db") != nil })
		require.Empty(t, m.Message("web"))
	}

	// One database gets ready while the hub is down, and the other after it is back.
	fleet.Hub.Kill()
	releases[0]()
	fleet.Await("db is ready on east", func() bool { return members[0].Deployment(harness.Namespace, "db").Status.ReadyReplicas == 1 })
	fleet.StartHub()
	releases[1]()

	result := fleet.Must("rollout", "watch", "site/1")
	rollout := fleet.Rollout("site/1")
	assert.Equal(t, api.RolloutSucceeded, rollout.State)
	assert.Empty(t, rollout.Offline, "the hub's own absence makes no cluster offline: %s", result)
	for _, m := range members {
		assert.Equal(t, map[string]int{"db": 1, "web": 1}, m.Deployed(harness.Namespace), m.Name)
		assert.Equal(t, m.Name, m.Message("web"))
	}
}

func TestProgramsStopCleanlyAndKeepTheirState(t *testing.T) {
	t.Parallel()
	fleet := harness.NewWithOwnHub(t)
	edge := fleet.Join("edge")
	repo := fleet.Repo("site", harness.App("web", "helm: {values: {message: one}}"))
	fleet.Must("deploy", repo.URL, "--name", "site", "--all")

	require.NoError(t, fleet.Hub.Stop())
	require.NoError(t, edge.Agent.Stop())
	fleet.StartHub()
	edge.Start() // With the same, spent token.

	assert.Equal(t, api.RolloutSucceeded, fleet.Rollout("site/1").State)
	assert.NotEmpty(t, fleet.History(fleet.RolloutID("site/1"), "").Activities())
	repo.Commit("Change web", harness.App("web", "helm: {values: {message: two}}"))
	fleet.Must("deploy", repo.URL, "--name", "site", "--all")
	assert.Equal(t, "two", edge.Message("web"))
	assert.Equal(t, map[string]int{"web": 2}, edge.Deployed(harness.Namespace))
}
