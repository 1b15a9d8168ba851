package health_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/yaml"

	"github.com/slipway-cd/slipway/internal/cluster/health"
)

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte("{"+text+"}"), object))
	return object
}

func TestOf(t *testing.T) {
	const (
		deployment = "apiVersion: apps/v1, kind: Deployment, metadata: {generation: 2}, spec: {replicas: 1}, "
		available  = "replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1, conditions: [{type: Available, status: 'True'}]"
		stalled    = "conditions: [{type: Progressing, status: 'False', reason: ProgressDeadlineExceeded}]"
		job        = "apiVersion: batch/v1, kind: Job, "
		pod        = "apiVersion: v1, kind: Pod, "
		crashing   = "containerStatuses: [{name: a, state: {waiting: {reason: CrashLoopBackOff}}}]"
		unready    = "apiVersion: x.test/v1, kind: Widget, status: {conditions: [{type: Ready, status: 'False', reason: Idle}]}"
	)
	waiting := health.Options{WaitForJobs: true}
	ignoring := func(pairs map[string]string) health.Options {
		return health.Options{IgnoreConditions: []map[string]string{pairs}}
	}
	for name, tt := range map[string]struct {
		object  string
		options health.Options
		want    health.State
	}{
		"no status":                  {object: "apiVersion: v1, kind: ConfigMap"},
		"available":                  {object: deployment + "status: {observedGeneration: 2, " + available + "}"},
		"available, on an old spec":  {object: deployment + "status: {observedGeneration: 1, " + available + "}", want: health.Progressing},
		"past its deadline":          {object: deployment + "status: {observedGeneration: 2, " + stalled + "}", want: health.Failed},
		"past an old deadline":       {object: deployment + "status: {observedGeneration: 1, " + stalled + "}", want: health.Progressing},
		"a Job, not waited for":      {object: job + "status: {}"},
		"a running Job":              {object: job + "status: {startTime: '2026-01-01T00:00:00Z'}", options: waiting, want: health.Progressing},
		"a complete Job":             {object: job + "status: {conditions: [{type: Complete, status: 'True'}]}", options: waiting},
		"a failed Job":               {object: job + "status: {conditions: [{type: Failed, status: 'True'}]}", want: health.Failed},
		"a Pod that has succeeded":   {object: pod + "status: {phase: Succeeded}"},
		"a Pod that has failed":      {object: pod + "status: {phase: Failed}", want: health.Failed},
		"a Pod that restarts":        {object: pod + "status: {phase: Running, " + crashing + "}", want: health.Progressing},
		"a Pod on a lost node":       {object: pod + "status: {phase: Unknown}", want: health.Progressing},
		"a stalled custom resource":  {object: "apiVersion: x.test/v1, kind: Widget, status: {conditions: [{type: Stalled, status: 'True', message: no way}]}", want: health.Failed},
		"a condition":                {object: unready, want: health.Progressing},
		"an ignored one":             {object: unready, options: ignoring(map[string]string{"type": "Ready", "reason": "Idle"})},
		"all pairs must match":       {object: unready, options: ignoring(map[string]string{"type": "Ready", "reason": "Other"}), want: health.Progressing},
		"an empty entry hides none":  {object: unready, options: ignoring(nil), want: health.Progressing},
		"an object on its way out":   {object: "apiVersion: v1, kind: ConfigMap, metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}", want: health.Progressing},
		"conditions of another form": {object: "apiVersion: x.test/v1, kind: Widget, status: {conditions: {ready: true}}", want: health.Progressing},
	} {
		t.Run(name, func(t *testing.T) {
			object := parse(t, tt.object)
			state, message := health.Of(object, tt.options)
			assert.Equal(t, tt.want, state, message)
			assert.Equal(t, state == health.Healthy, message == "")
			assert.Equal(t, parse(t, tt.object), object)
		})
	}
}

func TestExplain(t *testing.T) {
	pod := func(name, app string) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, Labels: map[string]string{"app": app}},
			Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
				Name:                 app,
				State:                corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}},
				LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "OOMKilled", ExitCode: 137, Message: "its log"}},
			}}},
		}
	}
	event := func(kind, name, reason, message string, second int64) *corev1.Event {
		return &corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{Namespace: "ns", Name: message},
			InvolvedObject: corev1.ObjectReference{Kind: kind, Name: name},
			Type:           corev1.EventTypeWarning, Reason: reason, Message: message, LastTimestamp: metav1.NewTime(time.Unix(second, 0)),
		}
	}
	client := fake.NewClientset(pod("web-1", "web"), pod("web-2", "web"), pod("db-1", "db"),
		event("Pod", "web-1", "BackOff", "older", 1), event("Pod", "web-2", "BackOff", "newer", 3),
		event("ReplicaSet", "web-abc", "FailedCreate", "quota", 2), event("ReplicaSet", "web-admin-abc", "Other", "unrelated", 4))
	web := parse(t, "apiVersion: apps/v1, kind: Deployment, metadata: {namespace: ns, name: web}, spec: {selector: {matchLabels: {app: web}}}")
	assert.Equal(t, []string{
		"pod web-1: container web: CrashLoopBackOff (last exit: OOMKilled, code 137)",
		"Warning BackOff on Pod web-2: newer",
		"Warning FailedCreate on ReplicaSet web-abc: quota",
	}, health.Explain(t.Context(), client.CoreV1(), web))
}

func TestExplainReadsPastTheFirstPageOfEvents(t *testing.T) {
	client := fake.NewClientset()
	client.PrependReactor("list", "events", func(action clienttesting.Action) (bool, runtime.Object, error) {
		if action.(clienttesting.ListActionImpl).ListOptions.Continue == "" {
			return true, &corev1.EventList{ListMeta: metav1.ListMeta{Continue: "more"}}, nil
		}
		about := corev1.ObjectReference{Kind: "PersistentVolumeClaim", Name: "web"}
		return true, &corev1.EventList{Items: []corev1.Event{{InvolvedObject: about, Reason: "ProvisioningFailed"}}}, nil
	})
	claim := parse(t, "apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: ns, name: web}")
	assert.Equal(t, []string{"Warning ProvisioningFailed on PersistentVolumeClaim web"}, health.Explain(t.Context(), client.CoreV1(), claim))
}
