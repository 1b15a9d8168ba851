package starter

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/build/revision"
)

// shopFolder writes the files under a folder named shop.
func shopFolder(t *testing.T, files map[string]string) string {
	t.Helper()
	fsys := fstest.MapFS{}
	for name, text := range files {
		fsys[name] = &fstest.MapFile{Data: []byte(text)}
	}
	dir := filepath.Join(t.TempDir(), "shop")
	require.NoError(t, os.CopyFS(dir, fsys))
	return dir
}

const (
	offlineChart    = "{apiVersion: v2, name: web, version: 1.0.0}"
	offlineTemplate = "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {size: {{ required \"set size\" .Values.size | quote }}}}"
	offlineFleet    = `
apiVersion: fleet.cattle.io/v1alpha1
kind: Cluster
metadata: {name: paris, namespace: fleet-default, labels: {region: eu}}
spec: {templateValues: {size: large}}
---
apiVersion: fleet.cattle.io/v1alpha1
kind: Cluster
metadata: {name: lima, namespace: fleet-default}
---
apiVersion: fleet.cattle.io/v1alpha1
kind: ClusterGroup
metadata: {name: europe, namespace: fleet-default}
spec: {selector: {matchLabels: {region: eu}}}
`
)

func TestRenderForEachWayToGiveACluster(t *testing.T) {
	dir := shopFolder(t, map[string]string{
		"web/Chart.yaml": offlineChart, "web/templates/a.yaml": offlineTemplate,
		"web/fleet.yaml": `
helm: {values: {size: '${ .ClusterName }'}}
targetCustomizations:
- {clusterSelector: {matchLabels: {env: prod}}, helm: {values: {size: labelled}}}
- {clusterGroup: europe, helm: {values: {size: '${ get .ClusterValues "size" }-in-${ .ClusterNamespace }'}}}
- {clusterName: secret, helm: {valuesFrom: [{secretKeyRef: {name: extra}}]}}`,
	})
	fleet := writeFile(t, "fleet.yaml", offlineFleet)
	secret := writeFile(t, "secret.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: extra}, stringData: {values.yaml: 'size: hidden'}}")
	for flags, want := range map[string]string{
		"":                              "local",
		"--cluster oslo":                "oslo",
		"--label env=prod":              "labelled",
		"--group europe":                "-in-default",
		"--cluster paris -f " + fleet:   "large-in-fleet-default",
		"--cluster lima -f " + fleet:    "lima",
		"--cluster secret -f " + secret: "hidden",
	} {
		got := runLine(t, "render "+flags, dir)
		assert.Equal(t, 0, got.code, got.stderr)
		assert.Contains(t, got.stdout, "# Bundle: shop-web, release: default/shop-web\n")
		assert.Contains(t, got.stdout, `"`+want+`"`)
	}
	assert.Contains(t, runLine(t, "render --cluster secret", dir).stderr, "rendered without the values in key values.yaml of Secret default/extra")

	repo := writeFile(t, "repo.yaml", `{apiVersion: fleet.cattle.io/v1alpha1, kind: GitRepo, metadata: {name: store},
  spec: {repo: "https://git.example.com/shop", targetNamespace: forced, targets: [{clusterName: oslo}]}}`)
	assert.Contains(t, runLine(t, "render --cluster oslo -f "+repo, dir).stdout, "release: forced/store-web")
	assert.Contains(t, runLine(t, "render -f "+repo, dir).stderr, "No bundle targets the cluster local")

	for flags, want := range map[string]string{
		"-f " + fleet:             "--cluster must name one of the 2 clusters",
		"--name other -f " + repo: "--name must name one of",
		"--path wbe":              `did you mean "web"?`,
	} {
		got := runLine(t, "render "+flags, dir)
		assert.Equal(t, 2, got.code)
		assert.Contains(t, got.stderr, want)
	}
	assert.Contains(t, runLine(t, "render", fleet).stderr, "is not a folder")
}

func TestRenderPrintsTheBundlesThatWork(t *testing.T) {
	dir := shopFolder(t, map[string]string{
		"bad/fleet.yaml": "", "bad/Chart.yaml": offlineChart, "bad/templates/a.yaml": offlineTemplate,
		"good/fleet.yaml": "defaultNamespace: web", "good/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}",
	})
	got := runLine(t, "render -o json", dir)
	assert.Equal(t, 2, got.code)
	assert.Contains(t, got.stderr, "set size (bundle shop-bad)")
	assert.JSONEq(t, `[{"bundle": "shop-good", "dir": "good", "release": {"namespace": "web", "name": "shop-good"},
		"objects": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}]}]`, got.stdout)
}

func TestLintReportsEveryProblemInOneRun(t *testing.T) {
	dir := shopFolder(t, map[string]string{
		"a/fleet.yaml": "paused: maybe\nhelm: {timeoutSeconds: soon}",
		"b/Chart.yaml": offlineChart, "b/templates/a.yaml": offlineTemplate,
		"b/fleet.yaml": `helm: {values: {size: 1}}
dependsOn: [{name: c}]
targetCustomizations:
- {name: none, clusterName: x, helm: {values: {size: null}}}
- {clusterName: z, helm: {valuesFiles: [gone.yaml]}}
- {name: each, clusterName: lima, helm: {values: {size: '${ .ClusterValues.size }'}}}
- {clusterName: w, helm: {releaseName: shop-c}}`,
		"c/fleet.yaml": "", "c/1.yaml": "a: b: c", "c/2.yaml": "- a",
	})
	got := runLine(t, "lint -o json", dir)
	assert.Equal(t, 2, got.code)
	var result lintResult
	require.NoError(t, json.Unmarshal([]byte(got.stdout), &result))
	want := []string{
		"a/fleet.yaml:1: paused", "a/fleet.yaml:2: helm.timeoutSeconds", "b: with customization none: ",
		`b/fleet.yaml:2: dependsOn[0]: this source, shop, has no bundle c`, "gone.yaml does not exist",
		"c/1.yaml:1: not valid YAML", "c/2.yaml:1: the document is not", "both claim the release default/shop-c",
	}
	require.Len(t, result.Problems, len(want))
	for i, p := range result.Problems {
		assert.Contains(t, p.Error(), want[i])
	}
	assert.Equal(t, [2]int{7, 1}, [2]int{result.Errors, result.Warnings})
	assert.Equal(t, []revision.Unchecked{{
		Bundle: "shop-b", Customization: "each", Reason: "its templates need a cluster's labels or values", Fix: "Give what it needs with -f",
	}}, result.Unchecked)

	got = runLine(t, "lint -f "+writeFile(t, "fleet.yaml", offlineFleet), dir)
	assert.Contains(t, got.stdout, `on cluster lima: template: at <.ClusterValues.size>`)
	assert.Equal(t, 1, strings.Count(got.stdout, "paused"))
}

func TestLintStrict(t *testing.T) {
	dir := shopFolder(t, map[string]string{"fleet.yaml": "namespce: a", "Chart.yaml": offlineChart})
	got := runLine(t, "lint", dir)
	assert.Equal(t, 0, got.code)
	assert.Contains(t, got.stdout, `warning: fleet.yaml:1: namespce: unknown key; did you mean "namespace"?`)
	got = runLine(t, "lint --strict", dir)
	assert.Equal(t, 2, got.code)
	assert.Contains(t, got.stdout, "error: fleet.yaml:1: namespce")

	got = runLine(t, "lint --strict -o json ../examples")
	assert.Equal(t, 0, got.code)
	assert.JSONEq(t, `{"problems": [], "errors": 0, "warnings": 0}`, got.stdout)
}
