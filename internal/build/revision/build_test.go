package revision_test

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

func paths(p ...string) func(*source.Spec) { return func(s *source.Spec) { s.Paths = p } }

func TestDiscovery(t *testing.T) {
	cm := configMap("a")
	for name, tc := range map[string]struct {
		files repo
		spec  source.Spec
		want  []string
	}{
		"loose YAML makes the root a bundle": {files: repo{"deep/a.yaml": cm}, want: []string{"shop"}},
		"folders with a config, at any depth": {
			files: repo{"README.md": "", "a/fleet.yaml": "", "a/a.yaml": cm, "a/x/b/fleet.yml": "", "a/x/b/a.yaml": cm},
			want:  []string{"shop-a", "shop-a-x-b"},
		},
		"YAML in a hidden folder counts, as in Fleet": {
			files: repo{".github/ci.yml": "on: push", "README.md": "x", "a/fleet.yaml": "", "a/a.yaml": cm},
			want:  []string{"shop", "shop-a"},
		},
		".git is never scanned": {files: repo{".git/x/fleet.yaml": "", "a/fleet.yaml": "", "a/a.yaml": cm}, spec: source.Spec{Paths: []string{"*"}}, want: []string{"shop-a"}},
		"globs match only folders": {
			files: repo{"apps/a/a.yaml": cm, "apps/my_app/a.yaml": cm, "apps/c.yaml": cm, "other/a.yaml": cm},
			spec:  source.Spec{Paths: []string{"/apps/*"}}, want: []string{"shop-apps-a", "shop-apps-my-app-c2f83928"},
		},
		"overlapping paths":              {files: repo{"a/fleet.yaml": "", "a/a.yaml": cm}, spec: source.Spec{Paths: []string{".", "./a/", "a"}}, want: []string{"shop-a"}},
		"a name of its own":              {files: repo{"a/fleet.yaml": "name: web", "a/a.yaml": cm}, want: []string{"web"}},
		"fleet.yaml before .yml":         {files: repo{"fleet.yaml": "name: first", "fleet.yml": "name: second", "a.yaml": cm}, want: []string{"first"}},
		"a bad link outside all bundles": {files: repo{"x": "-> /etc/passwd", "y": "-> y", "a/fleet.yaml": "", "a/a.yaml": cm}, want: []string{"shop-a"}},
		"a list, with one base twice": {
			files: repo{"a/a.yaml": cm, "a/dev.yaml": "namespace: dev", "a/prod.yaml": "namespace: prod", "a/n/fleet.yaml": "", "b/a.yaml": cm},
			spec:  source.Spec{Bundles: []source.Bundle{{Base: "a", Options: "dev.yaml"}, {Base: "a/", Options: "prod.yaml"}, {Base: "b"}}},
			want:  []string{"shop-a-dev", "shop-a-prod", "shop-b"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			src := everywhere(func(s *source.Spec) { s.Paths, s.Bundles = tc.spec.Paths, tc.spec.Bundles })
			outcomes := build(t, tc.files, src).Assign(cluster("one"), nil)
			assert.Equal(t, tc.want, names(outcomes))
			for _, o := range outcomes {
				assert.Nil(t, o.Problem)
			}
		})
	}
}

func TestFaultsOfTheWholeSource(t *testing.T) {
	files := repo{"apps/a.yaml": configMap("a"), "docs/README.md": "", "out": "-> ../elsewhere"}
	for want, edit := range map[string]func(*source.Spec){
		`paths: "aps" matches no folder of the repository; did you mean "apps"?`: paths("apps", "aps"),
		`"apps/a.yaml" matches no folder`:                                        paths("apps/a.yaml"),
		`"../apps" matches no folder`:                                            paths("../apps"),
		`"out" matches no folder`:                                                paths("out"),
		`"[" is not a valid pattern`:                                             paths("["),
		"the source holds no bundle":                                             paths("docs"),
		`there is no folder "web"`:                                               func(s *source.Spec) { s.Bundles = []source.Bundle{{Base: "web"}} },
		"not a valid namespace":                                                  func(s *source.Spec) { s.TargetNamespace = "A B" },
	} {
		_, err := revision.Build(t.Context(), files.fs(), everywhere(edit), revision.Env{})
		assert.Contains(t, texts(problem.All(err)), want)
	}
}

