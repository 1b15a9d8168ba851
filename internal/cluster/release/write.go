package release

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/slipway-cd/slipway/internal/base/mask"
	"github.com/slipway-cd/slipway/internal/cluster/drift"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// mode is a request's dryRun parameter.
type mode []string

var (
	commit mode
	dryRun = mode{metav1.DryRunAll}
)

// Restore writes one of Revision.Objects again, to correct drift, and returns the API
// server's answer. It makes no revision, and reads only in.Release and in.Spec.
// With Spec.Drift.Force it replaces an object that cannot be patched, if the
// guard allows the delete. It refuses an object that another release now owns,
// and with drift.ErrExempt one that is exempt.
func (m *Manager) Restore(ctx context.Context, in Input, desired *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	o := &object{ref: kube.RefOf(desired), desired: desired}
	err := m.do(ctx, in, func(ctx context.Context, c *call) (err error) {
		if o.resource, err = c.resource(ctx, desired.GroupVersionKind()); err != nil {
			return err
		}
		free, err := m.reserve(c.Release, []*object{o})
		if err != nil {
			return err
		}
		defer free()
		if err := c.read(ctx, o); err != nil {
			return err
		}
		if o.live != nil && !c.owns(o) && OwnerOf(o.live) != (assignment.Release{}) {
			return permanent(wire.ReasonNotOwned, "%s now belongs to release %s", o.ref, OwnerOf(o.live))
		}
		if _, exempt := drift.Exempt(o.live); exempt {
			return drift.ErrExempt
		}
		err = c.write(ctx, o, false)
		if in.Spec.Drift.Force && invalid(err) {
			return c.write(ctx, o, true)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return o.live, nil
}

// Rehearse returns what Restore would make of live, by dry runs and as the agent itself.
func (m *Manager) Rehearse(ctx context.Context, desired, live *unstructured.Unstructured) (after *unstructured.Unstructured, err error) {
	o := &object{ref: kube.RefOf(desired), desired: desired}
	err = m.do(ctx, Input{}, func(ctx context.Context, c *call) (err error) {
		if o.resource, err = c.resource(ctx, desired.GroupVersionKind()); err != nil {
			return err
		}
		// The caller's copy lacks the managed fields, which the merge goes by.
		if err := c.read(ctx, o); err != nil {
			return err
		}
		if o.live == nil || o.live.GetResourceVersion() != live.GetResourceVersion() {
			return fmt.Errorf("%s has changed since it was compared", o.ref)
		}
		after, err = c.update(ctx, o, false, dryRun)
		return err
	})
	return after, err
}

// write makes an object what the release wants, and sets o.live to the answer.
// With force it deletes and recreates one that cannot be changed.
func (c *call) write(ctx context.Context, o *object, force bool) error {
	var answer *unstructured.Unstructured
	err := c.untilCurrent(ctx, o, func() (err error) {
		if o.live == nil {
			answer, err = c.create(ctx, o, o.desired)
		} else {
			answer, err = c.update(ctx, o, force, commit)
		}
		return err
	})
	if force && immutableFields(err) != "" {
		answer, err = c.recreate(ctx, o, err)
	}
	if apierrors.IsNotFound(err) && !isMissingNamespace(err) {
		// The kind has gone since it was discovered, which the next attempt can say.
		_ = c.clients.Rediscover(ctx)
	}
	if err != nil {
		return explain(o, err)
	}
	o.live = answer
	return nil
}

// maxOvertaken bounds the attempts at an object that others keep writing, as a controller does its status.
const maxOvertaken = 10

// untilCurrent repeats an attempt, on a fresh o.live, while others' writes overtake it.
// It does not use client-go's retry, which takes an ended context for success, and logs a panic's value.
func (c *call) untilCurrent(ctx context.Context, o *object, attempt func() error) error {
	for count := 1; ; count++ {
		err := attempt()
		vanished := apierrors.IsNotFound(err) && o.live != nil
		overtaken := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || vanished
		if !overtaken || count == maxOvertaken {
			return err
		}
		time.Sleep(time.Duration(count) * 5 * time.Millisecond)
		if err := c.read(ctx, o); err != nil {
			return err
		}
	}
}

func (c *call) create(ctx context.Context, o *object, desired *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	return c.api(o).Create(c.hearing(ctx, o), desired, metav1.CreateOptions{FieldManager: kube.FieldManager, FieldValidation: o.validation()})
}

// validation is what the API server does about a field that it does not know.
func (o *object) validation() string {
	if o.strict {
		return metav1.FieldValidationStrict
	}
	return metav1.FieldValidationWarn
}

// hearing notes the fields that the API server drops from a write.
func (c *call) hearing(ctx context.Context, o *object) context.Context {
	return kube.OnWarning(ctx, func(text string) {
		if strings.HasPrefix(text, "unknown field") {
			c.warn("%s: the cluster ignored the %s", o.ref, text)
		}
	})
}

// overwrite replaces an object with next, provided that it still has next's resource
// version. It sends a patch, because Helm asks for no right to update, and a JSON
// Patch, because a merge patch cannot hold a null.
func overwrite(ctx context.Context, api dynamic.ResourceInterface, next *unstructured.Unstructured, options metav1.PatchOptions) (*unstructured.Unstructured, error) {
	document := maps.Clone(next.Object)
	metadata, _ := document["metadata"].(map[string]any)
	metadata = maps.Clone(metadata)
	// The API server keeps its own, which are often the larger part of an object.
	delete(metadata, "managedFields")
	document["metadata"] = metadata
	body, err := json.Marshal([]map[string]any{{"op": "replace", "path": "", "value": document}})
	if err != nil {
		return nil, permanent(wire.ReasonInvalidObject, "%w", err)
	}
	options.FieldManager = kube.FieldManager
	answer, err := api.Patch(ctx, next.GetName(), types.JSONPatchType, body, options)
	return answer, withoutEcho(err)
}

// edit changes the live object, provided that it is still o.live, and sets o.live to the answer.
func edit(ctx context.Context, api dynamic.ResourceInterface, o *object, change func(*unstructured.Unstructured)) error {
	next := o.live.DeepCopy()
	change(next)
	answer, err := overwrite(ctx, api, next, metav1.PatchOptions{})
	if err == nil {
		o.live = answer
	}
	return err
}

// recreate deletes an object that refused a change, and makes it anew. If the
// guard spares it, the refusal stands.
func (c *call) recreate(ctx context.Context, o *object, refusal error) (*unstructured.Unstructured, error) {
	// The new object starts with the replicas that an autoscaler gave the old one.
	sides, err := c.sidesOf(ctx, o)
	if err != nil {
		return nil, err
	}
	// An object that is wrong in other ways too must not cost the one that runs.
	_, err = c.api(o).Create(ctx, sides.Desired, metav1.CreateOptions{DryRun: dryRun, FieldValidation: o.validation()})
	if invalid(err) && o.ref.Kind != "Service" {
		return nil, err
	}
	outcome, err := c.newGuard(replacing).remove(ctx, o)
	if err != nil {
		return nil, err
	}
	if outcome != deleted {
		return nil, refusal
	}
	if err := c.awaitGone(ctx, o, c.Spec.Helm.Timeout()); err != nil {
		return nil, err
	}
	return c.create(ctx, o, sides.Desired)
}

// explain names the object, and an immutable field, in the API server's refusal.
func explain(o *object, err error) error {
	if names := immutableFields(err); names != "" {
		fix := "set helm.force to replace it"
		if protected(o.ref) {
			fix = "replace it by hand"
		} else if o.live != nil && len(holders(o.live)) > 0 {
			fix = "delete this copy by hand"
		}
		return &rewordedError{cause: err, text: fmt.Sprintf("%s: %s cannot be changed: undo the change, rename the object, or %s", o.ref, names, fix)}
	}
	return hide(fmt.Errorf("write %s: %w", o.ref, err), mask.Of(secretDataOf(o.desired)...))
}
