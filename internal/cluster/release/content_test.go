package release_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

func TestManifestsAreVerbatim(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.apply(w.raw("web",
		"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  alert: '{{ $labels.instance }}'\n  text: |+\n    line\n",
		"{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: ConfigMap, metadata: {name: b, labels: null}}]}",
		"# only a comment",
		namespace("NS"),
	))
	assert.Equal(t, data{"alert": "{{ $labels.instance }}", "text": "line\n\n"}, w.field("ConfigMap", "a", "data"))
	assert.NotNil(t, w.get("ConfigMap", "b"))
	assert.Equal(t, "web", w.helmRows("list")[0].Name)
}

func TestChartsSeeTheCluster(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.createNamespace()
	w.put("someone", configMap("there", "v: found"))
	files := map[string]string{
		"crds/widget.yaml": widgetCRD("a"),
		"templates/a.yaml": configMap("seen", `
  found: '{{ (lookup "v1" "ConfigMap" .Release.Namespace "there").data.v }}',
  missing: '{{ len (lookup "v1" "ConfigMap" .Release.Namespace "absent") }}',
  widget: '{{ len (lookup "NS.example.com/v1" "Widget" .Release.Namespace "w") }}',
  apis: '{{ .Capabilities.APIVersions.Has "apps/v1/Deployment" }} {{ .Capabilities.APIVersions.Has "NS.example.com/v1/Widget" }}',
  version: '{{ .Capabilities.KubeVersion.Version }}',
  release: '{{ .Release.Revision }} {{ .Release.IsInstall }}',
  dns: '{{ ne (getHostByName "localhost") "" }}'`),
	}
	version, err := server.Client.Discovery().ServerVersion()
	require.NoError(t, err)
	want := data{"found": "found", "missing": "0", "widget": "0", "apis": "true true", "version": version.GitVersion, "release": "1 true", "dns": "true"}
	w.apply(w.chart("web", files, nil))
	assert.Equal(t, want, w.field("ConfigMap", "seen", "data"))

	in := w.chart("web", files, data{"again": true})
	in.Spec.Helm.DisableDNS = true
	w.refuse("GET", "/there")
	w.refuses(in, wire.ReasonAPIError, false)
	w.setFault(nil)
	w.apply(in)
	want["release"], want["dns"] = "2 false", "false"
	assert.Equal(t, want, w.field("ConfigMap", "seen", "data"))
}

func TestCRDsComeFirstAndAreUpgraded(t *testing.T) {
	t.Parallel()
	for _, dir := range []string{"crds", "templates"} {
		t.Run(dir, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.apply(w.chart("web", map[string]string{dir + "/crd.yaml": widgetCRD("a"), "templates/a.yaml": widget("w", "a: x")}, nil))
			in := w.chart("web", map[string]string{dir + "/crd.yaml": widgetCRD("a", "b"), "templates/a.yaml": widget("w", "b: x")}, nil)
			changes, err := w.Diff(t.Context(), in)
			require.NoError(t, err)
			assert.Len(t, changes, 2)
			w.apply(in)
			assert.Equal(t, data{"b": "x"}, w.field(widgetKind, "w", "spec"))

			w.uninstall(w.removal("web"))
			assert.Nil(t, w.get(widgetKind, "w"))
			assert.NotNil(t, w.get(crdKind, crdName))
		})
	}
}

func TestAKindThatComesAndGoes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	in := w.raw("web", configMap("web", ""), widget("w", "a: x"))
	w.refuses(in, wire.ReasonUnknownKind, true)
	objects, err := w.Preview(t.Context(), in)
	require.NoError(t, err)
	assert.Equal(t, w.namespace, objects[1].GetNamespace())

	other := newWorld(t)
	other.apply(other.raw("crd", w.expand(widgetCRD("a"))))
	w.apply(in)

	removal := other.removal("crd")
	removal.Keep.DeleteCRDs = true
	other.uninstall(removal)
	require.Eventually(t, func() bool {
		_, err := server.Client.Discovery().ServerResourcesForGroupVersion(w.expand("NS.example.com/v1"))
		return err != nil
	}, patience, tick)
	w.restart()
	assert.Empty(t, w.apply(w.raw("web", configMap("web", "v: next"))).Leftovers)
}

