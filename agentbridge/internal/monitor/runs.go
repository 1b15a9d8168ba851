package monitor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/slipway-cd/slipway/agentbridge/internal/staging"
	"github.com/slipway-cd/slipway/internal/cluster/health"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// replayTimeout bounds the reading of a deleted Job's last changes.
const replayTimeout = 5 * time.Second

// RunStore keeps, across restarts, the Jobs and Pods of a release that are not known to have succeeded, and its other objects that have failed.
type RunStore interface {
	Runs(release assignment.Release) []staging.Run
	SaveRuns(ctx context.Context, release assignment.Release, runs []staging.Run) error
}

// runs is how a release's Jobs and Pods ended, and which other objects have failed. That must outlast them.
type runs struct {
	// known is nil until the store has been read.
	known map[kube.Ref]staging.Run
	// unsaved means that the store is behind.
	unsaved  bool
	failures int
	retryAt  time.Time
}

func runsToAnEnd(ref kube.Ref) bool {
	return ref.GroupKind() == health.JobKind || ref.GroupKind() == health.PodKind
}

// worthSaving leaves out a Pod that has not ended: most never do, and a missing one is only drift.
func worthSaving(run staging.Run) bool {
	return run.End == health.Unsuccessful || run.End == health.Unfinished && run.Object.GroupKind() == health.JobKind
}

func (r *runs) load(stored []staging.Run) {
	r.known = map[kube.Ref]staging.Run{}
	for _, run := range stored {
		r.known[run.Object] = run
	}
}

// see notes a live object. No older news of the same object takes its end back.
func (r *runs) see(ref kube.Ref, live *unstructured.Unstructured) {
	if old := r.known[ref]; old.UID != live.GetUID() || old.End == health.Unfinished && !old.Gone {
		r.put(staging.Run{Object: ref, UID: live.GetUID(), Version: live.GetResourceVersion(), End: health.EndOf(live)})
	}
}

// noteVerdict keeps the failure of an object of any other kind, for as long as it lasts.
func (r *runs) noteVerdict(ref kube.Ref, state health.State) {
	if state == health.Failed {
		r.put(staging.Run{Object: ref, End: health.Unsuccessful})
	} else if _, noted := r.known[ref]; noted {
		delete(r.known, ref)
		r.unsaved = true
	}
}

func (r *runs) put(run staging.Run) {
	old := r.known[run.Object]
	r.known[run.Object] = run
	// A newer version alone only shortens a replay, and is not worth a write.
	old.Version = run.Version
	r.unsaved = r.unsaved || old != run && (worthSaving(old) || worthSaving(run))
}

// keepOnly forgets the runs of objects that the release no longer has.
func (r *runs) keepOnly(objects []*object) {
	maps.DeleteFunc(r.known, func(ref kube.Ref, run staging.Run) bool {
		dropped := !slices.ContainsFunc(objects, func(o *object) bool { return o.ref == ref })
		r.unsaved = r.unsaved || dropped && worthSaving(run)
		return dropped
	})
}

// saveRuns returns when to try again, or the zero time if the store is up to date.
func (m *Monitor) saveRuns(ctx context.Context) time.Time {
	r := &m.runs
	if !r.unsaved {
		return time.Time{}
	}
	if time.Now().Before(r.retryAt) {
		return r.retryAt
	}
	all := slices.DeleteFunc(slices.Collect(maps.Values(r.known)), func(run staging.Run) bool { return !worthSaving(run) })
	slices.SortFunc(all, func(a, b staging.Run) int { return cmp.Compare(a.Object.String(), b.Object.String()) })
	if err := m.watcher.store.SaveRuns(ctx, m.release, all); err != nil {
		r.failures++
		r.retryAt = time.Now().Add(rereading.Delay(r.failures))
		return r.retryAt
	}
	r.unsaved, r.failures = false, 0
	return time.Time{}
}

// judgeGone judges a Job or a Pod that no longer exists by how it ended.
func (m *Monitor) judgeGone(ctx context.Context, o *object) (health.State, string, error) {
	run, known := m.runs.known[o.ref]
	if o.ref.GroupKind() == health.JobKind && !run.Gone && (!known || run.End == health.Unfinished) {
		end, err := m.findEnd(ctx, o, run)
		if err != nil {
			return 0, "", fmt.Errorf("find out how it ended: %w", err)
		}
		if !known && end == health.Unfinished {
			end = health.Succeeded // Success is what leaves no record.
		}
		run.Object, run.End, run.Gone = o.ref, end, true
		m.runs.put(run)
	}
	if !worthSaving(run) {
		return health.Healthy, "", nil
	}
	manifest, err := o.manifest.unpack()
	if err != nil {
		return 0, "", err
	}
	state, message := health.OfGone(manifest, run.End, m.options(ctx))
	return state, message, nil
}

// findEnd learns how a deleted Job ended: from the API server's recent history, or else from its events.
func (m *Monitor) findEnd(ctx context.Context, o *object, run staging.Run) (health.End, error) {
	if last := m.replay(ctx, o, run); last != nil {
		return health.EndOf(last), nil
	}
	about := fields.Set{"involvedObject.kind": o.ref.Kind, "involvedObject.name": o.ref.Name}
	events, err := m.watcher.clients.Typed.CoreV1().Events(o.ref.Namespace).List(ctx, metav1.ListOptions{FieldSelector: about.String()})
	if apierrors.IsForbidden(err) {
		return health.Unfinished, nil
	} else if err != nil {
		return "", err
	}
	return endByEvents(events.Items, run.UID), nil
}

// replay returns a Job as it was when it was deleted, or nil if the API server no longer knows.
func (m *Monitor) replay(ctx context.Context, o *object, run staging.Run) *unstructured.Unstructured {
	if run.Version == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, replayTimeout)
	defer cancel()
	named := fields.OneTermEqualSelector("metadata.name", o.ref.Name)
	changes, err := m.api(o).Watch(ctx, metav1.ListOptions{FieldSelector: named.String(), ResourceVersion: run.Version})
	if err != nil {
		return nil
	}
	defer changes.Stop()
	for change := range changes.ResultChan() {
		job, ok := change.Object.(*unstructured.Unstructured)
		if !ok || change.Type == apiwatch.Error {
			break
		}
		if change.Type == apiwatch.Deleted && job.GetUID() == run.UID {
			return job
		}
	}
	return nil
}

// jobEnds has the reasons of the events with which the Job controller ends a Job.
var jobEnds = map[string]health.End{
	"Completed":                health.Succeeded,
	"BackoffLimitExceeded":     health.Unsuccessful,
	"DeadlineExceeded":         health.Unsuccessful,
	"PodFailurePolicy":         health.Unsuccessful,
	"FailedIndexes":            health.Unsuccessful,
	"MaxFailedIndexesExceeded": health.Unsuccessful,
}

// endByEvents reads the events about the Jobs of one name. With no UID, it goes by the latest of those Jobs.
func endByEvents(events []corev1.Event, uid types.UID) health.End {
	if uid == "" && len(events) > 0 {
		latest := slices.MaxFunc(events, func(a, b corev1.Event) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
		uid = latest.InvolvedObject.UID
	}
	for _, event := range events {
		if end, ok := jobEnds[event.Reason]; ok && event.InvolvedObject.UID == uid {
			return end
		}
	}
	return health.Unfinished
}
