package revision_test

import (
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/build/revision"
)

func TestTemplatesSeeTheGitRepo(t *testing.T) {
	r := build(t, repo{"Chart.yaml": chartYAML, "fleet.yaml": `
dependsOn: [{selector: {matchLabels: {repo: '${ .GitRepo.Name }', cluster: '${ .ClusterName }'}}}]
helm: {values: {from: '${ .GitRepo.Namespace }/${ .GitRepo.Name }'}, templateValues: {whole: '${ len . }'}}`}, everywhere())
	for _, name := range []string{"one", "two"} {
		got := only(t, r, cluster(name))
		assert.JSONEq(t, `{"from": "default/shop", "whole": 5}`, string(got.spec.Values))
		assert.Equal(t, map[string]string{"repo": "shop", "cluster": name}, got.spec.DependsOn[0].Selector.MatchLabels)
	}
	assert.ErrorContains(t, r.Assign(cluster("not a label"), nil)[0].Problem, "dependsOn[0].selector.matchLabels.cluster")
}

func TestOnlyALikelySlipInADependencyIsAWarning(t *testing.T) {
	for name, meant := range map[string]string{
		"shop-backend-servise": "shop-backend-service", "backend-service": "shop-backend-service",
		"shop-wob": "", "ship-backend-service": "", "other": "",
	} {
		r := build(t, repo{
			"backend-service/fleet.yaml": "", "backend-service/a.yaml": configMap("a"),
			"web/fleet.yaml": "dependsOn: [{name: " + name + "}]", "web/a.yaml": configMap("b"),
		}, everywhere())
		problems, _ := r.Lint()
		if meant != "" {
			assert.Contains(t, texts(problems), `did you mean "`+meant+`"?`)
			assert.Empty(t, r.Unchecked())
			continue
		}
		assert.Empty(t, problems, name)
		require.Len(t, r.Unchecked(), 1)
		assert.Contains(t, r.Unchecked()[0].Reason, name)
	}
}

func TestHelmIgnoreDropsWhatCouldOnlyFailTheChart(t *testing.T) {
	r := build(t, repo{
		"Chart.yaml": chartYAML, ".helmignore": "tests/\n*.md",
		"templates/README.md": "Read this.", "templates/tests/suite.yaml": "suite: web",
		"templates/tests/hook.yaml": configMap("a") + "  annotations: {helm.sh/hook: test}",
	}, everywhere())
	assert.Empty(t, r.Problems())
	assert.Equal(t, []string{"Chart.yaml", "templates/tests/hook.yaml"}, only(t, r, dev).content.Chart.Paths())
}

func TestAFolderThatCouldNotBeFetchedFailsOnlyItsReaders(t *testing.T) {
	files := tree.NewFS()
	for name, text := range (repo{"app/a.yaml": configMap("a"), "reader/fleet.yaml": "helm: {valuesFiles: [../docs/theme/v.yaml]}"}) {
		require.NoError(t, files.AddFile(name, int64(len(text)), func() ([]byte, error) { return []byte(text), nil }))
	}
	require.NoError(t, files.AddDir("docs/theme"))
	require.NoError(t, files.AddLink("links/a", "../docs/theme/a"))
	for _, cause := range []error{errors.New("down"), problem.Problem{Severity: problem.Error, Message: "refused"}} {
		require.NoError(t, files.MarkUnavailable("docs/theme", cause))
		_, err := revision.Build(t.Context(), files, everywhere(paths("app")), revision.Env{})
		require.NoError(t, err)
		for _, pattern := range []string{".", "docs", "docs/theme/apps", "docs/*/*", "*/*/apps", "links/*"} {
			_, err = revision.Build(t.Context(), files, everywhere(paths("app", pattern)), revision.Env{})
			require.ErrorIs(t, err, cause, pattern)
		}
	}
	r, err := revision.Build(t.Context(), files, everywhere(paths("app", "reader")), revision.Env{})
	require.NoError(t, err)
	outcomes := r.Assign(dev, nil)
	assert.Nil(t, outcomes[0].Problem)
	assert.ErrorContains(t, outcomes[1].Problem, "refused")
}

func TestAFileWithoutItsKeyIsOutlined(t *testing.T) {
	files := repo{"chart/Chart.yaml": chartYAML, "chart/fleet.yaml": "helm: {chart: ., valuesFiles: [values.enc.yaml]}", "raw/fleet.yaml": ""}
	for name, fixture := range map[string]string{"chart/values.enc.yaml": "values.yaml", "raw/secrets.yaml": "manifests.yaml"} {
		data, err := os.ReadFile("internal/sops/testdata/" + fixture)
		require.NoError(t, err)
		files[name] = string(data)
	}
	r, err := revision.Build(t.Context(), files.fs(), everywhere(), revision.Env{OutlineLocked: true})
	require.NoError(t, err)
	problems, trials := r.Lint()
	assert.Empty(t, problem.FirstError(problems))
	require.Len(t, trials, 2)
	assert.True(t, trials[0].Outlined)
	assert.Contains(t, string(open(t, r, trials[0].Outcome).spec.Values), `"password":"c29wcw=="`)
	require.Len(t, r.Unchecked(), 2)
	assert.Contains(t, r.Unchecked()[1].Reason, "raw/secrets.yaml")
}
