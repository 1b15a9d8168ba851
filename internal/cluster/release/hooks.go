package release

import (
	"context"
	"errors"
	"fmt"
	"slices"

	helmrelease "helm.sh/helm/v3/pkg/release"
	helmtime "helm.sh/helm/v3/pkg/time"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/slipway-cd/slipway/internal/cluster/release/internal/manifest"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// runHooks runs the hooks of an event one after the other, but for those that an earlier attempt saw pass.
func (r *run) runHooks(ctx context.Context, event helmrelease.HookEvent) error {
	progress, hooks := r.progress(), hooksAt(r.record.Release.Hooks, event)
	if progress.SkipHooks || slices.Contains(progress.Finished, event) {
		return nil
	}
	passed := func(h hook) bool { return slices.Contains(progress.Passed, h.id) }
	if slices.ContainsFunc(hooks, func(h hook) bool { return !passed(h) }) {
		r.hooksRan = true
		for i, h := range hooks {
			step := r.runHook
			if passed(h) {
				step = r.restoreHook
			}
			if err := step(ctx, h); err != nil {
				return r.afterFailure(ctx, hooks[:i], h, fmt.Errorf("hook %s: %w", h.Path, err))
			}
		}
		// Once the hooks are deleted, only the record can tell that they passed.
		if err := r.store.Save(ctx, r.record); err != nil {
			return err
		}
	}
	if err := r.deleteHooks(ctx, hooks, helmrelease.HookSucceeded); err != nil {
		return err
	}
	progress.Finished = append(progress.Finished, event)
	return nil
}

// afterFailure carries out the delete policies of a hook that failed, and of those that passed before it.
func (r *run) afterFailure(ctx context.Context, passed []hook, failed hook, failure error) error {
	cause := classify(failure)
	abandoned := errors.Is(failure, errTimeout) && (failed.deletedAt(helmrelease.HookFailed) || r.Spec.Helm.Atomic)
	if !cause.Permanent && !abandoned {
		// The hook may still be at work, with what the others made for it. The next attempt waits for it again.
		return failure
	}
	started := r.progress().Started == failed.id
	r.progress().Started, r.progress().Awaited = "", nil
	failed.LastRun.Phase, failed.LastRun.CompletedAt = helmrelease.HookPhaseFailed, helmtime.Now()
	if started {
		failure = alsoFailed(failure, r.deleteHooks(ctx, []hook{failed}, helmrelease.HookFailed))
	}
	return alsoFailed(failure, r.deleteHooks(ctx, passed, helmrelease.HookSucceeded))
}

// alsoFailed quotes a second error, and does not wrap it: the reason stays that of the first.
func alsoFailed(first, second error) error {
	if second == nil {
		return first
	}
	return fmt.Errorf("%w; then: %s", first, second.Error())
}

// runHook creates a hook's objects, unless an earlier attempt did, and waits for them to finish.
func (r *run) runHook(ctx context.Context, h hook) error {
	objects, err := r.readHook(ctx, h)
	if err != nil {
		return err
	}
	progress := r.progress()
	if progress.Started != h.id {
		for _, o := range objects {
			if err := r.makeWay(ctx, h, o); err != nil {
				return err
			}
		}
		// From here on, an object of the hook's name is this run's.
		progress.Started, progress.Awaited = h.id, nil
		h.LastRun = helmrelease.HookExecution{StartedAt: helmtime.Now(), Phase: helmrelease.HookPhaseRunning}
		if err := r.store.Save(ctx, r.record); err != nil {
			return err
		}
	}
	for _, o := range objects {
		recallAwaited(o, progress.Awaited)
		if err := r.writeHook(ctx, o); err != nil {
			return err
		}
	}
	for _, o := range filtered(objects, takesTime) {
		if err := r.awaitHook(ctx, o); err != nil {
			return err
		}
	}
	if err := r.establish(ctx, filtered(objects, isCRD)); err != nil {
		return err
	}
	progress.Started, progress.Awaited, progress.Passed = "", nil, append(progress.Passed, h.id)
	h.LastRun.Phase, h.LastRun.CompletedAt = helmrelease.HookPhaseSucceeded, helmtime.Now()
	return nil
}

// restoreHook brings back what a hook that passed made for the hooks after it,
// such as a Job's account, if a failure has since cleaned that up. It runs nothing.
func (r *run) restoreHook(ctx context.Context, h hook) error {
	objects, err := r.readHook(ctx, h)
	if err != nil {
		return err
	}
	for _, o := range objects {
		if o.live != nil || o.desired.GetGenerateName() != "" || takesTime(o) {
			continue
		}
		if err := r.writeHook(ctx, o); err != nil {
			return err
		}
	}
	return nil
}

// readHook returns a hook's objects, with those that exist.
func (r *run) readHook(ctx context.Context, h hook) ([]*object, error) {
	objects, err := r.objectsOfHook(ctx, h)
	if err != nil {
		return nil, err
	}
	for _, o := range objects {
		if o.unserved != nil {
			return nil, fmt.Errorf("%s: %w", o.ref, o.unserved)
		}
		o.strict, o.unknownPast = r.isStrict(o), true
	}
	return objects, each(ctx, objects, r.read)
}

// makeWay deals with an object that an earlier revision left under a hook's name.
func (r *run) makeWay(ctx context.Context, h hook, o *object) error {
	if o.live == nil || isCRD(o) {
		return nil
	}
	lasting := !h.deletedAt(helmrelease.HookSucceeded) && !takesTime(o)
	if lasting && r.holdsData(h, o) && madeByHook(o.live) && !terminating(o) {
		return nil
	}
	if !lasting || h.deletedAt(helmrelease.HookBeforeHookCreation) || r.progress().InstallsAgain {
		outcome, err := r.newGuard(clearingHook).remove(ctx, o)
		if err != nil {
			return err
		}
		if outcome == deleted {
			return r.awaitGone(ctx, o, r.Spec.Helm.Timeout())
		}
	}
	return permanent(wire.ReasonHookFailed, "%s exists already, and is not the hook's to delete: delete it by hand, or rename the hook", o.ref)
}

// holdsData reports whether a hook's object is to be kept, where its policy would have it made anew.
func (r *run) holdsData(h hook, o *object) bool {
	if o.ref.GroupKind() == manifest.Secret {
		// Helm would upgrade a release whose install failed, and so leave this alone.
		return r.progress().InstallsAgain && !slices.Contains(h.Events, helmrelease.HookPreUpgrade)
	}
	return protected(o.ref)
}

// writeHook creates one of a hook's objects. Of those that exist, it updates the kinds that are not made anew.
func (r *run) writeHook(ctx context.Context, o *object) error {
	if o.live != nil && protected(o.ref) {
		return r.write(ctx, o, false)
	}
	if o.live != nil {
		return nil
	}
	answer, err := r.create(ctx, o, o.desired)
	if apierrors.IsAlreadyExists(err) {
		return permanent(wire.ReasonHookFailed, "someone else has just made %s", o.ref)
	}
	if err != nil {
		return explain(o, err)
	}
	o.live = answer
	return nil
}

// deleteHooks deletes the objects of the hooks that have a policy, last first, and waits until they are gone.
func (r *run) deleteHooks(ctx context.Context, hooks []hook, policy helmrelease.HookDeletePolicy) error {
	guard := r.newGuard(clearingHook)
	for _, h := range slices.Backward(hooks) {
		if !h.deletedAt(policy) {
			continue
		}
		objects, err := r.objectsOfHook(ctx, h)
		if err != nil {
			return err
		}
		for _, o := range filtered(objects, func(o *object) bool { return o.unserved == nil }) {
			if err := guard.removeAndWait(ctx, o); err != nil {
				return fmt.Errorf("hook %s: %w", h.Path, err)
			}
		}
	}
	return nil
}

func (g *guard) removeAndWait(ctx context.Context, o *object) error {
	if err := g.read(ctx, o); err != nil {
		return err
	}
	if outcome, err := g.remove(ctx, o); outcome != deleted {
		return err
	}
	return g.awaitGone(ctx, o, g.Spec.Helm.Timeout())
}