func TestABrokenBundleStaysAndHarmsNoOther(t *testing.T) {
	for name, tc := range map[string]struct {
		files        repo
		bundle, want string
	}{
		"syntax":              {repo{"a/fleet.yaml": "helm:\n\tchart: x"}, "shop-a", "a/fleet.yaml:2: not valid YAML"},
		"syntax, with a name": {repo{"a/fleet.yaml": "name: 'web' # ours\nhelm: [\n"}, "web", "not valid YAML"},
		"type":                {repo{"a/fleet.yaml": "name: web\npaused: maybe"}, "web", "a/fleet.yaml:2: paused: must be true or false"},
		"selector": {
			repo{"a/fleet.yaml": "targetCustomizations:\n- doNotDeploy: true\n  clusterSelector: {matchExpressions: [{key: a, operator: Is}]}"},
			"shop-a", "a/fleet.yaml:2: targetCustomizations[0]: clusterSelector",
		},
		"config link to nothing":   {repo{"a/fleet.yaml": "-> gone"}, "shop-a", "the config file does not exist"},
		"values file":              {repo{"a/fleet.yaml": "helm: {chart: ., valuesFiles: [prd.yaml]}", "a/prod.yaml": ""}, "shop-a", `a/prd.yaml does not exist; did you mean "prod.yaml"?`},
		"values file outside":      {repo{"a/fleet.yaml": "helm: {chart: ., valuesFiles: [../../v.yaml]}"}, "shop-a", "outside the repository"},
		"chart":                    {repo{"a/fleet.yaml": "\nhelm: {chart: chrt}", "a/chart/Chart.yaml": chartYAML}, "shop-a", `a/fleet.yaml:2: helm.chart: there is no chart at a/chrt; did you mean "chart"?`},
		"chart with no Chart.yaml": {repo{"a/fleet.yaml": "helm: {chart: c}", "a/c/chart.yaml": chartYAML}, "shop-a", "a/c has no Chart.yaml"},
		"kustomization":            {repo{"a/fleet.yaml": "kustomize: {dir: bse}", "a/base/kustomization.yaml": ""}, "shop-a", `kustomize.dir: there is no bse/kustomization.yaml in the bundle; did you mean "base"?`},
		"manifest":                 {repo{"a/b.yaml": "a: b\n---\nc: d: e"}, "shop-a", "a/b.yaml:3: not valid YAML"},
		"a misspelt kind":          {repo{"a/b.yaml": "{apiVersion: v1, Kind: Service, metadata: {name: b}}"}, "shop-a", `a/b.yaml:1: the object has no kind; write "kind" for "Kind"`},
		"every file ignored":       {repo{"a/.fleetignore": "*.yaml"}, "shop-a", "the bundle has no files and names no chart"},
		"release name":             {repo{"a/fleet.yaml": "helm: {releaseName: Web}"}, "shop-a", "not a valid release name"},
		"link out":                 {repo{"a/b.yaml": "-> ../../secret"}, "shop-a", "a/b.yaml: the link leaves the repository"},
		"absolute link":            {repo{"a/b.yaml": "-> /etc/passwd"}, "shop-a", "the link leaves the repository"},
		"link into .git":           {repo{"a/b.yaml": "-> ../.git/config", ".git/config": "x"}, "shop-a", "the link leaves the repository"},
		"link loop":                {repo{"a/b": "-> c", "a/c": "-> b"}, "shop-a", "links form a loop"},
		"link to its own folder":   {repo{"a/b/up": "-> .."}, "shop-a", "a folder that holds it"},
		"dependency on itself":     {repo{"a/fleet.yaml": "dependsOn: [{name: shop-a}]"}, "shop-a", "dependency cycle: shop-a → shop-a"},
		"template":                 {repo{"a/fleet.yaml": "helm: {values: {a: '${HOME}'}}"}, "shop-a", `at ${HOME}: function "HOME" not defined`},
	} {
		t.Run(name, func(t *testing.T) {
			files := repo{"a/fleet.yaml": "", "a/a.yaml": configMap("a"), "z/fleet.yaml": "name: z", "z/z.yaml": configMap("z")}
			maps.Copy(files, tc.files)
			r := build(t, files, everywhere())
			outcomes := r.Assign(cluster("one"), nil)
			require.Equal(t, []string{tc.bundle, "z"}, names(outcomes))
			require.NotNil(t, outcomes[0].Problem)
			assert.Contains(t, outcomes[0].Problem.Error(), tc.want)
			assert.Equal(t, tc.bundle, outcomes[0].Problem.Bundle)
			assert.Equal(t, "a", outcomes[0].Dir)
			assert.Zero(t, outcomes[0].Assignment)
			assert.Equal(t, []string{"z"}, open(t, r, outcomes[1]).objects(t))

			found, _ := r.Lint()
			assert.Contains(t, texts(found), tc.want)
		})
	}
}

