package monitor

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/cluster/drift"
	"github.com/slipway-cd/slipway/internal/cluster/health"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Missing is the message for an object that is gone.
const Missing = "it is missing"

// object is one followed object, and the last verdict on it.
type object struct {
	ref  kube.Ref
	feed *feed
	// desired is nil if only health is followed.
	desired      packed
	mayBeMissing bool
	// manifest is set for a Job or a Pod, which is still judged when it is gone.
	manifest packed

	// The verdict stands while the feed has version seen, which is empty for none.
	judged bool
	seen   string
	// reread means that the next verdict does not take the feed's word.
	reread bool
	// everJudged keeps a verdict in force while the object cannot be read.
	everJudged bool
	failures   int
	retryAt    time.Time
	// judgeErr is why the last verdict could not be reached.
	judgeErr error

	missing      bool
	missingSince time.Time
	images       images
	// exempt and exemptWhy are what the live object's annotation says. The manifest may have set it.
	exempt, exemptByManifest bool
	exemptWhy                string
	// owner is the release that the live object names, if it names one.
	owner   assignment.Release
	health  health.State
	trouble string
	changes []drift.Change
	// isDrift remembers what the API server said of each difference.
	isDrift    map[digest.Digest]bool
	autoscaled bool

	// failsAt is when a Deployment's failure starts to count.
	failsAt    time.Time
	write      write
	disruption disruption

	explanation    []string
	explanations   int
	explainAt      time.Time
	explainedFinal bool

	repairs              int
	repairedAt, repairAt time.Time
	repairErr            error
}

func (o *object) name() types.NamespacedName {
	return types.NamespacedName{Namespace: o.ref.Namespace, Name: o.ref.Name}
}

func (o *object) drifted() bool {
	return o.desired != nil && (o.missing && !o.mayBeMissing || len(o.changes) > 0)
}

func (o *object) status(message string, details []string) wire.ObjectStatus {
	return wire.ObjectStatus{Kind: o.ref.Kind, Namespace: o.ref.Namespace, Name: o.ref.Name, Message: message, Details: details}
}

func (m *Monitor) api(o *object) dynamic.ResourceInterface {
	return m.watcher.clients.Dynamic.Resource(o.feed.resource).Namespace(o.ref.Namespace)
}

func (m *Monitor) patches(o *object) []assignment.ComparePatch {
	if o.autoscaled {
		return append(slices.Clip(m.spec.Drift.ComparePatches), drift.HideReplicas)
	}
	return m.spec.Drift.ComparePatches
}

// judge brings the verdict up to date. While the feed is broken, it polls.
func (m *Monitor) judge(ctx context.Context, o *object) {
	feedErr := o.feed.Wait(ctx)
	if apierrors.IsNotFound(feedErr) && m.followKind(ctx, o) {
		feedErr = o.feed.Wait(ctx)
	}
	cached, _ := o.feed.Get(o.name())
	if o.judged && !o.reread && cached.version == o.seen && (o.failures == 0 && feedErr == nil || time.Now().Before(o.retryAt)) {
		return
	}
	o.judged, o.seen = true, cached.version
	live, err := m.read(ctx, o, o.reread || o.failures > 0 || feedErr != nil)
	if _, kept := o.feed.Get(o.name()); kept && live != nil {
		o.seen = live.GetResourceVersion()
	}
	o.reread, o.owner = false, assignment.Release{}
	if live != nil {
		o.owner = release.OwnerOf(live)
	}
	if err == nil {
		o.images.see(live)
		o.exemptWhy, o.exempt = drift.Exempt(live)
		err = m.judgeHealth(ctx, o, live)
	}
	if err == nil {
		err = m.judgeDrift(ctx, o, live)
	} else if !o.everJudged {
		o.setHealth(health.Progressing, "it cannot be read: "+err.Error(), nil)
	}
	o.judgeErr = err
	if err == nil && feedErr == nil {
		o.failures = 0
		return
	}
	o.failures++
	o.retryAt = time.Now().Add(rereading.Delay(o.failures))
}

