package monitor

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/agentbridge/internal/backoff"
	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/cluster/drift"
	"github.com/slipway-cd/slipway/internal/cluster/health"
	"github.com/slipway-cd/slipway/internal/cluster/health/rule"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

const (
	// maxExplained bounds the objects of one release whose pods and events are looked up.
	maxExplained = 3
	// A Deployment that goes back to an earlier template shows the deadline that
	// the last one missed, under its new generation, until its controller's next pass.
	staleFailure = 5 * time.Second
	// rediscovery is the least time between two looks for a kind that has gone.
	rediscovery = 10 * time.Second
)

var (
	rereading  = backoff.Policy{First: 250 * time.Millisecond, Max: 30 * time.Second}
	explaining = backoff.Policy{First: 2 * time.Second, Max: 2 * time.Minute}
)

// Monitor follows one release's objects. One goroutine uses it at a time.
type Monitor struct {
	watcher *Watcher
	release assignment.Release
	changed func()
	spec    assignment.Spec
	rules   rule.Set
	objects []*object
	runs    runs
}

// Findings is how a release's objects stand.
type Findings struct {
	// Health is that of the worst object.
	Health    health.State
	Unhealthy []wire.ObjectStatus
	Drifted   []wire.ObjectStatus
	// Exemptions has a line for each object that someone has exempted in the cluster, drifted or not.
	Exemptions []string
	// GoneSince, if set, is when a workload was found missing. No wait makes the release healthy then.
	GoneSince time.Time
	// Taken has the objects that now belong to another release, each with that release.
	Taken map[kube.Ref]assignment.Release
	// Recovering means that the release is not healthy, but that each unhealthy object is within its grace.
	Recovering bool
	// FailedRun is a Job or a Pod that has failed, if any has.
	FailedRun kube.Ref
	// RepairAt is when the next repair may be made. It is zero if nothing has drifted, or all that has is exempt.
	RepairAt time.Time
	// AgainAt, if set, is when to inspect again even if nothing changes.
	AgainAt time.Time
}

// Track replaces the objects that are followed. Written holds the API server's
// answers to writing them, if they were just written: what was seen of them
// before no longer counts. With no desired objects, only the health of the
// written ones is followed.
func (m *Monitor) Track(ctx context.Context, spec assignment.Spec, desired, written []*unstructured.Unstructured) error {
	manifests := desired
	if desired == nil {
		manifests = written
	}
	objects := make([]*object, len(manifests))
	resources := make([]kube.Resource, len(manifests))
	for i, manifest := range manifests {
		o := &object{ref: kube.RefOf(manifest), mayBeMissing: drift.MayBeMissing(manifest, spec.Drift.ComparePatches)}
		o.images = imagesIn(manifest)
		_, o.exemptByManifest = drift.Exempt(manifest)
		var err error
		if resources[i], err = m.resourceOf(ctx, manifest); err != nil {
			return fmt.Errorf("follow %s: %w", o.ref, err)
		}
		if desired != nil {
			if o.desired, err = pack(manifest); err != nil {
				return err
			}
		}
		if runsToAnEnd(o.ref) {
			if o.manifest, err = pack(manifest); err != nil {
				return err
			}
		}
		objects[i] = o
	}
	if m.runs.known == nil {
		m.runs.load(m.watcher.store.Runs(m.release))
	}
	writes := make(map[kube.Ref]write, len(m.objects))
	for _, o := range m.objects {
		writes[o.ref] = o.write
	}
	for i, o := range objects {
		o.feed, o.write = m.watcher.join(resources[i].GroupVersionResource), writes[o.ref]
		// A Job that has expired comes as nil, or as its manifest.
		if i >= len(written) || written[i] == nil || written[i].GetUID() == "" {
			continue
		}
		o.feed.Put(written[i])
		o.images.see(written[i])
		o.write = o.write.written(time.Now(), written[i])
		if runsToAnEnd(o.ref) {
			m.runs.see(o.ref, written[i])
			// It may have ended and expired before the watch began.
			o.reread = true
		}
		// However the answer to a write differs from what was written, that is not drift.
		o.isDrift = map[digest.Digest]bool{}
		for _, change := range drift.Compare(manifests[i], written[i], spec.Drift.ComparePatches) {
			o.isDrift[change.ID] = false
		}
	}
	m.leave()
	m.spec, m.rules, m.objects = spec, rule.NewSet(spec.HealthRules), objects
	if desired != nil {
		m.runs.keepOnly(objects)
	}
	m.saveRuns(ctx) // If that fails, Inspect tries again.
	return nil
}

