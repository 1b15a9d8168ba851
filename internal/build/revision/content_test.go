package revision_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/charts"
	"github.com/slipway-cd/slipway/internal/build/git"
	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
)

func TestRawManifests(t *testing.T) {
	r := build(t, repo{
		"web/fleet.yaml":             "yaml: {overlays: [al]}" + forProd("yaml: {overlays: [prod]}"),
		"web/a b/é.yml":              configMap("a"),
		"web/link.yaml":              "-> ../shared/linked.yaml",
		"shared/linked.yaml":         configMap("linked"),
		"web/notes.txt":              configMap("text"),
		"web/chart/Chart.yaml":       chartYAML,
		"web/chart/templates/a.yaml": "{{",
		"web/inner/fleet.yaml":       "",
		"web/inner/a.yaml":           configMap("inner"),
		"web/inner/bad":              "-> /etc",
		"web/overlays/all/x.yaml":    configMap("unused"),
		"web/overlays/prod/p.yaml":   configMap("prod"),
	}, everywhere(func(s *source.Spec) { s.Bundles = []source.Bundle{{Base: "web"}} }))
	assert.Equal(t, []string{"a", "linked"}, only(t, r, dev).objects(t))
	assert.Equal(t, []string{"a", "linked", "prod"}, only(t, r, prod).objects(t))
	assert.Empty(t, only(t, r, dev).content.Chart)
	assert.Contains(t, texts(r.Problems()), `warning: web/fleet.yaml:1: yaml.overlays: there is no folder overlays/al; did you mean "overlays/all"?`)
	assert.Contains(t, texts(r.Problems()), "warning: web/link.yaml: the link leaves the bundle")
}

func TestTemplatesAmongRawManifests(t *testing.T) {
	got := only(t, build(t, repo{"a.yaml": configMap("a"), "templates/b.yaml": "{{ x }}", "templates/_c.tpl": "", "templates/NOTES.txt": ""}, everywhere()), dev)
	assert.Equal(t, []string{"a"}, got.objects(t))
	assert.Equal(t, []string{"Chart.yaml", "templates/_c.tpl", "templates/b.yaml"}, got.content.Chart.Paths())
}

func TestKustomizeChosenOnlyByCustomizations(t *testing.T) {
	r := build(t, repo{
		"fleet.yaml":              forProd("kustomize: {dir: ./prod/}"),
		"base/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources: [a.yaml]",
		"base/a.yaml":             configMap("a"),
		"prod/kustomization.yml":  "{resources: [../base], namePrefix: prod-}",
	}, everywhere())
	assert.Equal(t, []string{"prod-a"}, only(t, r, prod).objects(t))
	assert.ErrorContains(t, r.Assign(dev, nil)[0].Problem, "a kustomization is among raw manifests")
	assert.Equal(t, "warning: prod/kustomization.yml: the kustomization is built, where Fleet overlooks it; rename it to kustomization.yaml", texts(r.Problems()))
	found, _ := r.Lint()
	assert.Nil(t, problem.FirstError(found))
	assert.Contains(t, texts(found), "where no customization names a chart or kustomization")
}

func TestAChartCarriesNothingOfOtherClusters(t *testing.T) {
	r := build(t, repo{
		"fleet.yaml":   "helm: {valuesFiles: [common.yaml]}" + forProd("kustomize: {dir: k/prod}, helm: {valuesFiles: [env/values.yaml]}"),
		".helmignore":  "docs/\n*.tgz\ntests/\ncrds/kustomization.yaml\n",
		"Chart.yaml":   "\uFEFF" + chartYAML,
		"values.yaml":  "own: 1",
		"common.yaml":  "common: 1",
		"files/a.conf": "", "templates/a.yaml": "\xff\xfea\x00", "templates/tests/b.yaml": "", "charts/sub.tgz": "",
		"docs/a.md": "", "crds/kustomization.yaml": "resources: []", "env/values.yaml": "prod: 1", "overlays/x/a.yaml": "", "other/Chart.yaml": chartYAML,
		"k/prod/kustomization.yaml": "resources: [../base]", "k/prod/unused.yaml": "",
		"k/base/kustomization.yaml": "resources: [a.yaml]", "k/base/a.yaml": configMap("a"),
	}, everywhere())
	plain, patched := only(t, r, dev), only(t, r, prod)
	assert.Equal(t, []string{"Chart.yaml", "charts/sub.tgz", "files/a.conf", "templates/a.yaml", "templates/tests/b.yaml", "values.yaml"}, plain.content.Chart.Paths())
	assert.NotContains(t, string(plain.content.Chart["Chart.yaml"]), "\uFEFF")
	assert.Equal(t, "a", string(plain.content.Chart["templates/a.yaml"]))
	assert.JSONEq(t, `{"common":1}`, string(plain.spec.Values))
	assert.Nil(t, plain.content.PostRender)

	assert.Equal(t, plain.content.Chart, patched.content.Chart)
	assert.Equal(t, []string{"k/base/a.yaml", "k/base/kustomization.yaml", "k/prod/kustomization.yaml"}, patched.content.PostRender.Files.Paths())
	assert.Contains(t, texts(r.Problems()), "helm.valuesFiles[0]: is read, where Fleet ignores it")
	assert.Contains(t, texts(r.Problems()), "templates/tests/b.yaml is deployed, as in Fleet, though helm would skip it")
}

