// Package monitor follows the objects of deployed releases: it judges their
// health, finds their drift, and paces its repair.
//
// All releases share one watch per kind. Of what that brings, only the objects
// of monitored releases are kept, and those compressed.
package monitor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/golang/snappy"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/slipway-cd/slipway/agentbridge/internal/watch"
	"github.com/slipway-cd/slipway/internal/cluster/drift"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// Watcher holds the watches that one cluster's monitors share.
type Watcher struct {
	life     context.Context //nolint:containedctx // It bounds the watches, which outlive the calls that start them.
	clients  *kube.Clients
	resync   time.Duration
	rehearse drift.Rehearse
	store    RunStore

	mu       sync.Mutex
	feeds    map[schema.GroupVersionResource]*feed
	monitors map[assignment.Release][]*Monitor
}

// feed is the watch of one kind. It runs while a monitor has an object of that kind.
type feed struct {
	*watch.Cache[snapshot]

	resource schema.GroupVersionResource
	stop     context.CancelFunc
	users    int

	// hasStatus is what the kind's CRD said, at definitionRead.
	definitionMu   sync.Mutex
	definitionRead time.Time
	hasStatus      bool
}

// snapshot is a live object at one version.
type snapshot struct {
	release assignment.Release
	version string
	object  packed
}

// NewWatcher returns a watcher whose watches end with ctx, and list everything again each resync.
func NewWatcher(ctx context.Context, clients *kube.Clients, resync time.Duration, rehearse drift.Rehearse, store RunStore) *Watcher {
	return &Watcher{
		life: ctx, clients: clients, resync: resync, rehearse: rehearse, store: store,
		feeds:    map[schema.GroupVersionResource]*feed{},
		monitors: map[assignment.Release][]*Monitor{},
	}
}

// Open returns a monitor for a release. Open it before Helm runs: it hears of
// the release's objects from then on, and calls changed, which must not block.
func (w *Watcher) Open(name assignment.Release, changed func()) *Monitor {
	w.mu.Lock()
	defer w.mu.Unlock()
	m := &Monitor{watcher: w, release: name, changed: changed}
	w.monitors[name] = append(w.monitors[name], m)
	return m
}

func (w *Watcher) close(m *Monitor) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.monitors[m.release] = slices.DeleteFunc(w.monitors[m.release], func(other *Monitor) bool { return other == m })
	if len(w.monitors[m.release]) == 0 {
		delete(w.monitors, m.release)
	}
}

func (w *Watcher) join(resource schema.GroupVersionResource) *feed {
	w.mu.Lock()
	defer w.mu.Unlock()
	f := w.feeds[resource]
	if f == nil {
		ctx, stop := context.WithCancel(w.life)
		f = &feed{resource: resource, stop: stop, Cache: watch.Start(ctx, w.clients.Dynamic.Resource(resource),
			watch.Config[snapshot]{Selector: release.ObjectSelector, Resync: w.resync, Pick: w.pick, Changed: w.notify})}
		w.feeds[resource] = f
	}
	f.users++
	return f
}

func (w *Watcher) leave(f *feed) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if f.users--; f.users == 0 {
		f.stop()
		delete(w.feeds, f.resource)
	}
}

func (w *Watcher) pick(object metav1.Object) (snapshot, bool) {
	owner := release.OwnerOf(object)
	w.mu.Lock()
	monitored := len(w.monitors[owner]) > 0
	w.mu.Unlock()
	full, ok := object.(*unstructured.Unstructured)
	if !monitored || !ok {
		return snapshot{}, false
	}
	data, err := pack(full)
	return snapshot{release: owner, version: object.GetResourceVersion(), object: data}, err == nil
}

func (w *Watcher) notify(before, after snapshot) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, m := range slices.Concat(w.monitors[before.release], w.monitors[after.release]) {
		m.changed()
	}
}

// packed is an object as compressed JSON, which takes a small part of the memory that its maps do.
type packed []byte

func pack(object *unstructured.Unstructured) (packed, error) {
	fields := maps.Clone(object.Object)
	if metadata, ok := fields["metadata"].(map[string]any); ok {
		metadata = maps.Clone(metadata)
		delete(metadata, "managedFields")
		fields["metadata"] = metadata
	}
	data, err := (&unstructured.Unstructured{Object: fields}).MarshalJSON()
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", kube.RefOf(object), err)
	}
	return slices.Clone(snappy.Encode(nil, data)), nil
}

func (p packed) unpack() (*unstructured.Unstructured, error) {
	data, err := snappy.Decode(nil, p)
	if err != nil {
		return nil, fmt.Errorf("decompress an object: %w", err)
	}
	object := &unstructured.Unstructured{}
	return object, object.UnmarshalJSON(data)
}
