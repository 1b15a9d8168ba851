package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/testkit/faults"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

func TestAnAgentDeploysThroughAConnectProxy(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	proxy := faults.NewConnectProxy(t, map[string]string{"hub.test:443": fleet.Hub.Address})
	edge := fleet.Add("edge")
	edge.Agent.Env = []string{"HTTPS_PROXY=" + proxy.URL}
	edge.Start("--hub", "https://hub.test")
	repo := fleet.Repo("site", harness.App("web", "helm: {values: {message: tunnelled}}"))

	fleet.Must("deploy", repo.URL, "--name", "site", "--all")

	assert.Equal(t, "tunnelled", edge.Message("web"))
	assert.Positive(t, proxy.Tunnels())
}

func TestAnAgentDeploysThroughAnIngressThatDropsIdleConnections(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	// Shorter than the time between check-ins, so no keepalive saves a connection.
	ingress := faults.NewIngress(t, fleet.Hub.URL(), harness.CheckIn-500*time.Millisecond)
	edge := fleet.Add("edge")
	edge.Start("--hub", ingress.URL, "--ca-file", ingress.CAFile)
	awaitDrops := func() {
		target := ingress.Dropped() + 3
		fleet.Await("idle connections are dropped", func() bool { return ingress.Dropped() >= target })
	}
	repo := fleet.Repo("site", harness.App("web", "helm: {values: {message: proxied, image: 'web:1'}}"))

	// Connections are dropped both before the rollout and in the middle of it.
	awaitDrops()
	release := edge.Hold(harness.Namespace, "web")
	wait := fleet.Begin("deploy", repo.URL, "--name", "site", "--all")
	fleet.Await("web is installed", func() bool { return edge.Message("web") == "proxied" })
	awaitDrops()
	release()

	result := wait()
	assert.Zero(t, result.Code, result)
	assert.Equal(t, map[string]int{"web": 1}, edge.Deployed(harness.Namespace))
	rollout := fleet.Rollout("site/1")
	assert.Equal(t, api.RolloutSucceeded, rollout.State)
	assert.Empty(t, rollout.Offline, result)
}