func TestABundlesOtherOptionsFilesStayBehind(t *testing.T) {
	r := build(t, repo{"Chart.yaml": chartYAML, "dev.yaml": "", "prod.yaml": ""}, everywhere(func(s *source.Spec) {
		s.Bundles = []source.Bundle{{Options: "dev.yaml"}, {Base: ".", Options: "./prod.yaml"}}
	}))
	assert.Equal(t, []string{"Chart.yaml"}, open(t, r, r.Assign(dev, nil)[0]).content.Chart.Paths())
}

func TestAChartsOwnValuesAsAValuesFile(t *testing.T) {
	r := build(t, repo{"fleet.yaml": forProd("helm: {valuesFiles: [./values.yaml]}"), "Chart.yaml": chartYAML, "values.yaml": "${ .ClusterName }: 1"}, everywhere())
	assert.Contains(t, only(t, r, dev).content.Chart, "values.yaml")
	assert.NotContains(t, only(t, r, prod).content.Chart, "values.yaml")
	assert.JSONEq(t, `{"two":1}`, string(only(t, r, prod).spec.Values))
}

func TestChartsElsewhereInTheRepository(t *testing.T) {
	for chart, warned := range map[string]bool{"../../charts/web": true, "web-1.0.0.tgz": true, "/workspace/source/charts/web": false} {
		r := build(t, repo{
			"apps/web/fleet.yaml": "helm: {chart: " + chart + "}", "charts/web/Chart.yaml": chartYAML, "charts/web/templates/a.yaml": "",
			"apps/web/web-1.0.0.tgz": string(remotes.PackChart("web", "1.0.0", remotes.Files{"templates/a.yaml": ""})),
		}, everywhere(paths("apps")))
		assert.Equal(t, []string{"Chart.yaml", "templates/a.yaml"}, only(t, r, dev).content.Chart.Paths(), chart)
		assert.Equal(t, warned, len(r.Problems()) > 0, chart)
	}
}

func chartRepo(t *testing.T) (*remotes.ChartRepo, func() revision.Env) {
	server := remotes.StartChartRepo(remotes.Options{TLS: true, Username: "user", Password: "password"})
	t.Cleanup(server.Close)
	for _, version := range []string{"1.1.0", "1.10.0", "2.0.0"} {
		server.Add("web", version, remotes.Files{"templates/a.yaml": configMap("a")})
	}
	return server, func() revision.Env {
		return revision.Env{Charts: charts.NewResolver(git.NewCache(t.TempDir()), "default", credential.Set{server.Credential()}.Lookup)}
	}
}

func TestRemoteCharts(t *testing.T) {
	server, env := chartRepo(t)
	files := repo{"fleet.yaml": "helm: {repo: " + server.URL + ", chart: web, version: 1.10}" + forProd("helm: {version: '>=2'}") +
		"- {clusterName: lost, helm: {version: '3'}}\n- {clusterName: off, doNotDeploy: true, helm: {version: '1.1'}}"}
	r := build(t, files, everywhere(), env())

	server.SetDown(true)
	assert.Contains(t, string(only(t, r, dev).content.Chart["Chart.yaml"]), "1.10.0")
	assert.Contains(t, string(only(t, r, prod).content.Chart["Chart.yaml"]), "2.0.0")
	assert.ErrorContains(t, r.Assign(cluster("lost"), nil)[0].Problem, "fleet.yaml:4: targetCustomizations[1].helm.chart")

	_, err := revision.Build(t.Context(), files.fs(), everywhere(), env())
	require.Error(t, err)
	assert.Empty(t, problem.All(err))
	once := env()
	once.NoRetry = true
	assert.NotNil(t, build(t, files, everywhere(), once).Assign(dev, nil)[0].Problem)
}

