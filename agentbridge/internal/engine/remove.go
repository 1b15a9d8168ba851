package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/agentbridge/internal/backoff"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

const (
	// removalPatience is how long Remove waits for a removal whose errors pass.
	removalPatience = time.Minute
	// removalPause is the longest pause between two attempts that Remove waits for.
	removalPause = 4 * time.Second
)

// removal is one uninstall under way. Its goroutine retries until the release
// is gone, or is assigned again. What changes in it is under the engine's mu.
type removal struct {
	assignment.Removal

	source string
	// after has the removals that it waits for, and before those that wait for it.
	after, before []*removal
	alarm         chan struct{}
	cancel        context.CancelFunc

	// done means that there is nothing more to do, and gone that the release is no more.
	done, gone bool
	// settled means that Remove waits for it no longer.
	settled bool
	// status is empty unless something is wrong.
	status wire.ReleaseStatus
}

// Remove uninstalls releases, each after those that depend on it, and waits
// until each is gone or has failed. It is the only way that a release is uninstalled.
func (e *Engine) Remove(ctx context.Context, order wire.Removals) (wire.Result, error) {
	removals, err := e.startRemovals(order)
	if err != nil {
		return wire.Result{}, err
	}
	var result wire.Result
	err = e.await(ctx, func() bool {
		result = wire.Result{}
		for _, r := range removals {
			switch {
			case r.done:
				result.Ready++
			case r.settled:
				result.Failed = append(result.Failed, wire.Failure{Bundle: r.Bundle, Reason: r.status.Reason})
			default:
				return false
			}
		}
		return true
	})
	sortFailures(result.Failed)
	return result, err
}

func (e *Engine) startRemovals(order wire.Removals) ([]*removal, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	src := e.source(order.Source)
	if err := src.admits(order.Generation); err != nil {
		return nil, err
	}
	if src.Generation > 0 && !src.readable {
		return nil, permanent(wire.ReasonNotStaged, "the current set of %s cannot be read, so nothing is removed", order.Source)
	}

	removals := make([]*removal, len(order.Removals))
	var fresh []*removal
	for i, item := range order.Removals {
		r := e.removals[item.Release]
		if r == nil || r.source != order.Source || r.settled {
			if r != nil {
				r.stop()
			}
			r = &removal{Removal: item, source: order.Source, alarm: make(chan struct{}, 1)}
			e.removals[item.Release], fresh = r, append(fresh, r)
		}
		removals[i] = r
	}
	for _, r := range fresh {
		for _, other := range removals {
			// An edge that would close a cycle is dropped: some order is better than none.
			if slices.Contains(r.After, other.Bundle) && !other.follows(r, map[*removal]bool{}) {
				r.after, other.before = append(r.after, other), append(other.before, r)
			}
		}
		var ctx context.Context
		ctx, r.cancel = context.WithCancel(e.life)
		e.workers.Go(func() { e.runRemoval(ctx, r) })
	}
	return removals, nil
}

func (r *removal) follows(other *removal, visited map[*removal]bool) bool {
	if r == other || visited[r] {
		return r == other
	}
	visited[r] = true
	return slices.ContainsFunc(r.after, func(before *removal) bool { return before.follows(other, visited) })
}

// stop ends a removal that is no longer wanted. The caller holds mu.
func (r *removal) stop() {
	r.cancel()
	if !r.settled {
		r.settled, r.status.Reason = true, wire.ReasonSuperseded
	}
	r.wakeFollowers()
}

// wakeFollowers has those that wait for the removal look again, once the caller has let go of mu.
func (r *removal) wakeFollowers() {
	for _, follower := range r.before {
		ring(follower.alarm)
	}
}

// dropRemovals forgets the source's finished removals, and stops those whose release it assigns again. The caller holds mu.
func (e *Engine) dropRemovals(source string) {
	for name, r := range e.removals {
		if r.source == source && (r.done || e.sources[source].owners[name] != nil) {
			r.stop()
			r.done = true // It is rightly left alone.
			delete(e.removals, name)
		}
	}
}

func (e *Engine) runRemoval(ctx context.Context, r *removal) {
	defer r.cancel()
	var began time.Time
	failures := 0
	for attempt := 1; e.awaitTurn(ctx, r); attempt++ {
		if attempt == 1 {
			began = time.Now()
		}
		result, err := e.uninstall(ctx, r)
		if ctx.Err() != nil {
			return
		}
		if errors.Is(err, errPaused) {
			continue
		}
		if !leftoversOf(result.Leftovers).pending {
			failures++
		}
		outcome := judgeRemoval(result, err, failures, began, time.Now())

		e.mu.Lock()
		r.done, r.gone = outcome.status.Reason == "", result.Gone
		e.noteRemoval(r, outcome.status, outcome.settled)
		e.mu.Unlock()
		if outcome.final {
			return
		}
		pause := retrying.Delay(attempt)
		if !outcome.settled {
			pause = min(pause, removalPause)
		}
		backoff.Sleep(ctx, pause)
	}
}

