package e2e

import (
	"flag"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/browser"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
	"github.com/slipway-cd/slipway/testsuite/internal/simulated"
)

var consoleClusters = flag.Int("console.clusters", 60, "simulated clusters in the console's test of a large fleet")

// The clusters are simulated: they have the agent's link, and no Kubernetes.
func TestTheConsoleCollapsesALargeFleet(t *testing.T) {
	t.Parallel()
	fleet := harness.NewWithOwnHub(t, "--check-in-interval", "10s")
	fleet.Workspace = "stores"
	clusters := make([]api.NewCluster, *consoleClusters)
	for i := range clusters {
		labels := map[string]string{"ring": "prod", "region": []string{"eu", "us", "apac"}[i%3]}
		if i%20 == 0 {
			labels["ring"] = "canary"
		}
		clusters[i] = api.NewCluster{Name: fmt.Sprintf("store-%04d", i), Labels: labels}
	}
	programs := t.TempDir()
	require.NoError(t, simulated.Build(t.Context(), programs))
	agents, err := simulated.Start(t.Context(), simulated.Options{Hub: fleet.Hub, Workspace: fleet.Workspace, Clusters: clusters, Programs: programs, Dir: fleet.Dir})
	require.NoError(t, err)
	t.Cleanup(agents.Kill)

	s, files := newStaged(t, fleet, "retail"), remotes.Files{}
	for _, bundle := range []string{
		"backup", "catalog", "cert-manager", "checkout", "dns", "gateway", "ingress", "inventory", "kiosk", "labels",
		"logging", "loyalty", "metrics", "orders", "payments", "pricing", "printers", "returns", "signage", "till",
	} {
		files = harness.Merge(files, saying(bundle, "one"))
	}
	// A template that cannot be filled in breaks a bundle on the clusters that lack the label.
	s.repo.Commit("Open the stores", harness.Merge(files, harness.App("kiosk", "helm: {values: {message: one}}",
		`targetCustomizations: [{clusterSelector: {matchLabels: {region: apac}}, doNotDeploy: true}, {clusterName: store-0007, helm: {values: {message: "${ .ClusterLabels.aisle }"}}}]`)))
	s.Run(s.args("")...)
	// It has no join token, so no rollout waits for its agent.
	fleet.Must("apply", "-f", fleet.Documents(fleetCluster("store-new", "ring: prod, region: eu", "")))
	s.repo.Commit("Take contactless cards", saying("payments", "two"))
	waiting := s.Rollout(s.deploy(3, "waves: ["+canaryWave+", {name: europe, approval: true, maxFailed: 1, clusterSelector: {matchLabels: {region: eu}}}, {name: world, maxFailed: 1}]"))

	v := newVisitor(t, fleet)
	v.open(v.Home())
	v.signIn(tokenFor(fleet, "on-call", "deployer"))
	v.sees("kiosk has failed on 1 cluster", "1 cluster not joined", "Waiting for approval")
	v.picture("large-home")
	rows := func() []string {
		return browser.Eval[[]string](v.Tab, `[...document.querySelectorAll("tbody th div a")].map(a => a.textContent)`)
	}
	apac := len(clusters) / 3
	v.open(v.Home()+"/fleet", "in 4 rows of like ones", "region=apac")
	assert.Equal(t, []string{"store-0007", "store-new", fmt.Sprint(len(clusters)-apac-1, " clusters"), fmt.Sprint(apac, " clusters")}, rows())
	v.picture("large-fleet")
	v.follow("Version", "Behind")
	v.picture("large-versions")
	v.follow("State")
	v.follow("Each cluster", "1–25 of")
	v.picture("large-each")
	v.follow("Next", "26–50 of")
	v.fill("selector", "ring=canary,region in (")
	v.sees("The selector is not valid")
	v.fill("selector", "ring=canary")
	v.fill("search", "store-002")
	v.sees("1 cluster chosen")
	assert.Equal(t, []string{"store-0020"}, rows())

	v.open(v.Source("retail"), "europe", "world")
	v.picture("large-source")
	v.open(v.Rollout("retail", waiting.Number), "Take contactless cards", "Show the diffs", "upgrade payments")
	v.picture("large-rollout")
	v.follow("All clusters", "store-0020")
	v.picture("large-members")
	v.open(v.Rollout("retail", waiting.Number))
	v.submit("Approve", "Approved by on-call")
	s.awaitEnd(waiting.Name())
	held, err := agents.Values(t.Context())
	require.NoError(t, err)
	for _, c := range clusters {
		require.Contains(t, string(held[c.Name]["payments"]), "two", c.Name)
	}
}