// Close stops following the release.
func (m *Monitor) Close() {
	m.leave()
	m.watcher.close(m)
}

func (m *Monitor) leave() {
	for _, o := range m.objects {
		m.watcher.leave(o.feed)
	}
}

func (m *Monitor) resourceOf(ctx context.Context, manifest *unstructured.Unstructured) (kube.Resource, error) {
	gvk := manifest.GroupVersionKind()
	resource, err := m.watcher.clients.Resource(ctx, gvk)
	if err != nil {
		// The cluster may have been upgraded past the manifest's version.
		return m.watcher.clients.Resource(ctx, gvk.GroupKind().WithVersion(""))
	}
	return resource, nil
}

// Doubt makes the next inspection ask again about what no watch would tell of:
// objects that lack Helm's marks, and autoscalers.
func (m *Monitor) Doubt() {
	for _, o := range m.objects {
		if o.seen == "" && !o.mayBeMissing || o.autoscaled {
			o.judged, o.autoscaled = false, false
		}
	}
}

// Reread makes the next inspection read every object from the API server. It
// is for objects that may have been written, with no answer to show for it.
func (m *Monitor) Reread() {
	for _, o := range m.objects {
		o.reread = true
	}
}

// Inspect judges the objects that have changed. At rest it makes no request.
// An unhealthy object is explained once it has been so for a moment, or at once
// if final is set.
func (m *Monitor) Inspect(ctx context.Context, final bool) Findings {
	found := Findings{Taken: map[kube.Ref]assignment.Release{}}
	troubled := false
	for _, o := range m.objects {
		explainable := len(found.Unhealthy) < maxExplained
		// Before blaming the object, rule out a watch that has stalled.
		o.reread = o.reread || explainable && o.wantsExplaining(final)
		m.judge(ctx, o)
		if o.failures > 0 {
			found.AgainAt = Earliest(found.AgainAt, o.retryAt)
		}
		if state, trouble, until := o.standing(time.Now(), final); state != health.Healthy {
			found.Health = max(found.Health, state)
			found.AgainAt = Earliest(found.AgainAt, until)
			if state == health.Failed && runsToAnEnd(o.ref) {
				found.FailedRun = o.ref
			}
			if o.health != health.Healthy {
				recovering, againAt := m.recovering(ctx, o)
				troubled = troubled || !recovering
				found.AgainAt = Earliest(found.AgainAt, againAt)
			}
			if explainable && o.wantsExplaining(final) {
				m.explain(ctx, o, final)
			}
			if explainable && !o.missing && o.health != health.Healthy {
				found.AgainAt = Earliest(found.AgainAt, o.explainAt)
			}
			found.Unhealthy = append(found.Unhealthy, o.status(trouble, o.explanation))
		}
		if o.owner != m.release && o.owner != (assignment.Release{}) {
			found.Taken[o.ref] = o.owner
		}
		if o.drifted() {
			found.Drifted = append(found.Drifted, o.driftStatus())
		}
		if o.drifted() && !o.exempt {
			found.RepairAt = Earliest(found.RepairAt, o.repairAt)
		}
		if o.drifted() && o.missing && o.health == health.Progressing {
			found.GoneSince = Earliest(found.GoneSince, o.missingSince)
		}
		if o.exempt && !o.exemptByManifest {
			found.Exemptions = append(found.Exemptions, o.ref.String()+" "+o.exemption())
		}
	}
	found.Recovering = found.Health == health.Progressing && !troubled
	found.AgainAt = Earliest(found.AgainAt, m.saveRuns(ctx))
	return found
}

// Earliest returns the earlier of two times, where the zero time is never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
