package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

func TestASlipAtTheKeyboardLosesNothing(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	canary, prod := fleet.Join("canary", "ring=canary"), fleet.Join("prod", "zone=north")
	exits := func(t *testing.T, code int, args ...string) harness.Result {
		t.Helper()
		result := fleet.In(t).Run(args...)
		require.Equal(t, code, result.Code, result.String())
		return result
	}

	t.Run("another folder of the same name", func(t *testing.T) {
		root := fleet.Folder(filesUnder("shop/k8s", saying("shop", "one")), filesUnder("billing/k8s", saying("billing", "one")))
		exits(t, 0, "deploy", filepath.Join(root, "shop/k8s"), "--all")
		assert.Contains(t, exits(t, 3, "deploy", filepath.Join(root, "billing/k8s"), "--all").Stderr, "shop/k8s → billing/k8s")
		assert.Equal(t, []string{"one", ""}, []string{prod.Message("shop"), prod.Message("billing")})
		exits(t, 0, "deploy", filepath.Join(root, "shop/k8s"), "--all")
	})

	t.Run("a deploy that forgets its rollout block", func(t *testing.T) {
		s := newStaged(t, fleet, "forgetful")
		s.say("one")
		held := s.deploy(3, approvedProduction)
		forgetful := []string{s.repo.URL, "--name", s.name, "--all"}
		const loss = "rollout.waves[production].approval: true → (none)"

		assert.Contains(t, exits(t, 0, append([]string{"plan"}, forgetful...)...).Stdout, loss)
		assert.Contains(t, exits(t, 3, append([]string{"deploy", "--replace"}, forgetful...)...).Stderr, loss)
		file := s.file(fmt.Sprintf("{apiVersion: slipway.dev/v1, kind: Source, metadata: {name: %s}, spec: {repo: %q, targets: [{clusterSelector: {}}]}}", s.name, s.repo.URL))
		assert.Contains(t, exits(t, 0, "apply", "-f", file, "--dry-run").Stdout, loss)
		assert.Contains(t, exits(t, 3, "apply", "-f", file).Stderr, loss)
		assert.Equal(t, api.RolloutAwaitingApproval, s.Rollout(held).State)
		assert.Equal(t, []string{"one", ""}, messagesOf(s.name, canary, prod))

		assert.Contains(t, exits(t, 0, append([]string{"deploy", "--yes"}, forgetful...)...).Stderr, loss)
		assert.Equal(t, "one", prod.Message(s.name))
		assert.Contains(t, harness.JSON[[]api.AuditEntry](fleet, "audit")[0].Detail, loss)
	})

	t.Run("labels", func(t *testing.T) {
		s := newStaged(t, fleet, "zoned")
		s.say(`${ get .ClusterLabels "zone" }`)
		s.deploy(0, "")
		assert.Contains(t, exits(t, 3, "cluster", "label", "prod", "zone=south").Stderr, "upgrade 1 release on prod")
		assert.Equal(t, "north", prod.Message(s.name))
		exits(t, 0, "cluster", "label", "prod", "zone=south", "--yes")
		s.awaitMessage(prod, "south")

		applied := func(labels string) map[string]string {
			s.Must("apply", "-f", s.file("{apiVersion: fleet.cattle.io/v1alpha1, kind: Cluster, metadata: {name: prod, labels: {"+labels+"}}}"))
			return harness.JSON[api.Status](fleet, "status", "prod").Clusters[0].Labels
		}
		assert.Equal(t, map[string]string{"zone": "south", "tier": "gold"}, applied("tier: gold"))
		assert.Equal(t, map[string]string{"zone": "south"}, applied(""))
	})

	t.Run("a name that does not exist", func(t *testing.T) {
		for fields, want := range map[string]string{
			"targets: [{clusterGroup: stores}]":                `has no group "stores"`,
			"clientSecretName: git":                            `has no credential "git"`,
			"rollout: {notify: [{slack: {credential: chat}}]}": `rollout.notify[0]: the workspace`,
		} {
			file := fleet.Documents("{apiVersion: slipway.dev/v1, kind: Source, metadata: {name: dangling}, spec: {repo: 'https://git.invalid/a', " + fields + "}}")
			assert.Contains(t, exits(t, 2, "apply", "-f", file, "--dry-run").Stderr, want)
		}
	})

	t.Run("a notification that cannot be sent", func(t *testing.T) {
		s := newStaged(t, fleet, "unheard")
		s.Must("credential", "set", "mute", "--signing-key-file", s.file("no Slack URL"))
		s.say("one")
		rollout := s.deploy(0, "notify: [{slack: {credential: mute}}]")
		s.Await("status says so", func() bool { return strings.Contains(s.Must("status").Stdout, "a notification could not be sent") })
		assert.Contains(t, s.Must("rollout", "show", rollout).Stdout, "rollout.notify[0]")
	})

	t.Run("a plan of a chart that cannot render", func(t *testing.T) {
		folder := fleet.Folder(saying("unrendered", "one"), remotes.Files{"unrendered/templates/more.yaml": `{{ required "the port is missing" .Values.port }}`})
		assert.Contains(t, exits(t, 2, "plan", folder, "--name", "unrendered", "--all").Stdout, "the port is missing")
	})

	t.Run("a commit with a misspelt key", func(t *testing.T) {
		s := newStaged(t, fleet, "misspelt")
		s.push(harness.App("misspelt", "fleetOnly: true", "helm: {values: {message: one}}"))
		s.deploy(0, "")
		s.push(harness.App("misspelt", "helm: {values: {message: two}}", "fleetOnly: true"))
		s.deploy(0, "")

		s.push(harness.App("misspelt", "fleetOnly: true", "helm: {valeus: {message: three}}"))
		result := exits(t, 3, s.args("")...)
		assert.Regexp(t, `New warnings\n.*valeus`, result.Stderr)
		assert.Equal(t, []string{"two", "two"}, messagesOf(s.name, canary, prod))
		s.approve(s.Rollout(s.name))
		assert.NotEqual(t, "two", prod.Message(s.name))
	})
}
