package render_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/build/render"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

type files map[string]string

func (f files) tree() tree.Tree {
	t := tree.Tree{}
	for name, text := range f {
		t[name] = []byte(text)
	}
	return t
}

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\n"
}

func texts(problems []problem.Problem) string {
	var lines []string
	for _, p := range problems {
		lines = append(lines, string(p.Severity)+": "+p.Error())
	}
	return strings.Join(lines, "\n")
}

func TestRaw(t *testing.T) {
	stream, problems := render.Raw(files{
		"b.yaml": "\uFEFF---\r\n# nothing\r\n---\r\n" + strings.ReplaceAll(configMap("b"), "\n", "\r\n") + "z: {big: 9007199254740993, text: '{{ x }}', word: 'no'}",
		"a.json": `{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "ConfigMapList", "items": [{"metadata": {"name": "a\/1"}}]}]}`,
		"c.yaml": "",
	}.tree())
	assert.Empty(t, problems)
	assert.Equal(t, "---\n"+configMap("a/1")+"---\n"+configMap("b")+"z:\n  big: 9007199254740993\n  text: '{{ x }}'\n  word: \"no\"\n", string(stream))
}

func TestRawSaysWhatItLeavesOut(t *testing.T) {
	a := configMap("a")
	lower := strings.Replace(a, "ConfigMap", "configmap", 1)
	for _, tc := range []struct{ text, want, stream string }{
		{"replicas: 1", "warning: f.yaml:1: the file is not deployed: it has no kind", ""},
		{a + "---\napiVersion: v1", "warning: f.yaml:6: the document is not deployed", "---\n" + a},
		{"kind: Cluster", "warning: f.yaml:1: the object is not deployed: it lacks apiVersion", ""},
		{a + "x: 1\n---\n" + a, "warning: f.yaml:7: ConfigMap a replaces the one at f.yaml:1", "---\n" + a},
		{lower, `warning: f.yaml:1: v1 has no kind "configmap"; did you mean "ConfigMap"?`, "---\n" + lower},
		{"name: play\n---\n- a", "warning: f.yaml:1: the file is not deployed", ""},
		{
			a + "  labels: {app: x, ring: 2}\n  annotations: {scrape: true}", `warning: f.yaml:1: metadata.labels["ring"] is deployed as text`,
			"---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  annotations:\n    scrape: \"true\"\n  labels:\n    app: x\n    ring: \"2\"\n  name: a\n",
		},
		{a + "---#next\nb: 1", "warning: f.yaml:6: the document is not deployed", "---\n" + a},
		{"{apiVersion: v2, name: web, version: 1.0.0}", "warning: f.yaml:1: the file is not deployed", ""},
		{"{kind: Deployment, metadata: {labels: {a: b}}}", "warning: f.yaml:1: the object is not deployed", ""},
		{"{apiVersion: 1, metadata: {name: grafana}}", "warning: f.yaml:1: the file is not deployed", ""},
		{strings.Replace(a, "kind", "Kind", 1), `error: f.yaml:1: the object has no kind; write "kind" for "Kind"`, ""},
		{strings.Replace(a, "kind", "knid", 1), `error: f.yaml:1: the object has no kind; write "kind" for "knid"`, ""},
		{strings.Replace(a, "kind", "# kind", 1), "error: f.yaml:1: the object has no kind; add it", ""},
		{strings.Replace(a, "apiVersion", "apiversion", 1), `error: f.yaml:1: the object has no apiVersion; write "apiVersion" for "apiversion"`, ""},
		{"{ApiVersion: v1, Kind: Pod, Metadata: {Name: a}}", "error: f.yaml:1: the object has no kind", ""},
		{"{apiVersion: v1, Kind: List, items: []}", "error: f.yaml:1: the object has no kind", ""},
		{"{apiVersion: v1, kind: List, items: [{apiVersion: v1, Kind: Pod}]}", "error: f.yaml:1: the object has no kind", ""},
		{"- a", "error: f.yaml:1: the document is not a Kubernetes object", ""},
		{"apiVersion: v1\nkind: Pod", "error: f.yaml:1: the Pod has no metadata.name", ""},
		{"apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization", "error: f.yaml:1: a kustomization is among raw manifests", ""},
	} {
		stream, problems := render.Raw(files{"f.yaml": tc.text}.tree())
		assert.Contains(t, texts(problems), tc.want)
		assert.Equal(t, tc.stream, string(stream))
	}
}

