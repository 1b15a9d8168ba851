package monitor

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/cluster/health"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
)

const (
	// answerWait is how long a controller has to answer a new spec, where nothing else shows that it has not.
	answerWait = 5 * time.Second
	// definitionMaxAge is how long what a CRD said of its kind is believed.
	definitionMaxAge = time.Minute

	unanswered = "its controller has not reported on it yet"
)

// write is the last write of an object, and whether its controller has answered.
// A custom resource's status may not say which spec it speaks of, and is then old until it changes.
type write struct {
	// version is that of the API server's answer. It is empty if this agent has not written the object.
	version string
	// uid and generation are the latest seen.
	uid        types.UID
	generation int64
	// oldStatus is the status as the write found it, until the controller changes that.
	oldStatus digest.Digest
	// waitUntil, if set, is when to stop waiting for that change.
	waitUntil time.Time
}

// written returns the state after a write, given the API server's answer.
func (w write) written(now time.Time, answer *unstructured.Unstructured) write {
	if answer.GetUID() == w.uid && answer.GetResourceVersion() == w.version {
		return w // The same answer is tracked twice if Helm waits.
	}
	next := write{version: answer.GetResourceVersion(), uid: answer.GetUID(), generation: answer.GetGeneration()}
	if !isCustom(answer) {
		return next
	}
	next.oldStatus, next.waitUntil = statusOf(answer), w.waitUntil
	if next.uid != w.uid || next.generation != w.generation {
		next.waitUntil = now.Add(answerWait)
	}
	return next
}

// seen returns the state after a look at the live object.
func (w write) seen(now time.Time, live *unstructured.Unstructured) write {
	if live.GetUID() != w.uid && isCustom(live) && live.Object["status"] == nil {
		// A repair made it, or an agent that has since restarted.
		w.oldStatus = statusOf(live)
		w.waitUntil = Earliest(live.GetCreationTimestamp().Add(answerWait), now.Add(answerWait))
	}
	w.uid, w.generation = live.GetUID(), live.GetGeneration()
	if w.oldStatus != "" && (statusOf(live) != w.oldStatus || health.NamesGeneration(live)) {
		w.oldStatus, w.waitUntil = "", time.Time{}
	}
	return w
}

func statusOf(object *unstructured.Unstructured) digest.Digest {
	data, _ := json.Marshal(object.Object["status"]) //nolint:errchkjson // It was decoded from JSON.
	return digest.Of(data)
}

func isCustom(object *unstructured.Unstructured) bool {
	return !kube.BuiltIn(object.GroupVersionKind().Group)
}

// expectsStatus reports whether a verdict on the object could change with a word from its controller.
func (m *Monitor) expectsStatus(ctx context.Context, o *object) bool {
	if own := m.rules[o.ref.GroupKind()]; own != nil {
		return own.Mentions("status")
	}
	return !health.Silent(o.ref.GroupKind()) && m.watcher.hasStatus(ctx, o.feed)
}

// hasStatus reports whether a kind's CRD provides for a status. In doubt it does, which costs a few seconds.
func (w *Watcher) hasStatus(ctx context.Context, f *feed) bool {
	f.definitionMu.Lock()
	defer f.definitionMu.Unlock()
	if time.Since(f.definitionRead) < definitionMaxAge {
		return f.hasStatus
	}
	definition, err := w.clients.Dynamic.Resource(kube.CRDs).Get(ctx, f.resource.GroupResource().String(), metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return true
	}
	// An aggregated API has no CRD.
	f.hasStatus, f.definitionRead = err != nil || definesStatus(definition, f.resource.Version), time.Now()
	return f.hasStatus
}

func definesStatus(definition *unstructured.Unstructured, version string) bool {
	field, _, _ := unstructured.NestedFieldNoCopy(definition.Object, "spec", "versions")
	versions, _ := field.([]any)
	return slices.ContainsFunc(versions, func(entry any) bool {
		fields, _ := entry.(map[string]any)
		_, subresource, _ := unstructured.NestedFieldNoCopy(fields, "subresources", "status")
		_, property, _ := unstructured.NestedFieldNoCopy(fields, "schema", "openAPIV3Schema", "properties", "status")
		return fields["name"] == version && (subresource || property)
	})
}
