package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/testkit/remotes"
	"github.com/slipway-cd/slipway/testsuite/internal/harness"
)

func TestWhatHelm4RendersReachesTheCluster(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	m := fleet.Join("dev")
	const list = `{apiVersion: v1, kind: ConfigMapList, items: [{metadata: {name: listed}, data: {text: "a\x7f\x85\x9fb"}}]}`
	folder := fleet.Folder(remotes.Files{
		"chart/fleet.yaml":         "namespace: chart",
		"chart/Chart.yaml":         "{apiVersion: v2, name: app, version: 1.0.0}",
		"chart/values.yaml":        "size: 1\nname: null\n---\nregion: eu\n",
		"chart/values.schema.json": `{"properties": {"name": {"type": "string"}}}`,
		"chart/templates/a.yaml":   "{apiVersion: v1, kind: ConfigMap, metadata: {name: values}, data: {all: {{ mustToYaml .Values | quote }}}}",
		"chart/templates/b.yaml":   list,
		"chart/templates/c.yaml":   "{kind: Pod, metadata: {annotations: {helm.sh/hook: test}}}",
		"raw/fleet.yaml":           "namespace: raw",
		"raw/a.yaml":               list,
		"built/fleet.yaml":         "namespace: built",
		"built/kustomization.yaml": "resources: [a.yaml]",
		"built/a.yaml":             list,
	})

	fleet.Must("lint", folder, "--strict")
	fleet.Must("deploy", folder, "--name", "shop", "--all")

	assert.Equal(t, "region: eu\nsize: 1", m.ConfigMap("chart", "values").Data["all"])
	for _, namespace := range []string{"chart", "raw", "built"} {
		assert.Equal(t, "a\x7f\u0085\u009fb", m.ConfigMap(namespace, "listed").Data["text"], namespace)
	}
	assert.Contains(t, m.Helm("get", "hooks", "shop-chart", "--namespace", "chart"), "kind: Pod")
}