func TestOverlay(t *testing.T) {
	const containers = "spec: {containers: [{name: a, image: a}, {name: b, image: b}]}\n"
	const patch = "spec: {containers: [{name: b, image: new}]}"
	in := files{
		"pod.yaml":                       "{apiVersion: v1, kind: Pod, " + strings.TrimSpace(containers) + "}",
		"d/custom.yaml":                  "apiVersion: x.dev/v1\nkind: Pod\n" + containers,
		"two.yaml":                       configMap("a") + "---\n" + configMap("b"),
		"old.yaml":                       "a: 1",
		"overlays/1/pod_patch.yaml":      patch,
		"overlays/1/d/custom_patch.yaml": patch,
		"overlays/1/old.yaml":            "a: 2",
		"overlays/1/new.yaml":            "a: [1]",
		"overlays/2/new_patch.yaml":      "- {op: add, path: /a/-, value: 2}",
		"overlays/2/two_patch.yaml":      "{metadata: {name: b}, data: {a: b}}",
		"overlays/3/unused.yaml":         "a: 1",
		"overlays/4/pods_patch.yaml":     patch,
		"overlays/4/old_patch.yaml":      "- {op: remove, path: /b}",
		"overlays/4/pod_patch.yaml":      strings.Repeat("- {op: copy, from: /spec, path: /spec/containers/-}\n", 60),
	}.tree()
	got, problems := render.Overlay(in, []string{"1", "2"})
	assert.Contains(t, texts(problems), "warning: overlays/2/two_patch.yaml: this patch or two.yaml holds several documents")
	assert.Equal(t, files{
		"pod.yaml":      `---` + "\n" + `{"apiVersion":"v1","kind":"Pod","spec":{"containers":[{"image":"a","name":"a"},{"image":"new","name":"b"}]}}` + "\n",
		"d/custom.yaml": `---` + "\n" + `{"apiVersion":"x.dev/v1","kind":"Pod","spec":{"containers":[{"image":"new","name":"b"}]}}` + "\n",
		"two.yaml": `---` + "\n" + `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"}}` + "\n" +
			`---` + "\n" + `{"apiVersion":"v1","data":{"a":"b"},"kind":"ConfigMap","metadata":{"name":"b"}}` + "\n",
		"old.yaml": "a: 2",
		"new.yaml": "---\n{\"a\":[1,2]}\n",
	}.tree(), got)

	_, problems = render.Overlay(in, []string{"4"})
	assert.Contains(t, texts(problems), "error: overlays/4/old_patch.yaml:1: cannot patch old.yaml")
	assert.Contains(t, texts(problems), "error: overlays/4/pod_patch.yaml:1: cannot patch pod.yaml")
	assert.Contains(t, texts(problems), `error: overlays/4/pods_patch.yaml: there is no pods.yaml to patch; did you mean "pod.yaml"?`)
}

func TestSelectKeepsJustWhatIsRead(t *testing.T) {
	annotate := func(key string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: a, annotations: {%s: x}}}", key)
	}
	in := files{
		"my base/kustomization.yml": "resources: [café.yaml]",
		"my base/café.yaml":         "\xff\xfe" + strings.Join(strings.Split(configMap("a"), ""), "\x00") + "\x00",
		"part/kustomization.yaml":   "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, patches: [{path: p.yaml}]}",
		"part/p.yaml":               annotate("component"),
		"prod/kustomization.yaml": `
bases: [../my base]
components: [../part]
patchesStrategicMerge: [merge.yaml, "` + annotate("inline") + `"]
patchesJson6902: [{target: {version: v1, kind: ConfigMap, name: a}, path: ops.yaml}]
configMapGenerator: [{name: g, files: [key=data.txt], envs: [vars.env]}]
transformers: [transformer.yaml]
configurations: [config.yaml]
replacements: [{path: replace.yaml}]`,
		"prod/merge.yaml":       annotate("merge"),
		"prod/ops.yaml":         "- {op: add, path: /metadata/annotations/ops, value: x}",
		"prod/data.txt":         "a\r\n",
		"prod/vars.env":         "A=1\r\n",
		"prod/transformer.yaml": "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: t}, path: late.yaml}",
		"prod/late.yaml":        annotate("transformer"),
		"prod/config.yaml":      "nameReference: []",
		"prod/replace.yaml":     "{source: {name: a}, targets: [{select: {name: a}, fieldPaths: [data.name], options: {create: true}}]}",
	}
	read := in.tree().Paths()
	in["prod/unused.yaml"], in["dev/kustomization.yaml"] = "x", "x"
	selected, err := render.Select(in.tree(), "prod")
	require.NoError(t, err)
	assert.Equal(t, read, selected.Files.Paths())

	stream, err := render.PostRender(selected, nil)
	require.NoError(t, err)
	for _, want := range []string{"component: x", "inline: x", "merge: x", "ops: x", "transformer: x", `key: "a\r\n"`, `A: "1"`, "data:\n  name: a"} {
		assert.Contains(t, string(stream), want)
	}
}

