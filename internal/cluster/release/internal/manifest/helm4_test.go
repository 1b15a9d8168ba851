package manifest

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/testkit/remotes"
)

var seeds = flag.Int("seeds", 40, "how many generated charts to compare with Helm 4")

const (
	shown    = "templates/shown.yaml"
	blockEnd = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  v: "
)

var showValues = showing("toJson .Values")

// TestChartsRenderAsInHelm4 holds charts on which Helm 3 fails, or gives other objects.
func TestChartsRenderAsInHelm4(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]testChart{
		"added functions": {files: files{
			"values.yaml":         "a: {b: [1, two], c: {d: e}}\n",
			"templates/_h.tpl":    `{{ define "h" }}{{ with . }}{{ range list 1 }}{{ $ | mustToYaml }}{{ end }}{{ end }}{{ end }}`,
			"templates/1.yaml":    showing(`print (mustToYaml .Values.a) (mustToJson .Values.a) (mustToToml .Values.a) "mustToYaml"`),
			"templates/2.yaml":    showing(`print (include "h" .Values.a) (mustToYaml nil) (.Values.absent | mustToYaml) (mustToYaml "")`),
			"templates/3.yaml":    "# mustToYaml {{/* mustToYaml */}}\n" + showing(`print (mustToYaml .Values.a | fromYaml).c.d (tpl "{{ include \"h\" 1 }}" .)`),
			"templates/4.yaml":    "{{ if false }}{{ else if mustToYaml 1 }}" + showing("mustToToml dict") + "{{ end }}",
			"templates/NOTES.txt": "{{ mustToYaml .Values }}",
		}},
		"an added function in a subchart": {files: files{
			"charts/db/Chart.yaml": chartYAML("db", ""), "charts/db/" + shown: showing("mustToYaml .Values"),
		}},
		"several documents": {files: files{
			"values.yaml": "---\n# none\n---\n{a: 1, m: {x: 1, z: 1}, l: [1], gone: 1}\n--- # more\n{b: 2, m: {x: 2}, l: [2], gone: null}\n---\n", shown: showValues,
		}},
		"several documents with Windows line ends": {files: files{"values.yaml": "a: 1\r\n---\r\nb: 2\r\n", shown: showValues}},
		"several documents in subcharts": {files: files{
			"Chart.yaml":           chartYAML("app", "{name: db, version: 1.0.0, condition: db.enabled}, {name: off, version: 1.0.0, condition: spare}"),
			"values.yaml":          "spare: true\n---\nspare: false\n",
			"charts/db/Chart.yaml": chartYAML("db", ""), "charts/db/values.yaml": "a: 1\n---\nb: 2\n", "charts/db/" + shown: showValues,
			"charts/off/Chart.yaml": chartYAML("off", ""), "charts/off/" + shown: showValues,
			"charts/packed-1.0.0.tgz": string(remotes.PackChart("packed", "1.0.0", remotes.Files{"values.yaml": "a: 1\n---\nc: 3\n", shown: showValues})),
		}},
		"values with no last line end": {files: files{"values.yaml": "a: |\n  text", shown: showValues}},
		"null defaults":                {files: files{"values.yaml": "{a: null, m: {b: null, c: 1}, l: [null, {d: null}]}\n", shown: showValues}},
		"null defaults under a schema": {files: files{
			"values.yaml": "{a: null, m: {b: null}}\n", shown: showValues,
			"values.schema.json": `{"properties": {"a": {"type": "string"}, "m": {"properties": {"b": {"type": "integer"}}}}}`,
		}},
		"null defaults under a subchart's schema": {files: files{
			"charts/db/Chart.yaml": chartYAML("db", ""), "charts/db/values.yaml": "a:\n", "charts/db/" + shown: showValues,
			"charts/db/values.schema.json": `{"properties": {"a": {"type": "string"}}}`,
		}},
		"null defaults of a subchart that is given null": {given: map[string]any{"db": nil}, files: files{
			"Chart.yaml": chartYAML("app", "{name: db, version: 1.0.0}"), "values.yaml": "db: {b: 1}\n",
			"charts/db/Chart.yaml": chartYAML("db", ""), "charts/db/values.yaml": "a:\n", "charts/db/" + shown: showValues,
		}},
		".Chart is a map": {files: files{
			"Chart.yaml": `{apiVersion: v2, name: app, version: 1.0.0, keywords: [a], annotations: {b: c}, maintainers: [{name: d}],
  dependencies: [{name: db, version: 1.0.0, alias: main, tags: [e], import-values: [f]}]}`,
			shown:                  showing(`print (toJson .Chart) (index .Chart "Name") .Chart.Absent (toJson .Subcharts.main.Chart) (keys .Release | sortAlpha)`),
			"charts/db/Chart.yaml": chartYAML("db", ""), "charts/db/templates/a/b/c.yaml": showing(`print (toYaml .Chart) (upper .Chart.Annotations.absent)`),
		}},
		"Helm's version": {files: files{shown: showing(`print (semverCompare ">=4.0.0" .Capabilities.HelmVersion.Version) ` +
			`(empty .Capabilities.HelmVersion.KubeClientVersion) (.Capabilities.APIVersions.Has "apps/v1") (eq .Capabilities.KubeVersion.GitVersion .Capabilities.KubeVersion.String)`)}},
		// `helm template` trims the end of all that it prints, so another object follows each of these.
		"blank lines at the end":  {files: files{shown: blockEnd + "|+\n    text\n\n", "templates/z.yaml": showValues}},
		"spaces at the end":       {files: files{shown: blockEnd + "|\n    text  \n", "templates/z.yaml": showValues}},
		"a wide space at the end": {files: files{shown: blockEnd + "text\u3000\n", "templates/z.yaml": showValues}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			want, err := c.template(t, "helm4")
			require.NoError(t, err)
			got, err := testRenderer.Render(t.Context(), c.request())
			require.NoError(t, err)
			assert.Equal(t, objectsIn(t, want), objectsIn(t, got.Stream()))
			assert.Empty(t, got.Departures)

			if older, err := c.template(t, "helm"); err == nil {
				assert.NotEqual(t, objectsIn(t, want), objectsIn(t, older), "the chart shows no difference")
			}
		})
	}
}

