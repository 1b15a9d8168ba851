package e2e

import (
	"encoding/base64"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

// fleetExport is as `kubectl get -o yaml` prints it.
const fleetExport = `apiVersion: v1
kind: List
metadata: {resourceVersion: ""}
items:
- apiVersion: fleet.cattle.io/v1alpha1
  kind: GitRepo
  metadata:
    name: site
    namespace: $WORKSPACE
    creationTimestamp: "2026-01-02T03:04:05Z"
    finalizers: [fleet.cattle.io/gitrepo-finalizer]
    generation: 3
    resourceVersion: "8812"
    uid: 0b0e7c5e-5a0f-4c55-9d39-3d1f6f1a7a10
  spec:
    repo: $REPO
    branch: main
    caBundle: $GIT_CA
    clientSecretName: git-login
    imageScanInterval: 15m
    targets: [{clusterGroup: shops}]
  status: {commit: 0123456789abcdef0123456789abcdef01234567, readyClusters: 1, summary: {desiredReady: 1, ready: 1}}
- apiVersion: fleet.cattle.io/v1alpha1
  kind: HelmOp
  metadata: {name: cache, namespace: $WORKSPACE}
  spec:
    defaultNamespace: apps
    helm: {repo: "$CHARTS", chart: cache, version: 1.x}
    helmSecretName: chart-login
    pollingInterval: 300ms
    targets: [{clusterName: edge}]
  status: {version: 1.0.0}
- apiVersion: fleet.cattle.io/v1alpha1
  kind: Cluster
  metadata: {name: edge, namespace: $WORKSPACE, labels: {kind: shop}}
  spec: {kubeConfigSecret: edge-kubeconfig, templateValues: {city: Lyon}}
  status: {agent: {lastSeen: "2026-01-02T03:04:05Z"}}
- apiVersion: fleet.cattle.io/v1alpha1
  kind: ClusterGroup
  metadata: {name: shops, namespace: $WORKSPACE}
  spec: {selector: {matchLabels: {kind: shop}}}
  status: {clusterCount: 1}
- apiVersion: fleet.cattle.io/v1alpha1
  kind: Bundle
  metadata: {name: site-web, namespace: $WORKSPACE}
- apiVersion: v1
  kind: Secret
  type: kubernetes.io/basic-auth
  metadata: {name: git-login, namespace: $WORKSPACE}
  data: {username: Z2l0, password: $GIT_PASSWORD}
- apiVersion: v1
  kind: Secret
  metadata: {name: chart-login, namespace: $WORKSPACE}
  data: {username: aGVsbQ==, password: $CHARTS_PASSWORD, cacerts: $CHARTS_CA}
`

func TestFleetsOwnResourcesApplyAsKubectlPrintsThem(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	git, charts := remotes.StartGit(behindLogin("git")), remotes.StartChartRepo(behindLogin("helm"))
	t.Cleanup(git.Close)
	t.Cleanup(charts.Close)
	repo := git.Repo("site")
	repo.Commit("Add web", webSaying("${ .ClusterValues.city }"))
	charts.Add("cache", "1.0.0", chartSaying("version 1.0.0"))
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	export := os.Expand(fleetExport, func(name string) string {
		return map[string]string{
			"WORKSPACE": fleet.Workspace, "REPO": repo.URL, "GIT_CA": encode(git.CABundle), "GIT_PASSWORD": encode(git.Credential().Password),
			"CHARTS": charts.URL, "CHARTS_CA": encode(charts.CABundle), "CHARTS_PASSWORD": encode(charts.Credential().Password),
		}[name]
	})
	apply := []string{"apply", "--workspace", "not-this-one", "-f", fleet.Documents(export)}
	requireResults := func(want api.ApplyResult, args ...string) {
		t.Helper()
		applied := harness.JSON[api.Applied](fleet, args...)
		require.Len(t, applied.Objects, 8)
		for _, object := range applied.Objects {
			require.Equal(t, want, object.Result, "%+v", object)
			require.Equal(t, fleet.Workspace, object.Workspace)
		}
	}

	rehearsal := fleet.Must(append(apply, "--dry-run")...).Output()
	for _, notActedOn := range []string{"imageScanInterval", "kubeConfigSecret", "Bundle"} {
		assert.Contains(t, rehearsal, notActedOn)
	}
	assert.NotContains(t, rehearsal, "password-of")
	for _, spoilt := range []string{"spec: {repo: 'https://example.test/a', pollingInterval: often}", "spec: {repo: /a/folder/of/the/hub}"} {
		result := fleet.Run(append(apply, "-f", fleet.Documents("{apiVersion: slipway.dev/v1, kind: Source, metadata: {name: spoilt}, "+spoilt+"}"))...)
		assert.Equal(t, 2, result.Code, result)
	}
	requireResults("created", apply...)
	requireResults("unchanged", apply...)

	edge := fleet.NewMember(fleet.Borrow(), "edge", strings.TrimSpace(fleet.Must("cluster", "token", "edge").Stdout))
	edge.Start()
	edge.AwaitAppMessage("web", "Lyon")
	edge.AwaitAppMessage("cache", "version 1.0.0")

	charts.Add("cache", "2.0.0", chartSaying("out of range"))
	charts.Add("cache", "1.1.0", chartSaying("version 1.1.0"))
	fleet.Must("rollout", "watch", "cache", "--commit", "1.1.0")
	assert.Equal(t, "version 1.1.0", edge.Message("cache"))
	assert.Equal(t, map[string]int{"web": 1, "cache": 2}, edge.Deployed(harness.Namespace))
}
