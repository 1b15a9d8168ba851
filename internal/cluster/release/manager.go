package release

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/base/mask"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/manifest"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/record"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Manager works on the releases of one cluster. It is safe for concurrent use
// on different releases.
type Manager struct {
	clients          *kube.Clients
	accountNamespace string
	renderer         *manifest.Renderer
	// namespaces holds the names of those that were seen to exist.
	namespaces sync.Map
	creating   singleflight.Group
	// quotable holds what Quotable returns, for each release.
	quotable sync.Map

	mu sync.Mutex
	// accounts holds the clients of each service account that was impersonated.
	accounts map[string]*kube.Clients
	// newest is the last revision that this manager began of each release. A
	// state that does not show it is stale.
	newest map[assignment.Release]int
	// writing says which release is writing each object.
	writing map[kube.Ref]assignment.Release
}

// DefaultMemory is the limit that the agent's chart gives its container.
const DefaultMemory = 1 << 30

// NewManager returns a manager that impersonates the service accounts of accountNamespace, which is the agent's own.
func NewManager(clients *kube.Clients, accountNamespace string) *Manager {
	return &Manager{
		clients: clients, accountNamespace: accountNamespace, renderer: manifest.NewRenderer(DefaultMemory),
		accounts: map[string]*kube.Clients{"": clients},
		newest:   map[assignment.Release]int{},
		writing:  map[kube.Ref]assignment.Release{},
	}
}

// WithMemory keeps rendering to its share of an agent's memory limit other than DefaultMemory. Call it before any other method.
func (m *Manager) WithMemory(limit int64) *Manager {
	m.renderer = manifest.NewRenderer(limit)
	return m
}

// Revision is what one record of a release holds.
type Revision struct {
	// Objects are as they were applied: with namespaces and Helm's ownership metadata filled in, and
	// Secrets' stringData folded into data. Hooks, copies and the files of crds/ are not among them.
	Objects  []*unstructured.Unstructured
	Software *wire.Software
}

// Read returns one revision, usually State.Deployed, for one request. HasSecrets says that the release's assignment has any.
func (m *Manager) Read(ctx context.Context, release assignment.Release, revision int, hasSecrets bool) (Revision, error) {
	var out Revision
	err := m.do(ctx, Input{Release: release, HadSecrets: hasSecrets}, func(ctx context.Context, c *call) error {
		stored, err := c.store.Get(ctx, revision)
		if err != nil {
			return err
		}
		m.quotable.LoadOrStore(release, quotableIn(stored))
		objects, err := c.objectsOf(ctx, stored.Release.Manifest)
		if err != nil {
			return err
		}
		out = c.revisionOf(stored, objects)
		return nil
	})
	return out, err
}

func (c *call) revisionOf(r *record.Record, objects []*object) Revision {
	desired := desiredOf(objects)
	return Revision{Objects: desired, Software: c.softwareOf(r, desired)}
}

// call is one call of a manager's method: one release, as one identity.
type call struct {
	Input

	manager *Manager
	clients *kube.Clients
	store   record.Store
	// secrets has those of the Spec and, once the release is found, those that its objects may still hold.
	secrets mask.Set
	// traced is what the draft owes to secrets, and lookedUpSecret says that its chart read one from the cluster.
	traced         trace
	lookedUpSecret bool
	// assignedKeep is the assignment's. An upgrade narrows Spec.Keep to what the release allowed before, too.
	assignedKeep assignment.Keep
	// fromFleet says that the release is Fleet's so far.
	fromFleet bool
	// lenient lets even plain manifests have fields that the cluster does not know.
	lenient bool
	// scaled has the targets of the revision's autoscalers, and dropping the objects that it no longer renders.
	scaled, dropping map[kube.Ref]bool
	// givingUp has the objects that leave the release, but stay in the cluster.
	givingUp map[kube.Ref]bool
	// plainObjects names the content's objects that are not its chart's.
	plainObjects memo[string, []*unstructured.Unstructured]
	// defined holds the kinds that the release's own CRDs serve, or soon will.
	defined manifest.Kinds
	// unknown holds the kinds that the cluster was just found not to serve.
	unknown sync.Map

	warningsMu sync.Mutex
	warnings   []string
}

// do runs work as in's service account, and classifies its error.
func (m *Manager) do(ctx context.Context, in Input, work func(context.Context, *call) error) error {
	clients, err := m.clientsOf(in.Spec.ServiceAccount)
	if err != nil {
		return report(ctx, err, nil)
	}
	c := &call{
		Input: in, manager: m, clients: clients, secrets: mask.Of(in.Spec.Secrets...), defined: manifest.Kinds{},
		assignedKeep: in.Spec.Keep,
		store:        record.Store{Secrets: clients.Typed.CoreV1().Secrets(in.Release.Namespace), Name: in.Release.Name},
	}
	if err := work(kube.FinishWrites(ctx), c); err != nil {
		doubtful := mask.Of(slices.Collect(maps.Keys(c.traced.doubtful))...)
		return report(ctx, err, slices.Concat(c.secrets, doubtful, mask.Of(c.traced.common...)))
	}
	return nil
}

func (m *Manager) clientsOf(account string) (*kube.Clients, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if clients, ok := m.accounts[account]; ok {
		return clients, nil
	}
	clients, err := m.clients.Impersonate(m.accountNamespace, account)
	if err == nil {
		m.accounts[account] = clients
	}
	return clients, err
}

// history reads the release's records: by name if Stored is still true, else by listing them.
func (c *call) history(ctx context.Context) (record.History, error) {
	if c.Stored != nil && c.Stored.Revision >= c.manager.newestOf(c.Release) {
		if c.Stored.secrets == nil {
			return nil, nil
		}
		history, err := c.store.Recall(ctx, *c.Stored.secrets)
		if !errors.Is(err, record.ErrStale) {
			return history, err
		}
	}
	c.Stored = nil
	return c.store.List(ctx)
}

func (m *Manager) newestOf(release assignment.Release) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.newest[release]
}

// began notes a revision before it is written, since its answer may be lost. Zero forgets the release.
func (m *Manager) began(release assignment.Release, revision int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.newest[release] = revision; revision == 0 {
		delete(m.newest, release)
		m.quotable.Delete(release)
	}
}

// reserve keeps other releases off the objects until free is called. Two that
// both found an object absent would otherwise both believe that they own it.
func (m *Manager) reserve(release assignment.Release, objects []*object) (free func(), err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, o := range objects {
		if other, ok := m.writing[o.ref]; ok && other != release {
			return nil, passing(wire.ReasonNotOwned, "release %s is writing %s too", other, o.ref)
		}
	}
	for _, o := range objects {
		m.writing[o.ref] = release
	}
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		for _, o := range objects {
			delete(m.writing, o.ref)
		}
	}, nil
}