func TestEachAliasHasItsOwnDependencies(t *testing.T) {
	t.Parallel()
	c := testChart{given: map[string]any{"b": map[string]any{"extra": false}}, files: files{
		"Chart.yaml": chartYAML("app", "{name: db, version: 1.0.0, alias: a}, {name: db, version: 1.0.0}, {name: db, version: 1.0.0, alias: b}"),
		"charts/db/Chart.yaml": chartYAML("db", "{name: disk, version: 1.0.0, alias: data, import-values: [{child: m, parent: got}]},"+
			"{name: disk, version: 1.0.0, alias: logs, condition: extra}"),
		"charts/db/" + shown:                showValues,
		"charts/db/charts/disk/Chart.yaml":  chartYAML("disk", ""),
		"charts/db/charts/disk/values.yaml": "m: {size: 1}\n",
		"charts/db/charts/disk/" + shown:    showValues,
	}}
	want, err := c.template(t, "helm4")
	require.NoError(t, err)
	got, err := testRenderer.Render(t.Context(), c.request())
	require.NoError(t, err)
	assert.Len(t, objectsIn(t, want), 8)
	assert.Equal(t, objectsIn(t, want), objectsIn(t, got.Stream()))
}

func TestChartsThatRenderAsInHelm3(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		files     files
		departure string
	}{
		"a required null default": {
			files{"values.yaml": "a: null\n", "values.schema.json": `{"required": ["a"]}`, shown: showValues}, "missing property 'a'",
		},
		"a null that keeps a map from being empty": {
			files{"values.yaml": "m: {a: null}\n", shown: blockEnd + "x\n{{ toYaml .Values.m | indent 2 }}\n"}, "by Helm 4's it fails: YAML parse error",
		},
		"a field of Helm 3's .Chart": {files{shown: showing(".Chart.Metadata.Name")}, ".Chart.Metadata.Name"},
		"a check of Helm's version": {
			files{shown: `{{ if not (hasPrefix "v3" .Capabilities.HelmVersion.Version) }}{{ fail "needs Helm 3" }}{{ end }}` + showValues}, "needs Helm 3",
		},
		"an apiVersion that no Helm has": {files{"Chart.yaml": "{apiVersion: apps/v1, name: app, version: 1.0.0}", shown: showValues}, `apiVersion "apps/v1"`},
		"a null over a subchart's default": {files{
			"Chart.yaml": chartYAML("app", "{name: db, version: 1.0.0}"), "values.yaml": "db: {user: null, pod: {group: null}}\n",
			"charts/db/Chart.yaml": chartYAML("db", ""), "charts/db/values.yaml": "{user: 1, pod: {group: 2, name: a}}\n", "charts/db/" + shown: showValues,
		}, "db.pod.group, db.user"},
		"webhooks among custom resources": {files: files{shown: "{apiVersion: a/v1, kind: ValidatingWebhookConfiguration, metadata: {name: a}}\n---\n" +
			"{apiVersion: a/v1, kind: Certificate, metadata: {name: a}}"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := testChart{files: tc.files}
			want, err := c.template(t, "helm")
			require.NoError(t, err)
			got, err := testRenderer.Render(t.Context(), c.request())
			require.NoError(t, err)
			assert.Equal(t, objectsIn(t, want), objectsIn(t, got.Stream()))
			assert.Contains(t, strings.Join(got.Departures, "\n"), tc.departure)

			if newer, err := c.template(t, "helm4"); err == nil {
				assert.NotEqual(t, objectsIn(t, want), objectsIn(t, newer), "Helm 4 no longer differs")
			}
		})
	}
}

