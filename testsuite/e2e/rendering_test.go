package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/slipway-cd/slipway/internal/protocol/api"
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

func TestAnUnknownFieldIsShownFromLintToStatus(t *testing.T) {
	t.Parallel()
	fleet := harness.New(t)
	m := fleet.Join("dev")
	const object = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: b}, colour: red, size: large}"
	chart := fleet.Folder(remotes.Files{
		"fleet.yaml": "namespace: web", "Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0}", "templates/a.yaml": object,
	})
	assert.Contains(t, fleet.Must("lint", chart).Stdout, "warning: templates/a.yaml: colour: unknown field in ConfigMap settings")

	deployed := fleet.Must("deploy", chart, "--name", "web", "--all")

	assert.Equal(t, "b", m.ConfigMap("web", "settings").Data["a"])
	const pointer = "web has warnings on dev: see `slipway status dev web`"
	assert.Contains(t, deployed.Stdout, pointer)
	assert.Contains(t, fleet.Must("status").Stdout, pointer)
	shown := fleet.Must("status", "dev", "web").Stdout
	assert.Contains(t, shown, "colour")
	assert.Contains(t, shown, "size")
	assert.Len(t, harness.JSON[api.Status](fleet, "status", "dev", "web").Clusters[0].Releases[0].Warnings, 2)

	raw := fleet.Folder(remotes.Files{"fleet.yaml": "namespace: raw", "a.yaml": object})
	assert.Contains(t, fleet.Run("lint", raw).Stdout, "error: a.yaml:1: colour: unknown field in ConfigMap settings")
	assert.Contains(t, fleet.Run("deploy", raw, "--name", "raw", "--all").Output(), "raw failed on dev: InvalidObject")
}
