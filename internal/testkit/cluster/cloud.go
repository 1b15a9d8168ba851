package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// WithCloud adds a stand-in for a cloud provider. It gives each LoadBalancer an address
// and, with [WithControllerManager], makes a volume for each claim that names none.
func WithCloud() Option {
	return func(g *Group) { g.cloud = true }
}

// watchCloud must be called before the stand-in starts.
func (s *standIn) watchCloud() {
	s.cloud = true
	s.watch("PersistentVolumeClaim", s.client.CoreV1().RESTClient(), &corev1.PersistentVolumeClaim{})
	s.watch("Service", s.client.CoreV1().RESTClient(), &corev1.Service{})
}

// provision makes a claim's volume, which the controller manager then binds.
func (s *standIn) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	if claim.Spec.VolumeName != "" {
		return nil
	}
	name := "pvc-" + string(claim.UID)
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeSpec{
			AccessModes:            claim.Spec.AccessModes,
			Capacity:               claim.Spec.Resources.Requests,
			VolumeMode:             claim.Spec.VolumeMode,
			ClaimRef:               &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "stand-in.slipway.dev", VolumeHandle: name}},
		},
	}
	if claim.Spec.StorageClassName != nil {
		volume.Spec.StorageClassName = *claim.Spec.StorageClassName
	}
	_, err := s.client.CoreV1().PersistentVolumes().Create(ctx, volume, metav1.CreateOptions{})
	return ignoreExisting(err)
}

func setServiceStatus(service *corev1.Service) {
	if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
		service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{Hostname: "balancer.invalid"}}
	}
}
