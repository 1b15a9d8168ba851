package engine

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/agentbridge/internal/monitor"
	"github.com/slipway-cd/slipway/agentbridge/internal/staging"
	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/mask"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// owner converges one release on its goal.
type owner struct {
	engine  *Engine
	release assignment.Release
	log     *zap.Logger
	alarm   chan struct{}
	dismiss context.CancelFunc

	// These are shared, under the engine's mu.
	node
	goal   *goal
	status wire.ReleaseStatus
	// running is the assignment of the deployed revision, as of status.
	running digest.Digest
	// dismissed means that its source no longer assigns the release.
	dismissed bool
	// requested means that a delivery waits for the goal, so a pause at the hub does not stop it.
	requested bool
	// interrupt stops the step under way.
	interrupt context.CancelFunc
	// owns has the objects of the deployed revision.
	owns map[kube.Ref]bool
	// finalizing, if set, is a dropped object that a finalizer holds.
	finalizing kube.Ref
	// valuesTouched means that a supplier has written since the values were read.
	valuesTouched bool
	// recheckAt, if set, is when to compare stored with what the watch of Helm's Secrets says.
	recheckAt time.Time
	// orders are the repairs that people wait for, but for the one that is taken up.
	orders []*repairOrder

	// The rest is the goroutine's own.
	memory
}

// memory is what an owner has learnt, and need not ask again.
type memory struct {
	// pursued is the goal that the fields below speak of.
	pursued *goal
	// from is when the timeout began. It begins anew when a wait at the gate ends.
	from     time.Time
	wasHeld  bool
	resyncAt time.Time

	stored release.State
	// doubted means that stored must be read again.
	doubted bool
	monitor *monitor.Monitor
	// loaded is the revision that owns was read from; tracked, whether the monitor follows it.
	loaded  int
	tracked bool
	objects *monitor.Findings
	// declared is what the revision that is loaded runs.
	declared    *wire.Software
	claimOwners claimOwners
	// order is the repair that is taken up, if one is.
	order *repairOrder
	// unanswered means that a run of Helm failed, and may have written objects that the watches have yet to show.
	unanswered bool

	// previewed means that the goal's suppliers are known.
	previewed      bool
	previewFailure *failure
	values         *resolved
	valuesFailure  *failure
	// attempted is the hash that Helm last ran with, and applyFailure what came of it.
	attempted    digest.Digest
	applyFailure *failure

	leftovers leftovers
	tidyings  int
	tidyAt    time.Time
	takeBack  takeBack
	// halt is what the ledger holds of this release.
	halt staging.Halt
	// wasHealthy is what the last inspection found.
	wasHealthy bool
}

// newOwner starts an owner, which waits for the caller to give it a goal and let go of mu.
// The caller holds ledgerMu too.
func (e *Engine) newOwner(source string, name assignment.Release) *owner {
	ctx, cancel := context.WithCancel(e.life)
	o := &owner{
		engine: e, release: name, alarm: make(chan struct{}, 1), dismiss: cancel, interrupt: func() {},
		log:  e.Log.With(zap.String("source", source), zap.Stringer("release", name)),
		node: node{source: source},
	}
	o.stored, o.halt = e.watchedState(name), e.ledger.Halts[name.String()]
	o.running = o.stored.DigestFor(source)
	o.monitor = e.watcher.Open(name, o.wake)
	e.workers.Go(func() { o.run(ctx) })
	return o
}

// assign sets the goal. Work on the same assignment goes on; other work is cut short. The caller holds mu.
func (o *owner) assign(g *goal, requested bool) {
	changed := !g.sameAssignment(o.goal)
	if changed {
		o.interrupt()
		o.status = wire.ReleaseStatus{
			Bundle: g.Bundle, Release: g.Release, Digest: g.Digest, Revision: o.status.Revision, Software: o.status.Software,
			State: wire.StateApplying, Since: time.Now(), Message: "the agent is looking at the release", Next: "Helm runs if it has to.",
		}
	}
	o.goal, o.requested = g, requested
	o.bundle, o.labels, o.broken = g.Bundle, g.Labels, g.broken
	o.standing, o.waitsFor = standing{}, nil
	o.indexWaits()
	if changed {
		o.engine.readers.set(o, g.reads())
		o.indexObjects()
	}
}

func (o *owner) wake() { ring(o.alarm) }

// ring leaves a signal, unless one is waiting.
func ring(alarm chan<- struct{}) {
	select {
	case alarm <- struct{}{}:
	default:
	}
}

func (o *owner) run(ctx context.Context) {
	defer o.monitor.Close()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for troubles := 0; ctx.Err() == nil; {
		wakeAt, err := o.step(ctx)
		if troubles++; err == nil {
			troubles = 0
		} else {
			wakeAt = o.reportTrouble(err, troubles)
		}
		if wakeAt.IsZero() {
			continue
		}
		o.endOrder()
		timer.Reset(time.Until(wakeAt))
		select {
		case <-ctx.Done():
		case <-o.alarm:
		case <-timer.C:
		}
		o.objects = nil
	}
}

