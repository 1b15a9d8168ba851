package revision_test

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/problem"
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
		"helm.valueFiles: unknown key":    {"fleet.yaml": "helm:\n  valueFiles: [a]"},
		"defaultNamspace: unknown key":    {"fleet.yaml": "defaultNamspace: web"},
		"[0].namspace: unknown key":       {"fleet.yaml": prod + "namspace: web"},
		"no folder overlays/prdo":         {"fleet.yaml": "yaml: {overlays: [prdo]}"},
		"no folder overlays/pord":         {"fleet.yaml": prod + "yaml: {overlays: [pord]}"},
		"overlays apply only":             {"fleet.yaml": "yaml: {overlays: [prod]}", "Chart.yaml": chartYAML},
		"repeats the key":                 {"fleet.yaml": "namespace: a\nnamespace: b"},
		"only the first document is read": {"fleet.yaml": "namespace: a\n---\npaused: true"},
		"matches no cluster":              {"fleet.yaml": "targetCustomizations: [{namespace: a}]"},
		"matches nothing":                 {".fleetignore": "a/b.yaml"},
		"replaces the one":                {"a.yaml": configMap("a") + "---\n" + configMap("a")},
		"the file is not deployed":        {"data.yaml": "colour: blue"},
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

func TestAMissingValuesFileFailsItsBundle(t *testing.T) {
	files := repo{"Chart.yaml": chartYAML, "prod-values.yaml": "a: 1", "fleet.yaml": "helm: {valuesFiles: [prod-value.yaml]}"}
	outcomes := build(t, files, everywhere()).Assign(cluster("c"), nil)
	require.Len(t, outcomes, 1)
	require.NotNil(t, outcomes[0].Problem)
	assert.EqualError(t, outcomes[0].Problem, `fleet.yaml:1: helm.valuesFiles[0]: prod-value.yaml does not exist; did you mean "prod-values.yaml"?`)
}
