package engine

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// This file clears the records of dropped releases whose objects have all been
// handed over. No removal may ever come for one, and `helm uninstall` of it would delete those objects.

// emptiedGather is how long a look waits, unless a release takes objects meanwhile.
// Most releases that are dropped have been removed by then, and need no look.
const emptiedGather = time.Second

// droppedRelease is a release that its source no longer assigns, and what is known of it.
type droppedRelease struct {
	stored   release.State
	objects  []kube.Ref
	software *wire.Software
	// taken is how many of the objects other releases had when the cluster was last asked.
	taken int
}

// lookForEmptied has clearEmptied look again soon. It does not block.
func (e *Engine) lookForEmptied() { ring(e.dropsChanged) }

// clearEmptied runs until ctx ends.
func (e *Engine) clearEmptied(ctx context.Context) {
	known := map[assignment.Release]*droppedRelease{}
	var retryAt time.Time
	for failures := 0; ; {
		if !e.awaitLook(ctx, retryAt) {
			return
		}

		known = e.droppedReleases(known)
		var failed error
		for name, dropped := range known {
			failed = errors.Join(failed, e.clearIfEmptied(ctx, name, dropped))
		}
		e.noteDropped(known)
		if failed == nil || ctx.Err() != nil {
			failures, retryAt = 0, time.Time{}
			continue
		}
		failures++
		retryAt = time.Now().Add(patient.Delay(failures))
		// One failure is usual: a removal has just deleted the records, and the watch has yet to say so.
		if failures > 1 {
			e.Log.Warn("cannot tell whether a dropped release was handed over: trying again", zap.String("reason", string(classify(failed).Reason)))
		}
	}
}

// awaitLook returns false if ctx ends first. A handover is looked at at once, since an undo may soon take its heir away.
func (e *Engine) awaitLook(ctx context.Context, due time.Time) bool {
	changed := e.dropsChanged
	for {
		select {
		case <-ctx.Done():
			return false
		case <-e.handedOver:
			return true
		case <-after(due):
			return true
		case <-changed:
			due, changed = time.Now().Add(emptiedGather), nil
		}
	}
}

// droppedReleases returns those that there are now, with what was known of each that has not changed.
func (e *Engine) droppedReleases(known map[assignment.Release]*droppedRelease) map[assignment.Release]*droppedRelease {
	e.mu.Lock()
	defer e.mu.Unlock()
	found := map[assignment.Release]*droppedRelease{}
	for _, src := range e.sources {
		for _, name := range src.releases {
			if !e.mayClear(name) {
				continue
			}
			stored := e.watchedState(name)
			if before := known[name]; before != nil && sameState(before.stored, stored) {
				found[name] = before
			} else {
				found[name] = &droppedRelease{stored: stored}
			}
		}
	}
	return found
}

// mayClear reports whether a release is dropped, not paused, and about to pass to no other source. The caller holds mu.
func (e *Engine) mayClear(name assignment.Release) bool {
	if e.assigned(name) {
		return false
	}
	stored := e.watchedState(name)
	return e.holdOn(name, stored) == holdDropped && !e.pauses.cover(stored.Source)
}

// clearIfEmptied asks the cluster only if more of the release's objects have been taken since it last did.
func (e *Engine) clearIfEmptied(ctx context.Context, name assignment.Release, dropped *droppedRelease) (err error) {
	defer recoverAs(e.Log, &err)
	if e.leaveToRemoval(name, dropped) {
		return nil
	}
	if dropped.objects == nil {
		objects, software, err := e.objectsOf(ctx, name, dropped.stored)
		if err != nil && !classify(err).Permanent {
			return err
		}
		// A record that cannot be read has no objects here, and so stays.
		dropped.objects, dropped.software = objects, software
	}
	taken := e.countOwned(dropped.objects)
	if taken <= dropped.taken {
		dropped.taken = taken
		return nil
	}

	unlock, err := e.lockRelease(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	e.AskForPauses(ctx)
	e.mu.Lock()
	may := e.mayClear(name)
	e.mu.Unlock()
	if !may {
		return nil
	}
	cleared, err := e.Helm.ClearEmptied(ctx, dropped.stored.Source, name, dropped.stored.Generation)
	if err != nil {
		return err
	}
	dropped.taken = taken
	if cleared {
		e.Log.Info("cleared the records of a release that was handed over", zap.String("source", dropped.stored.Source), zap.Stringer("release", name))
	}
	return nil
}

// leaveToRemoval reports whether a removal that has met no trouble is deleting the release's records anyway.
// The report then keeps what it says of the release's software.
func (e *Engine) leaveToRemoval(name assignment.Release, dropped *droppedRelease) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	r := e.removals[name]
	if r == nil || r.settled || r.status.State != "" || e.droppedSoftware[name] == nil {
		return false
	}
	dropped.software = e.droppedSoftware[name]
	return true
}

// countOwned counts the objects that the deployed revision of an assigned release has.
func (e *Engine) countOwned(objects []kube.Ref) int {
	e.mu.Lock()
	defer e.mu.Unlock()
	count := 0
	for _, object := range objects {
		for _, o := range e.writers.owners[object] {
			if o.owns[object] {
				count++
			}
		}
	}
	return count
}
