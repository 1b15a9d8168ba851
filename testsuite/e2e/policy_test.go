package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// limit applies a policy for the source, and for those whose names start with its name.
func (s staged) limit(spec string, args ...any) harness.Result {
	s.t.Helper()
	return s.Must("apply", "-f", s.file(fmt.Sprintf("{apiVersion: slipway.dev/v1, kind: Policy, metadata: {name: %s}, spec: {sources: ['%[1]s*'], %s}}",
		s.name, fmt.Sprintf(spec, args...))))
}

// refused runs a command that has to fail for a reason.
func (s staged) refused(reason string, args ...string) {
	s.t.Helper()
	result := s.Run(args...)
	require.NotZero(s.t, result.Code, result.String())
	assert.Contains(s.t, result.Output(), reason)
}

func TestAPolicyCannotBeReachedAround(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	dev, prod := fleet.Join("dev", "ring=canary"), fleet.Join("prod", "env=prod")
	dev.Kubectl("create", "namespace", "bank")
	putSecret(t, dev, "bank", "vault", map[string]string{"values.yaml": "message: the-banks-secret"})
	onDev := func(s staged) []string {
		return []string{"deploy", s.repo.URL, "--name", s.name, "--cluster", "dev", "--yes"}
	}

	t.Run("by what a bundle asks for", func(t *testing.T) {
		s := newStaged(t, fleet, "asks")
		s.Must("apply", "-f", s.file("{apiVersion: v1, kind: Secret, metadata: {name: bank-key}, stringData: {a: b}}"))
		s.limit("clusters: [{clusterName: dev}], namespaces: [apps], resources: []")
		s.say("one")
		s.Must(onDev(s)...)
		for line, reason := range map[string]string{
			"overrideTargets: [{clusterSelector: {}}]": "the cluster prod",
			"namespace: bank":                          "the namespace bank",
			"helm: {valuesFrom: [{secretKeyRef: {name: vault, namespace: bank}}]}": "the namespace bank",
			"downstreamResources: [{kind: Secret, name: bank-key}]":                "the Secret bank-key",
		} {
			s.push(saying(s.name, "two"), harness.App("asks-too", line))
			s.refused("the policy asks does not allow "+reason, onDev(s)...)
			s.refused(reason, "plan", s.name, "--diff")
		}
		assert.Equal(t, []string{"one", ""}, messagesOf(s.name, dev, prod), "nothing is half applied")
		assert.Empty(t, dev.Deployed("bank"))
	})

	t.Run("by what a chart renders or looks up", func(t *testing.T) {
		s := newStaged(t, fleet, "renders")
		s.limit("namespaces: [apps], clusterScoped: [PriorityClass.scheduling.k8s.io], images: [reg.test/shop]")
		with := func(message, template string) {
			s.push(saying(s.name, message), remotes.Files{s.name + "/templates/more.yaml": template})
		}
		with("one", `# {{ lookup "v1" "ConfigMap" "apps" "" | len }} {{ lookup "scheduling.k8s.io/v1" "PriorityClass" "" "" | len }}`)
		s.Must(onDev(s)...)
		const hook = "annotations: {helm.sh/hook: pre-upgrade}"
		for template, reason := range map[string]string{
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: planted, namespace: bank}}":                   "the namespace bank",
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: planted, namespace: bank, " + hook + "}}":     "the namespace bank",
			"{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: planted}}":        "clusterScoped",
			"{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: nginx}]}}": "the image nginx",
			`# {{ lookup "v1" "Secret" "bank" "vault" | toJson | fail }}`:                                     "a lookup in that namespace",
			`# {{ lookup "v1" "Secret" "" "" | toJson | fail }}`:                                              "a lookup in all namespaces",
		} {
			with("two", template)
			s.refused(reason, "plan", s.name, "--diff")
			s.refused(reason, onDev(s)...)
			assert.Equal(t, wire.ReasonPolicy, dev.Reported(s.name).Reason)
		}
		assert.Equal(t, "one", dev.Message(s.name))
		assert.Nil(t, dev.ConfigMap("bank", "planted"))
	})

	t.Run("by a submodule, a dependency, a check or another team's credential", func(t *testing.T) {
		s, outside := newStaged(t, fleet, "fetches"), remotes.Serve(remotes.Options{}, http.NotFoundHandler())
		private := remotes.StartChartRepo(behindLogin("bank"))
		t.Cleanup(outside.Close)
		t.Cleanup(private.Close)
		private.Add("ledger", "1.0.0", chartSaying("the bank's"))
		s.StoreCredential("bank", private.Credential())
		s.limit("repositories: [%q], charts: [%q], urls: [], credentials: []", s.repo.URL, private.URL)

		s.say("one")
		s.refused("an uploaded folder", "deploy", s.Folder(saying(s.name, "two")), "--name", s.name, "--cluster", "dev")
		check := func(url string) []string {
			return append(onDev(s), "--rollout", s.file(fmt.Sprintf("waves: [{name: all, checks: [{http: {url: %q}}]}]", url)))
		}
		s.refused("calls to that URL", check(outside.URL)...)
		s.refused("calls to that URL", check(outside.URL+"/${ .ClusterName }")...)

		s.push(remoteChartBundle("ledger", "repo: %q, chart: ledger", private.URL), remotes.Files{
			"dependent/Chart.yaml": fmt.Sprintf("{apiVersion: v2, name: a, version: 1.0.0, dependencies: [{name: b, version: 1.0.0, repository: %q}]}", outside.URL),
		})
		s.refused("charts or files from "+outside.URL, append(onDev(s), "--path", "dependent")...)
		s.refused("ledger", append(onDev(s), "--path", "ledger")...)
		s.repo.Submodule("vendor", outside.URL+"/vendor.git", s.repo.Head())
		s.refused("the repository "+outside.URL, append(onDev(s), "--path", "vendor")...)
		assert.Empty(t, outside.Requests())
		assert.Empty(t, passwordsSentTo(private.Server))
		assert.Empty(t, dev.Message("ledger"))
	})

	t.Run("by a rollback or a promotion", func(t *testing.T) {
		s, old := newStaged(t, fleet, "back"), newStaged(t, fleet, "elsewhere")
		old.push(saying(s.name, "from elsewhere"))
		s.Must("deploy", old.repo.URL, "--name", s.name, "--cluster", "dev")
		s.Must("apply", "-f", s.file("{apiVersion: slipway.dev/v1, kind: Source, metadata: {name: back-prod}, spec: {from: {source: back}, targets: [{clusterName: prod}]}}"))

		assert.Contains(t, s.limit("repositories: [%q]", s.repo.URL).Output(), "the source back in the workspace")
		assert.Equal(t, "from elsewhere", dev.Message(s.name), "what runs is left alone")
		s.say("allowed")
		s.Must(onDev(s)...)
		s.refused("the repository "+old.repo.URL, "rollback", s.name, "--to", "1")
		s.refused("the repository "+old.repo.URL, "promote", s.numbered(1), "--to", "back-prod")
		assert.Equal(t, []string{"allowed", ""}, messagesOf(s.name, dev, prod))
		assert.Empty(t, s.ListedSource(s.name).Pins)

		s.Must("delete", "policy", s.name)
		s.Must("rollback", s.name, "--to", "1")
		assert.Equal(t, "from elsewhere", dev.Message(s.name))
	})

	t.Run("by leaving a gate out", func(t *testing.T) {
		s := newStaged(t, fleet, "gated")
		s.limit("gates: [{clusterSelector: {matchLabels: {env: prod}}}]")
		s.say("one")
		s.refused("needs an approval before the cluster prod", s.args(canaryFirst)...)
		assert.Equal(t, []string{"", ""}, messagesOf(s.name, dev, prod))
		s.approve(s.exits(3, s.args(approvedProduction)...))
		s.say("two")
		second := s.exits(3, s.args(approvedProduction)...)
		s.approve(second)
		s.exits(0, "rollout", "undo", second.Name())
		assert.Equal(t, "one", prod.Message(s.name))

		s.refused("needs an approval before the cluster prod", onDev(s)...)
		deployer := s.Must("token", "create", "gated-"+s.Workspace, "--role", "deployer").Stdout
		assert.Contains(t, runWithToken(t, s.Fleet, deployer, "source", "remove", s.name, "--uninstall", "--yes").Stderr, "admin")
		assert.Contains(t, runWithToken(t, s.Fleet, deployer, "delete", "policy", s.name).Stderr, "admin")
		assert.Equal(t, "one", prod.Message(s.name))
	})

	t.Run("by waiting for a cluster to be relabelled", func(t *testing.T) {
		s := newStaged(t, fleet, "late")
		s.limit("gates: [{clusterSelector: {matchLabels: {env: prod}}}]")
		s.say("unapproved")
		s.Must("apply", "-f", s.file(fmt.Sprintf(`{apiVersion: slipway.dev/v1, kind: Source, metadata: {name: late},
  spec: {repo: %q, follow: false, targets: [{clusterName: dev}, {clusterName: later}]}}`, s.repo.URL)))
		s.watch(0, s.name)
		later := s.Join("later", "env=prod")
		assert.Contains(t, later.AwaitReported(s.name, wire.StateFailed, wire.ReasonBadBundle).Message, "needs an approval")
		assert.Equal(t, []string{"unapproved", ""}, messagesOf(s.name, dev, later))
	})
}

