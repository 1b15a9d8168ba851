package manifest

import (
	"encoding/json"
	"maps"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/build/render"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// routes are the ways in which a file of objects becomes a release's content.
var routes = map[string]func(t *testing.T, text string) assignment.Content{
	"raw": func(t *testing.T, text string) assignment.Content {
		stream, problems := render.Raw(tree.Tree{"a.yaml": []byte(text)})
		require.Empty(t, problems)
		return assignment.Content{Manifests: stream}
	},
	"Kustomize": func(t *testing.T, text string) assignment.Content {
		stream, err := render.PostRender(*kustomization("resources: [a.yaml]\n", files{"a.yaml": text}), nil)
		require.NoError(t, err)
		return assignment.Content{Manifests: stream}
	},
	"chart": func(_ *testing.T, text string) assignment.Content {
		return assignment.Content{Chart: testChart{files: files{shown: text}}.tree()}
	},
	"chart and Kustomize": func(_ *testing.T, text string) assignment.Content {
		return assignment.Content{Chart: testChart{files: files{shown: text}}.tree(), PostRender: kustomization("", nil)}
	},
}

// kustomization also patches every ConfigMap by JSON Patch, which encodes it once more.
func kustomization(text string, others files) *assignment.PostRender {
	all := files{"kustomization.yaml": text + "patches: [{target: {kind: ConfigMap}, patch: '[{\"op\": \"add\", \"path\": \"/immutable\", \"value\": false}]'}]\n"}
	maps.Copy(all, others)
	p := &assignment.PostRender{Dir: ".", Files: tree.Tree{}}
	for name, text := range all {
		p.Files[name] = []byte(text)
	}
	return p
}

// eachRoute renders a file by every route, with and without a forced namespace.
func eachRoute(t *testing.T, text string, check func(t *testing.T, rendered *Rendered)) {
	t.Helper()
	for name, route := range routes {
		for _, force := range []bool{false, true} {
			t.Run(name+", forced "+strconv.FormatBool(force), func(t *testing.T) {
				req := testChart{}.request()
				req.Content, req.Spec.Namespace.Force = route(t, text), force
				rendered, err := testRenderer.Render(t.Context(), req)
				require.NoError(t, err)
				check(t, rendered)
			})
		}
	}
}

func mustParse(t *testing.T, stream string) []*unstructured.Unstructured {
	t.Helper()
	objects, err := Parse(stream)
	require.NoError(t, err)
	return objects
}

func namesIn(t *testing.T, stream string) (names []string) {
	t.Helper()
	for _, o := range mustParse(t, stream) {
		names = append(names, o.GetAPIVersion()+" "+o.GetKind()+" "+o.GetName())
	}
	return names
}

func TestListsStandForTheirItems(t *testing.T) {
	t.Parallel()
	const text = `{apiVersion: v1, kind: ConfigMapList, items: [{metadata: {name: a}}, {kind: "", apiVersion: null, metadata: {name: b}}]}
---
{apiVersion: v1, kind: ConfigMapList, items: [{apiVersion: v1, kind: Secret, metadata: {name: c}}]}
---
{apiVersion: v1, kind: List, items: [{apiVersion: apps/v1, kind: DeploymentList, items: [{metadata: {name: d}}]}]}
---
{apiVersion: v1, kind: SecretList, items: null}
---
{apiVersion: v1, kind: List, items: []}
---
{apiVersion: a/v1, kind: AllowList, metadata: {name: f}}
---
{apiVersion: a/v1, kind: Basket, metadata: {name: g}, items: [{metadata: {name: apple}}]}
`
	want := []string{"v1 ConfigMap a", "v1 ConfigMap b", "v1 Secret c", "apps/v1 Deployment d", "a/v1 AllowList f", "a/v1 Basket g"}
	eachRoute(t, text, func(t *testing.T, rendered *Rendered) {
		assert.ElementsMatch(t, want, namesIn(t, rendered.Manifest))
		named, err := Names(rendered.Manifest)
		require.NoError(t, err)
		assert.Len(t, named, len(want))
	})
	assert.Equal(t, []string{"v1 Service e"}, namesIn(t, "{apiVersion: v1, kind: Service, items: [{metadata: {name: e}}]}"))
}

func TestAListThatIsAHookStaysOne(t *testing.T) {
	t.Parallel()
	const text = `{apiVersion: v1, kind: ServiceList, metadata: {annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: "3"}},
  items: [{metadata: {name: a}, spec: {ports: [{port: 80, protocol: null}]}}, {metadata: {name: b, annotations: {c: d}}}]}`
	eachRoute(t, text, func(t *testing.T, rendered *Rendered) {
		assert.Empty(t, namesIn(t, rendered.Manifest))
		assert.Equal(t, []string{"v1 Service a", "v1 Service b"}, namesIn(t, rendered.HookManifest()))
		assert.Equal(t, 3, rendered.Hooks[0].Weight)
	})
}

// awkward holds characters that JSON and YAML treat differently, or that look like white space.
var awkward = []string{
	"\x7f", "\u0080", "\u0085", "\u009f", "\u00a0", "\u2028", "\u2029", "\u3000", "\ufeff", "\ufffe", "\uffff", "\x00", "\x1b", "\r", "\t", " ", "\n\n", "😀",
}

func TestEveryCharacterSurvives(t *testing.T) {
	t.Parallel()
	var text string
	var want []any
	for _, c := range awkward {
		for _, value := range []string{c, "a" + c + "b", "a" + c, "a\nb" + c + "\n"} {
			object := "{apiVersion: v1, kind: ConfigMap, metadata: {name: a" + strconv.Itoa(len(want)) + "}, data: {v: " + strconv.QuoteToASCII(value) + "}}"
			if len(want)%3 == 0 {
				object = "{apiVersion: v1, kind: List, items: [" + object + "]}"
			}
			text, want = text+"---\n"+object+"\n", append(want, value)
		}
	}
	eachRoute(t, text, func(t *testing.T, rendered *Rendered) {
		objects := mustParse(t, rendered.Manifest)
		require.Len(t, objects, len(want))
		for _, o := range objects {
			i, err := strconv.Atoi(o.GetName()[1:])
			require.NoError(t, err)
			assert.Equal(t, map[string]any{"v": want[i]}, o.Object["data"])
		}
	})
}

func TestAJSONFileNeedsNoEscapes(t *testing.T) {
	t.Parallel()
	data := map[string]any{"v": "a\x7f\u0085\u009fb"}
	text, err := json.Marshal(map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "a"}, "data": data})
	require.NoError(t, err)
	for _, route := range []string{"raw", "Kustomize"} {
		assert.Equal(t, data, mustParse(t, string(routes[route](t, string(text)).Manifests))[0].Object["data"], route)
	}
}

