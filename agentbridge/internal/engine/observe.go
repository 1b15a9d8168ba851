package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// observe gathers the facts. It makes a request only for what may have changed.
func (o *owner) observe(ctx context.Context, g *goal) (facts, error) {
	if err := o.refreshStored(ctx); err != nil {
		return facts{}, err
	}
	if g.refused == nil {
		if err := o.loadObjects(ctx, g); err != nil {
			return facts{}, err
		}
		o.previewSiblings(ctx, g)
	}

	f := facts{
		refused: g.refused, paused: g.paused, broken: g.broken, correctDrift: g.spec.Drift.Correct,
		deployed:       g.deployedIn(o.stored),
		valuesFailure:  o.valuesFailure,
		previewFailure: o.previewFailure,
		objects:        o.objects,
		leftovers:      o.leftovers,
	}
	if o.values != nil && o.valuesFailure == nil {
		f.inPlace = o.stored.Holds(g.input(o.values)) && o.takeBack != takeBackDue
		if o.values.hash == o.attempted {
			f.applyFailure = o.applyFailure
		}
	}
	if o.stored.Leftovers > 0 {
		f.tidyAt, f.tidyings = cmp.Or(o.tidyAt, o.from), o.tidyings
	}
	o.observeOthers(g, &f)
	// Checked after the gate: a supplier that is done by then has marked them.
	f.valuesRead = o.values != nil && !o.valuesChanged()

	f.now = time.Now()
	if o.wasHeld && f.gate.state == gateOpen {
		o.from, o.wasHeld = f.now, false
	}
	f.deadline = o.deadline(g)
	return f, nil
}

// observeOthers adds what other bundles and the hub have to say, all as of one moment.
func (o *owner) observeOthers(g *goal, f *facts) {
	e := o.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	f.frozen = e.pauses.cover(o.source) && !o.requested
	f.repairOrdered = o.order != nil && !o.order.tried && !e.pauses.cover(o.source)
	f.kinds, f.sets = e.kinds, e.sets
	if o.stored.Source != o.source && e.holdOn(o.release, o.stored) == holdKept {
		f.rival = o.stored.Source
	}
	suppliers := o.suppliers(g)
	f.suppliers = gateOf(&o.node, nil, suppliers, nil)
	f.gate = f.suppliers
	if len(g.spec.DependsOn) > 0 {
		f.gate = gateOf(&o.node, g.spec.DependsOn, suppliers, e.nodes())
	}
	// An attempt that has yet to meet an unknown kind assumes so, which costs it at most one more.
	f.siblingsBusy = len(e.sources[o.source].owners) > 1
	if f.applyFailure != nil && f.applyFailure.awaitsAPI() {
		f.siblingsBusy = siblingsBusy(&o.node, e.nodes().all)
	}
}

// nodes returns every bundle on the cluster. The caller holds mu.
func (e *Engine) nodes() *graph {
	if e.graph == nil {
		var all []*node
		for o := range e.owners() {
			all = append(all, &o.node)
		}
		for _, src := range e.sources {
			all = append(all, src.absent...)
		}
		slices.SortFunc(all, compareNodes)
		e.graph = newGraph(all)
	}
	return e.graph
}

func compareNodes(a, b *node) int {
	return cmp.Or(cmp.Compare(a.source, b.source), cmp.Compare(a.bundle, b.bundle))
}

// refreshStored notices what others have done to the release's Secrets. The
// watch only raises the doubt, since it may lag behind the owner's own writes.
func (o *owner) refreshStored(ctx context.Context) error {
	e, now := o.engine, time.Now()
	resync := !now.Before(o.resyncAt)
	if resync {
		o.resyncAt = now.Add(e.Resync)
		o.monitor.Doubt()
	}
	e.mu.Lock()
	if due := !o.recheckAt.IsZero() && !now.Before(o.recheckAt); due || resync && o.recheckAt.IsZero() {
		o.recheckAt = time.Time{}
		o.doubted = o.doubted || !sameState(e.watchedState(o.release), o.stored)
	}
	e.mu.Unlock()
	if !o.doubted {
		return nil
	}

	o.log.Debug("reading the release's history again")
	stored, err := e.readState(ctx, o.release)
	if err != nil {
		return err
	}
	if stored.Revision == 0 {
		o.loaded, o.declared = 0, nil // A new release counts from one again.
	}
	if stored.Revision < o.stored.Revision && o.applyFailure != nil && o.applyFailure.at.Before(now.Add(-recordQuiet)) {
		o.applyFailure = nil // Whoever deleted it wants it tried again.
	}
	if o.applyFailure != nil && o.applyFailure.Reason == wire.ReasonHelmRunning && !sameState(stored, o.stored) {
		o.applyFailure.retryAt = now // The helm command may have finished.
	}
	o.stored, o.doubted = stored, false
	return nil
}

// awaitOwnWrites gives the watch time to bring what a long run of Helm wrote last.
// Doubting it at once would cost a list of Secrets, just when the API server is slow.
func (o *owner) awaitOwnWrites() {
	o.engine.mu.Lock()
	defer o.engine.mu.Unlock()
	if !o.recheckAt.IsZero() {
		o.recheckAt = time.Now().Add(recordQuiet)
	}
}

func sameState(a, b release.State) bool {
	return a.Revision == b.Revision && a.Deployed == b.Deployed && a.Status == b.Status &&
		a.Source == b.Source && a.Bundle == b.Bundle && a.Digest == b.Digest && a.Hash == b.Hash
}

// loadObjects reads the deployed revision's objects, once, for a release that the owner did not just write.
func (o *owner) loadObjects(ctx context.Context, g *goal) error {
	deployed := g.deployedIn(o.stored)
	if o.stored.Deployed == 0 || o.stored.Source != g.source || o.loaded == o.stored.Deployed && (o.tracked || !deployed) {
		return nil
	}
	revision, err := o.engine.Helm.Read(ctx, o.release, o.stored.Deployed, g.hasSecrets())
	if err != nil {
		o.doubted = true
		if classify(err).Permanent && !deployed {
			o.loaded = o.stored.Deployed
			return nil // An upgrade may well mend it.
		}
		return err
	}
	return o.adoptObjects(ctx, g, release.Result{State: o.stored, Revision: revision})
}

// adoptObjects makes a deployed revision's objects known to the siblings and, if it is the goal's, to the monitor.
func (o *owner) adoptObjects(ctx context.Context, g *goal, result release.Result) error {
	refs, deployed := refsOf(g, result.Objects), g.deployedIn(result.State)
	e := o.engine
	e.mu.Lock()
	if result.Live != nil || o.unanswered {
		e.touchReaders(o.owns)
		e.touchReaders(refs)
	}
	if o.owns = refs; deployed {
		g.rendering.known(refs)
	}
	o.indexObjects()
	e.mu.Unlock()
	ring(e.handedOver)

	o.loaded, o.declared, o.tracked, o.objects = result.State.Deployed, result.Software, false, nil
	if !deployed {
		return nil
	}
	if err := o.monitor.Track(ctx, g.spec, result.Objects, result.Live); err != nil {
		return err
	}
	if o.unanswered && result.Live == nil {
		o.monitor.Reread()
	}
	o.tracked, o.unanswered = true, false
	return nil
}
