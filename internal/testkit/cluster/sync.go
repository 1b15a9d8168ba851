package cluster

import (
	"context"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
)

// witnessAnnotation marks the one pod that shows why a workload is not healthy.
const witnessAnnotation = "slipway.dev/witness"

// sync brings one object's status, and its witness, in line with its fate.
func (s *standIn) sync(ctx context.Context, k key) error {
	kind := s.kinds[k.kind]
	item, exists, err := kind.GetStore().GetByKey(cache.NewObjectName(k.namespace, k.name).String())
	if err != nil {
		return err
	}
	if !exists {
		return s.setWitness(ctx, k, nil)
	}

	object := item.(runtime.Object).DeepCopyObject()
	var witness *corev1.Pod
	workload := func(owner metav1.Object, group string, template *corev1.PodTemplateSpec) fate {
		f := s.fateOf(k.namespace, k.name, &template.Spec)
		if f != healthy {
			witness = newWitness(owner, schema.GroupVersionKind{Group: group, Version: "v1", Kind: k.kind}, template)
		}
		return f
	}
	switch o := object.(type) {
	case *corev1.Namespace:
		return s.finishNamespace(ctx, o)
	case *corev1.Pod:
		f := s.fateOf(k.namespace, workloadName(o), &o.Spec)
		if err := s.warn(ctx, o, f); err != nil {
			return err
		}
		setPodStatus(o, f, s.podsOnly)
	case *corev1.Service:
		setServiceStatus(o)
	case *corev1.PersistentVolumeClaim:
		if s.cloud && s.podsOnly {
			return s.provision(ctx, o)
		}
		setClaimStatus(o, s.fateOf(k.namespace, k.name, &corev1.PodSpec{}))
	case *appsv1.Deployment:
		setDeploymentStatus(o, workload(o, appsv1.GroupName, &o.Spec.Template))
	case *appsv1.StatefulSet:
		setStatefulSetStatus(o, workload(o, appsv1.GroupName, &o.Spec.Template))
	case *appsv1.DaemonSet:
		setDaemonSetStatus(o, workload(o, appsv1.GroupName, &o.Spec.Template))
	case *batchv1.Job:
		setJobStatus(o, workload(o, batchv1.GroupName, &o.Spec.Template))
	}

	if err := s.setWitness(ctx, k, witness); err != nil {
		return err
	}
	if equality.Semantic.DeepEqual(item, object) {
		return nil
	}
	return kind.api.Put().Namespace(k.namespace).Resource(kind.resource).Name(k.name).SubResource("status").
		Param("fieldManager", "kubelet").Body(object).Do(ctx).Error()
}

// workloadName returns the name by which rules know a pod: its workload's, or its own.
func workloadName(pod *corev1.Pod) string {
	owner := metav1.GetControllerOf(pod)
	if owner == nil {
		return pod.Name
	}
	return strings.TrimSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
}

func newWitness(owner metav1.Object, kind schema.GroupVersionKind, template *corev1.PodTemplateSpec) *corev1.Pod {
	// Only names and images: a StatefulSet's mounts, for one, are not valid without its claims.
	bare := func(containers []corev1.Container) (out []corev1.Container) {
		for _, container := range containers {
			out = append(out, corev1.Container{Name: container.Name, Image: container.Image})
		}
		return out
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name:            fmt.Sprintf("%s-%d-%.5s", owner.GetName(), owner.GetGeneration(), owner.GetUID()),
			Namespace:       owner.GetNamespace(),
			Labels:          template.Labels,
			Annotations:     map[string]string{witnessAnnotation: "true"},
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, kind)},
		},
		Spec: corev1.PodSpec{InitContainers: bare(template.Spec.InitContainers), Containers: bare(template.Spec.Containers)},
	}
}

// witnessOf returns the workload that object is the witness of, if it is one.
func witnessOf(object metav1.Object) (key, bool) {
	owner := metav1.GetControllerOf(object)
	if owner == nil || object.GetAnnotations()[witnessAnnotation] == "" {
		return key{}, false
	}
	return key{owner.Kind, object.GetNamespace(), owner.Name}, true
}

// setWitness leaves the workload with the wanted witness alone, or with none if want is nil.
func (s *standIn) setWitness(ctx context.Context, workload key, want *corev1.Pod) error {
	pods := s.client.CoreV1().Pods(workload.namespace)
	missing := want != nil
	for _, item := range s.kinds["Pod"].inNamespace(workload.namespace) {
		pod := item.(*corev1.Pod)
		if owner, ok := witnessOf(pod); !ok || owner != workload {
			continue
		}
		if want != nil && pod.Name == want.Name {
			missing = false
		} else if err := pods.Delete(ctx, pod.Name, metav1.DeleteOptions{}); ignoreNotFound(err) != nil {
			return err
		}
	}
	if !missing {
		return nil
	}
	_, err := pods.Create(ctx, want, metav1.CreateOptions{})
	return ignoreExisting(err)
}

// warn records the Warning event that a kubelet would, once for each pod and fate.
func (s *standIn) warn(ctx context.Context, pod *corev1.Pod, f fate) error {
	if f == healthy || f == held {
		return nil
	}
	container := pod.Spec.Containers[0]
	reason, message := "BackOff", "Back-off restarting failed container "+container.Name
	if f == unpullable {
		reason, message = "Failed", fmt.Sprintf("Failed to pull image %q: not found", container.Image)
	}
	_, err := s.client.CoreV1().Events(pod.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("%s.%d", pod.UID, f)},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Type:           corev1.EventTypeWarning,
		Reason:         reason,
		Message:        message,
		Source:         corev1.EventSource{Component: "kubelet"},
		Count:          1,
		FirstTimestamp: metav1.Now(),
		LastTimestamp:  metav1.Now(),
	}, metav1.CreateOptions{})
	return ignoreExisting(err)
}

func ignoreExisting(err error) error {
	if apierrors.IsAlreadyExists(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	return err
}
