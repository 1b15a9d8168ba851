package health

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
)

// stableRun is how long a container must run for the kubelet to forget its crashes.
const stableRun = 10 * time.Minute

// CrashLooping reports whether a container of an object's pods keeps crashing.
func CrashLooping(ctx context.Context, core typedcore.CoreV1Interface, object *unstructured.Unstructured) (bool, error) {
	pods, err := podsOf(ctx, core, object)
	now := time.Now()
	return slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return crashLoops(&pod, now) }), err
}

func crashLoops(pod *corev1.Pod, now time.Time) bool {
	if pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return false
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil && waiting.Reason == "CrashLoopBackOff" {
			return true
		}
		// Between two back-offs, only the last run shows it.
		last := container.LastTerminationState.Terminated
		if container.Ready || container.RestartCount < 2 || last == nil {
			continue
		}
		if now.Sub(last.StartedAt.Time) < stableRun {
			return true
		}
	}
	return false
}