func TestChartsThatAreRefusedByName(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		files        files
		want         string
		helm4Renders bool
	}{
		"a value that is no YAML": {files: files{shown: "\n" + showing(`mustToYaml (float64 "NaN")`)}, want: "shown.yaml:7:8): mustToYaml: the value cannot"},
		"a value that is no TOML": {files: files{shown: showing(`mustToToml (dict "a" (list nil))`)}, want: "mustToToml: toml: "},
		"an added function in tpl": {
			files: files{shown: showing(`tpl "{{ mustToYaml 1 }}" .`)}, want: "mustToYaml in templates, but not in text that is given to tpl: use toYaml", helm4Renders: true,
		},
		"a broken second document": {files: files{"values.yaml": "a: 1\n---\n- b\n"}, want: "app/values.yaml:3: values must be a map"},
		"the next chart format":    {files: files{"Chart.yaml": "{apiVersion: v3, name: app, version: 1.0.0}"}, want: "Chart.yaml has apiVersion v3"},
		"a fault for each Helm": {
			files: files{shown: showing(`print .Chart.Metadata.Name (required "set a" .Values.a)`)}, want: "by Helm 3's rules it fails too: execution error",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := testChart{files: tc.files}
			_, err := testRenderer.Render(t.Context(), c.request())
			require.ErrorContains(t, err, tc.want)
			_, err = c.template(t, "helm4")
			assert.Equal(t, tc.helm4Renders, err == nil, err)
		})
	}
}

func TestTheStoredChartIsAsItWasWritten(t *testing.T) {
	t.Parallel()
	text := showing("mustToYaml .Values")
	got, err := testRenderer.Render(t.Context(), testChart{files: files{"values.yaml": "a: null\n", shown: text}}.request())
	require.NoError(t, err)
	assert.Equal(t, map[string]any{"a": nil}, got.Chart.Values)
	require.Len(t, got.Chart.Templates, 1)
	assert.Equal(t, text, string(got.Chart.Templates[0].Data))
}