func TestCustomizationsCombineIntoAChart(t *testing.T) {
	server, env := chartRepo(t)
	r := build(t, repo{"fleet.yaml": "targetCustomizationMode: AllMatches\nhelm: {chart: web}" + forProd("helm: {repo: '"+server.URL+"'}") +
		"- {clusterName: two, helm: {version: 1.1.0}}"}, everywhere(), env())
	assert.Contains(t, string(only(t, r, prod).content.Chart["Chart.yaml"]), "1.1.0")
}

func TestDependencies(t *testing.T) {
	server, env := chartRepo(t)
	r := build(t, repo{
		"app/fleet.yaml": forProd("helm: {disableDependencyUpdate: true}"),
		"app/Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0, dependencies: [" +
			"{name: web, version: ^1, repository: '" + server.URL + "'}, {name: lib, version: '*', repository: 'file://../lib'}]}",
		"lib/Chart.yaml": "{apiVersion: v2, name: lib, version: 1.0.0}",
	}, everywhere(paths("app")), env())
	assert.Len(t, only(t, r, dev).content.Chart, 4)
	assert.Len(t, only(t, r, prod).content.Chart, 1)
}

func TestASourceThatIsOnlyAChart(t *testing.T) {
	server, env := chartRepo(t)
	src := source.Source{Name: "web", Spec: source.Spec{Chart: []byte(`{
		"helm": {"repo": "` + server.URL + `", "chart": "web"}, "namespace": "web", "deleteNamespace": true,
		"targets": [{"clusterName": "two", "helm": {"values": {"a": 1}}}, {"clusterName": "three"}]}`)}}
	r, err := revision.Build(t.Context(), nil, src, env())
	require.NoError(t, err)
	assert.Empty(t, r.Problems())
	assert.Empty(t, r.Assign(dev, nil))
	got := only(t, r, prod)
	assert.Equal(t, "web/web", got.Assignment.Release.String())
	assert.JSONEq(t, `{"a":1}`, string(got.spec.Values))
	assert.True(t, got.spec.Keep.DeleteNamespaces)

	src.Spec.Targets = everywhere().Spec.Targets
	r, err = revision.Build(t.Context(), nil, src, env())
	require.NoError(t, err)
	assert.False(t, r.Targets(dev))
	assert.True(t, r.Targets(prod))
}

func sopsFixture(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile("internal/sops/testdata/" + name)
	require.NoError(t, err)
	return string(data)
}

func TestSOPS(t *testing.T) {
	keys := revision.Env{AgeKeys: []string{sopsFixture(t, "keys.txt")}}
	chart := repo{
		"Chart.yaml": chartYAML, "secret.yaml": sopsFixture(t, "values.yaml"), "unlisted.yaml": sopsFixture(t, "values.yaml"), "other.yaml": "password: plain", "alike.yaml": "port: 5432",
		"fleet.yaml": forProd("helm: {valuesFiles: [secret.yaml]}") +
			"- {clusterName: alike, helm: {valuesFiles: [alike.yaml]}}\n" +
			"- {clusterName: replaced, helm: {valuesFiles: [secret.yaml, other.yaml]}}\n" +
			`- {clusterName: quoted, helm: {templateValues: {a: '${ print "hunter" 2 | fail }'}}}`,
	}
	raw := repo{"a.yaml": configMap("a"), "overlays/prod/s.yaml": sopsFixture(t, "manifests.yaml"), "fleet.yaml": forProd("yaml: {overlays: [prod]}")}
	kustomized := repo{
		"dev/kustomization.yaml": "resources: [a.yaml]", "dev/a.yaml": configMap("a"),
		"prod/kustomization.yaml": "resources: [s.yaml]", "prod/s.yaml": sopsFixture(t, "manifests.yaml"),
		"fleet.yaml": "kustomize: {dir: dev}" + forProd("kustomize: {dir: prod}"),
	}
	for _, files := range []repo{chart, raw, kustomized} {
		r := build(t, files, everywhere(), keys)
		got := only(t, r, prod)
		assert.Contains(t, string(got.spec.Values)+string(got.content.Manifests), "hunter2")
		assert.Contains(t, got.spec.Secrets, "hunter2")

		other := only(t, r, dev)
		assert.NotContains(t, string(other.Assignment.Spec)+string(other.content.Manifests), "hunter2")
		for name, data := range other.content.Chart {
			assert.NotContains(t, string(data), "hunter2", name)
		}

		keyless := build(t, files, everywhere())
		assert.ErrorContains(t, keyless.Assign(prod, nil)[0].Problem, "cannot decrypt")
		assert.Equal(t, other.Content, only(t, keyless, dev).Content)
	}
	r := build(t, chart, everywhere(), keys)
	assert.Contains(t, string(only(t, r, prod).spec.Values), `"${ x }"`)
	assert.NotContains(t, string(only(t, r, cluster("replaced")).Assignment.Spec), "hunter2")
	assert.Empty(t, only(t, r, cluster("alike")).spec.Secrets, "its port equals an encrypted one by chance")

	chart["values.yaml"] = sopsFixture(t, "values.yaml")
	assert.Contains(t, only(t, build(t, chart, everywhere(), keys), dev).spec.Secrets, "hunter2")
	assert.ErrorContains(t, r.Assign(cluster("quoted"), nil)[0].Problem, "error calling fail: ***")
}