func TestADeadAggregatedAPIHarmsOnlyItsUsers(t *testing.T) {
	w := newWorld(t)
	w.put("someone", `{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.NS.example.com}, spec: {group: NS.example.com,
  version: v1, groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true, service: {namespace: NS, name: absent}}}`)
	defer func() {
		assert.NoError(t, w.api("APIService.apiregistration.k8s.io").Delete(t.Context(), w.expand("v1.NS.example.com"), metav1.DeleteOptions{}))
	}()
	require.Eventually(t, func() bool {
		_, err := w.Apply(t.Context(), w.raw("user", widget("w", "")))
		failure, _ := errors.AsType[*release.Error](err)
		return failure.Reason == wire.ReasonAPIError && !failure.Permanent
	}, patience, tick)

	w.restart()
	w.apply(w.chart("web", greeter, nil))
}

func TestNamespaceOptions(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	in := w.raw("web", configMap("web", ""))
	in.Spec.Namespace.NoCreate = true
	assert.Contains(t, w.fails(in, wire.ReasonAPIError, false).text, "createNamespace is off")
	assert.Nil(t, w.get("Namespace", "NS"))

	in.Spec.Namespace = assignment.Namespace{Labels: map[string]string{"team": "a", "tier": "gold"}, Annotations: map[string]string{"note": "x"}}
	w.apply(in)
	w.put("someone", "{apiVersion: v1, kind: Namespace, metadata: {name: NS, labels: {theirs: x}}}")
	other := w.raw("other", configMap("other", ""))
	other.Spec.Namespace.Labels = map[string]string{"team": "a"}
	w.apply(other)
	assert.Equal(t, map[string]string{"note": "x"}, w.get("Namespace", "NS").GetAnnotations())

	in.Spec.Namespace = assignment.Namespace{}
	w.apply(in)
	want := map[string]string{"kubernetes.io/metadata.name": w.namespace, "name": w.namespace, "theirs": "x", "team": "a"}
	assert.Equal(t, want, w.get("Namespace", "NS").GetLabels())
	assert.Empty(t, w.get("Namespace", "NS").GetAnnotations())

	w.uninstall(w.removal("other"))
	delete(want, "team")
	assert.Equal(t, want, w.get("Namespace", "NS").GetLabels())
}

func TestADeletedNamespaceIsMadeAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	in := w.raw("web", configMap("web", ""))
	w.apply(in)
	require.NoError(t, w.api("Namespace").Delete(t.Context(), w.namespace, metav1.DeleteOptions{}))
	require.Eventually(t, func() bool {
		_, err := w.api("Namespace").Get(t.Context(), w.namespace, metav1.GetOptions{})
		return err != nil
	}, patience, tick)
	assert.Equal(t, release.Installed, w.apply(in).Action)
}

func TestCopiesAreSharedAndGoWithTheirLastUser(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	token := assignment.Copy{Kind: assignment.Secret, Name: "token", Data: map[string][]byte{"a": []byte("x")}}
	settings := assignment.Copy{Kind: assignment.ConfigMap, Name: "settings", Data: map[string][]byte{"text": []byte("x"), "bytes": {0xff}}}
	a, b := w.raw("a", configMap("a", "")), w.raw("b", configMap("b", ""))
	a.Spec.Copies, b.Spec.Copies = []assignment.Copy{token, settings}, []assignment.Copy{token}
	w.apply(a)
	w.apply(b)
	assert.Equal(t, data{"text": "x"}, w.field("ConfigMap", "settings", "data"))
	assert.Equal(t, data{"bytes": "/w=="}, w.field("ConfigMap", "settings", "binaryData"))

	b.Spec.Copies[0].Data = map[string][]byte{"b": []byte("x")}
	w.apply(b)
	a.Spec.Copies = nil
	w.apply(a)
	assert.Nil(t, w.get("ConfigMap", "settings"))
	assert.Equal(t, data{"b": "eA=="}, w.field("Secret", "token", "data"))

	b.Spec.Copies[0].Type = "example.com/token"
	assert.Contains(t, w.fails(b, wire.ReasonImmutableField, true).text, "delete this copy by hand")

	w.uninstall(w.removal("b"))
	assert.Nil(t, w.get("Secret", "token"))
}

