package e2e

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/transport"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// bareMachine sends the join that an agent would, and has no cluster behind it.
type bareMachine struct {
	token wire.JoinToken
	join  wire.Join
}

func newBareMachine(t *testing.T, token, name string) bareMachine {
	t.Helper()
	parsed, err := wire.ParseJoinToken(token)
	require.NoError(t, err)
	return bareMachine{parsed, wire.Join{Secret: parsed.Secret, Credential: transport.NewSecret(), ClusterUID: transport.NewSecret(), Name: name}}
}

func (m bareMachine) ask(ctx context.Context) (welcome wire.Welcome, err error) {
	client, err := transport.New(m.token.Hub, "", transport.Trust{Pin: m.token.CA})
	if err == nil {
		err = client.Call(ctx, http.MethodPost, wire.PathJoin, m.join, &welcome)
	}
	return welcome, err
}

func enrolmentToken(fleet *harness.Fleet, flags ...string) (name, token string) {
	name = "enrol-" + fleet.Workspace
	return name, strings.TrimSpace(fleet.Must(append([]string{"token", "create", name, "--role", "enrol"}, flags...)...).Stdout)
}

func fleetCluster(name, labels, values string) string {
	return fmt.Sprintf("{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: %s, labels: {%s}}, spec: {templateValues: {%s}}}", name, labels, values)
}

func clustersByName(fleet *harness.Fleet) map[string]api.Cluster {
	all := map[string]api.Cluster{}
	for _, c := range harness.JSON[[]api.Cluster](fleet, "cluster", "list") {
		all[c.Name] = c
	}
	return all
}

// The machines here are bare joins: the hub and the CLI are real, and no agent runs.
func TestEnrolmentBringsMachinesInByTheHundred(t *testing.T) {
	t.Parallel()
	const fresh, known = 200, 100
	fleet := harness.New(t)
	var documents []string
	for i := range known {
		documents = append(documents, fleetCluster(fmt.Sprint("till-", i), "region: "+[]string{"eu", "us"}[i%2], ""))
	}
	fleet.Must("apply", "-f", fleet.Documents(documents...))
	tokenName, token := enrolmentToken(fleet, "--label", "tier=edge")

	var machines []bareMachine
	for i := range known {
		machines = append(machines, newBareMachine(t, token, fmt.Sprint("till-", i)))
	}
	for i := range fresh {
		machines = append(machines, newBareMachine(t, token, fmt.Sprint("kiosk-", i)))
	}
	var joins errgroup.Group
	joins.SetLimit(16)
	for i, m := range machines {
		joins.Go(func() error {
			welcome, err := m.ask(t.Context())
			assert.Equal(t, i < known, welcome.Claim != "", "%s waits", m.join.Name)
			return err
		})
	}
	require.NoError(t, joins.Wait())

	assert.Len(t, harness.JSON[api.Admitted](fleet, "cluster", "approve", "--selector", "region=eu").Approved, known/2)
	partly := fleet.Run("cluster", "approve", "till-1", "till-2")
	assert.Contains(t, partly.Stderr, "till-2 has joined already")
	assert.Len(t, harness.JSON[api.Admitted](fleet, "cluster", "approve", "till-1", "till-3").Approved, 2)
	assert.Len(t, harness.JSON[api.Admitted](fleet, "cluster", "approve", "--all").Approved, known/2-2)

	// A cluster that was cut off is given back only to the machine that the operator names.
	fleet.Must("cluster", "revoke", "till-0")
	stranger := newBareMachine(t, token, "till-0")
	stranger.join.ClusterUID = machines[0].join.ClusterUID
	claimed, err := stranger.ask(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 3, fleet.Run("cluster", "approve", "--all").Code)
	assert.Contains(t, fleet.Run("cluster", "approve", "till-0").Stderr, "has had an agent before")

	fleet.Must("token", "revoke", tokenName)
	assert.Contains(t, fleet.Run("cluster", "approve", "till-0", "--claim", claimed.Claim).Stderr, "has no claim")
	for _, m := range []bareMachine{stranger, machines[0], newBareMachine(t, token, "late")} {
		_, err := m.ask(t.Context())
		assert.Equal(t, http.StatusUnauthorized, transport.StatusOf(err), m.join.Name)
	}
	clusters := clustersByName(fleet)
	assert.Len(t, clusters, fresh+known)
	for i, m := range machines[1:] {
		c, labels := clusters[m.join.Name], map[string]string{"tier": "edge"}
		if i+1 < known {
			labels = map[string]string{"region": []string{"us", "eu"}[i%2]}
		}
		assert.Equal(t, api.Cluster{Name: m.join.Name, Labels: labels, State: api.ClusterOffline, EnrolledWith: tokenName}, c)
	}
	welcome, err := machines[1].ask(t.Context())
	require.NoError(t, err)
	assert.Empty(t, welcome.Claim)
}

