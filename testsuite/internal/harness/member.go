package harness

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/testkit/cluster"
	"github.com/slipway-cd/slipway/internal/testkit/faults"
	"github.com/slipway-cd/slipway/internal/testkit/process"
	"github.com/slipway-cd/slipway/testsuite/internal/local"
)

// Member is a cluster of the fleet: an API server and its agent.
type Member struct {
	*cluster.Cluster
	Name  string
	Token string
	// Agent's flags and variables may be changed before each Start.
	Agent *local.Daemon
	// User is who the agent is to the API server.
	User *cluster.User

	fleet *Fleet
}

// Join adds a cluster with labels such as "env=prod", and waits until its agent is online.
func (f *Fleet) Join(name string, labels ...string) *Member {
	f.t.Helper()
	m := f.Add(name, labels...)
	m.Start()
	return m
}

// Add is Join without starting the agent.
func (f *Fleet) Add(name string, labels ...string) *Member {
	f.t.Helper()
	return f.NewMember(f.Borrow(), name, f.JoinToken(name, labels...))
}

// JoinToken adds a cluster to the hub alone, and returns its token.
func (f *Fleet) JoinToken(name string, labels ...string) string {
	f.t.Helper()
	args := []string{"cluster", "add", name}
	for _, label := range labels {
		args = append(args, "--label", label)
	}
	return strings.TrimSpace(f.Must(args...).Stdout)
}

// Borrow returns an empty API server that is this test's alone.
func (f *Fleet) Borrow() *cluster.Cluster {
	f.t.Helper()
	c, err := shared.pool.borrow(f.t.Context())
	require.NoError(f.t, err)
	f.t.Cleanup(func() {
		if err := shared.pool.giveBack(c); err != nil {
			f.t.Logf("an API server is not used again: %v", err)
		}
	})
	return c
}

// NewMember prepares an agent on any API server: a second one on the same
// cluster, one on a rebuilt cluster, or one beside a real controller manager.
func (f *Fleet) NewMember(c *cluster.Cluster, name, token string) *Member {
	f.t.Helper()
	id := fmt.Sprintf("agent-%s-%d", name, serial.Add(1))
	user, err := c.NewUser(id, cluster.Administrators)
	require.NoError(f.t, err)
	agent := f.Hub.NewAgent(token, user.Kubeconfig, filepath.Join(f.Dir, id+".log"))
	// An agent that was killed holds up the next one for this long.
	agent.Args = append(agent.Args, "--lease-duration", (3 * CheckIn).String())
	f.t.Cleanup(agent.Kill)
	return &Member{Cluster: c, Name: name, Token: token, Agent: agent, User: user, fleet: f}
}

// Start starts the agent with any further flags, which stay for later starts,
// and waits until the hub lists the cluster as online. Just after a Kill it
// still does, so that wait says nothing about the new agent.
func (m *Member) Start(flags ...string) {
	t := m.fleet.t
	t.Helper()
	m.Agent.Args = append(m.Agent.Args, flags...)
	require.NoError(t, m.Agent.Start())
	m.fleet.Await(m.Name+" is online", func() bool {
		require.True(t, m.Agent.Running(), "the agent has exited:\n%s", process.Tail(m.Agent.Log, logLines))
		return m.fleet.state(m.Name) == api.ClusterOnline
	})
}

// FaultyLink puts a link that can fail between the agent and the hub, from the next Start.
func (m *Member) FaultyLink() *faults.Link {
	m.fleet.t.Helper()
	link := faults.NewLink(m.fleet.t, m.fleet.Hub.Address)
	m.Agent.Args = append(m.Agent.Args, "--hub", "https://"+link.Address)
	return link
}

// FaultyAPI puts a proxy that can fail between the agent and its API server, from the next Start.
func (m *Member) FaultyAPI() *faults.APIProxy {
	m.fleet.t.Helper()
	proxy := faults.NewAPIProxy(m.fleet.t, m.User.Config)
	m.Agent.Args = append(m.Agent.Args, "--kubeconfig", proxy.Kubeconfig)
	m.fleet.t.Cleanup(m.Agent.Kill) // Before the proxy, which waits for its clients.
	return proxy
}