// step observes, decides and acts, once. It returns the time to rest until, or
// zero to go on. Its error means that the owner could not even look.
func (o *owner) step(ctx context.Context) (wakeAt time.Time, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer func() {
		if ctx.Err() != nil {
			wakeAt, err = time.Time{}, nil // Another goal has taken over.
		}
	}()
	defer recoverAs(o.log, &err)

	g := o.begin(cancel)
	f, err := o.observe(ctx, g)
	if err != nil {
		return time.Time{}, err
	}
	switch d := decide(f); d.action {
	case actReadValues:
		o.readValues(ctx, g)
	case actApply:
		err = o.apply(ctx, g, f)
	case actInspect:
		o.inspect(ctx, f)
		o.planTakeBack(ctx, g)
	case actRepair:
		err = o.repair(ctx, g, f)
	case actRest:
		if d.standing.settled {
			o.countClaimOwners(ctx, g)
		}
		o.wasHeld = d.status.Reason == wire.ReasonDependency
		wakeAt = monitor.Earliest(d.wakeAt, o.resyncAt)
		wakeAt = monitor.Earliest(wakeAt, o.publish(g, d))
	}
	return wakeAt, err
}

// begin takes up the current goal. A new delivery, even of the same assignment,
// brings a fresh timeout and forgets past failures.
func (o *owner) begin(interrupt context.CancelFunc) *goal {
	o.engine.mu.Lock()
	g, requested := o.goal, o.requested
	o.interrupt = interrupt
	o.takeOrder()
	o.engine.mu.Unlock()

	if g != o.pursued {
		if !g.sameAssignment(o.pursued) {
			o.values, o.tracked = nil, false
		}
		if o.valuesFailure != nil {
			o.values = nil
		}
		restarted := o.pursued == nil && !requested
		o.pursued, o.from, o.previewed = g, time.Now(), false
		o.previewFailure, o.valuesFailure, o.applyFailure, o.attempted, o.objects = nil, nil, nil, "", nil
		o.tidyings, o.tidyAt, o.takeBack = 0, time.Time{}, takeBackNone
		if restarted || o.halt.Request == g.request {
			o.recallHalt(g)
		}
	}
	return g
}

// reportTrouble says that the owner cannot look, and returns when to try again.
func (o *owner) reportTrouble(err error, troubles int) time.Time {
	cause := classify(err)
	f := facts{now: time.Now(), deadline: o.deadline(o.pursued)}
	d := f.untilDeadline(f.rest(wire.StateWaiting, cause.Reason, cause.Error(), nextRetry))
	o.publish(o.pursued, d)
	return d.wakingAt(f.now.Add(retrying.Delay(troubles))).wakeAt
}

func (o *owner) deadline(g *goal) time.Time { return o.from.Add(g.spec.Helm.Timeout()) }

// secrets returns all that nothing said of the release may quote.
func (o *owner) secrets(g *goal) mask.Set {
	return append(mask.Of(g.secrets(o.values)...), o.engine.Helm.Quotable(o.release)...)
}

// publish shows a decision to the report and to other owners, unless a newer
// delivery has overtaken it. It returns recheckAt.
func (o *owner) publish(g *goal, d decision) time.Time {
	known := o.secrets(g)
	status := presentable(d.status, known)
	status.Bundle, status.Release, status.Digest, status.Revision = g.Bundle, g.Release, g.Digest, o.stored.Deployed
	if g.deployedIn(o.stored) {
		status.Warnings = append(status.Warnings, o.stored.Warnings()...)
	}
	status.Software = o.software(known)

	e := o.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if g != o.goal {
		return o.recheckAt
	}
	if status.Since = o.status.Since; status.State != o.status.State || status.Reason != o.status.Reason {
		status.Since = time.Now()
		o.log.Info("the release's state changed", zap.String("state", string(status.State)), zap.String("reason", string(status.Reason)))
	}
	if o.valuesTouched && status.State.Ready() && !g.broken {
		// It was decided on values that are no longer the latest.
		d.standing = standing{}
	}
	moved := d.standing != o.standing || !slices.Equal(d.waitsFor, o.waitsFor)
	o.status, o.standing, o.waitsFor = status, d.standing, d.waitsFor
	o.running = o.stored.DigestFor(o.source)
	o.requested = o.requested && !d.standing.settled
	if moved {
		o.indexWaits()
		for _, other := range slices.Concat(e.waiters.owners[&o.node], e.waiters.owners[anyNode]) {
			if other != o {
				other.wake()
			}
		}
		// Those it waits for may have moved on since it looked, when they did not know to wake it.
		if d.standing.awaitsKind || len(d.waitsFor) > 0 {
			o.wake()
		}
	}
	e.announce()
	return o.recheckAt
}
