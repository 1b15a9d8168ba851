package bundle_test

import (
	"encoding/json"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/spec/bundle"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

func TestName(t *testing.T) {
	for text, want := range map[string]string{
		"repo":             "repo",
		"repo/apps/my_app": "repo-apps-my-app-d9b93c17",
		"repo/a--b/-c-":    "repo-a-b-c",
		"platform/infrastructure/clusters/production/monitoring-stack": "platform-infrastructure-clusters-production-mon-f4251",
		strings.Repeat("a", 53): strings.Repeat("a", 53),
		"":                      "d41d8cd98f00b204e9800998",
	} {
		assert.Equal(t, want, bundle.Name(text))
	}
	assert.Regexp(t, `^a{46}-[0-9a-f]{5}$`, bundle.Name(strings.Repeat("a", 46)+"/"+strings.Repeat("b", 20)))
	assert.Regexp(t, `^repo-caf-cr-me-[0-9a-f]{8}$`, bundle.Name("repo/Café crème"))
}

func read(t *testing.T, config string) (*bundle.Bundle, []problem.Problem) {
	t.Helper()
	b, problems, err := bundle.NewRepo(fstest.MapFS{"fleet.yaml": {Data: []byte(config)}}).Read("shop", source.Bundle{Base: "."})
	require.NoError(t, err)
	for layer := bundle.Root; layer < b.Customizations(); layer++ {
		problems = append(problems, b.CheckLayer(layer)...)
	}
	return b, problems
}

func TestChecks(t *testing.T) {
	custom := func(root, options string) string {
		return root + "\ntargetCustomizations:\n- {clusterName: a, " + options + "}"
	}
	for config, want := range map[string]string{
		"defaultNamepsace: a":                                               `warning: fleet.yaml:1: defaultNamepsace: unknown key; did you mean "defaultNamespace"?`,
		"\nvaluesFiles: [a]":                                                `warning: fleet.yaml:2: valuesFiles: unknown key; move it under "helm"`,
		"helm: {version: 1.10}":                                             `warning: fleet.yaml:1: helm.version: read as the text "1.10"`,
		"name: a\n---\nname: b":                                             "warning: fleet.yaml:3: only the first document is read",
		"imageScans: [{image: a}]":                                          "warning: fleet.yaml:1: imageScans: image scans are not acted on",
		"deleteNamespace: true":                                             "warning: fleet.yaml:1: deleteNamespace: has no effect here",
		"targets: [{name: a}]":                                              "warning: fleet.yaml:1: targets[0]: matches no cluster",
		"overrideTargets: []":                                               "warning: fleet.yaml:1: overrideTargets: the source's targets do not limit this bundle",
		"helm: {valuesFrom: [{}]}":                                          "warning: fleet.yaml:1: helm.valuesFrom[0]: names no object",
		"name: My App":                                                      `error: fleet.yaml:1: name: "My App" is not a valid name`,
		"namespace: ${ .ClusterName }":                                      "it is not a template",
		"dependsOn: [{}]":                                                   "error: fleet.yaml:1: dependsOn[0]: names no bundle",
		"targetCustomizationMode: all":                                      `error: fleet.yaml:1: targetCustomizationMode: "all" is not a mode`,
		"dependsOn: [{name: a, acceptedStates: [ready]}]":                   `error: fleet.yaml:1: dependsOn[0].acceptedStates[0]: "ready" is not a state; did you mean "Ready"?`,
		"rolloutStrategy: {maxUnavailable: '1.5'}":                          `error: fleet.yaml:1: rolloutStrategy.maxUnavailable: "1.5" is not an amount`,
		"rolloutStrategy: {maxUnavailable: half}":                           `error: fleet.yaml:1: rolloutStrategy.maxUnavailable: "half" is not an amount`,
		"downstreamResources: [{kind: Pod, name: a}]":                       "error: fleet.yaml:1: downstreamResources[0]: needs a name, and the kind",
		"helm: {valuesFrom: [{secretKeyRef: {key: a}}]}":                    "error: fleet.yaml:1: helm.valuesFrom[0]: the reference has no name",
		"namespaceLabels: {a b: c}":                                         "error: fleet.yaml:1: namespaceLabels: a b is not a valid label",
		"namespaceLabels: {pod-security.kubernetes.io/enforce: privileged}": "is not set, as in Fleet",
		"targets:\n- clusterSelector: {}\n- clusterName: a":                 "warning: fleet.yaml:3: targets[1]: never applies",
		custom("helm: {atomic: true}", "helm: {atomic: false}"):             "warning: fleet.yaml:3: targetCustomizations[0].helm.atomic: applies to the matching clusters, where Fleet",
		custom("namespace: a", "namespace: '-'"):                            `"-" takes back the root's setting`,
		custom("targetCustomizationMode: AllMatches\nhelm: {chart: c, version: '1'}\ntargets: [{clusterName: a, helm: {version: '2'}}]", "helm: {atomic: true}"): "puts back the root's chart and version",
	} {
		_, problems := read(t, config)
		require.Len(t, problems, 1, config)
		assert.Contains(t, string(problems[0].Severity)+": "+problems[0].Error(), want)
	}
	_, problems := read(t, "resources: []\ncontentsId: a\nHELM: {ReleaseName: a.b}")
	assert.Empty(t, problems)
}

func TestMatch(t *testing.T) {
	const customizations = `
targetCustomizations:
- {clusterSelector: {matchLabels: {env: prod}}}
- {clusterName: off, doNotDeploy: true}
- {clusterName: prod}
targets: [{clusterName: first}]
`
	prod := map[string]string{"env": "prod"}
	clusters := []target.Cluster{
		{Name: "plain", Groups: []target.Group{{Name: "default"}}}, {Name: "prod", Labels: prod}, {Name: "first", Labels: prod}, {Name: "off", Labels: prod},
	}
	none := []int{}
	for name, tc := range map[string]struct {
		config   string
		bySource bool
		want     [4][]int // nil where the cluster does not get the bundle
	}{
		"first match":                   {customizations, true, [4][]int{none, {1}, {0}, {1}}},
		"all matches":                   {customizations + "targetCustomizationMode: AllMatches", true, [4][]int{none, {1, 3}, {0, 1}, nil}},
		"customizations add no cluster": {customizations, false, [4][]int{}},
		"overrideTargets replace":       {customizations + "overrideTargets: [{clusterName: prod}]", false, [4][]int{nil, {1}, nil, nil}},
		"empty: customizations select":  {customizations + "overrideTargets: []", true, [4][]int{nil, {1}, {0}, {1}}},
		"empty: else the default group": {"overrideTargets: []", true, [4][]int{none, nil, nil, nil}},
		"null overrides nothing":        {"overrideTargets:", true, [4][]int{none, none, none, none}},
	} {
		b, _ := read(t, tc.config)
		var got [4][]int
		for i, c := range clusters {
			if layers, ok := b.Match(c, tc.bySource, none); ok {
				got[i] = layers
			}
		}
		assert.Equal(t, tc.want, got, name)
	}
	assert.True(t, bundle.SourceSelects(nil, clusters[0]))
	assert.False(t, bundle.SourceSelects(nil, clusters[1]))
}

func TestOptions(t *testing.T) {
	b, _ := read(t, `
defaultNamespace: root
namespace: root
keepResources: true
namespaceLabels: {a: root, b: root}
correctDrift: {enabled: true, force: true}
yaml: {overlays: [root]}
kustomize: {dir: root}
diff: {comparePatches: [{kind: A, jsonPointers: [/root]}, {kind: B}]}
downstreamResources: [{kind: Secret, name: a}]
helm:
  chart: root
  version: "1"
  timeoutSeconds: 60
  atomic: true
  values: {m: {a: root, b: root}}
  templateValues: {a: root, b: root}
  valuesFrom: [{secretKeyRef: {name: a}}, {configMapKeyRef: {name: a}}]
targetCustomizations:
- namespace: "-"
  namespaceLabels: {b: one}
  correctDrift: {enabled: true}
  yaml: {overlays: [one]}
  diff: {comparePatches: [{kind: C}, {kind: A, jsonPointers: [/one]}]}
  downstreamResources: [{kind: secret, name: a}, {kind: ConfigMap, name: a}]
  helm:
    version: "2"
    repo: one
    timeoutSeconds: -1
    force: true
    values: {m: {b: one}}
    templateValues: {b: one}
    valuesFrom: [{secretKeyRef: {name: b}}, {secretKeyRef: {name: a}, optional: true}]
- {defaultNamespace: two, helm: {atomic: false}}
- {namespaceLabels: {a: unmatched}}
`)
	want, err := yaml.YAMLToJSON([]byte(`
defaultNamespace: two
keepResources: true
namespaceLabels: {a: root, b: one}
correctDrift: {enabled: true}
yaml: {overlays: [root, one]}
kustomize: {dir: root}
diff: {comparePatches: [{kind: A, jsonPointers: [/one]}, {kind: B}, {kind: C}]}
downstreamResources: [{kind: secret, name: a}, {kind: ConfigMap, name: a}]
helm:
  chart: root
  repo: one
  version: "1"
  atomic: false
  force: true
  disableDependencyUpdate: false
  values: {m: {a: root, b: one}}
  templateValues: {a: root, b: one}
  valuesFrom: [{secretKeyRef: {name: a}, optional: true}, {configMapKeyRef: {name: a}}, {secretKeyRef: {name: b}}]
`))
	require.NoError(t, err)
	got, err := json.Marshal(b.Options([]int{0, 1}))
	require.NoError(t, err)
	assert.JSONEq(t, string(want), string(got))
	assert.Equal(t, "2", b.Options([]int{0, 2}).Helm.Version)
}

func TestFiles(t *testing.T) {
	fsys := fstest.MapFS{
		".fleetignore":       {Data: []byte("kept.yaml")},
		"b/.fleetignore":     {Data: []byte("\uFEFF# comment\r\n\r\n*.md  \r\ndocs/*\r\nspace\\ \r\ntmp\r\nsub/\r\n!a.md\r\n")},
		"b/sub/.fleetignore": {Data: []byte("local.yaml")},
	}
	kept := []string{"docs.yaml", "kept.yaml", "local.yaml", "other/docs", "space", "sub/kept.yaml"}
	for _, name := range append([]string{".hidden", ".dir/a", "a.md", "sub/b.md", "sub/docs/a", "space ", "sub/tmp/a", "sub/local.yaml"}, kept...) {
		fsys["b/"+name] = &fstest.MapFile{}
	}
	files, warnings, err := bundle.NewRepo(fsys).Files(t.Context(), "b")
	require.NoError(t, err)
	assert.Equal(t, kept, files.Paths())
	require.Len(t, warnings, 2)
	assert.Contains(t, warnings[0].Error(), `b/.fleetignore:7: "sub/" matches nothing`)
}
