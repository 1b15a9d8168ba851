package release

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/slipway-cd/slipway/internal/cluster/kube"
)

var (
	// namedByPods are the kinds that a pod cannot start without.
	namedByPods = []string{"ConfigMap", "Secret", "ServiceAccount", "PersistentVolumeClaim"}
	// calledByPods are the kinds that a pod may rely on without naming them.
	calledByPods = []string{"Service", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"}
)

// checkUnused returns a waitingError for a dropped object that running pods may still need.
func (g *guard) checkUnused(ctx context.Context, o *object) error {
	named := o.ref.Group == "" && slices.Contains(namedByPods, o.ref.Kind)
	called := kube.BuiltIn(o.ref.Group) && slices.Contains(calledByPods, o.ref.Kind)
	// A custom resource, such as a SealedSecret, may own what pods name.
	custom := !kube.BuiltIn(o.ref.Group) && o.ref.Namespace != ""
	if !named && !called && !custom {
		return nil
	}
	rolling, err := g.rollouts.get("", func() (string, error) { return g.firstRolling(ctx) })
	if err != nil {
		return err
	}
	if rolling != "" && custom {
		if feeds, err := g.feedsPods(ctx, o); err != nil || !feeds {
			return err
		}
	}
	if rolling != "" {
		return waitingError(fmt.Sprintf("it is deleted once %s has replaced its pods", rolling))
	}
	if !named {
		return nil
	}
	users, err := g.usersIn(ctx, o.ref.Namespace)
	if pod := users[o.ref]; pod != "" {
		return waitingError(fmt.Sprintf("it is deleted once no pod uses it, and %s still does", pod))
	}
	return err
}

func isWorkload(o *object) bool {
	return o.ref.Group == "apps" && slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet"}, o.ref.Kind)
}

// firstRolling names one of the release's workloads that is replacing its pods, if any is.
func (g *guard) firstRolling(ctx context.Context) (string, error) {
	for _, o := range filtered(g.kept, isWorkload) {
		if o.live == nil && o.unserved == nil {
			if err := g.read(ctx, o); err != nil {
				return "", err
			}
		}
		if o.live != nil && rolling(o.live) {
			return o.ref.String(), nil
		}
	}
	return "", nil
}

// rolling reports whether a workload has pods of an earlier template, and replaces them by itself.
func rolling(workload *unstructured.Unstructured) bool {
	number := func(path ...string) int64 {
		n, _, _ := unstructured.NestedInt64(workload.Object, path...)
		return n
	}
	strategy, _, _ := unstructured.NestedString(workload.Object, "spec", "updateStrategy", "type")
	paused, _, _ := unstructured.NestedBool(workload.Object, "spec", "paused")
	if paused || strategy == "OnDelete" || number("spec", "updateStrategy", "rollingUpdate", "partition") > 0 {
		return false
	}
	pods := number("status", "replicas") + number("status", "currentNumberScheduled")
	updated := number("status", "updatedReplicas") + number("status", "updatedNumberScheduled")
	return pods > 0 && (updated < pods || number("status", "observedGeneration") < workload.GetGeneration())
}

// feedsPods reports whether an object owns a Secret or ConfigMap that a pod names.
func (g *guard) feedsPods(ctx context.Context, o *object) (bool, error) {
	users, err := g.usersIn(ctx, o.ref.Namespace)
	if err != nil || len(users) == 0 {
		return false, err
	}
	for kind, resource := range map[string]kube.Resource{"Secret": secrets, "ConfigMap": configMaps} {
		list, err := g.manager.clients.Metadata.Resource(resource.GroupVersionResource).Namespace(o.ref.Namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return false, fmt.Errorf("look for what it owns: %w", err)
		}
		for i := range list.Items {
			item := &list.Items[i]
			if users[kube.Ref{Kind: kind, Namespace: item.Namespace, Name: item.Name}] != "" && slices.ContainsFunc(item.OwnerReferences, is(o)) {
				return true, nil
			}
		}
	}
	return false, nil
}

// usersIn returns the objects that a namespace's pods name, each with one such
// pod. A pod that has ended, or is being deleted, starts no more containers.
func (g *guard) usersIn(ctx context.Context, namespace string) (map[kube.Ref]string, error) {
	return g.inUse.get(namespace, func() (map[kube.Ref]string, error) {
		pods, err := g.manager.clients.Typed.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"})
		if err != nil {
			return nil, unlessForbidden(fmt.Errorf("look for pods that use it: %w", err))
		}
		users := map[kube.Ref]string{}
		for i := range pods.Items {
			if pod := &pods.Items[i]; pod.DeletionTimestamp == nil {
				for _, ref := range neededBy(pod) {
					users[ref] = "Pod " + pod.Name
				}
			}
		}
		return users, nil
	})
}

// neededByPodsOf is neededBy for the pods that an object runs, if it runs any.
func neededByPodsOf(object *unstructured.Unstructured) []kube.Ref {
	path := []string{"spec", "template", "spec"}
	switch object.GetKind() {
	case "Pod":
		path = []string{"spec"}
	case "CronJob":
		path = []string{"spec", "jobTemplate", "spec", "template", "spec"}
	}
	field, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
	spec, _ := field.(map[string]any)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: object.GetNamespace()}}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(spec, &pod.Spec); err != nil {
		return nil // Its template is not that of a pod.
	}
	return neededBy(pod)
}

