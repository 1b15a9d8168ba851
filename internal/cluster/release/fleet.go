package release

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/cluster/release/internal/record"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

const (
	fleetAgent = "fleet-agent"
	// Fleet's agent claims a release by these annotations of its stored chart.
	fleetPrefix           = "fleet.cattle.io/"
	fleetBundleAnnotation = fleetPrefix + "bundle-id"
	// Fleet marks objects and copies with these.
	fleetSetAnnotation = "objectset.rio.cattle.io/id"
	fleetSetLabel      = "objectset.rio.cattle.io/hash"
	fleetCopyLabel     = fleetPrefix + "bundledeployment"
)

func writtenByFleet(r *record.Record) bool {
	stored := r.Release.Chart
	return stored != nil && stored.Metadata != nil && stored.Metadata.Annotations[fleetBundleAnnotation] != ""
}

// withoutFleet removes Fleet's annotations from a chart, and returns it.
func withoutFleet(stored *chart.Chart) *chart.Chart {
	if stored != nil && stored.Metadata != nil {
		maps.DeleteFunc(stored.Metadata.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, fleetPrefix) })
	}
	return stored
}

// addFleetMarkers adds to one of Fleet's manifests what Fleet may have put on the object, so that a merge removes it.
func addFleetMarkers(former *unstructured.Unstructured) {
	former.SetLabels(merged(former.GetLabels(), map[string]string{fleetSetLabel: "any"}))
	former.SetAnnotations(merged(former.GetAnnotations(), map[string]string{fleetSetAnnotation: "any"}))
}

// checkFleetStopped refuses while a Fleet agent runs, or is due to, in any
// namespace. It looks as the agent itself, for a bundle's account may not.
func (c *call) checkFleetStopped(ctx context.Context) error {
	running, err := c.manager.runningFleetAgent(ctx)
	if err != nil {
		return fmt.Errorf("look for Fleet's agent: %w", err)
	}
	if running == "" {
		return nil
	}
	return passing(wire.ReasonFleetRunning, "Fleet installed release %s, and its agent still runs as %s: "+
		"keep Rancher from redeploying that agent, then scale it to zero", c.Release, running)
}

func (m *Manager) runningFleetAgent(ctx context.Context) (string, error) {
	named := metav1.ListOptions{FieldSelector: "metadata.name=" + fleetAgent}
	wanted := func(replicas *int32) bool { return replicas == nil || *replicas > 0 }

	deployments, err := m.clients.Typed.AppsV1().Deployments("").List(ctx, named)
	if err != nil {
		return "", err
	}
	for i := range deployments.Items {
		if d := &deployments.Items[i]; wanted(d.Spec.Replicas) {
			return "Deployment " + d.Namespace + "/" + d.Name, nil
		}
	}
	sets, err := m.clients.Typed.AppsV1().StatefulSets("").List(ctx, named)
	if err != nil {
		return "", err
	}
	for i := range sets.Items {
		if s := &sets.Items[i]; wanted(s.Spec.Replicas) {
			return "StatefulSet " + s.Namespace + "/" + s.Name, nil
		}
	}
	// A pod outlasts its workload for a while, and can write until it ends.
	pods, err := m.clients.Typed.CoreV1().Pods("").List(ctx, metav1.ListOptions{LabelSelector: "app=" + fleetAgent})
	if err != nil {
		return "", err
	}
	for i := range pods.Items {
		if p := &pods.Items[i]; p.Status.Phase != corev1.PodSucceeded && p.Status.Phase != corev1.PodFailed {
			return "Pod " + p.Namespace + "/" + p.Name, nil
		}
	}
	return "", nil
}

func (c *call) adoptionApproved() bool { return slices.Contains(c.Approved, c.Bundle) }

// checkAdoption reports whether adopting Fleet's release changes any object,
// and refuses if it does without approval.
func (c *call) checkAdoption(ctx context.Context, d *draft) (changed bool, err error) {
	changes, err := c.changes(ctx, d)
	if err != nil || len(changes) == 0 || c.adoptionApproved() {
		return len(changes) > 0, err
	}
	subject := changes[0].Object.String()
	if len(changes) > 1 {
		subject += fmt.Sprintf(" and %d more", len(changes)-1)
	}
	refusal := permanent(wire.ReasonAdoptionDiffers, "adopting Fleet's release %s would change %s: review the difference, then approve the rollout", c.Release, subject)
	refusal.Diff = changes.String()
	return true, refusal
}
