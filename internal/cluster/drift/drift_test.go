package drift_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/cluster/drift"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

type patches = []assignment.ComparePatch

// parse makes a Deployment named web, unless the text says otherwise.
func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	if !strings.Contains(text, "apiVersion") {
		text = "apiVersion: apps/v1, kind: Deployment, " + text
	}
	object := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte("{"+text+"}"), object))
	object.SetName("web")
	object.SetNamespace("ns")
	return object
}

func TestCompare(t *testing.T) {
	const webhook = "apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, "
	const role = "apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, aggregationRule: {}, "
	replicas := []string{"/spec/replicas"}
	for name, tt := range map[string]struct {
		desired, live string
		patches       patches
		want          []string
	}{
		"defaults and additions": {desired: "spec: {a: 1}", live: "metadata: {labels: {x: z}}, spec: {a: 1, b: 2}"},
		"status and bookkeeping": {desired: "metadata: {creationTimestamp: null, uid: a}, status: {a: 1}", live: "metadata: {uid: b}, status: {a: 2}"},
		"empty says nothing":     {desired: "spec: {a: null, b: {}, c: [], d: ''}", live: "spec: {a: 1, c: [1]}"},
		"quantities":             {desired: "limits: {cpu: 0.5, memory: 1024Mi, gpu: 1}", live: "limits: {cpu: 500m, memory: 1Gi, gpu: '1'}"},
		"text is not a quantity": {desired: "data: {a: '1.0'}", live: "data: {a: '1'}", want: []string{"data.a was changed"}},
		"changed and removed": {
			desired: "metadata: {labels: {a.io/b: x}}, spec: {a: 1, b: {c: true}}", live: "spec: {a: 2}",
			want: []string{`metadata.labels["a.io/b"] was removed`, "spec.a was changed", "spec.b.c was removed"},
		},
		"items by key": {
			desired: "c: [{name: a, image: one}, {name: b}]", live: "c: [{name: injected}, {name: a, image: two}]",
			want: []string{"c[name=a].image was changed", "c[name=b] was removed"},
		},
		"one port, two protocols": {desired: "p: [{port: 53, protocol: TCP}, {port: 53, protocol: UDP}]", live: "p: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]"},
		"items by order":          {desired: "args: [a, b], more: [a]", live: "args: [a, c], more: [a, b]", want: []string{"args[1] was changed", "more was changed"}},
		"injected tolerations":    {desired: "tolerations: [{key: a}, {key: b}]", live: "tolerations: [{key: z}, {key: a, operator: Equal}]", want: []string{"tolerations[1] was removed"}},
		"another type":            {desired: "spec: {a: {b: 1}, c: 1}", live: "spec: {a: 1, c: [1]}", want: []string{"spec.a was changed", "spec.c was changed"}},
		"an injected CA":          {desired: webhook + "webhooks: [{name: a, clientConfig: {caBundle: Cg==}}]", live: webhook + "webhooks: [{name: a, clientConfig: {caBundle: eA==}}]"},
		"aggregated rules":        {desired: role + "rules: [{verbs: [get]}]", live: role + "rules: [{verbs: [list]}]"},

		"a pointer":          {desired: "spec: {replicas: 1}", live: "spec: {replicas: 2}", patches: patches{{APIVersion: "apps/v1", Kind: "Deploy*", JSONPointers: replicas}}},
		"an escaped pointer": {desired: "data: {a/b: 1}", live: "data: {}", patches: patches{{JSONPointers: []string{"/data/a~1b"}}}},
		"an operation":       {desired: "c: [{name: a, x: 1}]", live: "c: [{name: a}]", patches: patches{{Name: "web", Namespace: "ns", Operations: []assignment.Operation{{Op: "remove", Path: "/c/0/x"}}}}},
		"patches for others": {
			desired: "spec: {replicas: 1}", live: "spec: {replicas: 2}", want: []string{"spec.replicas was changed"},
			patches: patches{
				{APIVersion: "v1", JSONPointers: replicas}, {Kind: "StatefulSet", JSONPointers: replicas}, {Name: "we", JSONPointers: replicas},
				{Namespace: "other", JSONPointers: replicas}, {Operations: []assignment.Operation{{Op: "ignore"}}},
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, change := range drift.Compare(parse(t, tt.desired), parse(t, tt.live), tt.patches) {
				got = append(got, change.String())
			}
			assert.Equal(t, tt.want, got)
		})
	}
}

func TestCorrectionLeavesHiddenFieldsAsTheyAre(t *testing.T) {
	const manifest = "spec: {replicas: 1, gone: 1, c: [{name: a}, {name: b, image: one, cpu: 1}]}"
	desired, live := parse(t, manifest), parse(t, "spec: {replicas: 5, c: [{name: b, image: two, cpu: 2}]}")
	hidden := patches{drift.HideReplicas, {JSONPointers: []string{"/spec/gone", "/spec/c/1/cpu"}}}
	assert.Equal(t, parse(t, "spec: {replicas: 5, c: [{name: a}, {name: b, image: one, cpu: 2}]}"), drift.Correction(desired, live, hidden))
	assert.Equal(t, parse(t, manifest), desired)
	assert.Equal(t, desired, drift.Correction(desired, nil, hidden))
}

func TestMayBeMissing(t *testing.T) {
	ignore := func(name string) patches {
		return patches{{APIVersion: "apps/v1", Kind: "Deployment", Name: name, Operations: []assignment.Operation{{Op: "ignore"}}}}
	}
	web := parse(t, "spec: {}")
	assert.False(t, drift.MayBeMissing(web, nil))
	assert.True(t, drift.MayBeMissing(web, ignore("")))
	assert.True(t, drift.MayBeMissing(web, ignore("^w.b")))
	assert.False(t, drift.MayBeMissing(web, ignore("db")))
	assert.True(t, drift.MayBeMissing(parse(t, "apiVersion: batch/v1, kind: Job, spec: {ttlSecondsAfterFinished: 0}"), nil))
	assert.False(t, drift.MayBeMissing(parse(t, "apiVersion: batch/v1, kind: Job"), nil))
}
