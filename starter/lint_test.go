package starter

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

const misplacedField = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  template:
    spec:
      containers:
        - name: web
          resources: {limits: {anything: 1}}
          securityContext: {fsGroup: 1000}
`

func lintProblems(t *testing.T, line, dir string) (code int, problems []string) {
	t.Helper()
	got := runLine(t, line+" -o json", dir)
	var result lintResult
	require.NoError(t, json.Unmarshal([]byte(got.stdout), &result), got.stderr)
	for _, p := range result.Problems {
		problems = append(problems, string(p.Severity)+": "+p.Error())
	}
	return got.code, problems
}

func TestLintFindsUnknownFields(t *testing.T) {
	const fsGroup = "spec.template.spec.containers[0].securityContext.fsGroup: unknown field in Deployment "
	for name, tc := range map[string]struct {
		files map[string]string
		code  int
		want  []string
	}{
		"raw": {map[string]string{"a.yaml": "{apiVersion: apps/v1, kind: Deployment, metadata: {name: we}}", "b.yaml": "# web\n" + misplacedField}, 2, []string{
			"error: b.yaml:11: " + fsGroup + "web, as of Kubernetes 1.",
		}},
		"case, lists and wrong types": {map[string]string{"a.yaml": `apiVersion: v1
kind: ServiceList
items:
- metadata: {name: a}
  spec: {ports: {not: a list}}
