package charts

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"helm.sh/helm/v3/pkg/chart"
	"helm.sh/helm/v3/pkg/chart/loader"

	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/testkit/remotes"
)

// subcharts lists what Helm's own loader finds.
func subcharts(t *testing.T, files tree.Tree) []string {
	var buffered []*loader.BufferedFile
	for name, data := range files {
		buffered = append(buffered, &loader.BufferedFile{Name: name, Data: data})
	}
	top, err := loader.LoadFiles(buffered)
	require.NoError(t, err)
	var names []string
	var walk func(c *chart.Chart, prefix string)
	walk = func(c *chart.Chart, prefix string) {
		for _, sub := range c.Dependencies() {
			names = append(names, prefix+sub.Name()+"-"+sub.Metadata.Version)
			walk(sub, prefix+sub.Name()+"/")
		}
	}
	walk(top, "")
	slices.Sort(names)
	return names
}

func TestComplete(t *testing.T) {
	f := newFixture(t)
	for _, version := range []string{"1.0.0", "1.1.0", "2.0.0"} {
		f.repo.Add("db", version, nil)
		f.registry.Push("charts/cache", version, nil)
	}
	dep := func(name, version, repository string) string {
		return fmt.Sprintf("{name: %s, version: %q, repository: %q}", name, version, repository)
	}
	alias := func(name, dep string) string { return "{alias: " + name + ", " + dep[1:] }
	db := func(version string) string { return dep("db", version, f.repo.URL) }
	cache := dep("cache", "~1.0", f.registry.Credential().URL+"/charts")
	app := func(deps ...string) string { return chartYAML("app", "1.0.0", deps...) }
	packed := func(name, version string, files remotes.Files) string {
		return string(remotes.PackChart(name, version, files))
	}
	big := packed("big", "1.0.0", remotes.Files{"zeros": strings.Repeat("0", 51<<20)})
	beside := map[string]string{
		"../lib":  chartYAML("lib", "1.0.0", dep("base", "*", "file://../deep/base")),
		"../loop": chartYAML("loop", "1.0.0", dep("loop", "*", "file://../loop")),

		"../deep/base": chartYAML("base", "1.0.0", db("2.x")),
	}
	local := func(relDir string) (tree.Tree, error) {
		if text, ok := beside[relDir]; ok {
			return tree.Tree{chartFile: []byte(text)}, nil
		}
		return nil, permanent("no folder "+relDir, "")
	}

	for _, tc := range []struct {
		name    string
		files   remotes.Files
		want    []string
		problem string
	}{
		{name: "none", files: remotes.Files{chartFile: app() + "name: twice\n"}},
		{name: "repository and registry", files: remotes.Files{chartFile: app(db("1.x"), cache)}, want: []string{"cache-1.0.0", "db-1.1.0"}},
		{name: "locked", files: remotes.Files{chartFile: app(db("1.x")), "Chart.lock": "dependencies: [" + db("1.0.0") + "]"}, want: []string{"db-1.0.0"}},
		{name: "lock out of date", files: remotes.Files{chartFile: app(db("2.x")), "Chart.lock": "dependencies: [" + db("1.0.0") + "]"}, want: []string{"db-2.0.0"}},
		{name: "requirements", files: remotes.Files{
			chartFile: "name: app\nversion: 1.0.0", "requirements.yaml": "dependencies: [" + db("*") + "]", "requirements.lock": "dependencies: [" + db("1.1.0") + "]",
		}, want: []string{"db-1.1.0"}},
		{name: "aliases", files: remotes.Files{chartFile: app(alias("a", db("1.x")), alias("b", db("1.1.0")), alias("c", db("2.x")))}, want: []string{"db-1.1.0", "db-2.0.0"}},
		{name: "vendored", files: remotes.Files{chartFile: app(db("1.x"), cache), "charts/db.tgz": packed("db", "1.0.5", nil)}, want: []string{"cache-1.0.0", "db-1.0.5"}},
		{name: "vendored at another version", files: remotes.Files{chartFile: app(db("1.x")), "charts/db.tgz": packed("db", "0.1.0", nil)}, want: []string{"db-0.1.0"}},
		{name: "update replaces it", files: remotes.Files{chartFile: app(db("1.x"), cache), "charts/db.tgz": packed("db", "0.1.0", nil)}, want: []string{"cache-1.0.0", "db-1.1.0"}},
		{name: "nested", files: remotes.Files{chartFile: app(), "charts/sub/Chart.yaml": chartYAML("sub", "1.0.0", cache)}, want: []string{"sub-1.0.0", "sub/cache-1.0.0"}},
		{name: "files beside", files: remotes.Files{chartFile: app(dep("lib", "1.x", "file://../lib"))}, want: []string{"lib-1.0.0", "lib/base-1.0.0", "lib/base/db-2.0.0"}},
		{name: "files within", files: remotes.Files{chartFile: app(dep("in", "", "file://./in")), "in/Chart.yaml": chartYAML("in", "1.0.0")}, want: []string{"in-1.0.0"}},

		{name: "absolute path", files: remotes.Files{chartFile: app(dep("x", "*", "file:///etc"))}, problem: "absolute"},
		{name: "no such folder", files: remotes.Files{chartFile: app(dep("x", "*", "file://../x"))}, problem: `dependency "x": no folder ../x`},
		{name: "wrong local version", files: remotes.Files{chartFile: app(dep("lib", "2.x", "file://../lib"))}, problem: "not what Chart.yaml asks for"},
		{name: "cycle", files: remotes.Files{chartFile: app(dep("loop", "*", "file://../loop"))}, problem: "depend on each other"},
		{name: "repository by name", files: remotes.Files{chartFile: app(dep("x", "*", "@stable"))}, problem: "helm repo add"},
		{name: "no repository", files: remotes.Files{chartFile: app(dep("x", "*", ""))}, problem: "not in charts/"},
		{name: "no such version", files: remotes.Files{chartFile: app(db("9.x"))}, problem: `dependency "db"`},
		{name: "archives within archives", files: remotes.Files{
			chartFile: app(), "charts/a.tgz": packed("a", "1.0.0", remotes.Files{"charts/1.tgz": big, "charts/2.tgz": big}),
		}, problem: "more than 100 MiB"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			files := tree.Tree{}
			for name, text := range tc.files {
				files[name] = []byte(text)
			}
			got, err := f.resolver().Complete(t.Context(), files, local)
			if tc.problem != "" {
				requireProblem(t, err, tc.problem)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, tc.want, subcharts(t, got))
			assert.Len(t, files, len(tc.files), "the argument was changed")
			again, err := f.resolver().Complete(t.Context(), got, nil)
			require.NoError(t, err)
			assert.Equal(t, got, again)
		})
	}
}