func TestEnrolmentOfARealAgent(t *testing.T) {
	t.Parallel()
	s := newPromiseSite(t, harness.New(t))
	s.Must("apply", "-f", s.Documents(fleetCluster("shop", "tier: shop", "zone: north"), fleetCluster("vault", "tier: vault", "zone: secret")))
	tokenName, token := enrolmentToken(s.Fleet, "--label", "tier=edge")
	s.commit(s.app("web", `${ .ClusterName } ${ .ClusterLabels.tier } ${ get .ClusterValues "zone" }`))
	edge := s.NewMember(s.Borrow(), "shop", token)
	claimOn := func(name string) api.Claim {
		edge.Agent.Args = append(edge.Agent.Args, "--name", name)
		require.NoError(t, edge.Agent.Start())
		s.Await("its claim is listed", func() bool { return len(clustersByName(s.Fleet)[name].Claims) > 0 })
		claim := clustersByName(s.Fleet)[name].Claims[0]
		s.Await("the agent logs the code", func() bool { return edge.TimesLogged(claim.Code) > 0 })
		return claim
	}

	s.awaitExit(edge)
	assert.Positive(t, edge.TimesLogged("name this one with --name"))

	claimOn("vault")
	s.Must("cluster", "deny", "vault")
	s.Await("the agent gives up", func() bool { return !edge.Agent.Running() })
	s.awaitExit(edge)
	assert.Equal(t, 2, edge.TimesLogged("was denied"))

	claim := claimOn("shop")
	rival := newBareMachine(t, token, "shop")
	rival.join.ClusterUID = claim.UID
	_, err := rival.ask(t.Context())
	require.NoError(t, err)
	assert.Regexp(t, `(?s)shop +NotJoined,Claimed.*`+claim.Code, s.Must("cluster", "list").Stdout)
	assert.Equal(t, 3, s.Run("cluster", "approve", "--all").Code)
	assert.Contains(t, s.Run("cluster", "approve", "shop").Stderr, "several machines claim")
	assert.Equal(t, []string{"shop", "vault"}, s.deploy(1).Offline)
	assert.Empty(t, edge.Revisions(""))

	s.Must("cluster", "approve", "shop", "--claim", claim.Code)
	s.deploy(0)
	s.awaitMessage(edge, "web", "shop shop north")
	_, err = rival.ask(t.Context())
	require.ErrorContains(t, err, "has an agent already")

	s.Must("cluster", "remove", "shop")
	require.NoError(t, edge.Agent.Stop())
	refusals := edge.TimesLogged("the hub refuses this agent")
	require.NoError(t, edge.Agent.Start())
	s.Await("the agent is refused", func() bool { return edge.TimesLogged("the hub refuses this agent") > refusals })
	assert.Equal(t, []string{"vault"}, slices.Collect(maps.Keys(clustersByName(s.Fleet))))

	require.NoError(t, edge.Agent.Stop())
	edge.Kubectl("delete", "secret", "slipway-agent-credential", "--namespace", "slipway-system")
	edge.Name = "kiosk"
	edge.Start("--name", "kiosk")
	s.Must("token", "revoke", tokenName)
	s.commit(s.app("web", "${ .ClusterName } ${ .ClusterLabels.tier }"))
	s.deploy(0)
	s.awaitMessage(edge, "web", "kiosk edge")
}