// neededBy returns the objects that a pod names, but for those that it calls optional.
func neededBy(pod *corev1.Pod) []kube.Ref {
	var refs []kube.Ref
	need := func(kind, name string, optional *bool) {
		if optional == nil || !*optional {
			refs = append(refs, kube.Ref{Kind: kind, Namespace: pod.Namespace, Name: name})
		}
	}
	// Kubernetes makes the default account again.
	if account := pod.Spec.ServiceAccountName; account != "default" {
		need("ServiceAccount", account, nil)
	}
	for _, secret := range pod.Spec.ImagePullSecrets {
		need("Secret", secret.Name, nil)
	}
	for i := range pod.Spec.Volumes {
		neededByVolume(&pod.Spec.Volumes[i], need)
	}
	containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	for i := range containers {
		neededByContainer(&containers[i], need)
	}
	return refs
}

func neededByVolume(volume *corev1.Volume, need func(kind, name string, optional *bool)) {
	switch {
	case volume.ConfigMap != nil:
		need("ConfigMap", volume.ConfigMap.Name, volume.ConfigMap.Optional)
	case volume.Secret != nil:
		need("Secret", volume.Secret.SecretName, volume.Secret.Optional)
	case volume.PersistentVolumeClaim != nil:
		need("PersistentVolumeClaim", volume.PersistentVolumeClaim.ClaimName, nil)
	case volume.CSI != nil && volume.CSI.NodePublishSecretRef != nil:
		need("Secret", volume.CSI.NodePublishSecretRef.Name, nil)
	case volume.Projected != nil:
		for _, source := range volume.Projected.Sources {
			if source.ConfigMap != nil {
				need("ConfigMap", source.ConfigMap.Name, source.ConfigMap.Optional)
			}
			if source.Secret != nil {
				need("Secret", source.Secret.Name, source.Secret.Optional)
			}
		}
	}
}

func neededByContainer(container *corev1.Container, need func(kind, name string, optional *bool)) {
	for _, from := range container.EnvFrom {
		if from.ConfigMapRef != nil {
			need("ConfigMap", from.ConfigMapRef.Name, from.ConfigMapRef.Optional)
		}
		if from.SecretRef != nil {
			need("Secret", from.SecretRef.Name, from.SecretRef.Optional)
		}
	}
	for _, variable := range container.Env {
		if from := variable.ValueFrom; from != nil && from.ConfigMapKeyRef != nil {
			need("ConfigMap", from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Optional)
		} else if from != nil && from.SecretKeyRef != nil {
			need("Secret", from.SecretKeyRef.Name, from.SecretKeyRef.Optional)
		}
	}
}
