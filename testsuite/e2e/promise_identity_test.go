package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// unchangedSince returns a check that the agent has written nothing to its releases since this call.
func (s promiseSite) unchangedSince(m *harness.Member) func(after string) {
	writes, deployed := len(s.writes(m)), m.Deployed(harness.Namespace)
	return func(after string) {
		s.t.Helper()
		require.Empty(s.t, s.writes(m)[writes:], "after %s", after)
		require.Equal(s.t, deployed, m.Deployed(harness.Namespace), "after %s", after)
	}
}

// awaitExit starts an agent that has to give up.
func (s promiseSite) awaitExit(m *harness.Member) {
	s.t.Helper()
	require.NoError(s.t, m.Agent.Start())
	s.Await("the agent gives up", func() bool { return !m.Agent.Running() })
	require.Error(s.t, m.Agent.Process().Wait())
}

func TestDeletionNeverFollowsALostCredentialOrAFailedFetch(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	edge := s.Join("edge")
	s.commit(s.workload("web", "one"), s.workload("db", "one"))
	s.deploy(0)
	unchanged := s.unchangedSince(edge)
	token := func(flags ...string) string {
		return s.Must(append([]string{"cluster", "token", "edge"}, flags...)...).Stdout
	}
	// A deploy has the agent look at every release, so whatever it was going to do, it has done.
	verify := func(after string) {
		t.Helper()
		s.deploy(0)
		unchanged(after)
	}

	require.NoError(t, edge.Agent.Stop())
	edge.Kubectl("delete", "secret", "slipway-agent-credential", "--namespace", "slipway-system")
	s.awaitExit(edge)
	edge.Rejoin(token())
	verify("a lost credential")

	next := token("--replace")
	s.Await("the agent learns that it is revoked", func() bool { return edge.TimesLogged("the hub refuses this agent") > 0 })
	require.NoError(t, edge.Agent.Stop())
	edge.Rejoin(next)
	verify("a revoked credential")

	for i := range 10 {
		require.NoError(t, edge.Agent.Stop())
		if i%3 == 1 {
			edge.Kubectl("delete", "secrets,configmaps", "--all", "--namespace", "slipway-system")
		}
		if i%5 == 2 {
			s.Must("cluster", "remove", "edge")
			edge.Rejoin(s.JoinToken("edge"))
		} else {
			edge.Rejoin(token())
		}
	}
	verify("joining ten times")

	mistyped := s.deploy(2, "--path", "wbe", "--path", "db")
	require.NotEmpty(t, mistyped.Problems)
	assert.Contains(t, mistyped.Problems[0].Error(), "wbe")
	verify("a mistyped path")

	s.commit(remotes.Files{"web/fleet.yaml": "name: [web"})
	broken := s.Run("source", "sync", "site")
	assert.NotZero(t, broken.Code, broken)
	assert.Zero(t, s.latest().Changes.Remove)
	s.commit(s.workload("web", "one"))
	verify("a broken fleet.yaml")

	s.deploy(0, "--follow", "--polling-interval", "1s")
	problem := func() string { return harness.JSON[[]api.Source](s.Fleet, "source", "list")[0].Problem }
	s.Git.SetDown(true)
	s.Await("a poll fails", func() bool { return problem() != "" })
	assert.Equal(t, 1, s.Run("source", "sync", "site").Code)
	s.awaitStatus(edge, "web", wire.StateReady, "")
	s.Git.SetDown(false)
	s.Must("source", "sync", "site")
	s.Await("a poll succeeds", func() bool { return problem() == "" })
	unchanged("Git was down")
}

func TestDeletionNeverFollowsARestoredOrWipedHub(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.NewWithOwnHub(t))
	edge := s.Join("edge")
	s.commit(s.workload("web", "old"), s.workload("db", "old"))
	s.deploy(0)
	restore := copyHub(t, s.Fleet)
	s.commit(s.workload("web", "new"), s.workload("later", "new"))
	s.deploy(0)
	unchanged := s.unchangedSince(edge)

	// The copy knows an older web, and nothing of later.
	restore()
	s.awaitStatus(edge, "web", wire.StatePending, wire.ReasonSuperseded)
	s.awaitStatus(edge, "later", wire.StateUnassigned, "")
	retried := s.Run("rollout", "retry", "site/1")
	assert.NotZero(t, retried.Code, retried)
	unchanged("a restore")
	s.deploy(0)
	unchanged("a deploy from the restored hub")
	s.awaitStatus(edge, "later", wire.StateReady, "")

	s.Hub.Kill()
	require.NoError(t, os.RemoveAll(s.Hub.Data))
	s.StartHub()
	require.NoError(t, edge.Agent.Stop())
	edge.Rejoin(s.JoinToken("edge"))
	s.awaitStatus(edge, "web", wire.StateUnassigned, "")
	unchanged("a wipe")
	s.deploy(0, "--path", "web")
	unchanged("a deploy of less than what runs")
	s.deploy(0)
	unchanged("a deploy from the wiped hub")
	s.awaitStatus(edge, "later", wire.StateReady, "")

	// What was adopted is the hub's to remove.
	s.repo.Delete("Retire later", "later")
	s.deploy(0)
	assert.Equal(t, []string{"db", "web"}, s.releases(edge))
}

func TestDeletionIsNotRiskedOnADifferentClusterOfTheSameName(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	original := s.Join("edge")
	s.Must("apply", "-f", s.file(
		"{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: edge, labels: {env: prod}}, spec: {templateValues: {zone: north}}}"))
	s.commit(s.app("web", "${ .ClusterLabels.env } ${ .ClusterValues.zone }"))
	s.deploy(0)
	unchanged := s.unchangedSince(original)

	rebuilt := s.NewMember(s.Borrow(), "edge", strings.TrimSpace(s.Must("cluster", "token", "edge").Stdout))
	s.awaitExit(rebuilt)
	assert.Positive(t, rebuilt.TimesLogged("slipway cluster token edge --replace"))
	s.deploy(0)
	assert.Empty(t, rebuilt.Revisions(""))

	rebuilt.Rejoin(s.Must("cluster", "token", "edge", "--replace").Stdout)
	s.awaitMessage(rebuilt, "web", "prod north")
	s.Await("the old agent learns that it is revoked", func() bool { return original.TimesLogged("the hub refuses this agent") > 0 })
	s.commit(s.app("web", "two"))
	s.deploy(0)
	assert.Equal(t, "two", rebuilt.Message("web"))
	unchanged("its replacement")
}

func TestIdentityOutlivesAnotherClustersToken(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	eu := fleet.Join("eu", "region=eu")
	repo := fleet.Repo("site", remotes.Files{
		"fleet.yaml": "defaultNamespace: " + harness.Namespace,
		"map.yaml":   "{apiVersion: v1, kind: ConfigMap, metadata: {name: site}}",
	})
	require.NoError(t, eu.Agent.Stop())
	eu.Rejoin(fleet.Must("cluster", "add", "us", "--label", "region=us").Stdout)
	assert.Equal(t, 1, eu.TimesLogged("this cluster has joined as eu"))
	fleet.Must("deploy", repo.URL, "--selector", "region=eu", "--require-all")
	uid := uidOf(t, eu, "site")

	fleet.Must("cluster", "remove", "eu")
	require.NoError(t, eu.Agent.Stop())
	eu.Name = "us"
	eu.Rejoin(fleet.Must("cluster", "token", "us").Stdout)
	fleet.Must("deploy", repo.URL, "--selector", "region=us", "--require-all", "--yes")
	assert.Equal(t, uid, uidOf(t, eu, "site"))
}
