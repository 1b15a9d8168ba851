package health

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
)

const (
	maxPodLines   = 3
	maxEventLines = 3
	listLimit     = 200
	// Events come in the order of their names, so those of one object may be on any page.
	maxEventPages = 10
)

// Explain returns what a person would look up about an unhealthy object: why
// its pods do not run, and the latest Warning events. A request that fails
// becomes a line too.
func Explain(ctx context.Context, core typedcore.CoreV1Interface, object *unstructured.Unstructured) []string {
	var lines []string
	pods, err := podsOf(ctx, core, object)
	if err != nil {
		lines = append(lines, "its pods cannot be listed: "+err.Error())
	}
	lines = append(lines, podLines(pods)...)

	events, err := warnings(ctx, core.Events(cmp.Or(object.GetNamespace(), metav1.NamespaceDefault)))
	if err != nil {
		return append(lines, "its events cannot be listed: "+err.Error())
	}
	return append(lines, eventLines(events, object, pods)...)
}

func warnings(ctx context.Context, api typedcore.EventInterface) ([]corev1.Event, error) {
	var events []corev1.Event
	options := metav1.ListOptions{FieldSelector: "type=Warning", Limit: listLimit}
	for range maxEventPages {
		page, err := api.List(ctx, options)
		if err != nil {
			return nil, err
		}
		events = append(events, page.Items...)
		if options.Continue = page.Continue; options.Continue == "" {
			break
		}
	}
	return events, nil
}

func podsOf(ctx context.Context, core typedcore.CoreV1Interface, object *unstructured.Unstructured) ([]corev1.Pod, error) {
	if object.GetAPIVersion() == "v1" && object.GetKind() == "Pod" {
		var pod corev1.Pod
		err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &pod)
		return []corev1.Pod{pod}, err
	}
	selector := podSelector(object)
	if selector == "" {
		return nil, nil
	}
	pods, err := core.Pods(object.GetNamespace()).List(ctx, metav1.ListOptions{LabelSelector: selector, Limit: listLimit})
	if err != nil {
		return nil, err
	}
	return pods.Items, nil
}

// podSelector is empty for an object whose spec.selector is not a label selector.
func podSelector(object *unstructured.Unstructured) string {
	fields, _, _ := unstructured.NestedMap(object.Object, "spec", "selector")
	var spec metav1.LabelSelector
	if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &spec) != nil {
		return ""
	}
	selector, err := metav1.LabelSelectorAsSelector(&spec)
	if err != nil {
		return ""
	}
	return selector.String()
}

// podLines names each distinct trouble once, with the first pod that has it.
func podLines(pods []corev1.Pod) []string {
	var lines, seen []string
	for i := range pods {
		if trouble := podTrouble(&pods[i]); trouble != "" && !slices.Contains(seen, trouble) && len(lines) < maxPodLines {
			seen = append(seen, trouble)
			lines = append(lines, fmt.Sprintf("pod %s: %s", pods[i].Name, trouble))
		}
	}
	return lines
}

func podTrouble(pod *corev1.Pod) string {
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		state := container.State
		switch {
		case state.Waiting != nil && state.Waiting.Reason != "PodInitializing":
			trouble := join("container "+container.Name, state.Waiting.Reason, state.Waiting.Message)
			if last := container.LastTerminationState.Terminated; last != nil {
				trouble += fmt.Sprintf(" (last exit: %s, code %d)", last.Reason, last.ExitCode)
			}
			return trouble
		case state.Terminated != nil && state.Terminated.ExitCode != 0:
			// Its message is left out: that can be the container's own log.
			return fmt.Sprintf("container %s: %s, exit code %d", container.Name, state.Terminated.Reason, state.Terminated.ExitCode)
		}
	}
	for _, kind := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodReady} {
		for _, condition := range pod.Status.Conditions {
			if condition.Type == kind && condition.Status == corev1.ConditionFalse && pod.Status.Phase != corev1.PodSucceeded {
				return join(condition.Reason, condition.Message)
			}
		}
	}
	return join(pod.Status.Reason, pod.Status.Message)
}

// eventLines picks the newest event of each reason, among those about the
// object, its pods and its ReplicaSets.
func eventLines(events []corev1.Event, object *unstructured.Unstructured, pods []corev1.Pod) []string {
	slices.SortStableFunc(events, func(a, b corev1.Event) int { return lastSeen(&b).Compare(lastSeen(&a)) })
	var lines, reasons []string
	for i := range events {
		event, about := &events[i], events[i].InvolvedObject
		related := about.Kind == object.GetKind() && about.Name == object.GetName() ||
			about.Kind == "Pod" && slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Name == about.Name }) ||
			about.Kind == "ReplicaSet" && object.GetKind() == "Deployment" && about.Name[:max(strings.LastIndex(about.Name, "-"), 0)] == object.GetName()
		if related && !slices.Contains(reasons, event.Reason) && len(lines) < maxEventLines {
			reasons = append(reasons, event.Reason)
			lines = append(lines, join(fmt.Sprintf("Warning %s on %s %s", event.Reason, about.Kind, about.Name), event.Message))
		}
	}
	return lines
}

func lastSeen(event *corev1.Event) time.Time {
	if event.Series != nil {
		return event.Series.LastObservedTime.Time
	}
	if !event.LastTimestamp.IsZero() {
		return event.LastTimestamp.Time
	}
	return event.CreationTimestamp.Time
}

func join(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}
