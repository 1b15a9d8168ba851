package release_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

const deploymentKind = "Deployment.apps"

// app is a Deployment named web, with more fields of its container, its pod and its spec.
func app(container, pod, spec string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: a}},
  template: {metadata: {labels: {app: a}}, spec: {containers: [{name: app, image: app, %s}], %s}}, %s}}`, container, pod, spec)
}

func autoscaler(name string) string {
	return "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: " + name +
		"}, spec: {minReplicas: 2, maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}"
}

// freeCRD is a Widget that may hold anything.
var freeCRD = strings.Replace(widgetCRD("a"), "properties: {a: {type: string}}", "x-kubernetes-preserve-unknown-fields: true", 1)

// The referee is the API server: what it makes of the last manifest alone.
func TestAnUpgradeEndsAsAFreshInstallWould(t *testing.T) {
	t.Parallel()
	const (
		variable = "env: [{name: A, value: x}]"
		probe    = "livenessProbe: {httpGet: {port: 80}}"
	)
	for name, c := range map[string]struct{ before, edited, after string }{
		"a dropped variable that another holds too": {app(variable, "", ""), app(variable, "", ""), app("", "", "")},
		"a dropped variable that another changed":   {app(variable, "", ""), app("env: [{name: A, value: z}]", "", ""), app("", "", "")},
		"a dropped probe that another tuned":        {app(probe, "", ""), app("livenessProbe: {httpGet: {port: 80}, periodSeconds: 3}", "", ""), app("", "", "")},
		"a dropped account":                         {app("", "serviceAccountName: a", ""), "", app("", "", "")},
		"a changed account, under its old name":     {app("", "serviceAccount: a", ""), "", app("", "serviceAccount: b", "")},
		"a variable turned into a reference":        {app(variable, "", ""), app("env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}]", "", ""), app("env: [{name: A, value: z}]", "", "")},
		"a probe of another kind":                   {app(probe, "", ""), app("livenessProbe: {exec: {command: [x]}}", "", ""), app(probe, "", "")},
		"a port moved under its name":               {app("ports: [{name: a, containerPort: 80}]", "", ""), app("ports: [{name: a, containerPort: 81}]", "", ""), app("ports: [{name: a, containerPort: 80}]", "", "")},
		"a mount of a volume that is dropped":       {app("", "volumes: [{name: v, emptyDir: {}}]", ""), app("volumeMounts: [{name: v, mountPath: /v}]", "volumes: [{name: v, emptyDir: {}}]", ""), app("", "", "")},
		"a limit under the new request":             {app("", "", ""), app("resources: {limits: {cpu: 1}}", "", ""), app("resources: {requests: {cpu: 2}}", "", "")},
		"a volume of another kind":                  {app("", "volumes: [{name: v, emptyDir: {}}]", ""), "", app("", "volumes: [{name: v, configMap: {name: c}}]", "")},
		"a strategy with no rolling update":         {app("", "", ""), "", app("", "", "strategy: {type: Recreate}")},
		"blank protocols":                           {app(`ports: [{containerPort: 1, protocol: null}, {containerPort: 2, protocol: ""}]`, "", ""), "", app(`ports: [{containerPort: 1, protocol: null, name: a}, {containerPort: 2, protocol: ""}]`, "", "")},
		"one of two protocols on a port":            {app("ports: [{containerPort: 53, protocol: UDP, name: u}, {containerPort: 53, name: t}]", "", ""), "", app("ports: [{containerPort: 53, name: t}]", "", "")},
		"one of two variables of a name":            {app("env: [{name: A, value: x}, {name: A, value: z}]", "", ""), "", app(variable, "", "")},
		"variables in another order":                {app("env: [{name: A, value: x}, {name: B, value: x}]", "", ""), "", app("env: [{name: B, value: x}, {name: A, value: $(B)}]", "", "")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, fresh := newWorld(t), newWorld(t)
			w.apply(w.raw("web", c.before))
			if c.edited != "" {
				w.edit(deploymentKind, "web", c.edited)
				w.put("argocd", c.edited)
			}
			in := w.raw("web", c.after, configMap("more", ""))
			_, err := w.Diff(t.Context(), in)
			require.NoError(t, err)
			w.apply(in)
			fresh.apply(fresh.raw("web", c.after))
			assert.Equal(t, fresh.field(deploymentKind, "web", "spec"), w.field(deploymentKind, "web", "spec"))
		})
	}
}

func TestFieldsGoWhenTheAPIVersionChangesToo(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const kind = "HorizontalPodAutoscaler.autoscaling"
	w.apply(w.raw("web", strings.NewReplacer("/v2", "/v1", "maxReplicas", "targetCPUUtilizationPercentage: 44, maxReplicas").Replace(autoscaler("web"))))
	w.edit(kind, "web", "{metadata: {labels: {theirs: x}}}")
	w.apply(w.raw("web", autoscaler("web")))
	assert.NotContains(t, fmt.Sprint(w.field(kind, "web", "spec")), "44")
	assert.Contains(t, w.get(kind, "web").GetLabels(), "theirs")
}

func TestWhatOthersAddedStaysUnlessItIsInTheWay(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.apply(w.raw("web", app("env: [{name: A, value: x}, {name: B, value: x}]", "", "")))
	w.edit(deploymentKind, "web", app("env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}, {name: THEIRS, value: x}, {name: B, value: x}]",
		"nodeSelector: {a: x}", "minReadySeconds: 3"))
	w.apply(w.raw("web", app("env: [{name: A, value: z}]", "", "")))

	pod := w.field(deploymentKind, "web", "spec", "template", "spec").(data)
	assert.Equal(t, []any{data{"name": "A", "value": "z"}, data{"name": "THEIRS", "value": "x"}}, pod["containers"].([]any)[0].(data)["env"])
	assert.Equal(t, data{"a": "x"}, pod["nodeSelector"])
	assert.EqualValues(t, 3, w.field(deploymentKind, "web", "spec", "minReadySeconds"))
}

func TestAnEditThatCannotBeTakenBackStays(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.apply(w.raw("web", configMap("web", "a: x")))
	w.edit("ConfigMap", "web", "{immutable: true, data: {a: edited}}")
	result := w.apply(w.raw("web", configMap("web", "a: x"), configMap("more", "")))
	require.Len(t, result.State.Warnings(), 1)
	assert.Contains(t, result.State.Warnings()[0], "data was edited in the cluster")

	for range 2 {
		w.fails(w.raw("web", configMap("web", "a: changed")), wire.ReasonImmutableField, true)
	}

	// The API server's defaults in a field that Git drops are no such edit.
	w.apply(w.raw("task", strings.Replace(job("task", "app", ""), "image: app", "image: app, resources: {limits: {cpu: 1}}", 1)))
	w.fails(w.raw("task", job("task", "app", "")), wire.ReasonImmutableField, true)
}

func TestIgnoredFieldsChangeOnlyWithGit(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	upgrade := func(force bool, spec string) any {
		in := w.raw("web", freeCRD, widget("w", spec))
		in.Spec.Helm.Force = force
		in.Spec.Drift.ComparePatches = []assignment.ComparePatch{{Kind: "Widget", JSONPointers: []string{"/spec/replicas", "/spec/pools/0/size"}}}
		w.apply(in)
		return w.field(widgetKind, "w", "spec")
	}
	want := func(image string, replicas, size int64) data {
		return data{"image": image, "replicas": replicas, "pools": []any{data{"size": size, "image": image}}}
	}
	upgrade(false, "image: a, replicas: 2, pools: [{size: 1, image: a}]")
	w.edit(widgetKind, "w", "{spec: {replicas: 8, pools: [{size: 5, image: a}]}}")
	assert.Equal(t, want("b", 8, 5), upgrade(false, "image: b, replicas: 2, pools: [{size: 1, image: b}]"))
	assert.Equal(t, want("c", 8, 5), upgrade(true, "image: c, replicas: 2, pools: [{size: 1, image: c}]"))
	assert.Equal(t, want("c", 3, 5), upgrade(false, "image: c, replicas: 3, pools: [{size: 1, image: c}]"))
}

func TestReplicasAreTheAutoscalers(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	upgrade := func(documents ...string) any {
		w.apply(w.raw("web", documents...))
		return w.field(deploymentKind, "web", "spec", "replicas")
	}
	upgrade(app("", "", "replicas: 5"))
	assert.EqualValues(t, 5, upgrade(app("", "", ""), autoscaler("own")), "an autoscaler takes over")
	assert.EqualValues(t, 3, upgrade(app("", "", "replicas: 3")), "and is dropped")

	w.put("someone", autoscaler("theirs"))
	w.edit(deploymentKind, "web", "{spec: {replicas: 8}}")
	assert.EqualValues(t, 8, upgrade(app("args: [x]", "", "replicas: 3")))
	assert.EqualValues(t, 0, upgrade(app("", "", "replicas: 0")), "Git stops it")
	assert.EqualValues(t, 2, upgrade(app("", "", "replicas: 2")), "and starts it")

	replaced := w.raw("web", strings.ReplaceAll(app("", "", ""), "app: a", "app: b"))
	replaced.Spec.Helm.Force = true
	w.apply(replaced)
	assert.EqualValues(t, 2, w.field(deploymentKind, "web", "spec", "replicas"), "a replacement starts with them")
}

func aggregatedRole(name string) string {
	return "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: " + name +
		"}, aggregationRule: {clusterRoleSelectors: [{matchLabels: {into: NS}}]}, rules: []}"
}

const (
	roleKind = "ClusterRole.rbac.authorization.k8s.io"
	partRole = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: NS-part, labels: {into: NS}}, rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]}"
)

func TestAggregatedRolesAreLeftAloneAndLeaveNothing(t *testing.T) {
	t.Parallel()
	w := newManagedWorld(t)
	for range 4 {
		w.apply(w.raw("web", aggregatedRole("NS-all"), partRole))
		w.eventually(func() bool { return w.field(roleKind, "NS-all", "rules") != nil }, "no rules are collected")
		version := w.get(roleKind, "NS-all").GetResourceVersion()
		w.apply(w.raw("web", aggregatedRole("NS-all"), partRole, configMap("web", "")))
		assert.Equal(t, version, w.get(roleKind, "NS-all").GetResourceVersion())

		w.uninstall(w.removal("web"))
		assert.Nil(t, w.get(roleKind, "NS-all"))
	}
	w.put("clusterrole-aggregation-controller", "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: NS-all}}")
	w.apply(w.raw("web", aggregatedRole("NS-all")))
}

func TestAdoptingAHelmReleaseChangesNoSpec(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.createNamespace()
	set := strings.Replace(app("", "", "updateStrategy: {type: RollingUpdate, rollingUpdate: {}}"), "Deployment", "StatefulSet", 1)
	w.helm("install", "web", writeChart(t, set))
	in := w.raw("web", set)
	in.Spec.Helm.TakeOwnership = true
	changes, err := w.Diff(t.Context(), in)
	require.NoError(t, err)
	assert.Empty(t, changes)
	w.apply(in)
	assert.EqualValues(t, 1, w.get("StatefulSet.apps", "web").GetGeneration())
}

func TestWhatCannotChangeIsLeftAsItIs(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const repeats = "env: [{name: A, value: x}, {name: A, value: z}]"
	const text = "a\x7f\u0080\u0085\u009fz"
	in := w.raw("web", strings.Replace(job("task", "app", ""), "image: app", "image: app, "+repeats, 1),
		"{apiVersion: v1, kind: Pod, metadata: {name: pod}, spec: {containers: [{name: a, image: a, "+repeats+"}]}}",
		"{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {type: NodePort, clusterIP: '', ports: [{port: 80, protocol: null, nodePort: null}]}}",
		configMap("text", `a: "a\x7f\x80\x85\x9fz"`))
	w.apply(in)
	service := w.field("Service", "s", "spec")
	assert.Equal(t, text, w.field("ConfigMap", "text", "data", "a"))
	w.edit("ConfigMap", "text", "{data: {a: edited}}")
	in.Spec.ForceSync++
	w.apply(in)
	assert.Equal(t, text, w.field("ConfigMap", "text", "data", "a"))
	changes, err := w.Diff(t.Context(), w.raw("web", configMap("text", `a: "a\x7f\x80 \x9fz"`)))
	require.NoError(t, err)
	assert.Equal(t, "text", changes[0].Object.Name)
	assert.Equal(t, service, w.field("Service", "s", "spec"))
}

func TestUnknownFields(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	sloppy := app("", "", "replicaz: 2")
	warned := func(result release.Result) {
		t.Helper()
		assert.Equal(t, []string{w.expand(`Deployment NS/web: the cluster ignored the unknown field "spec.replicaz"`)}, result.State.Warnings())
	}
	in := w.chart("web", map[string]string{"templates/a.yaml": sloppy}, nil)
	warned(w.apply(in))
	in.Spec.ForceSync++
	result := w.apply(in)
	warned(result)
	_, err := w.Restore(t.Context(), in, result.Objects[0])
	require.NoError(t, err)

	assert.Contains(t, w.fails(w.raw("web", sloppy), wire.ReasonInvalidObject, true).text, "replicaz")
	assert.Empty(t, w.apply(w.raw("web", app("", "", ""))).State.Warnings())

	w.helm("uninstall", "web")
	w.put("kubectl", app("", "", ""))
	adopting := w.raw("web", sloppy)
	adopting.Spec.Helm.TakeOwnership = true
	warned(w.apply(adopting))
}

func TestARefusedUpdateQuotesNoSecret(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.apply(w.raw("web", "{apiVersion: v1, kind: Secret, metadata: {name: s}}"))
	w.edit("Secret", "s", "{data: {theirs: aHVudGVyMg==}}")
	for _, mistake := range []string{"typo: x", "immutable: maybe"} {
		text := w.fails(w.raw("web", "{apiVersion: v1, kind: Secret, metadata: {name: s}, "+mistake+"}"), wire.ReasonInvalidObject, true).text
		assert.Contains(t, text, strings.Split(mistake, ":")[0])
		assert.NotContains(t, text, "aHVudGVyMg")
	}
}

func TestFieldsOfATrimmedAttemptGoToo(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	good := w.raw("web", configMap("web", "a: x"))
	w.apply(good)
	w.fails(w.raw("web", configMap("web", "a: x, b: x"), app("", "", "replicas: -1")), wire.ReasonInvalidObject, true)
	w.fails(w.raw("web", configMap("web", "a: x"), job("check", "broken", "helm.sh/hook: pre-upgrade")), wire.ReasonHookFailed, true)
	assert.Equal(t, []string{"1 deployed", "3 failed"}, w.statuses())
	w.apply(good)
	assert.Equal(t, data{"a": "x"}, w.field("ConfigMap", "web", "data"))
}

func TestRehearseSeesPastACRDThatIsHeld(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.apply(w.raw("web", widgetCRD("a", "b")))
	var older unstructured.Unstructured
	require.NoError(t, yaml.Unmarshal([]byte(w.expand(widgetCRD("a"))), &older))
	var after *unstructured.Unstructured
	w.eventually(func() bool {
		after, _ = w.Rehearse(t.Context(), &older, w.get(crdKind, crdName))
		return after != nil
	}, "the CRD keeps changing")
	assert.Equal(t, w.field(crdKind, crdName, "spec"), after.Object["spec"])
}