func TestServiceAccountsAreImpersonated(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.createNamespace()
	grant := func(verbs string) {
		w.put("someone", fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: tenant},
  rules: [{apiGroups: [""], resources: [secrets], verbs: ["*"]}, {apiGroups: [""], resources: [configmaps], verbs: [%s]}]}`, verbs))
	}
	as := func(in release.Input) release.Input {
		in.Spec.ServiceAccount = "tenant"
		return in
	}
	in := as(w.raw("web", configMap("web", "")))
	assert.Contains(t, w.refuses(in, wire.ReasonForbidden, false).text, w.expand("system:serviceaccount:NS-agent:tenant"))

	grant("get, create, patch")
	w.put("someone", `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: tenant},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenant}, subjects: [{kind: ServiceAccount, name: tenant, namespace: NS-agent}]}`)
	require.Eventually(t, func() bool {
		_, err := w.Apply(t.Context(), in)
		return err == nil
	}, patience, tick)
	w.refuses(as(w.raw("web", deployment("web", "a", ""))), wire.ReasonForbidden, false)
	w.refuses(as(w.chart("web", map[string]string{"templates/a.yaml": `{{ lookup "v1" "Secret" "kube-system" "" }}`}, nil)), wire.ReasonForbidden, false)

	result, err := w.Uninstall(t.Context(), "shop", w.removal("web"), release.Siblings{})
	require.NoError(t, err)
	require.Len(t, result.Leftovers, 1)
	require.ErrorContains(t, result.Leftovers[0].Err, "tenant")
}

func TestRender(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	files := map[string]string{
		"crds/w.yaml":         "{apiVersion: a/v1, kind: A, metadata: {name: crd}}",
		"templates/hook.yaml": annotated("hook", "helm.sh/hook: pre-install"),
		"templates/z.yaml":    configMap("z", `n: "{{ .Values.count }}{{ lookup "v1" "Secret" "" "" | len }}"`),
		"values.schema.json":  `{"properties": {"count": {"type": "number"}}}`,
	}
	requests, _ := w.during(func() {
		out, err := release.Render(t.Context(), w.chart("web", files, data{"count": 4.0}))
		require.NoError(t, err)
		assert.Equal(t, "---\n# Source: app/crds/w.yaml\n"+files["crds/w.yaml"]+
			"\n---\n# Source: app/templates/z.yaml\n"+configMap("z", `n: "40"`)+
			"\n---\n# Source: app/templates/hook.yaml\n"+files["templates/hook.yaml"]+"\n", string(out))
	})
	assert.Empty(t, requests)

	in := w.chart("web", files, data{"count": "four"})
	_, err := release.Render(t.Context(), in)
	require.ErrorContains(t, err, "schema")
	in.Spec.Helm.SkipSchemaValidation = true
	_, err = release.Render(t.Context(), in)
	require.NoError(t, err)

	_, err = release.Render(t.Context(), w.raw("web", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {v: 1}}}"))
	require.NoError(t, err, "Fleet deploys a label that is a number")

	in = w.raw("web", namespace("other"))
	in.Spec.Namespace.Force = true
	_, err = release.Render(t.Context(), in)
	require.ErrorContains(t, err, "Namespace other is cluster-scoped")
}

func TestRenderAssumesTheKubernetesOfItsClient(t *testing.T) {
	t.Parallel()
	modules, err := os.ReadFile("../../../go.mod")
	require.NoError(t, err)
	minor := regexp.MustCompile(`k8s.io/client-go v0\.(\d+)`).FindSubmatch(modules)[1]
	out, err := release.Render(t.Context(), newWorld(t).chart("web", map[string]string{
		"Chart.yaml":       "{apiVersion: v2, name: app, version: 1.0.0, kubeVersion: '>=1.25.0-0'}",
		"templates/a.yaml": configMap("a", "v: '{{ .Capabilities.KubeVersion.Version }} {{ .Capabilities.KubeVersion.Minor }}'"),
	}, nil))
	require.NoError(t, err)
	assert.Contains(t, string(out), fmt.Sprintf("v1.%s.0 %[1]s", minor))
}

// Helm 3 and the API server accept these, though server-side apply alone may not.
func TestWhatChartsGetAwayWith(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const crd = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.NS.example.com, creationTimestamp: null},
  spec: {group: NS.example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {text: {type: string},
      list: {type: array, items: {type: string}}, map: {type: object, additionalProperties: {type: string}},
      free: {type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}}]},
  status: {acceptedNames: {kind: "", plural: ""}, conditions: null, storedVersions: null}}`
	app := func(name, container, pod string) string {
		return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {selector: {matchLabels: {app: a}},
  template: {metadata: {labels: {app: a}, annotations: null}, spec: {containers: [{name: app, image: app, %s}], %s}}}}`, name, container, pod)
	}
	container := func(name string) data {
		return w.field("Deployment.apps", name, "spec", "template", "spec", "containers").([]any)[0].(data)
	}
	full := w.raw("web", crd, widget("w", "text: x, list: [x], map: {a: x}, free: {a: x}"), configMap("web", "a: x"),
		app("nulls", "env: [{name: A, value: x}], resources: {limits: {cpu: 1}}", "nodeSelector: {a: x}"),
		app("repeats", "env: [{name: A, value: x}]", "nodeSelector: {a: x}"))
	sloppy := w.raw("web", crd, widget("w", "text: null, list: null, map: null, free: {a: null}"), configMap("web", "a: null"),
		app("nulls", "env: null, resources: null", "nodeSelector: null"),
		app("repeats", "env: [{name: A, value: x}, {name: A, value: z}], ports: [{name: a, containerPort: 80}, {name: b, containerPort: 80}]", ""))

	for round := range 2 {
		w.apply(sloppy)
		assert.Equal(t, data{"free": data{"a": nil}}, w.field(widgetKind, "w", "spec"))
		assert.Equal(t, data{"a": ""}, w.field("ConfigMap", "web", "data"))
		assert.Empty(t, container("nulls")["env"])
		assert.Empty(t, container("nulls")["resources"])
		assert.Len(t, container("repeats")["env"], 2)
		assert.Len(t, container("repeats")["ports"], 2)
		for _, name := range []string{"nulls", "repeats"} {
			assert.Nil(t, w.field("Deployment.apps", name, "spec", "template", "spec", "nodeSelector"))
		}
		if round > 0 {
			assert.EqualValues(t, 7, w.field("Deployment.apps", "repeats", "spec", "replicas"))
		}

		w.put("autoscaler", "{apiVersion: apps/v1, kind: Deployment, metadata: {name: repeats}, spec: {replicas: 7}}")
		sloppy.Spec.ForceSync++
		changes, err := w.Diff(t.Context(), sloppy)
		require.NoError(t, err)
		assert.Empty(t, changes.String())

		w.apply(full)
		assert.Len(t, container("repeats")["env"], 1)
		assert.Empty(t, container("repeats")["ports"])
	}
}

func TestTheStoredManifestIsTheHelmCLIs(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const shown = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Chart.Name }}\ndata:\n  values: {{ toJson .Values | quote }}\n"
	in := w.chart("web", map[string]string{
		"Chart.yaml": `{apiVersion: v2, name: app, version: 1.0.0, dependencies: [
  {name: db, version: 1.0.0, alias: main, import-values: [{child: shared, parent: imported}]},
  {name: db, version: 1.0.0, alias: spare, condition: spare.enabled}]}`,
		"values.yaml":                    "{dropped: x, global: {region: eu}, spare: {enabled: true}}",
		"templates/_name.tpl":            `{{ define "name" }}{{ .Release.Name }}{{ end }}`,
		"templates/a.yaml":               deployment(`{{ include "name" . }}`, "a", "") + "\n---\n" + shown,
		"templates/off.yaml":             "{{ if false }}{{ end }}",
		"charts/db/Chart.yaml":           "{apiVersion: v2, name: db, version: 1.0.0}",
		"charts/db/values.yaml":          "{size: 1, shared: {port: 5432}}",
		"charts/db/templates/shown.yaml": shown,
		"charts/db/templates/NOTES.txt":  "not an object",
	}, data{"dropped": nil, "main": data{"size": 1e7}, "spare": data{"enabled": false}})
	w.apply(in)

	dir := t.TempDir()
	files := tree.Tree{"given.yaml": []byte(w.helm("get", "values", "web", "-o", "yaml"))}
	for name, text := range in.Content.Chart {
		files["chart/"+name] = text
	}
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), text, 0o600))
	}
	want := w.helm("template", "web", filepath.Join(dir, "chart"), "--values", filepath.Join(dir, "given.yaml"))
	assert.Equal(t, want+"\n", w.helm("get", "manifest", "web"))
	assert.Equal(t, []string{"app", "main"}, w.names("ConfigMap"))
	assert.Equal(t, data{"size": 1e7}, in.Values["main"], "the caller's values are not written to")
}
