package health

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
)

// The kinds that run to an end.
var (
	JobKind = schema.GroupKind{Group: "batch", Kind: "Job"}
	PodKind = schema.GroupKind{Kind: "Pod"}
)

var (
	claimKind       = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	serviceKind     = schema.GroupKind{Kind: "Service"}
	deploymentKind  = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	daemonSetKind   = schema.GroupKind{Group: "apps", Kind: "DaemonSet"}
	statefulSetKind = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	budgetKind      = schema.GroupKind{Group: "policy", Kind: "PodDisruptionBudget"}
	definitionKind  = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
)

// selectedNode is put on a claim by the scheduler, once a pod needs it.
const selectedNode = "volume.kubernetes.io/selected-node"

// builtIn judges the kinds that kstatus knows, and corrects it where it is wrong.
func builtIn(s status, options Options) (v Verdict, known bool) {
	object := s.object
	if kstatus.GetLegacyConditionsFn(object) == nil {
		return Verdict{}, false
	}
	switch kind := object.GroupVersionKind().GroupKind(); {
	case kind == PodKind:
		return ofPod(object), true
	case kind == JobKind:
		return ofJob(s, options), true
	case kind == claimKind:
		return ofClaim(object, options), true
	case kind == deploymentKind && field(object, "spec", "paused") == true:
		return verdict(Healthy, ByBuiltIn, "the Deployment is paused, so it rolls nothing out"), true
	case (kind == daemonSetKind || kind == statefulSetKind) && field(object, "spec", "updateStrategy", "type") == "OnDelete":
		return ofOnDelete(object), true
	case kind == budgetKind && hasCondition(object, map[string]string{"reason": "SyncFailed"}):
		return verdict(Progressing, ByBuiltIn, "the budget cannot be computed: SyncFailed"), true
	case kind == definitionKind && hasCondition(object, map[string]string{"type": "NonStructuralSchema", "status": "True"}):
		return verdict(Progressing, ByBuiltIn, "its schema is not structural"), true
	case kind == serviceKind && lacksAddress(object):
		return verdict(Progressing, ByBuiltIn, "its load balancer has no address yet"), true
	}
	if v = byKstatus(object); v.State != Healthy {
		return v, true
	}
	return worse(v, byFirmConditions(s)), true
}

func lacksAddress(service *unstructured.Unstructured) bool {
	addresses, _ := field(service, "status", "loadBalancer", "ingress").([]any)
	return field(service, "spec", "type") == string(corev1.ServiceTypeLoadBalancer) && len(addresses) == 0
}

func byKstatus(object *unstructured.Unstructured) Verdict {
	result, err := kstatus.Compute(object)
	if err != nil {
		return verdict(Progressing, ByShape, "its status cannot be read: %v", err)
	}
	state := Progressing
	switch result.Status {
	case kstatus.CurrentStatus:
		state = Healthy
	case kstatus.FailedStatus:
		state = Failed
	default:
	}
	return verdict(state, ByBuiltIn, "%s", cmp.Or(result.Message, "it is not ready"))
}

// ofJob stands in for kstatus, to which a Job is ready once it has started. That is neither of Helm's meanings.
func ofJob(job status, options Options) Verdict {
	switch end := EndOf(job.object); {
	case end == Unsuccessful:
		failure, _ := job.find("Failed")
		return verdict(Failed, ByBuiltIn, "%s", join("Job Failed", failure.reason, failure.message))
	case end == Succeeded:
		return verdict(Healthy, ByBuiltIn, "the Job has completed")
	case options.WaitForJobs:
		return verdict(Progressing, ByBuiltIn, "the Job has not completed")
	}
	return verdict(Healthy, ByBuiltIn, "the Job has not failed, and helm.waitForJobs is not set")
}

// ofPod stands in for kstatus, to which a Pod that has failed is current, and one that may yet be restarted has failed.
func ofPod(object *unstructured.Unstructured) Verdict {
	var pod corev1.Pod
	if runtime.DefaultUnstructuredConverter.FromUnstructured(map[string]any{"status": object.Object["status"]}, &pod) != nil {
		return verdict(Progressing, ByShape, "its status cannot be read: it is not that of a Pod")
	}
	switch phase := pod.Status.Phase; {
	case phase == corev1.PodFailed:
		return verdict(Failed, ByBuiltIn, "%s", join("the Pod has failed", podTrouble(&pod)))
	case phase == corev1.PodSucceeded:
		return verdict(Healthy, ByBuiltIn, "the Pod has completed")
	case phase == corev1.PodRunning && hasCondition(object, map[string]string{"type": "Ready", "status": "True"}):
		return verdict(Healthy, ByBuiltIn, "the Pod is ready")
	}
	return verdict(Progressing, ByBuiltIn, "%s", join("the Pod is not ready", podTrouble(&pod)))
}

// ofOnDelete does not wait for updated pods: only a person or an operator replaces them.
func ofOnDelete(workload *unstructured.Unstructured) Verdict {
	pods, counted := Replicas(workload)
	if !counted || workload.GetGeneration() > 0 && !NamesGeneration(workload) {
		return verdict(Progressing, ByBuiltIn, "its controller has not counted its pods yet")
	}
	if pods.Ready < pods.Wanted {
		return verdict(Progressing, ByBuiltIn, "%s", pods)
	}
	return verdict(Healthy, ByBuiltIn, "%s, and OnDelete replaces none", pods)
}

func ofClaim(claim *unstructured.Unstructured, options Options) Verdict {
	annotations := claim.GetAnnotations()
	class := cmp.Or(annotations[corev1.BetaStorageClassAnnotation], text(field(claim, "spec", "storageClassName")))
	pending := field(claim, "status", "phase") == string(corev1.ClaimPending)
	wanted := annotations[selectedNode] != "" || text(field(claim, "spec", "volumeName")) != ""
	if !pending || wanted || class == "" || options.BindsLate == nil {
		return byKstatus(claim)
	}
	late, err := options.BindsLate(class)
	if err != nil {
		return verdict(Progressing, ByBuiltIn, "the claim is not bound, and its StorageClass cannot be read: %v", err)
	}
	if late {
		return verdict(Healthy, ByBuiltIn, "the claim waits for its first consumer")
	}
	return byKstatus(claim)
}