func TestAnUnreadableOverrideIsNoRemoval(t *testing.T) {
	r := build(t, repo{"fleet.yaml": "overrideTargets: [{clusterName: far}\n"}, source.Source{Name: "shop"})
	require.True(t, r.Targets(cluster("far")))
	assert.NotNil(t, r.Assign(cluster("far"), nil)[0].Problem)
}

func TestBundlesThatCollide(t *testing.T) {
	for want, configs := range map[string][3]string{
		"the bundles of a/fleet.yaml and b/fleet.yaml are both named same": {"name: same", "name: same", "name: z"},
		"bundles shop-a and shop-b both claim the release default/web":     {"helm: {releaseName: web}", "helm: {releaseName: web}", "{namespace: other, helm: {releaseName: web}}"},
		"dependency cycle: shop-": {"{labels: {tier: a}, dependsOn: [{name: shop-b}]}", "dependsOn: [{selector: {matchLabels: {tier: a}}}]", "dependsOn: [{name: shop-a}]"},
	} {
		files := repo{}
		for i, dir := range []string{"a", "b", "c"} {
			files[dir+"/fleet.yaml"], files[dir+"/a.yaml"] = configs[i], configMap(dir)
		}
		outcomes := build(t, files, everywhere()).Assign(cluster("one"), nil)
		require.Len(t, outcomes, 3)
		for _, o := range outcomes[:2] {
			require.NotNil(t, o.Problem, want)
			assert.Contains(t, o.Problem.Message, want)
		}
		assert.Nil(t, outcomes[2].Problem, want)
	}
}

func TestLinksOnDiskNeverLeaveTheFolder(t *testing.T) {
	outer := t.TempDir()
	dir := filepath.Join(outer, "repo")
	require.NoError(t, os.CopyFS(dir, repo{"fleet.yaml": "helm: {chart: ., valuesFiles: [.up/secret.yaml]}", "Chart.yaml": chartYAML}.fs()))
	require.NoError(t, os.WriteFile(filepath.Join(outer, "secret.yaml"), []byte("password: x"), 0o600))
	require.NoError(t, os.Symlink("..", filepath.Join(dir, ".up")))

	r, err := revision.Build(t.Context(), os.DirFS(dir), everywhere(), revision.Env{})
	require.NoError(t, err)
	assert.Contains(t, texts(r.Problems()), "the link leaves the repository")
}

func TestALargeBundleIsRefusedUnread(t *testing.T) {
	fsys := tree.NewFS()
	for _, name := range []string{"a.yaml", "b.yaml"} {
		require.NoError(t, fsys.AddFile(name, 60<<20, func() ([]byte, error) { return nil, errors.New("was read") }))
	}
	r, err := revision.Build(t.Context(), fsys, everywhere(), revision.Env{})
	require.NoError(t, err)
	assert.Contains(t, texts(r.Problems()), "more than 100 MiB")
}

func TestAFailureToReadMayPass(t *testing.T) {
	fsys := tree.NewFS()
	failure := errors.New("disk failure")
	require.NoError(t, fsys.AddFile("a.yaml", 1, func() ([]byte, error) { return nil, failure }))
	_, err := revision.Build(t.Context(), fsys, everywhere(), revision.Env{})
	require.ErrorIs(t, err, failure)
	assert.Empty(t, problem.All(err))
}

