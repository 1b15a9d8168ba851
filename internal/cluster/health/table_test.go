package health

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestEveryKindOfTheTableWaitsForItsController(t *testing.T) {
	assert.NotEmpty(t, table())
	for kind, e := range table() {
		object := &unstructured.Unstructured{}
		object.SetGroupVersionKind(kind.WithVersion("v1"))
		if v := Judge(object, Options{}); kind.Group == "" || len(e.Needs) == 0 && e.Wants == "" {
			assert.Equal(t, Healthy, v.State, kind)
		} else {
			assert.Equal(t, unspoken, v, kind)
		}
		assert.Equal(t, e.InProgress+e.Failed+e.Current != "", e.Wants != "", "%s: CEL and wants go together", kind)
	}
}

func TestCrashLoops(t *testing.T) {
	now := time.Now()
	restarted := func(times int32, ago time.Duration) corev1.ContainerStatus {
		last := &corev1.ContainerStateTerminated{StartedAt: metav1.NewTime(now.Add(-ago))}
		return corev1.ContainerStatus{RestartCount: times, LastTerminationState: corev1.ContainerState{Terminated: last}}
	}
	waiting := func(reason string) corev1.ContainerStatus {
		return corev1.ContainerStatus{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}}
	}
	for name, tt := range map[string]struct {
		container corev1.ContainerStatus
		want      bool
	}{
		"backing off":           {waiting("CrashLoopBackOff"), true},
		"starting":              {waiting("ContainerCreating"), false},
		"between two back-offs": {restarted(2, time.Minute), true},
		"restarted once":        {restarted(1, time.Minute), false},
		"after a long run":      {restarted(5, time.Hour), false},
	} {
		pod := &corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{tt.container}}}
		assert.Equal(t, tt.want, crashLoops(pod, now), name)
		pod.DeletionTimestamp = &metav1.Time{Time: now}
		assert.False(t, crashLoops(pod, now), "%s, and on its way out", name)
	}
}
