package monitor

import (
	"context"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/slipway-cd/slipway/internal/cluster/health"
)

var autoscalerKind = schema.GroupKind{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}

func (m *Monitor) options(ctx context.Context) health.Options {
	return health.Options{
		Rules: m.rules, IgnoreConditions: m.spec.IgnoreConditions, WaitForJobs: m.spec.Helm.WaitForJobs,
		BindsLate: func(name string) (bool, error) {
			class, err := m.watcher.clients.Typed.StorageV1().StorageClasses().Get(ctx, name, metav1.GetOptions{})
			if err != nil {
				return false, err
			}
			return class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer, nil
		},
	}
}

// judgeHealth takes nil for an object that is gone. After an error, the last verdict stands.
func (m *Monitor) judgeHealth(ctx context.Context, o *object, live *unstructured.Unstructured) error {
	state, trouble := health.Healthy, ""
	switch {
	case live != nil:
		state, trouble = m.judgeLive(ctx, o, live)
	case runsToAnEnd(o.ref):
		var err error
		if state, trouble, err = m.judgeGone(ctx, o); err != nil {
			return err
		}
	case o.ref.Group == "apps" && !o.mayBeMissing:
		// Any other missing object is only drift, but a workload that is gone runs nothing.
		state, trouble = health.Progressing, Missing
	case m.runs.known[o.ref].End == health.Unsuccessful && !m.exempts(o):
		// No failure is mended by deleting its object.
		state, trouble = health.Failed, Missing
	}
	o.setHealth(state, trouble, live)
	o.everJudged = true
	return nil
}

func (m *Monitor) judgeLive(ctx context.Context, o *object, live *unstructured.Unstructured) (health.State, string) {
	if runsToAnEnd(o.ref) {
		m.runs.see(o.ref, live)
	}
	o.write = o.write.seen(time.Now(), live)
	if time.Now().Before(o.write.waitUntil) && !m.expectsStatus(ctx, o) {
		o.write.waitUntil = time.Time{}
	}
	state, trouble := health.Of(live, m.options(ctx))
	// While its finalizers run, an object's verdict no longer shows that it has failed.
	if !runsToAnEnd(o.ref) && live.GetDeletionTimestamp() == nil {
		m.runs.noteVerdict(o.ref, state)
	}
	if state == health.Failed && o.write.oldStatus != "" {
		// This may be the very failure that the write is to mend.
		state = health.Progressing
	}
	return state, trouble
}

// exempts reports whether the user's rule for an object's kind is one that no status can fail.
func (m *Monitor) exempts(o *object) bool {
	own := m.rules[o.ref.GroupKind()]
	return own != nil && !own.Mentions("status")
}

// setHealth takes nil for an object that is gone, or cannot be read.
func (o *object) setHealth(state health.State, trouble string, live *unstructured.Unstructured) {
	now := time.Now()
	if state == health.Failed && o.health != health.Failed && o.ref.Group == "apps" {
		o.failsAt = now.Add(staleFailure)
	}
	if state != o.health || live == nil {
		o.explanation, o.explanations, o.explainedFinal = nil, 0, false
		o.explainAt = now.Add(explaining.First)
	}
	o.health, o.trouble = state, trouble

	o.disruption = o.disruption.after(now, state, podsOf(live))
}

// podsOf returns nil for an object that is gone, or has no count of pods.
func podsOf(live *unstructured.Unstructured) *health.Pods {
	if live == nil {
		return nil
	}
	if live.GroupVersionKind().GroupKind() == autoscalerKind {
		// It lacks metrics for a while after pods are replaced, and that takes none of them down.
		return &health.Pods{}
	}
	if pods, counted := health.Replicas(live); counted {
		return &pods
	}
	return nil
}

// standing returns the verdict as it counts now, and when time alone changes that.
// Once a wait is final, a controller's silence no longer holds it up.
func (o *object) standing(now time.Time, final bool) (state health.State, trouble string, until time.Time) {
	switch {
	case o.health == health.Failed && now.Before(o.failsAt):
		return health.Progressing, o.trouble, o.failsAt
	case o.health == health.Healthy && now.Before(o.write.waitUntil) && !final:
		return health.Progressing, unanswered, o.write.waitUntil
	}
	return o.health, o.trouble, time.Time{}
}