// removalOutcome is how one attempt leaves a removal.
type removalOutcome struct {
	// status is empty if there is nothing more to do.
	status wire.ReleaseStatus
	// settled means that Remove waits no longer, and final that the agent tries no more.
	settled, final bool
}

// judgeRemoval takes the count of attempts that did more than wait, and when the first began.
func judgeRemoval(result release.Uninstalled, err error, failures int, began, now time.Time) removalOutcome {
	failed := func(reason wire.Reason, message, next string, settled bool) removalOutcome {
		return removalOutcome{status: wire.ReleaseStatus{State: wire.StateFailed, Reason: reason, Message: message, Next: next}, settled: settled}
	}
	if err != nil {
		cause := classify(err)
		if !cause.Permanent {
			return failed(cause.Reason, cause.Error(), nextRetry, now.Sub(began) > removalPatience)
		}
		outcome := failed(cause.Reason, cause.Error(), "Fix the cause, then run `slipway rollout retry`.", true)
		outcome.final = true
		return outcome
	}
	if len(result.Leftovers) == 0 {
		return removalOutcome{settled: true, final: true}
	}

	// The hub gives each removal the default timeout.
	left, deadline := leftoversOf(result.Leftovers), began.Add(min(result.Timeout, assignment.DefaultTimeout))
	var outcome removalOutcome
	switch {
	case !left.pending:
		outcome = failed(wire.ReasonDeleteFailed, summary(left.objects), nextRetry, failures > 3)
	case now.Before(deadline):
		outcome = failed(wire.ReasonDeletePending, summary(left.objects), "The removal waits for it until "+deadline.UTC().Format(time.RFC3339)+".", false)
		outcome.status.State = wire.StateWaiting
	default:
		outcome = failed(wire.ReasonDeletePending, summary(left.objects),
			"Its time is up. Mend the controller that holds the object, or remove the finalizer by hand. The agent then finishes the removal.", true)
	}
	outcome.status.Objects = left.objects
	return outcome
}

// awaitTurn returns false if ctx ends first.
func (e *Engine) awaitTurn(ctx context.Context, r *removal) bool {
	for {
		e.mu.Lock()
		may := e.mayRemove(r)
		e.mu.Unlock()
		if may {
			return true
		}
		select {
		case <-r.alarm:
		case <-ctx.Done():
			return false
		}
	}
}

// mayRemove reports whether it is a removal's turn. The caller holds mu.
func (e *Engine) mayRemove(r *removal) bool {
	mayGo := !r.settled || !e.pauses.cover(r.source)
	for _, before := range r.after {
		if before.settled && !before.done && !r.settled {
			e.noteRemoval(r, wire.ReleaseStatus{
				State: wire.StateFailed, Reason: wire.ReasonDependency,
				Message: fmt.Sprintf("%s depends on it, and could not be removed", before.Bundle),
				Next:    "It is removed once that is gone.",
			}, true)
		}
		mayGo = mayGo && before.done
	}
	return mayGo
}

// noteRemoval publishes how a removal stands. The caller holds mu.
func (e *Engine) noteRemoval(r *removal, status wire.ReleaseStatus, settled bool) {
	if status.Since = r.status.Since; status.Reason != r.status.Reason || r.done {
		status.Since = time.Now()
		e.Log.Info("a removal's state changed", zap.String("source", r.source), zap.Stringer("release", r.Release),
			zap.Bool("gone", r.gone), zap.String("reason", string(status.Reason)))
	}
	r.status, r.settled = presentable(status, e.Helm.Quotable(r.Release)), r.settled || settled
	r.wakeFollowers()
	e.lookForEmptied()
	e.announce()
}

func (e *Engine) uninstall(ctx context.Context, r *removal) (result release.Uninstalled, err error) {
	defer recoverAs(e.Log, &err)
	unlock, err := e.lockRelease(ctx, r.Release)
	if err != nil {
		return result, err
	}
	defer unlock()
	switch e.wanted(ctx, r.source, r.Release) {
	case release.Yes:
		return result, nil
	case release.NotYet:
		return result, errors.New("cannot tell yet whether another source that assigns the release may take it over")
	case release.No:
	}

	slot, err := e.helmSlots.take(ctx)
	if err != nil {
		return result, err
	}
	defer slot.free()
	e.mu.Lock()
	unasked := r.settled
	e.mu.Unlock()
	if unasked {
		if err := e.confirmUnpaused(ctx, r.source); err != nil {
			return result, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 3*assignment.DefaultTimeout)
	defer cancel()
	siblings := e.siblingsOf(r.source, r.Release, e.currentSet(r.source))
	siblings.Finalizing = func(context.Context) (kube.Ref, bool) { return e.finalizingIn(r.source) }
	siblings.Leaving = func(name assignment.Release) bool { return e.leavesBefore(name, r) }
	return e.Helm.Uninstall(ctx, r.source, r.Removal, siblings)
}

// leavesBefore reports whether a release is being removed, and does not wait for r.
func (e *Engine) leavesBefore(name assignment.Release, r *removal) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	other := e.removals[name]
	return other != nil && !other.done && !other.follows(r, map[*removal]bool{})
}