- metadata: {name: b}
  spec: {clusterIp: None}`}, 2, []string{"error: a.yaml:7: spec.clusterIp: unknown field in Service b"}},
		"a CRD, and the metadata of its kind": {map[string]string{
			"a.yaml": `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a},
  spec: {versions: [{schema: {openAPIV3Schema: {properties: {b: {typ: string, default: {c: d}, x-kubernetes-int-or-string: true}}}}}]}}`,
			"b.yaml": "{apiVersion: a.example.com/v1, kind: Deployment, metadata: {name: a, lables: {}}, spec: {anything: 1}}",
		}, 2, []string{"a.yaml:2: spec.versions[0].schema.openAPIV3Schema.properties.b.typ: ", "b.yaml:1: metadata.lables: "}},
		"an overlay's patch": {map[string]string{
			"fleet.yaml":                 "targetCustomizations: [{name: prod, clusterName: a, yaml: {overlays: [prod]}}]",
			"a.yaml":                     "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}}",
			"overlays/prod/a_patch.yaml": "spec:\n  replica: 2",
		}, 2, []string{"error: overlays/prod/a_patch.yaml:2: spec.replica: with customization prod: unknown field"}},
		"Kustomize": {map[string]string{
			"k/fleet.yaml": "", "k/kustomization.yaml": "{namePrefix: my-, resources: [base]}",
			"k/base/kustomization.yaml": "resources: [a.yaml]", "k/base/a.yaml": misplacedField,
		}, 2, []string{"error: k/base/a.yaml:10: " + fsGroup + "my-web"}},
		"a chart": {map[string]string{
			"c/fleet.yaml": "targetCustomizations: [{clusterName: a, helm: {values: {a: 1}}}]", "c/Chart.yaml": offlineChart, "c/templates/a.yaml": misplacedField,
			"c/templates/test.yaml": "{apiVersion: v1, kind: Pod, metadata: {annotations: {helm.sh/hook: test}}, unknown: 1}",
		}, 0, []string{"warning: c/templates/a.yaml: " + fsGroup + "web"}},
		"a chart elsewhere": {map[string]string{
			"b/fleet.yaml": "helm: {chart: sub}", "b/sub/Chart.yaml": offlineChart, "b/sub/templates/a.yaml": misplacedField,
		}, 0, []string{"fsGroup: web/templates/a.yaml: unknown field in Deployment web"}},
	} {
		t.Run(name, func(t *testing.T) {
			code, problems := lintProblems(t, "lint", shopFolder(t, tc.files))
			assert.Equal(t, tc.code, code)
			require.Len(t, problems, len(tc.want), problems)
			for i, want := range tc.want {
				assert.Contains(t, problems[i], want)
			}
		})
	}
}

func TestLintAllowsTheFieldsOfANewerKubernetesOnRequest(t *testing.T) {
	dir := shopFolder(t, map[string]string{"a.yaml": misplacedField})
	code, problems := lintProblems(t, "lint --allow-unknown-fields", dir)
	assert.Equal(t, 0, code)
	require.Len(t, problems, 1)
	assert.Contains(t, problems[0], "warning: a.yaml:10: ")
	assert.Equal(t, 0, runLine(t, "render", dir).code)
}

func TestLintShowsNoSecretsValue(t *testing.T) {
	dir := shopFolder(t, map[string]string{
		"fleet.yaml": "helm: {valuesFrom: [{secretKeyRef: {name: extra}}]}", "Chart.yaml": offlineChart,
		"templates/a.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringdata: {b: plain-password}, {{ .Values.c }}}",
	})
	secret := writeFile(t, "secret.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: extra}, stringData: {values.yaml: 'c: given-password'}}")
	got := runLine(t, "lint -f "+secret, dir)
	assert.Contains(t, got.stdout, `stringdata: unknown field in Secret a`)
	assert.Contains(t, got.stdout, `did you mean "stringData"?`)
	assert.Contains(t, got.stderr, "Warnings: 2.")
	assert.NotContains(t, got.stdout+got.stderr, "password")
}

func TestLintWarnsOfAChartThatOnlyHelm3Renders(t *testing.T) {
	code, problems := lintProblems(t, "lint", shopFolder(t, map[string]string{
		"Chart.yaml": offlineChart, "values.yaml": "a: null", "values.schema.json": `{"required": ["a"]}`,
	}))
	assert.Equal(t, 0, code)
	require.Len(t, problems, 1)
	assert.Contains(t, problems[0], "rendered by Helm 3's rules")
}

func TestAReleasesWarningsAreShown(t *testing.T) {
	h := newFakeHub(t)
	release := wire.ReleaseStatus{Bundle: "shop-web", State: wire.StateReady, Warnings: []string{"unknown field \x1b[2Ja", "unknown field b"}}
	h.on(api.GetStatus, api.Status{Clusters: []api.ClusterStatus{{
		Cluster: api.Cluster{Name: "eu-1", State: api.ClusterOnline}, Releases: []api.ReleaseStatus{{Source: "shop", ReleaseStatus: release}},
	}}})
	h.on(api.DeploySource, shopRollout(7, api.RolloutRunning))
	h.on(api.GetRollout, shopRollout(7, api.RolloutSucceeded))

	for _, line := range []string{"status", "status eu-1", deployShop} {
		got := runLine(t, line)
		assert.Equal(t, 0, got.code, got.stderr)
		assert.Contains(t, got.stdout, "shop-web has warnings on eu-1: see `slipway status eu-1 shop-web`\n    unknown field ", line)
		assert.NotContains(t, got.stdout, "\x1b")
	}
	assert.Contains(t, runLine(t, "status eu-1 shop-web").stdout, "\n  - unknown field b\n")
	assert.Contains(t, runLine(t, "status eu-1 shop-web -o json").stdout, `"unknown field b"`)
}

func TestLintAcceptsADependencyInAnotherSource(t *testing.T) {
	dir := shopFolder(t, map[string]string{"fleet.yaml": "dependsOn: [{name: storage-crds}]", "Chart.yaml": offlineChart})
	got := runLine(t, "lint --strict", dir)
	assert.Equal(t, 0, got.code)
	assert.Contains(t, got.stderr, "storage-crds")
}

func TestLintFailsATemplateThatNoValuesCouldMend(t *testing.T) {
	for _, helm := range []string{"valuesFrom: [{secretKeyRef: {name: extra}}]", "values: {a: '${ .ClusterName }'}"} {
		for template, want := range map[string]int{"{{ if .Values.a }}": 2, `{{ required "give b" .Values.b }}`: 0} {
			got := runLine(t, "lint", shopFolder(t, map[string]string{
				"fleet.yaml": "helm: {" + helm + "}", "Chart.yaml": offlineChart, "templates/a.yaml": template,
			}))
			assert.Equal(t, want, got.code, "%s with %s: %s", template, helm, got.stderr)
		}
	}
}

func TestLintGroupsRepeatsOfAWarning(t *testing.T) {
	files := map[string]string{}
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		files[name+"/fleet.yaml"], files[name+"/Chart.yaml"] = "colour: blue", offlineChart
	}
	dir := shopFolder(t, files)
	got := runLine(t, "lint", dir)
	assert.Equal(t, 1, strings.Count(got.stdout, "warning:"))
	assert.Contains(t, strings.Join(strings.Fields(got.stdout), " "), "(also at b/fleet.yaml:1, c/fleet.yaml:1, d/fleet.yaml:1 and 1 more")
	_, problems := lintProblems(t, "lint", dir)
	assert.Len(t, problems, 5)
}

func TestAChartRendersWithoutADependencyThatMayNotBeFetched(t *testing.T) {
	got := runLine(t, "render", shopFolder(t, map[string]string{
		"fleet.yaml":                 "helm: {disableDependencyUpdate: true}",
		"Chart.yaml":                 "{apiVersion: v2, name: web, version: 1.0.0, appVersion: '1.10', dependencies: [{name: redis, version: 1.0.0}, {name: db, version: 1.0.0}]}",
		"charts/db/Chart.yaml":       "{apiVersion: v2, name: db, version: 1.0.0}",
		"charts/db/templates/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: from-db}}",
	}))
	require.Equal(t, 0, got.code, got.stderr)
	assert.Contains(t, got.stdout, "from-db")
	assert.Contains(t, got.stderr, "the dependency redis is not deployed")
}

func TestASyntaxErrorInAChartsSecretQuotesNoValue(t *testing.T) {
	got := runLine(t, "lint", shopFolder(t, map[string]string{
		"Chart.yaml": offlineChart, "templates/a.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {a: *hunter2 }}",
	}))
	assert.Contains(t, got.stdout, "anchor")
	assert.NotContains(t, got.stdout+got.stderr, "hunter2")
}
