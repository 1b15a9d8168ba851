package engine

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/cluster/health"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// helmRun is one call of Helm's Apply.
type helmRun struct {
	*owner

	goal        *goal
	startsClock bool
	slot        *slot
	// unhealthy has the objects that its first failed wait was for.
	unhealthy []wire.ObjectStatus
	// failedRun is the Job or Pod that ended that wait, if one did.
	failedRun kube.Ref
}

func (r *helmRun) apply(ctx context.Context) (result release.Result, err error) {
	defer recoverAs(r.log, &err)
	e, g := r.engine, r.goal
	unlock, err := e.lockRelease(ctx, g.Release)
	if err != nil {
		return result, err
	}
	defer unlock()
	if r.slot, err = e.helmSlots.take(ctx); err != nil {
		return result, err
	}
	defer r.slot.free()
	r.dequeued()
	// Helm bounds each hook and wait itself. This bounds their sum.
	ctx, cancel := context.WithTimeout(ctx, 5*g.spec.Helm.Timeout()+5*time.Minute)
	defer cancel()

	in, err := e.complete(ctx, g, r.values)
	if err != nil {
		return result, err
	}
	if weightOf(in) <= lightContent {
		light, err := e.lightSlots.take(ctx)
		if err != nil {
			return result, err
		}
		defer light.free()
		r.slot.free()
		r.slot = light
		r.dequeued()
	}
	if err := r.confirmUnpaused(ctx); err != nil {
		return result, err
	}
	in.Stored, in.Wait, in.OwnRetry = new(r.stored), r.wait, !r.startsClock
	in.TakeBack = r.takeBack == takeBackDue
	in.Siblings = e.siblingsOf(g.source, g.Release, e.currentSet(g.source))
	in.Siblings.Finalizing = r.finalizingInDependents
	return e.Helm.Apply(ctx, in)
}

// dequeued starts the timeout anew: the queue for a slot is not the bundle's fault.
func (r *helmRun) dequeued() {
	if r.startsClock {
		r.from = time.Now()
	}
}

// wait is Helm's wait for healthy objects. It holds no slot.
func (r *helmRun) wait(ctx context.Context, objects []*unstructured.Unstructured) error {
	r.slot.free()
	r.tracked = false
	if err := r.monitor.Track(ctx, r.goal.spec, nil, objects); err != nil {
		return err
	}
	for {
		found := r.monitor.Inspect(ctx, false)
		if found.Health == health.Healthy {
			return nil
		}
		if found.Health == health.Failed || ctx.Err() != nil {
			return r.giveUp(ctx)
		}
		d := facts{}.rest(wire.StateApplying, wire.ReasonUnhealthy, summary(found.Unhealthy), "Helm waits for it until the bundle's timeout.")
		d.status.Objects = found.Unhealthy
		r.publish(r.latestGoal(), d)
		select {
		case <-ctx.Done():
			return r.giveUp(ctx)
		case <-r.alarm:
		case <-after(found.AgainAt):
		}
	}
}

// giveUp takes a last look, to say why.
func (r *helmRun) giveUp(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	found := r.monitor.Inspect(ctx, true)
	if found.Health == health.Healthy {
		return nil
	}
	if r.unhealthy == nil {
		r.unhealthy, r.failedRun = found.Unhealthy, found.FailedRun
	}
	return errors.New(summary(found.Unhealthy))
}

// latestGoal lets a run go on reporting after its assignment was delivered again.
func (r *helmRun) latestGoal() *goal {
	r.engine.mu.Lock()
	defer r.engine.mu.Unlock()
	if r.goal.sameAssignment(r.owner.goal) {
		return r.owner.goal
	}
	return r.goal
}

// complete returns Helm's whole input. The content is fetched each time, and never kept.
func (e *Engine) complete(ctx context.Context, g *goal, values *resolved) (release.Input, error) {
	in := g.input(values)
	var err error
	if in.Spec.ServiceAccount, err = e.accountOf(ctx, g); err != nil {
		return in, err
	}
	in.Content, _, err = fetch(ctx, e, g.spec.Content, assignment.DecodeContent)
	return in, err
}

// after is time.After for a moment, where the zero time is never.
func after(t time.Time) <-chan time.Time {
	if t.IsZero() {
		return nil
	}
	return time.After(time.Until(t))
}
