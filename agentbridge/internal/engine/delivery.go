package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/agentbridge/internal/staging"
	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Stage fetches a set and writes it to the cluster, unless it is there already. It changes no release.
func (e *Engine) Stage(ctx context.Context, d wire.Delivery) error {
	e.ledgerMu.Lock() // A set that is being staged is not pruned.
	e.mu.Lock()
	src := e.source(d.Source)
	err := src.admits(d.Generation)
	if err == nil && d.Generation >= src.staged.Generation {
		src.staged = staging.Entry{Generation: d.Generation, Set: d.Set}
	}
	e.mu.Unlock()
	e.ledgerMu.Unlock()
	if err != nil {
		return err
	}

	if _, err = e.store.ReadSet(ctx, d.Source, d.Set); errors.Is(err, staging.ErrNotStaged) {
		var data []byte
		if _, data, err = e.fetchSet(ctx, d.Set); err == nil {
			err = e.store.WriteSet(ctx, d.Source, d.Set, data)
		}
	}
	return e.noteStaging(d.Source, err)
}

// Apply makes a staged set its source's current one, and waits until each of
// its releases has settled. Failed releases are tried again, with a fresh
// timeout, unless id is that of the last call: then it only waits.
func (e *Engine) Apply(ctx context.Context, id string, d wire.Delivery) (wire.Result, error) {
	if err := e.deliver(ctx, id, d); err != nil {
		return wire.Result{}, err
	}
	var result wire.Result
	var overtaken bool
	err := e.await(ctx, func() (settled bool) {
		src := e.sources[d.Source]
		if overtaken = src.Generation != d.Generation || src.Set != d.Set; overtaken {
			return true
		}
		result, settled = src.result()
		return settled
	})
	if overtaken {
		return wire.Result{}, superseded(d.Generation)
	}
	return result, err
}

// deliver puts the set on record and only then in force, so no restart goes back to an older one.
func (e *Engine) deliver(ctx context.Context, id string, d wire.Delivery) error {
	e.ledgerMu.Lock()
	defer e.ledgerMu.Unlock()
	entry := staging.Entry{Generation: d.Generation, Set: d.Set, Request: id, Limits: d.Limits, Approved: d.Approved, Undone: d.Undone, Unproven: d.Unproven}
	e.mu.Lock()
	src := e.source(d.Source)
	err, before, staged := src.admits(d.Generation), src.Entry, src.staged
	attached := src.readable && src.delivery == id && before.Equal(entry)
	// A request that tries a release again may run a Job, so a restarted agent must know it.
	retries := slices.ContainsFunc(slices.Collect(maps.Values(src.owners)), func(o *owner) bool { return !o.status.State.Ready() })
	e.mu.Unlock()
	if err != nil || attached {
		return err
	}

	set, err := e.store.ReadSet(ctx, d.Source, d.Set)
	if err == nil && (retries || !entry.Equal(before)) {
		err = e.writeLedger(ctx, e.ledger.With(d.Source, entry, e.releasesAfter(set)))
	}
	if err := e.noteStaging(d.Source, err); err != nil {
		return err
	}

	e.mu.Lock()
	src.delivery, src.releases = id, e.ledger.Releases[d.Source]
	e.activate(entry, set, true)
	e.mu.Unlock()
	e.Log.Info("applying a set", zap.String("source", d.Source), zap.Int64("generation", d.Generation), zap.Int("releases", len(set.Assignments)))

	if before.Set != "" && before.Set != d.Set {
		keep := []digest.Digest{d.Set}
		if staged.Generation > d.Generation {
			keep = append(keep, staged.Set)
		}
		if err := e.store.Prune(ctx, d.Source, keep...); err != nil {
			e.Log.Warn("old sets stay until the next delivery", zap.Error(err))
		}
	}
	return nil
}

// releasesAfter returns a set's releases, and those of earlier sets that may still run.
func (e *Engine) releasesAfter(set assignment.Set) []assignment.Release {
	e.mu.Lock()
	defer e.mu.Unlock()
	src := e.sources[set.Source]
	releases := slices.DeleteFunc(slices.Clone(src.releases), func(name assignment.Release) bool {
		return e.records[name] == nil && src.owners[name] == nil
	})
	for _, a := range set.Assignments {
		releases = append(releases, a.Release)
	}
	slices.SortFunc(releases, compareReleases)
	return slices.Compact(releases)
}

