package engine

import (
	"context"
	"strings"
	"time"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/agentbridge/internal/monitor"
	"github.com/slipway-cd/slipway/internal/base/mask"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release"
)

const (
	eventReason = "DriftCorrected"
	// maxEvent is within the API server's limit on an Event's message.
	maxEvent     = 1000
	eventTimeout = 5 * time.Second
)

// repair corrects drift, with no new revision.
func (o *owner) repair(ctx context.Context, g *goal, f facts) error {
	o.reportFirstLook(g, f)
	// The drift may be the work of a helm command that has just begun.
	stored, err := o.engine.readState(ctx, o.release)
	if err != nil {
		return err
	}
	if !sameState(stored, o.stored) {
		o.doubted = true
		return nil
	}
	in := release.Input{Release: g.Release, Spec: g.spec}
	in.Spec.Secrets = g.secrets(o.values)
	if in.Spec.ServiceAccount, err = o.engine.accountOf(ctx, g); err != nil {
		return err
	}
	unlock, err := o.engine.lockRelease(ctx, o.release)
	if err != nil {
		return err
	}
	defer unlock()
	repair, by := o.monitor.Repair, ""
	if f.repairOrdered {
		// An order reads every object, and may be for every release of the cluster.
		slot, err := o.engine.lightSlots.take(ctx)
		if err != nil {
			return err
		}
		defer slot.free()
		repair, by = o.monitor.RepairAll, o.order.by
	}
	if o.confirmUnpaused(ctx) != nil {
		return nil //nolint:nilerr // The next decision sees the pause.
	}

	corrections := repair(ctx, func(object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
		return o.engine.Helm.Restore(ctx, in, object)
	})
	known := o.secrets(g)
	if f.repairOrdered {
		o.order.carriedOut(corrections, known)
	}
	for _, c := range corrections {
		if c.Err == nil {
			o.log.Info("corrected drift", zap.Stringer("object", kube.RefOf(c.Restored)))
			o.leaveEvent(ctx, correctionEvent(c, by, known, time.Now()))
		}
	}
	o.objects = nil
	return nil
}

// reportFirstLook shows the drift of a release that has had no status since the agent
// started. The agent checks in only once each has one, and the repair waits for that check-in.
func (o *owner) reportFirstLook(g *goal, f facts) {
	o.engine.mu.Lock()
	first := !o.standing.current && !o.requested
	o.engine.mu.Unlock()
	if first {
		f.frozen, f.repairOrdered = true, false
		o.publish(g, f.decideInPlace())
	}
}

// leaveEvent writes as the agent itself, since a bundle's account may have no right to. The correction stands without it.
func (o *owner) leaveEvent(ctx context.Context, event *corev1.Event) {
	ctx, cancel := context.WithTimeout(ctx, eventTimeout)
	defer cancel()
	_, err := o.engine.Clients.Typed.CoreV1().Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{FieldManager: kube.FieldManager})
	if err != nil {
		o.log.Warn("cannot leave an Event for a correction: the agent's role must let it create events", zap.Error(err))
	}
}

// correctionEvent names the fields that were put back, and no value. By is empty if nobody asked.
func correctionEvent(c monitor.Correction, by string, known mask.Set, now time.Time) *corev1.Event {
	message, cause := "Slipway put the object back", "it was missing"
	if by != "" {
		message += ", as " + by + " asked"
	}
	if c.Drift.Message != monitor.Missing {
		cause = known.Text(strings.Join(c.Drift.Details, "; "))
	}
	object := c.Restored
	namespace := object.GetNamespace()
	if namespace == "" {
		namespace = metav1.NamespaceDefault // Kubernetes keeps the Events of cluster-scoped objects there.
	}
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "slipway-"},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: object.GetAPIVersion(), Kind: object.GetKind(), Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(),
		},
		Type: corev1.EventTypeNormal, Reason: eventReason, Message: clip(message+": "+cause, maxEvent),
		Source:         corev1.EventSource{Component: "slipway-agent"},
		FirstTimestamp: metav1.NewTime(now), LastTimestamp: metav1.NewTime(now), Count: 1,
	}
}
