package revision_test

import (
	"encoding/json"
	"maps"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/revision"
)

// with returns the files with others laid over them.
func (r repo) with(others repo) repo {
	all := maps.Clone(r)
	maps.Copy(all, others)
	return all
}

func TestIgnoredInputIsMarkedAndKeepsItsIdentityWhenLinesMove(t *testing.T) {
	base := repo{"a.yaml": configMap("a"), "overlays/prod/b.yaml": configMap("b")}
	const prod = "targetCustomizations:\n- clusterName: prod\n  "
	identities := map[string]bool{}
	for want, slip := range map[string]repo{
		"helm.valueFiles: unknown key":      {"fleet.yaml": "helm:\n  valueFiles: [a]"},
		"defaultNamspace: unknown key":      {"fleet.yaml": "defaultNamspace: web"},
		"[0].namspace: unknown key":         {"fleet.yaml": prod + "namspace: web"},
		"no folder overlays/prdo":           {"fleet.yaml": "yaml: {overlays: [prdo]}"},
		"no folder overlays/pord":           {"fleet.yaml": prod + "yaml: {overlays: [pord]}"},
		"overlays apply only":               {"fleet.yaml": "yaml: {overlays: [prod]}", "Chart.yaml": chartYAML},
		"repeats the key":                   {"fleet.yaml": "namespace: a\nnamespace: b"},
		"only the first document is read":   {"fleet.yaml": "namespace: a\n---\npaused: true"},
		"matches no cluster":                {"fleet.yaml": "targetCustomizations: [{namespace: a}]"},
		"matches nothing":                   {".fleetignore": "a/b.yaml"},
		"helm.chart: is not used":           {"fleet.yaml": "helm: {repo: 'oci://registry.test/web'}\n" + prod + "helm: {chart: api}"},
		"[0].helm.repo: is not used":        {"fleet.yaml": "helm: {chart: 'oci://registry.test/web'}\n" + prod + "helm: {repo: 'https://mirror.test'}"},
		"replaces the one":                  {"a.yaml": configMap("a") + "---\n" + configMap("a")},
		"the file is not deployed":          {"data.yaml": "colour: blue"},
		`put a line "---" before it`:        {"a.yaml": configMap("a") + configMap("c")},
		"a.yaml:6: data: repeats the key":   {"a.yaml": configMap("a") + "data: {a: b}\ndata: {c: d}"},
		"v.yaml:2: db: repeats the key":     {"fleet.yaml": "helm: {chart: ., valuesFiles: [v.yaml]}", "Chart.yaml": chartYAML, "v.yaml": "db: {enabled: true}\ndb: {size: 1}"},
		"c.YAML: the file is not deployed":  {"c.YAML": configMap("c")},
		"c.ymal: the file is not deployed":  {"c.ymal": configMap("c")},
		"Fleet.yaml: the file is not read":  {"Chart.yaml": chartYAML, "Fleet.yaml": "namespace: a"},
		"db/flet.yml: the file is not read": {"Chart.yaml": chartYAML, "db/flet.yml": "namespace: a"},
		"fleet.yml: the file is not read":   {"fleet.yaml": "namespace: a", "fleet.yml": "namespace: b"},
		"db: no bundle deploys this chart":  {"db/Chart.yaml": chartYAML, "db/charts/sub/Chart.yaml": chartYAML},
		"no folder overlays/prd": {
			"fleet.yaml": prod + "yaml: {overlays: [prd]}\n- {clusterName: dev, helm: {chart: db}}", "db/Chart.yaml": chartYAML,
		},
	} {
		t.Run(want, func(t *testing.T) {
			before := build(t, base.with(slip), everywhere()).Problems()
			require.Len(t, before, 1)
			assert.Contains(t, before[0].Error(), want)
			assert.Equal(t, problem.Warning, before[0].Severity)
			assert.True(t, before[0].Ignored)
			assert.NotContains(t, identities, before[0].Identity())
			identities[before[0].Identity()] = true

			for name := range slip {
				slip[name] = "# A comment.\n" + slip[name]
			}
			after := build(t, base.with(slip), everywhere()).Problems()
			require.Len(t, after, 1)
			assert.Equal(t, before[0].Identity(), after[0].Identity())
		})
	}
}