// generator makes values over a few keys, so that the layers meet.
type generator struct{ *rand.Rand }

func (g generator) table(depth int) map[string]any {
	table := map[string]any{}
	for _, key := range []string{"a", "b", "m"} {
		switch roll := g.IntN(10); {
		case roll < 3:
		case roll < 5:
			table[key] = nil
		case depth > 0 && (key == "m" || roll == 5):
			table[key] = g.table(depth - 1)
		case roll == 6:
			table[key] = []any{nil, float64(g.IntN(100))}
		default:
			table[key] = float64(g.IntN(100))
		}
	}
	return table
}

// values may reach into each of a line of subcharts.
func (g generator) values(subcharts ...string) map[string]any {
	values := g.table(2)
	if g.IntN(2) == 0 {
		values["global"] = g.table(1)
	}
	if len(subcharts) > 0 && g.IntN(3) > 0 {
		values[subcharts[0]] = g.values(subcharts[1:]...)
	}
	return values
}

func (g generator) valuesFile(t *testing.T, subcharts ...string) string {
	documents := make([]string, 1+g.IntN(2))
	for i := range documents {
		data, err := yaml.Marshal(g.values(subcharts...))
		require.NoError(t, err)
		documents[i] = string(data)
	}
	return strings.Join(documents, "---\n")
}

// dependency may leave the subchart undeclared, which changes how its values are merged.
func (g generator) dependency(name string) string {
	declared := "{name: " + name + ", version: 1.0.0"
	return []string{"", declared + "}", declared + ", import-values: [{child: m, parent: b}]}"}[g.IntN(3)]
}

// TestGeneratedValuesMergeAsInHelm4 allows no difference but the removed defaults that a departure names.
func TestGeneratedValuesMergeAsInHelm4(t *testing.T) {
	t.Parallel()
	for seed := range *seeds {
		g := generator{rand.New(rand.NewPCG(uint64(seed), 0))}
		c := testChart{given: g.values("db", "disk"), files: files{
			"Chart.yaml": chartYAML("app", g.dependency("db")), "values.yaml": g.valuesFile(t, "db", "disk"), shown: showValues,
			"charts/db/Chart.yaml": chartYAML("db", g.dependency("disk")), "charts/db/values.yaml": g.valuesFile(t, "disk"),
			"charts/db/charts/disk/Chart.yaml": chartYAML("disk", ""), "charts/db/charts/disk/values.yaml": g.valuesFile(t),
		}}
		about := fmt.Sprintf("seed %d: %v", seed, c)
		want, err := c.template(t, "helm4")
		require.NoError(t, err, about)
		got, err := testRenderer.Render(t.Context(), c.request())
		require.NoError(t, err, about)

		ours, theirs := shownValues(t, got.Stream()), shownValues(t, want)
		for _, departure := range got.Departures {
			_, paths, _ := strings.Cut(departure, "where Helm 4.2 keeps them: ")
			for path := range strings.SplitSeq(paths, ", ") {
				keys := strings.Split(path, ".")
				value, _, _ := unstructured.NestedFieldNoCopy(ours, keys...)
				assert.Nil(t, value, "%s in %s", path, about)
				unstructured.RemoveNestedField(ours, keys...)
				unstructured.RemoveNestedField(theirs, keys...)
			}
		}
		assert.Equal(t, theirs, ours, about)
	}
}

func shownValues(t *testing.T, stream string) (values map[string]any) {
	t.Helper()
	text, _, _ := unstructured.NestedString(mustParse(t, stream)[0].Object, "data", "v")
	require.NoError(t, yaml.Unmarshal([]byte(text), &values))
	return values
}