func TestACommitChangesOnlyWhatItTouches(t *testing.T) {
	files := repo{
		"a/fleet.yaml": "helm: {values: {b: 1, a: 2}}", "a/Chart.yaml": chartYAML,
		"b/fleet.yaml": "", "b/b.yaml": configMap("b"), "b/notes.txt": "one",
		"c/fleet.yaml": "", "c/c.yaml": configMap("c"),
	}
	before := build(t, files, everywhere(), revision.Env{Commit: "1"})
	root, blobs, err := pack(before)
	require.NoError(t, err)
	again, _, err := pack(build(t, files, everywhere(), revision.Env{Commit: "1"}))
	require.NoError(t, err)
	assert.Equal(t, root, again)

	files["a/fleet.yaml"] = "# reordered\nhelm: {values: {a: 2, b: 1}}"
	files["b/b.yaml"], files["b/notes.txt"] = "# a comment\n"+configMap("b"), "two"
	files["c/c.yaml"] = configMap("changed")
	after := build(t, files, everywhere(), revision.Env{Commit: "2"})
	was, is := before.Assign(cluster("one"), nil), after.Assign(cluster("one"), nil)
	assert.Equal(t, was[:2], is[:2])
	assert.NotEqual(t, was[2].Assignment.Digest, is[2].Assignment.Digest)

	_, later, err := pack(after)
	require.NoError(t, err)
	maps.DeleteFunc(later, func(d digest.Digest, _ []byte) bool { return blobs[d] == nil })
	assert.Len(t, later, 3, "the chart and the two unchanged configs are shared")
}

func TestLoadVerifiesEachBlob(t *testing.T) {
	root, blobs, err := pack(build(t, repo{"a.yaml": configMap("a")}, everywhere()))
	require.NoError(t, err)
	for d := range blobs {
		damaged := maps.Clone(blobs)
		damaged[d] = []byte("{}")
		_, err := revision.Load(t.Context(), root, getFrom(damaged))
		require.ErrorIs(t, err, assignment.ErrCorrupt)
		delete(damaged, d)
		_, err = revision.Load(t.Context(), root, getFrom(damaged))
		require.ErrorIs(t, err, fs.ErrNotExist)
	}
}

func TestEmpty(t *testing.T) {
	root, blobs, err := pack(revision.Empty(everywhere()))
	require.NoError(t, err)
	r, err := revision.Load(t.Context(), root, getFrom(blobs))
	require.NoError(t, err)
	assert.Equal(t, "shop", r.Source.Name)
	assert.False(t, r.Targets(cluster("one")))
	assert.Empty(t, r.Assign(cluster("one"), nil))
}

func FuzzBuild(f *testing.F) {
	f.Add("helm: {values: {a: '${ .ClusterName }'}, valuesFiles: [x.yaml]}", "a: &a [1]\nb: *a", "x.yaml")
	f.Add("yaml: {overlays: [o]}", "[{op: remove, path: /metadata}]", "overlays/o/a_patch.yaml")
	f.Add("kustomize: {dir: .}", "resources: [a.yaml]\nnamePrefix: x", "kustomization.yaml")
	f.Add("targetCustomizationMode: AllMatches\ntargets: [{clusterSelector: {}, helm: {chart: ..}}, null]", "*.yaml\n[", ".fleetignore")
	f.Fuzz(func(t *testing.T, config, text, name string) {
		if !fs.ValidPath(name) || name == "." {
			return
		}
		fsys := fstest.MapFS{name: {Data: []byte(text)}, "fleet.yaml": {Data: []byte(config)}, "a.yaml": {Data: []byte(configMap("a"))}}
		r, err := revision.Build(t.Context(), fsys, everywhere(), revision.Env{})
		if err != nil {
			return
		}
		r.Lint()
		for _, o := range r.Assign(cluster("one", "env=prod"), nil) {
			if o.Problem == nil {
				open(t, r, o)
			}
		}
	})
}