// writeLedger stores a ledger, and then takes it as the current one. The caller holds ledgerMu.
func (e *Engine) writeLedger(ctx context.Context, ledger staging.Ledger) error {
	if err := e.store.WriteLedger(ctx, ledger); err != nil {
		return err
	}
	e.ledger = ledger
	return nil
}

// activate gives every owner its goal in one step, so none acts on one set while
// it looks at another. Releases that the set leaves out lose their owner, and
// nothing else. The caller holds mu.
func (e *Engine) activate(entry staging.Entry, set assignment.Set, requested bool) {
	src := e.source(set.Source)
	if src.Set != entry.Set || !src.readable {
		src.since = time.Now()
	}
	src.Entry, src.readable, src.broken, src.paused = entry, true, set.Broken, set.Paused

	left := src.owners
	src.owners = make(map[assignment.Release]*owner, len(set.Assignments))
	src.unpreviewed = &unpreviewed{}
	bundles := map[string]bool{}
	var coming []digest.Digest
	for _, a := range set.Assignments {
		o := left[a.Release]
		if o == nil {
			o = e.newOwner(set.Source, a.Release)
		}
		delete(left, a.Release)
		src.owners[a.Release], bundles[a.Bundle] = o, true
		g := newGoal(entry, set, a, o.goal)
		if requested && !g.sameAssignment(o.goal) {
			coming = append(coming, g.spec.Content)
		}
		o.assign(g, requested)
		src.unpreviewed.goals = append(src.unpreviewed.goals, g)
	}
	if e.Expect != nil {
		e.Expect(coming)
	}
	for name, o := range left {
		o.leave()
		e.droppedSoftware[name] = o.status.Software // Until its record is read.
	}
	src.absent, e.graph = nil, nil
	for _, bundle := range slices.Concat(set.Broken, set.Paused) {
		if !bundles[bundle] {
			src.absent = append(src.absent, absentNode(set.Source, bundle, slices.Contains(set.Broken, bundle)))
		}
	}
	e.dropRemovals(set.Source)
	e.sets++
	e.lookForEmptied()
	// Owners of other sources may depend on these, or wait for what they drop.
	e.wakeAll()
	e.announce()
}

func (e *Engine) wakeAll() {
	for o := range e.owners() {
		o.wake()
	}
}

// result accounts for every bundle of the set, once all have settled.
func (s *source) result() (wire.Result, bool) {
	var result wire.Result
	for _, o := range s.owners {
		switch {
		case o.goal.broken || o.goal.paused:
			if !o.standing.current {
				return wire.Result{}, false
			}
		case !o.standing.settled:
			return wire.Result{}, false
		case o.status.State.Ready():
			result.Ready++
		case o.status.State == wire.StatePaused:
			result.Paused++
		default:
			result.Failed = append(result.Failed, wire.Failure{Bundle: o.bundle, Reason: o.status.Reason, Deletions: o.standing.deletions})
		}
	}
	for _, bundle := range s.broken {
		result.Failed = append(result.Failed, wire.Failure{Bundle: bundle, Reason: wire.ReasonBadBundle})
	}
	for _, bundle := range s.paused {
		if !slices.Contains(s.broken, bundle) {
			result.Paused++
		}
	}
	sortFailures(result.Failed)
	return result, true
}

func sortFailures(failures []wire.Failure) {
	slices.SortFunc(failures, func(a, b wire.Failure) int { return cmp.Compare(a.Bundle, b.Bundle) })
}

func (s *source) admits(generation int64) error {
	if generation < s.Generation {
		return superseded(generation)
	}
	return nil
}

// noteStaging puts the outcome of staging or reading a set in the report.
func (e *Engine) noteStaging(source string, err error) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	defer e.announce()
	if err == nil {
		e.sources[source].problem = nil
		return nil
	}
	e.sources[source].problem = stagingError(err)
	return e.sources[source].problem
}

func (e *Engine) fetchSet(ctx context.Context, d digest.Digest) (assignment.Set, []byte, error) {
	return fetch(ctx, e, d, assignment.DecodeSet)
}

func fetch[T any](ctx context.Context, e *Engine, d digest.Digest, decode func([]byte, digest.Digest) (T, error)) (T, []byte, error) {
	var value T
	data, err := e.Blob(ctx, d)
	if err == nil {
		value, err = decode(data, d)
	}
	if err != nil && !errors.Is(err, assignment.ErrNotUnderstood) {
		err = &release.Error{Reason: wire.ReasonHubError, Err: fmt.Errorf("fetch %s from the hub: %w", d.Short(), err)}
	}
	return value, data, err
}
