package release

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"

	"github.com/slipway-cd/slipway/internal/cluster/release/internal/manifest"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/record"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// watchTerm is how long one watch of a hook is trusted. A watch can stay open and deliver nothing.
const watchTerm = 10 * time.Second

// takesTime reports whether a hook's object runs to an end. Any other has passed once it exists.
func takesTime(o *object) bool {
	return o.ref.GroupKind() == manifest.Job || o.ref.GroupKind() == manifest.Pod
}

// hookWatch follows a hook's Job or Pod through every change. Polling would not
// do: the object may be deleted in the instant that it ends.
type hookWatch struct {
	api dynamic.ResourceInterface
	// last is the object as it was last seen, and version is where the next watch begins.
	last    *unstructured.Unstructured
	version string
	gone    bool
}

// awaitHook returns nil only if it has seen the Job or Pod succeed.
func (r *run) awaitHook(ctx context.Context, o *object) error {
	timeout := r.Spec.Helm.Timeout()
	watching, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// It watches as the agent, which may watch all that it deploys.
	w := &hookWatch{api: r.agentAPI(o), last: o.live, version: o.live.GetResourceVersion()}
	var unseen error
	err := poll(ctx, timeout, func(ctx context.Context) (bool, error) {
		if !w.ended() && watching.Err() == nil {
			// Giving up on an error would leave a hook that is still at work with nobody to see it end.
			unseen = w.follow(watching)
		}
		if !w.ended() && unseen != nil {
			if unseen = r.read(ctx, o); unseen == nil && o.live != nil {
				w.see(o.live)
			}
		}
		return w.ended(), nil
	})
	if errors.Is(err, errTimeout) {
		w.catchUp(ctx)
		r.progress().Awaited = &record.Awaited{Object: o.ref, UID: w.last.GetUID(), Version: w.version}
	}
	switch passed, failure := outcomeOf(w.last); {
	case passed:
		return nil
	case failure != "":
		return permanent(wire.ReasonHookFailed, "%s %s", o.ref, failure)
	case w.gone:
		return permanent(wire.ReasonHookFailed, "%s was deleted before it was seen to succeed", o.ref)
	case errors.Is(err, errTimeout) && unseen != nil:
		return unseen
	case errors.Is(err, errTimeout):
		return passing(wire.ReasonHookFailed, "%s %w", o.ref, err)
	}
	return err
}

// recallAwaited stands in for a hook's object that has gone since an attempt
// stopped waiting for it. A watch from where that one ended still tells how it went.
func recallAwaited(o *object, awaited *record.Awaited) {
	if o.live == nil && awaited != nil && awaited.Object == o.ref {
		o.live = nameOnly(o.desired)
		o.live.SetUID(awaited.UID)
		o.live.SetResourceVersion(awaited.Version)
	}
}

// catchUp moves the version up to now, so that the API server still has the changes since then at the next attempt.
func (w *hookWatch) catchUp(ctx context.Context) {
	if list, err := w.api.List(ctx, w.named()); err == nil && len(list.Items) == 1 {
		w.see(&list.Items[0])
		w.version = list.GetResourceVersion()
	}
}

func (w *hookWatch) named() metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", w.last.GetName()).String()}
}

func (w *hookWatch) ended() bool {
	passed, failure := outcomeOf(w.last)
	return passed || failure != "" || w.gone
}

// see takes in a version of the object, or of another that has taken its name.
func (w *hookWatch) see(object *unstructured.Unstructured) {
	if object.GetUID() == w.last.GetUID() {
		w.last = object
	} else {
		w.gone = true
	}
}

// follow watches for one term, or until the hook has ended.
func (w *hookWatch) follow(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, watchTerm)
	defer cancel()
	err := w.watch(ctx, w.named())
	if !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) {
		return err
	}
	// The API server no longer has the changes since that version.
	list, err := w.api.List(ctx, w.named())
	if err != nil {
		return err
	}
	w.version, w.gone = list.GetResourceVersion(), len(list.Items) == 0
	for i := range list.Items {
		w.see(&list.Items[i])
	}
	return nil
}

func (w *hookWatch) watch(ctx context.Context, options metav1.ListOptions) error {
	options.ResourceVersion = w.version
	events, err := w.api.Watch(ctx, options)
	if err != nil {
		return err
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		object, ok := event.Object.(*unstructured.Unstructured)
		if !ok || event.Type == watch.Error {
			return apierrors.FromObject(event.Object)
		}
		w.see(object)
		w.version, w.gone = object.GetResourceVersion(), w.gone || event.Type == watch.Deleted
		if w.ended() {
			return nil
		}
	}
	return errors.New("the watch ended")
}

// outcomeOf says whether a Job or Pod has succeeded, or how it failed. It says neither of one that runs.
func outcomeOf(live *unstructured.Unstructured) (passed bool, failure string) {
	if live.GroupVersionKind().GroupKind() == manifest.Job {
		if status, why := condition(live, "Failed"); status == "True" {
			return false, "failed: " + why
		}
		status, _ := condition(live, "Complete")
		return status == "True", ""
	}
	phase, _, _ := unstructured.NestedString(live.Object, "status", "phase")
	switch {
	case phase == "Failed":
		return false, "failed"
	case phase == "Succeeded" && live.GetDeletionGracePeriodSeconds() != nil && *live.GetDeletionGracePeriodSeconds() > 0:
		// A program that is told to stop may exit with zero, its work undone.
		return false, "was deleted while it ran"
	}
	return phase == "Succeeded", ""
}
