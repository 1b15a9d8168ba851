package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

const workspaceObjects = `
{apiVersion: fleet.cattle.io/v1alpha1, kind: ClusterGroup, metadata: {name: stores, labels: {size: "1.10"}}, spec: {selector: {matchLabels: {kind: store}}}}
---
{apiVersion: fleet.cattle.io/v1alpha1, kind: ClusterGroup, metadata: {name: spare}, spec: {selector: {}}}
---
apiVersion: fleet.cattle.io/v1alpha1
kind: Cluster
metadata: {name: away, labels: {kind: depot}, annotations: {note: "a\e[31m\nb\x85"}}
spec: {templateValues: {z: {b: "no", a: 1.5}, id: 9007199254740993, none: null}}
---
{apiVersion: fleet.cattle.io/v1alpha1, kind: Schedule, metadata: {name: never},
  spec: {schedule: "0 0 0 1 1 * 2099", duration: 1h, location: Europe/Berlin, targets: {clusters: [{clusterName: late}]}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: pull}, stringData: {key: hunter2-hunter2}}
---
{apiVersion: v1, kind: Secret, metadata: {name: git}, stringData: {username: ci, password: hunter3-hunter3}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {text: "on\n"}, binaryData: {bytes: /w==}}
---
{apiVersion: fleet.cattle.io/v1alpha1, kind: HelmOp, metadata: {name: chart},
  spec: {paused: true, helm: {repo: "https://charts.invalid", chart: web, version: "1.10", values: {b: 1, a: "2"}}}}
---
{apiVersion: slipway.dev/v1, kind: Source, metadata: {name: shop},
  spec: {repo: %q, follow: false, targets: [{clusterGroup: stores}], rollout: {waves: [{name: first, clusterName: store, soak: 1s, maxFailed: 10%%}]}}}
`

func TestAWorkspaceIsListedExportedAndTidied(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	store, late := fleet.Join("store", "kind=store"), fleet.Join("late", "kind=store")
	repo := fleet.Repo("shop", harness.App("shop", "helm: {values: {message: one}}", "downstreamResources: [{kind: Secret, name: pull}]"))
	fleet.Must("apply", "-f", fleet.Documents(fmt.Sprintf(workspaceObjects, repo.URL)))
	fleet.Must("rollout", "watch", "shop")
	require.Equal(t, "one", store.Message("shop"))
	require.Nil(t, late.ConfigMap(harness.Namespace, "shop"))

	assert.Regexp(t, `stores +kind=store +size=1.10 +late, store`, fleet.Must("group", "list").Stdout)
	assert.Regexp(t, `never .* closed, opens in .* late`, fleet.Must("schedule", "list").Stdout)
	assert.Regexp(t, fleet.Workspace+` +3 +2`, fleet.Must("workspace", "list").Stdout)
	assert.Regexp(t, `(?s)Groups +spare, stores.*shop +first +1`, fleet.Must("cluster", "show", "store").Stdout)
	assert.Equal(t, []string{"id", "none", "z"}, harness.JSON[api.ClusterDetail](fleet, "cluster", "show", "away").ValueKeys)

	fleet.Must("cluster", "label", "--selector", "kind=store", "tier=gold")
	assert.Equal(t, []string{"late", "store"}, harness.JSON[api.PausedClusters](fleet, "cluster", "pause", "--selector", "tier=gold").Clusters)
	for _, format := range []string{"text", "json"} {
		export := fleet.Must("export", "-o", format)
		assert.NotRegexp(t, "hunter|aHVudGVy|\x1b", export.Output())
		assert.Contains(t, export.Stderr, "Secret pull")
		applied := harness.JSON[api.Applied](fleet, "apply", "-f", fleet.Documents(export.Stdout))
		assert.Len(t, applied.Objects, 9)
		for _, o := range applied.Objects {
			assert.Equal(t, api.Unchanged, o.Result, "%s %s in %s", o.Kind, o.Name, format)
		}
	}
	fleet.Must("cluster", "resume", "--selector", "tier=gold")
	assert.Len(t, harness.JSON[[]api.Cluster](fleet, "cluster", "list", "--selector", "tier=gold"), 2)

	assert.Contains(t, fleet.Run("delete", "group", "spare", "stores").Stderr, "the source shop names it")
	assert.Contains(t, fleet.Run("delete", "secret", "pull").Stderr, "the bundle shop of the source shop reads it")
	assert.Contains(t, fleet.Run("delete", "group", "spare", "spear").Stderr, `no ClusterGroup "spear"`)
	fleet.Must("delete", "group", "spare")
	assert.Len(t, harness.JSON[[]api.Group](fleet, "group", "list"), 1)
	fleet.Must("delete", "secret", "git")
	assert.Empty(t, harness.JSON[[]api.Credential](fleet, "credential", "list"))
	fleet.Must("delete", "schedule", "never", "--reason", "open all day")
	late.AwaitAppMessage("shop", "one")
}