// followKind moves an object to the feed of another version, if its own is no
// longer served. There it would only seem to be missing.
func (m *Monitor) followKind(ctx context.Context, o *object) (moved bool) {
	served, err := m.watcher.clients.Preferred(ctx, o.ref.GroupKind(), time.Now().Add(-rediscovery))
	if err != nil || served.GroupVersionResource == o.feed.resource {
		return false
	}
	defer m.watcher.leave(o.feed)
	o.feed, o.judged = m.watcher.join(served.GroupVersionResource), false
	return true
}

// read returns the live object, or nil if there is none. A feed that lacks the
// object proves nothing: it may lag, or the object may have lost Helm's label.
func (m *Monitor) read(ctx context.Context, o *object, fresh bool) (*unstructured.Unstructured, error) {
	if cached, ok := o.feed.Get(o.name()); ok && !fresh {
		return cached.object.unpack()
	}
	live, err := m.api(o).Get(ctx, o.ref.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil //nolint:nilnil // Absence is an answer.
	} else if err != nil {
		return nil, err
	}
	o.feed.Put(live)
	return live, nil
}

func (m *Monitor) judgeDrift(ctx context.Context, o *object, live *unstructured.Unstructured) error {
	var changes []drift.Change
	if live != nil && o.desired != nil {
		var err error
		if changes, err = m.realChanges(ctx, o, live); err != nil {
			return err
		}
	}
	was := o.drifted()
	if live == nil && !o.missing {
		o.missingSince = time.Now()
	}
	o.missing, o.changes = live == nil, changes
	switch {
	case !o.drifted():
		o.repairErr = nil
	case !was && time.Since(o.repairedAt) > truce:
		o.repairs, o.repairAt = 0, time.Now()
	}
	return nil
}

// realChanges asks the API server only about differences that it has not been asked about.
func (m *Monitor) realChanges(ctx context.Context, o *object, live *unstructured.Unstructured) ([]drift.Change, error) {
	desired, err := o.desired.unpack()
	if err != nil || desired.GetAPIVersion() != live.GetAPIVersion() {
		return nil, err // The fields of two versions cannot be compared.
	}
	isNew := func(c drift.Change) bool { _, known := o.isDrift[c.ID]; return !known }
	changes := drift.Compare(desired, live, m.patches(o))
	if slices.ContainsFunc(changes, func(c drift.Change) bool { return c.Field == drift.ReplicasField }) {
		if o.autoscaled, err = drift.Autoscaled(ctx, m.watcher.clients.Typed.AutoscalingV2(), o.ref); err != nil {
			return nil, err
		}
		changes = drift.Compare(desired, live, m.patches(o))
	}
	if slices.ContainsFunc(changes, isNew) {
		confirmed, err := drift.Confirm(ctx, m.watcher.rehearse, desired, live, m.patches(o))
		if err != nil {
			return nil, err
		}
		verdicts := map[digest.Digest]bool{}
		for _, c := range changes {
			verdicts[c.ID] = o.isDrift[c.ID] || isNew(c) && slices.Contains(confirmed, c)
		}
		o.isDrift = verdicts
	}
	return slices.DeleteFunc(changes, func(c drift.Change) bool { return !o.isDrift[c.ID] }), nil
}

func (o *object) wantsExplaining(final bool) bool {
	final = final || o.health == health.Failed
	return o.health != health.Healthy && !o.missing && (!time.Now().Before(o.explainAt) || final && !o.explainedFinal)
}

func (m *Monitor) explain(ctx context.Context, o *object, final bool) {
	if live, err := m.read(ctx, o, false); err == nil && live != nil {
		o.explanation = health.Explain(ctx, m.watcher.clients.Typed.CoreV1(), live)
	}
	o.explanations++
	o.explainAt, o.explainedFinal = time.Now().Add(explaining.Delay(o.explanations)), final || o.health == health.Failed
}
