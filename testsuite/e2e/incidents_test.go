package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

func TestOutagesDriftAndFailuresAreTold(t *testing.T) {
	t.Parallel()
	fleet := harness.NewWithOwnHub(t)
	east, west := fleet.Join("east"), fleet.Join("west")
	shop, billing, host := newStaged(t, fleet, "shop"), newStaged(t, fleet, "billing"), startForge(t, fleet.Git)
	fleet.Must("credential", "set", "hook", "--signing-key-file", shop.file(forgeSecret))
	fleet.Must("credential", "set", "chat", "--slack-url-file", shop.file(host.URL+"/slack"))
	receivers := fmt.Sprintf(`notify:
  - {slack: {credential: chat}, events: [failed, offline, drifted, releaseFailed], after: 5s}
  - {webhook: {url: %[1]s/down, credential: hook}, events: [drifted], after: 0s}
  - webhook: {url: %[1]s/hook, credential: hook}
`, host.URL)
	var told []string
	hears := func(summaries ...string) {
		t.Helper()
		for _, summary := range summaries {
			told = append(told, "In the workspace "+fleet.Workspace+", "+summary+"\n<"+fleet.Hub.URL()+"/w/"+fleet.Workspace+">")
		}
		fleet.Await("Slack hears "+summaries[0], func() bool { return len(host.lines("slack")) >= len(told) })
		require.ElementsMatch(t, told, host.lines("slack"))
	}
	shop.push(serving("shop", "one"))
	shop.deploy(0, receivers)
	billing.say("one")
	billing.deploy(0, receivers)

	// A rollout tells of its own failure, which then lasts to the end of the scenario.
	billing.push(serving("billing", "two", brokenOn("west")))
	billing.deploy(1, receivers)
	fleet.Await("Slack hears of the rollout", func() bool { return len(host.lines("slack")) > 0 })
	told = host.lines("slack")[:1]
	assert.Contains(t, told[0], "Failures: billing on west (Unhealthy)")

	tamper(t, east, "shop", "a value of theirs")
	mend := west.Break(harness.Namespace, "shop")
	hears("1 release has drifted: shop of shop on east", "1 release has failed: shop of shop on west (Unhealthy)")
	assert.Contains(t, fleet.Must("status").Stdout, "HTTP 502", "a receiver is down")

	fleet.Hub.Kill()
	fleet.StartHub()
	close(host.mended)
	tamper(t, east, "shop", "one")
	mend()
	east.AwaitReported("shop", wire.StateReady, "")
	hears("1 release is no longer drifted: shop of shop on east", "1 release is no longer failing: shop of shop on west")
	fleet.Await("the receiver that was down catches up", func() bool { return len(host.lines("flaky")) >= 2 })
	assert.Equal(t, []string{"release.drifted", "release.driftEnded"}, host.lines("flaky"))

	workflows := len(fleet.Workflows())
	east.Agent.Kill()
	west.Agent.Kill()
	hears("2 clusters are offline: east, west")
	assert.Len(t, fleet.Workflows(), workflows)
	require.NoError(t, east.Agent.Start())
	hears("1 cluster is back online: east")

	assert.NotEmpty(t, host.lines("webhook"))
	assert.False(t, slices.ContainsFunc(host.lines("webhook"), func(line string) bool { return !strings.Contains(line, "rollout.") }),
		"a receiver that names no events gets only those of rollouts: %v", host.lines("webhook"))
}