func TestAKustomizationsOwnCharactersSurviveOrAreRefused(t *testing.T) {
	t.Parallel()
	const value = "a\x7f\u0085b"
	req := testChart{files: files{shown: showValues}}.request()
	req.Content.PostRender = kustomization(`commonLabels: {a: b}
configMapGenerator: [{name: made, files: [file], literals: [plain=a, "bare=a\x7f\Nb", "quoted='a\x7f\Nb'"]}]
`, files{"file": value})
	rendered, err := testRenderer.Render(t.Context(), req)
	require.NoError(t, err)
	objects := mustParse(t, rendered.Manifest)
	require.Len(t, objects, 2)
	assert.Equal(t, map[string]any{"file": value, "plain": "a", "bare": value, "quoted": value}, objects[1].Object["data"])

	req.Content.PostRender = kustomization(`commonAnnotations: {v: "a\Nb"}`+"\n", nil)
	_, err = testRenderer.Render(t.Context(), req)
	require.ErrorContains(t, err, "kustomization.yaml: a setting holds U+0085")
}

func TestAMalformedTestIsStoredAndNotChecked(t *testing.T) {
	t.Parallel()
	const good = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, annotations: {helm.sh/hook: 'test, post-install'}}}\n---\n"
	for _, malformed := range []string{
		"{apiVersion: v1, kind: Pod, metadata: {annotations: {helm.sh/hook: test}}}",
		"{metadata: {name: t, annotations: {helm.sh/hook: test-success}}}",
		"{apiVersion: v1, kind: Pod, metadata: {name: a/b, labels: [a], annotations: {helm.sh/hook: test}}}",
		"{apiVersion: v1, kind: PodList, metadata: {annotations: {helm.sh/hook: test}}, items: {a: b}}",
	} {
		for _, route := range []string{"chart", "chart and Kustomize"} {
			req := testChart{}.request()
			req.Content, req.Spec.Namespace.Force = routes[route](t, good+malformed), true
			rendered, err := testRenderer.Render(t.Context(), req)
			require.NoError(t, err, "%s: %s", route, malformed)
			assert.Equal(t, []string{"v1 ConfigMap a"}, namesIn(t, rendered.HookManifest()))
			assert.Len(t, rendered.Hooks, 2)
			assert.Contains(t, rendered.Stream(), "helm.sh/hook: test")
		}
	}
}