func TestAWarningOfInputThatIsUsedIsNotMarkedIgnored(t *testing.T) {
	problems := build(t, repo{"a.yaml": configMap("a"), "fleet.yaml": "labels: {version: 1.10}"}, everywhere()).Problems()
	require.Len(t, problems, 1)
	assert.False(t, problems[0].Ignored)
}

func TestWhatOnlyResemblesASlipGetsNoWarning(t *testing.T) {
	assert.Empty(t, build(t, repo{
		"a.yaml":                configMap("a") + "data: &d {a: b}\nbinaryData: {<<: *d, a: c}",
		"a.yaml.bak":            configMap("a"),
		"pom.xml":               "<project/>",
		"fleets.yaml":           configMap("fleets"),
		"charts/web/Chart.yaml": chartYAML,
		"web/fleet.yaml":        "helm: {chart: /workspace/source/charts/web}",
		"db/fleet.yaml":         "helm: {chart: chart}",
		"db/chart/Chart.yaml":   chartYAML,
		"db/chart/files/a.YAML": "a: b",
	}, everywhere()).Problems())
}

func TestAListWithASlipInItsItemsFailsItsBundle(t *testing.T) {
	files := repo{"a.yaml": "{apiVersion: v1, kind: List, Items: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]}"}
	outcomes := build(t, files, everywhere()).Assign(cluster("c"), nil)
	require.Len(t, outcomes, 1)
	require.NotNil(t, outcomes[0].Problem)
	assert.EqualError(t, outcomes[0].Problem, `a.yaml:1: the List has no items; write "items" for "Items"`)
}

func TestAMissingValuesFileFailsItsBundle(t *testing.T) {
	for entry, want := range map[string]string{
		"prod-value.yaml": `prod-value.yaml does not exist; did you mean "prod-values.yaml"?`,
		"null":            `"" is not a file; name a values file, or remove the entry`,
	} {
		files := repo{"Chart.yaml": chartYAML, "prod-values.yaml": "a: 1", "fleet.yaml": "helm: {valuesFiles: [" + entry + "]}"}
		outcomes := build(t, files, everywhere()).Assign(cluster("c"), nil)
		require.Len(t, outcomes, 1)
		require.NotNil(t, outcomes[0].Problem)
		assert.EqualError(t, outcomes[0].Problem, "fleet.yaml:1: helm.valuesFiles[0]: "+want)
	}
}

func TestAFolderThatStopsBeingABundleIsPointedOut(t *testing.T) {
	files := repo{"apps/api/a.yaml": configMap("a"), "apps/web/a.yaml.bak": configMap("a")}
	problems := build(t, files, everywhere(paths("apps/*"))).Problems()
	require.Len(t, problems, 1)
	assert.EqualError(t, problems[0], `paths: "apps/web" holds no bundle`)
	assert.True(t, problems[0].Ignored)
}

func TestAFleetYMLAloneIsABundle(t *testing.T) {
	r := build(t, repo{"ns/fleet.yml": "{defaultNamespace: team, namespaceLabels: {team: blue}}"}, everywhere())
	assert.Empty(t, r.Problems())
	got := only(t, r, cluster("c"))
	assert.Equal(t, "team/shop-ns", got.Assignment.Release.String())
	assert.Equal(t, map[string]string{"team": "blue"}, got.spec.Namespace.Labels)
	assert.Empty(t, got.objects(t))
}

// The file is what version 0.1.0 packed of a bundle with a ConfigMap, and a Service that says "Kind".
func TestAStoredRevisionWithAMalformedObjectKeepsItsAssignment(t *testing.T) {
	data, err := os.ReadFile("testdata/malformed-v0.1.0.json")
	require.NoError(t, err)
	var stored struct {
		Root, Assignment digest.Digest
		Blobs            map[digest.Digest][]byte
	}
	require.NoError(t, json.Unmarshal(data, &stored))
	r, err := revision.Load(t.Context(), stored.Root, getFrom(stored.Blobs))
	require.NoError(t, err)
	assert.Equal(t, stored.Assignment, only(t, r, cluster("c")).Assignment.Digest)
}
