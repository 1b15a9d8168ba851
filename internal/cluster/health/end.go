package health

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// End is how a Job or a Pod ended. It is stored.
type End string

// The ends.
const (
	Unfinished   End = "Unfinished"
	Succeeded    End = "Succeeded"
	Unsuccessful End = "Failed"
)

// EndOf returns how a Job or a Pod ended.
func EndOf(object *unstructured.Unstructured) End {
	s, _ := readStatus(object) // A status that cannot be read shows no end.
	phase := s.fields["phase"]
	switch {
	case phase == string(corev1.PodFailed), s.isTrue("Failed"):
		return Unsuccessful
	case phase == string(corev1.PodSucceeded), s.isTrue("Complete"):
		return Succeeded
	}
	return Unfinished
}

// OfGone judges a Job or a Pod that no longer exists, given its manifest and its last
// known end. The options apply as if it were still there, but nothing is left to wait for.
func OfGone(manifest *unstructured.Unstructured, end End, options Options) (State, string) {
	if end == Succeeded {
		return Healthy, ""
	}
	last := &unstructured.Unstructured{Object: maps.Clone(manifest.Object)}
	last.Object["status"] = map[string]any{}
	message := "it was deleted before it was seen to complete"
	if end == Unsuccessful {
		last.Object["status"] = failedStatus(manifest)
		message = "it failed, and has since been deleted"
	}
	if Judge(last, options).State == Healthy {
		return Healthy, ""
	}
	return Failed, message + ": raise forceSyncGeneration to run it again"
}

// failedStatus has the marks of failure that a user's rule or ignored condition may go by.
func failedStatus(manifest *unstructured.Unstructured) map[string]any {
	if manifest.GroupVersionKind().GroupKind() == PodKind {
		return map[string]any{"phase": string(corev1.PodFailed)}
	}
	failed := map[string]any{"type": "Failed", "status": "True"}
	return map[string]any{"failed": int64(1), "conditions": []any{failed}}
}