// Each source is deployed with no approval while the policy's gate stands before no cluster. Then one joins.
func TestWhatAGateHasRefusedStaysRefused(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	fleet.Join("dev", "ring=canary")
	ungated := func(name string, messages ...string) staged {
		s := newStaged(t, fleet, name)
		s.limit("gates: [{clusterSelector: {matchLabels: {env: prod}}}]")
		for _, message := range messages {
			s.say(message)
			s.deploy(0, "")
		}
		return s
	}
	retried, undone, proven := ungated("retried", "one"), ungated("undone", "one", "two"), ungated("proven", "one")
	proven.Must("apply", "--yes", "-f", proven.file(fmt.Sprintf(`{apiVersion: slipway.dev/v1, kind: Source, metadata: {name: proven},
  spec: {repo: %q, follow: false, targets: [{clusterSelector: {}}], rollout: {%s}}}`, proven.repo.URL, approvedProduction)))
	asking := proven.exits(3, proven.args(approvedProduction)...)

	prod := fleet.Join("prod", "env=prod")
	for _, s := range []staged{retried, undone, proven} {
		assert.Contains(t, prod.AwaitReported(s.name, wire.StateFailed, wire.ReasonBadBundle).Message, "needs an approval")
	}
	retried.refused("needs an approval", "rollout", "retry", retried.numbered(1), "--cluster", "prod")
	undone.refused("needs an approval", "rollout", "undo", undone.numbered(2))
	assert.Empty(t, prod.Deployed(harness.Namespace))

	proven.approve(asking)
	proven.awaitMessage(prod, "one")
}

