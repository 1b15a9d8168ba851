package engine

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/slipway-cd/slipway/agentbridge/internal/backoff"
	"github.com/slipway-cd/slipway/internal/cluster/health"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// patient spaces the attempts at what is unlikely to mend soon.
var patient = backoff.Policy{First: 2 * time.Second, Max: 5 * time.Minute}

// readValues resolves the goal's values. Nothing else gives Helm any.
func (o *owner) readValues(ctx context.Context, g *goal) {
	o.engine.mu.Lock()
	o.valuesTouched = false
	o.engine.mu.Unlock()

	values, err := o.engine.resolve(ctx, g)
	switch {
	case ctx.Err() != nil:
		o.values = nil
	case err != nil:
		o.values, o.valuesFailure = values, failedAgain(o.valuesFailure, err)
	default:
		o.values, o.valuesFailure = values, nil
	}
}

// apply runs Helm, and remembers how that went.
func (o *owner) apply(ctx context.Context, g *goal, f facts) error {
	first := !f.inPlace && f.applyFailure == nil
	if first {
		// A retry keeps showing the failure that it is retrying.
		o.publish(g, f.rest(wire.StateApplying, "", "Helm is running", "The agent then waits for the objects to be healthy."))
	}
	run := &helmRun{owner: o, goal: g, startsClock: first}
	result, err := run.apply(ctx)
	o.objects = nil
	if errors.Is(err, errPaused) {
		return nil
	}
	if err != nil {
		// Whatever it wrote before it stopped, the Secrets know.
		o.doubted, o.unanswered = true, o.unanswered || !f.inPlace
		if ctx.Err() != nil {
			return nil
		}
		if f.inPlace {
			o.planTidying()
			return nil
		}
		o.noteFailure(g, f, run, err)
		o.noteHalt(ctx, g, run.failedRun)
		return nil
	}

	o.log.Debug("Helm ran", zap.String("action", string(result.Action)), zap.Int("revision", result.State.Deployed))
	o.stored, o.applyFailure, o.attempted = result.State, nil, ""
	if o.takeBack == takeBackDue {
		o.takeBack = takeBackDone
	}
	if f.applyFailure != nil && f.applyFailure.Rival != "" {
		o.from = time.Now() // The wait for the rival does not count against its health.
	}
	o.wasHealthy = o.wasHealthy && result.Live == nil
	o.noteHalt(ctx, g, kube.Ref{})
	o.awaitOwnWrites()
	o.leftovers = leftoversOf(result.Leftovers)
	o.noteFinalizing(result.Leftovers)
	o.planTidying()
	if !result.State.Holds(g.input(o.values)) {
		return errors.New("the release was applied, but its Secrets do not say so")
	}
	if result.Action == release.Unchanged && o.tracked && o.loaded == result.State.Deployed {
		return nil
	}
	return o.adoptObjects(ctx, g, result)
}

func (o *owner) planTidying() {
	if o.tidyings++; o.stored.Leftovers == 0 {
		o.tidyings = 0
	}
	o.tidyAt = time.Now().Add(retrying.Delay(o.tidyings))
}

func (o *owner) noteFailure(g *goal, f facts, run *helmRun, err error) {
	last := failedAgain(f.applyFailure, err)
	last.kinds, last.sets, last.siblingsBusy = f.kinds, f.sets, f.siblingsBusy
	if last.Reason == wire.ReasonUnhealthy {
		last.objects, last.recoverable = run.unhealthy, !g.spec.Helm.Atomic && run.unhealthy != nil
	}
	if last.awaitsAPI() || last.Rival != "" {
		last.retryAt = last.at.Add(patient.Delay(last.attempts))
	}
	if last.awaitsAPI() {
		o.engine.watchKinds()
	}
	o.applyFailure, o.attempted = last, o.values.hash
	o.log.Debug("Helm failed", zap.String("reason", string(last.Reason)), zap.Int("attempt", last.attempts))
}

// failedAgain returns the failure that follows previous, which may be nil.
func failedAgain(previous *failure, err error) *failure {
	next := &failure{Error: classify(err), at: time.Now(), attempts: 1}
	if previous != nil {
		next.attempts += previous.attempts
	}
	next.retryAt = next.at.Add(retrying.Delay(next.attempts))
	return next
}

func (o *owner) inspect(ctx context.Context, f facts) {
	o.objects = new(o.monitor.Inspect(ctx, f.late()))
	healthy := o.objects.Health == health.Healthy
	if healthy && !o.wasHealthy {
		// The pods have rolled, so what the old ones used can go.
		o.tidyings, o.tidyAt = 0, time.Time{}
	}
	o.wasHealthy = healthy
}

// leftovers are the objects that a release has yet to delete.
type leftovers struct {
	objects []wire.ObjectStatus
	// pending means that each of them waits for something that should end by itself.
	pending bool
}

func leftoversOf(all []release.Leftover) leftovers {
	found := leftovers{pending: len(all) > 0}
	for _, left := range all {
		message := left.Waits
		switch {
		case left.Err != nil:
			message, found.pending = "it cannot be deleted: "+left.Err.Error(), false
		case left.Waits == "":
			message, found.pending = "it is kept until it is known that no other bundle renders it", false
		}
		found.objects = append(found.objects, wire.ObjectStatus{Kind: left.Object.Kind, Namespace: left.Object.Namespace, Name: left.Object.Name, Message: message})
	}
	return found
}