func TestPostRender(t *testing.T) {
	for kustomization, want := range map[string][2]string{
		"namePrefix: p-\nresources: [own.yaml]":                       {"p-helm", "p-own"},
		"namePrefix: p-\nresources: [own.yaml, fleet-manifests.yaml]": {"p-own", "p-helm"},
	} {
		selected, err := render.Select(files{"k/kustomization.yaml": kustomization, "k/own.yaml": configMap("own")}.tree(), "k")
		require.NoError(t, err)
		stream, err := render.PostRender(selected, []byte("---\n# Source: x\n"+configMap("helm")))
		require.NoError(t, err)
		assert.Equal(t, configMap(want[0])+"---\n"+configMap(want[1]), string(stream))
		stream, err = render.PostRender(selected, nil)
		require.NoError(t, err)
		assert.Equal(t, configMap("p-own"), string(stream))
	}
	stream, err := render.PostRender(assignment.PostRender{Files: files{"kustomization.yaml": ""}.tree()}, []byte(configMap("helm")))
	require.NoError(t, err)
	assert.Equal(t, configMap("helm"), string(stream))
}

func TestKustomizeStaysInItsFiles(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	const network = "may not read from the network"
	for kustomization, want := range map[string]string{
		"\nresources: [URL/a.yaml]":                    "kustomization.yaml:2: a kustomization " + network,
		"components: [URL/org/repo//x]":                network,
		"bases: ['git@127.0.0.1:org/repo']":            network,
		"resources: ['file:///nonexistent/repo']":      network,
		"patches: [{PATH: URL}]":                       network,
		"crds: [URL]":                                  network,
		"openapi: {path: URL}":                         network,
		"secretGenerator: [{name: a, files: [k=URL]}]": network,
		"configMapGenerator: [{name: a, env: URL}]":    network,
		"patchesStrategicMerge: [\"URL/\\n\"]":         network,
		"transformers: [t/t.yaml]":                     "missing.yaml is not in the bundle",
		"transformers: [t]":                            network,
		"transformers: [\"{apiVersion: builtin, kind: PatchStrategicMergeTransformer, metadata: {name: a}, paths: [URL]}\"]": network,
		"resources: [/etc/passwd]": "outside the bundle",
		"resources: [../x]":        "outside the bundle",
		"resources: [.]":           "includes itself",
		"helmCharts: [{name: a}]":  "may not run Helm",
		"resources: [d0]":          "more than 2000 kustomizations",
		"resources: [bomb.yaml]":   "aliases expand",
		"resourcez: []":            "unknown field",
		"generators: [\"{apiVersion: x/v1, kind: Y, metadata: {name: a, annotations: {config.kubernetes.io/function: 'exec: {path: ./nonexistent}'}}}\"]": "external plugins disabled",
	} {
		in := files{
			"kustomization.yaml":     strings.ReplaceAll(kustomization, "URL", server.URL),
			"t/kustomization.yaml":   "resources: [t.yaml]\npatches: [{target: {name: t}, patch: '- {op: replace, path: /path, value: \"" + server.URL + "\"}'}]",
			"t/t.yaml":               "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: t}, path: missing.yaml}",
			"bomb.yaml":              "a: &a [*a]",
			"d30/kustomization.yaml": "resources: []",
		}
		for i := range 30 {
			in[fmt.Sprintf("d%d/kustomization.yaml", i)] = fmt.Sprintf("resources: [../d%d, ../d%[1]d]", i+1)
		}
		_, err := render.PostRender(assignment.PostRender{Dir: ".", Files: in.tree()}, nil)
		assert.ErrorContains(t, err, want, kustomization)
	}
	assert.Zero(t, requests.Load())
}

func FuzzOverlay(f *testing.F) {
	f.Add("apiVersion: v1\nkind: Pod\nspec: {containers: [{name: a}]}", "spec: {containers: [{name: a, $patch: delete}]}")
	f.Add("a: [1]\n---\nkind: List\nitems: [1]", "[{op: test, path: /a/0}, {op: move, from: '', path: /b}]")
	f.Fuzz(func(t *testing.T, base, patch string) {
		overlaid, _ := render.Overlay(files{"a.yaml": base, "overlays/o/a_patch.yaml": patch}.tree(), []string{"o"})
		stream, problems := render.Raw(overlaid)
		if problem.FirstError(problems) == nil {
			_, problems = render.Raw(tree.Tree{"a.yaml": stream})
			require.Nil(t, problem.FirstError(problems))
		}
	})
}