func TestFleetsRestrictionsAreEnforced(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	edge := fleet.Join("edge")
	s := newStaged(t, fleet, "tenant")
	s.say("one")
	gitRepo := func(more string) string {
		return s.file(fmt.Sprintf(`{apiVersion: fleet.cattle.io/v1alpha1, kind: GitRepo, metadata: {name: tenant},
  spec: {repo: %q, branch: main, targets: [{clusterName: edge}], %s}}`, s.repo.URL, more))
	}
	s.Must("apply", "-f", s.file(`{apiVersion: fleet.cattle.io/v1alpha1, kind: GitRepoRestriction, metadata: {name: tenants},
  allowedTargetNamespaceSelector: {matchLabels: {team: tenant}}}`))

	s.refused("no targetNamespace", "apply", "-f", gitRepo(""))
	edge.Kubectl("create", "namespace", harness.Namespace)
	s.Must("apply", "-f", gitRepo("targetNamespace: "+harness.Namespace))
	assert.Contains(t, edge.AwaitReported(s.name, wire.StateFailed, wire.ReasonPolicy).Message, "team=tenant")
	assert.Empty(t, edge.Deployed(harness.Namespace))
	edge.Kubectl("label", "namespace", harness.Namespace, "team=tenant")
	s.say("two")
	s.awaitMessage(edge, "two")

	// The default account does not exist, so the cluster's RBAC refuses the next commit.
	s.Must("apply", "-f", s.file(`{apiVersion: fleet.cattle.io/v1alpha1, kind: Policy, metadata: {name: tenants}, gitRepo: {defaultServiceAccount: tenant}}`))
	s.say("three")
	assert.Contains(t, edge.AwaitReported(s.name, wire.StateApplying, wire.ReasonForbidden).Message, "tenant")
	assert.Equal(t, "two", edge.Message(s.name))
	assert.Contains(t, s.Must("policy", "list").Stdout, "defaultServiceAccount: tenant")
	assert.NotContains(t, s.Must("apply", "-f", s.file(s.Must("export").Stdout)).Output(), "created")
}