func TestAGeneratorGetsAnEncryptedFilesOwnTextOrNothing(t *testing.T) {
	generate := func(field, name string) *revision.Revision {
		files := repo{name: sopsFixture(t, name), "kustomization.yaml": "configMapGenerator: [{name: a, " + field + ": [" + name + "]}]"}
		return build(t, files, everywhere(), revision.Env{AgeKeys: []string{sopsFixture(t, "keys.txt")}})
	}
	got := only(t, generate("envs", "settings.whole.env"), dev)
	assert.Contains(t, string(got.content.Manifests), "PASSWORD: hunter2")
	assert.Contains(t, got.spec.Secrets, "hunter2")
	assert.ErrorContains(t, generate("envs", "settings.env").Assign(dev, nil)[0].Problem, "settings.env: cannot decrypt")
	assert.ErrorContains(t, generate("files", "settings.ini").Assign(dev, nil)[0].Problem, "settings.ini: cannot decrypt")
}

func TestWhatAReplacementCutsFromASecretIsASecret(t *testing.T) {
	const (
		head = "resources: [a.yaml]\nconfigMapGenerator: [{name: all, envs: [settings.env]}]\n"
		// These take "nter2" from "hunter2", and then "ter2" from that.
		first  = "{source: {name: all, fieldPath: data.PASSWORD, options: {delimiter: u, index: 1}}, targets: [{select: {name: a}, fieldPaths: [data.one], options: {create: true}}]}"
		second = "{source: {name: a, fieldPath: data.one, options: {delimiter: 'n', index: 1}}, targets: [{select: {name: a}, fieldPaths: [data.two], options: {create: true}}]}"
		both   = "[" + first + ", " + second + "]"
	)
	for name, files := range map[string]repo{
		"in the kustomization": {"kustomization.yaml": head + "replacements: " + both},
		"in a list":            {"kustomization.yaml": head + "replacements: [{path: r.yaml}]", "r.yaml": both},
		"in a file each":       {"kustomization.yaml": head + "replacements: [{path: 1.yaml}, {path: 2.yaml}]", "1.yaml": first, "2.yaml": second},
		"in a transformer": {
			"kustomization.yaml": head + "transformers: [t.yaml]",
			"t.yaml":             "{apiVersion: builtin, kind: ReplacementTransformer, metadata: {name: t}, replacements: " + both + "}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			files["a.yaml"], files["settings.env"] = configMap("a"), sopsFixture(t, "settings.whole.env")
			got := only(t, build(t, files, everywhere(), revision.Env{AgeKeys: []string{sopsFixture(t, "keys.txt")}}), dev)
			require.Contains(t, string(got.content.Manifests), "two: ter2")
			assert.Subset(t, got.spec.Secrets, []string{"hunter2", "nter2", "ter2"})
			assert.NotContains(t, got.spec.Secrets, "h", "no replacement takes the first piece")
		})
	}
}

func TestAChartFileInUTF16NeedsItsMark(t *testing.T) {
	const wide = "a\x00:\x00 \x001\x00"
	marked := build(t, repo{"Chart.yaml": chartYAML, "values.yaml": "\xff\xfe" + wide}, everywhere())
	assert.Equal(t, "a: 1", string(only(t, marked, dev).content.Chart["values.yaml"]))

	bare := build(t, repo{"Chart.yaml": chartYAML, "values.yaml": wide}, everywhere())
	assert.ErrorContains(t, bare.Assign(dev, nil)[0].Problem, "values.yaml:1: the text has zero bytes")
}
