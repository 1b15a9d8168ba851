// Package engine makes a cluster's releases match their sources' current sets.
//
// Each assigned release has one owner: a goroutine that observes, decides and
// acts, for as long as the release is assigned, with or without a hub. A
// delivery only gives the owners new goals and waits for them to settle, so
// Helm's work never depends on the link.
//
// Read it in this order: delivery.go, owner.go, decide.go, graph.go.
package engine

import (
	"context"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/agentbridge/internal/backoff"
	"github.com/slipway-cd/slipway/agentbridge/internal/monitor"
	"github.com/slipway-cd/slipway/agentbridge/internal/staging"
	"github.com/slipway-cd/slipway/agentbridge/internal/watch"
	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/mask"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// firstLook bounds how long Start waits for the owners' first word.
const firstLook = 5 * time.Second

// Helm is all that is done to one release. A *release.Manager is the real one.
type Helm interface {
	Apply(ctx context.Context, in release.Input) (release.Result, error)
	Preview(ctx context.Context, in release.Input) ([]*unstructured.Unstructured, error)
	Diff(ctx context.Context, in release.Input) (release.Difference, error)
	Inspect(ctx context.Context, in release.Input, part wire.Part) (wire.Inspection, error)
	Read(ctx context.Context, name assignment.Release, revision int, hasSecrets bool) (release.Revision, error)
	ClaimOwners(ctx context.Context, name assignment.Release, objects []kube.Ref) (int, error)
	Quotable(name assignment.Release) mask.Set
	Restore(ctx context.Context, in release.Input, object *unstructured.Unstructured) (*unstructured.Unstructured, error)
	Rehearse(ctx context.Context, desired, live *unstructured.Unstructured) (*unstructured.Unstructured, error)
	DiffRemoval(ctx context.Context, source string, removal assignment.Removal, siblings release.Siblings) (release.Changes, error)
	Uninstall(ctx context.Context, source string, removal assignment.Removal, siblings release.Siblings) (release.Uninstalled, error)
	CheckNamespace(ctx context.Context, bounds []assignment.Bound, name string) error
	MayWrite(ctx context.Context, account string, objects []kube.Ref) error
	ClearEmptied(ctx context.Context, source string, name assignment.Release, generation int64) (bool, error)
}

// Config is what an engine works with.
type Config struct {
	Clients *kube.Clients
	Helm    Helm
	// Blob fetches a set or content from the hub.
	Blob func(context.Context, digest.Digest) ([]byte, error)
	// Expect, if set, is told which content is about to be fetched.
	Expect func([]digest.Digest)
	// AskForPauses returns once Pause has been given the hub's latest word, or the hub has failed to answer quickly.
	AskForPauses func(context.Context)
	// Namespace is the agent's own.
	Namespace string
	// Resync is the time between full comparisons.
	Resync time.Duration
	Log    *zap.Logger
}

// Engine runs one cluster's releases.
type Engine struct {
	Config

	life      context.Context //nolint:containedctx // It bounds the work that outlives each call.
	workers   sync.WaitGroup
	store     *staging.Store
	watcher   *monitor.Watcher
	helmSlots slots
	// A run trades its slot for one of lightSlots once its content turns out to be light.
	lightSlots slots
	// Previews have slots of their own, as a Helm run may wait for one.
	previewSlots slots
	accounts     *watch.Cache[bool]
	valuesFeeds  map[string]func() *watch.Cache[valuesVersion]
	watchKinds   func()
	// handedOver has a signal when a release may have taken the last object of a dropped one,
	// and dropsChanged when anything else about dropped releases may have changed.
	handedOver, dropsChanged chan struct{}

	// ledgerMu orders the changes that must be on record before they take effect.
	ledgerMu sync.Mutex
	ledger   staging.Ledger

	// mu guards the fields below, and what owners and removals share. It is never held across a request.
	mu       sync.Mutex
	sources  map[string]*source
	pauses   pauses
	records  map[assignment.Release]map[string]*metav1.ObjectMeta
	removals map[assignment.Release]*removal
	writing  map[assignment.Release]chan struct{}
	// readers take values from an object, writers have it or render it, and waiters wait for a bundle.
	readers, writers index[kube.Ref]
	waiters          index[*node]
	// droppedSoftware is what the releases run that no source assigns any more.
	droppedSoftware map[assignment.Release]*wire.Software
	// graph is nil after a change, until it is needed.
	graph *graph
	// kinds counts changes to the cluster's CRDs, and sets the sets that came into force.
	kinds, sets int
	changed     chan struct{}
}

// source is one source's current set.
type source struct {
	staging.Entry

	// since is when the set came into force, or the agent started.
	since time.Time
	// readable is false if the staged copy of the set was lost.
	readable bool
	// delivery is the ID of the last Apply, and staged is the last set staged.
	delivery string
	staged   staging.Entry
	// problem is why the last set could not be staged or read.
	problem        *release.Error
	broken, paused []string
	owners         map[assignment.Release]*owner
	unpreviewed    *unpreviewed
	// releases has those that it assigns, or once did, in order.
	releases []assignment.Release
	// absent has the broken and paused bundles that have no assignment.
	absent []*node
}

// Start loads what the cluster holds and carries on from there, until ctx ends.
// It waits out an API server that is down.
func Start(ctx context.Context, config Config) (*Engine, error) {
	e := &Engine{
		Config:          config,
		life:            ctx,
		store:           staging.New(config.Clients.Typed.CoreV1(), config.Namespace),
		helmSlots:       newSlots(helmConcurrency, config.Clients.Strained),
		lightSlots:      newSlots(lightConcurrency, config.Clients.Strained),
		previewSlots:    newSlots(previewConcurrency, config.Clients.Strained),
		sources:         map[string]*source{},
		records:         map[assignment.Release]map[string]*metav1.ObjectMeta{},
		readers:         newIndex[kube.Ref](),
		writers:         newIndex[kube.Ref](),
		waiters:         newIndex[*node](),
		removals:        map[assignment.Release]*removal{},
		writing:         map[assignment.Release]chan struct{}{},
		droppedSoftware: map[assignment.Release]*wire.Software{},
		changed:         make(chan struct{}),
		handedOver:      make(chan struct{}, 1),
		dropsChanged:    make(chan struct{}, 1),
	}
	e.watcher = monitor.NewWatcher(ctx, config.Clients, config.Resync, config.Helm.Rehearse, ledgerRuns{e})
	records := e.startWatches(ctx)
	e.workers.Go(func() { e.afterEachBurst(ctx, restAfter, new(memoryReturner).giveBack) })
	err := retrying.Retry(ctx, func() error {
		err := records.Wait(ctx)
		if err == nil {
			err = e.load(ctx)
		}
		if err != nil && ctx.Err() == nil {
			e.Log.Warn("cannot read what the cluster holds: trying again", zap.Error(err))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	e.workers.Go(func() { e.clearEmptied(ctx) })
	// Without this, every restart would report its releases as unknown for a moment.
	looking, cancel := context.WithTimeout(ctx, firstLook)
	defer cancel()
	_ = e.await(looking, func() bool {
		for o := range e.owners() {
			if !o.standing.current {
				return false
			}
		}
		return true
	})
	return e, nil
}

// Wait returns when, after the end of Start's context, nothing writes any more.
func (e *Engine) Wait() { e.workers.Wait() }

var retrying = backoff.Policy{First: 500 * time.Millisecond, Max: 30 * time.Second}

func (e *Engine) load(ctx context.Context) error {
	ledger, err := e.store.ReadLedger(ctx)
	if err != nil {
		return err
	}
	sets := map[string]assignment.Set{}
	lost := map[string]*release.Error{}
	for name, entry := range ledger.Sources {
		set, err := e.store.ReadSet(ctx, name, entry.Set)
		if err == nil {
			sets[name] = set
		} else if lost[name] = stagingError(err); !lost[name].Permanent {
			return err
		}
	}

	e.ledgerMu.Lock()
	defer e.ledgerMu.Unlock()
	e.ledger = ledger
	e.mu.Lock()
	defer e.mu.Unlock()
	e.pauses = pauses{all: ledger.Paused, sources: ledger.PausedSources}
	for name, entry := range ledger.Sources {
		src := e.source(name)
		src.Entry, src.releases, src.problem = entry, slices.SortedFunc(slices.Values(ledger.Releases[name]), compareReleases), lost[name]
		if set, ok := sets[name]; ok {
			e.activate(entry, set, false)
		}
	}
	return nil
}

// Changed returns a channel that is closed when the report may next have changed.
func (e *Engine) Changed() <-chan struct{} {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.changed
}

// announce tells all who wait that something has changed. The caller holds mu.
func (e *Engine) announce() {
	close(e.changed)
	e.changed = make(chan struct{})
}

// await returns once done, which runs under mu, is true.
func (e *Engine) await(ctx context.Context, done func() bool) error {
	for {
		e.mu.Lock()
		finished, changed := done(), e.changed
		e.mu.Unlock()
		if finished {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-e.life.Done():
			return e.life.Err()
		}
	}
}

// source returns the named source, which it adds if need be. The caller holds mu.
func (e *Engine) source(name string) *source {
	if e.sources[name] == nil {
		e.sources[name] = &source{owners: map[assignment.Release]*owner{}}
	}
	return e.sources[name]
}

// owners yields the owners of all sources. The caller holds mu.
func (e *Engine) owners() iter.Seq[*owner] {
	return func(yield func(*owner) bool) {
		for _, src := range e.sources {
			for o := range maps.Values(src.owners) {
				if !yield(o) {
					return
				}
			}
		}
	}
}

// hasAssigned reports whether the source assigns a release, or once did.
func (s *source) hasAssigned(name assignment.Release) bool {
	_, found := slices.BinarySearchFunc(s.releases, name, compareReleases)
	return found
}

// assigned reports whether any current set assigns a release. The caller holds mu.
func (e *Engine) assigned(name assignment.Release) bool {
	for _, src := range e.sources {
		if src.owners[name] != nil {
			return true
		}
	}
	return false
}
