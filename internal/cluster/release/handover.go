package release

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/record"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// probe is a patch that changes something, for RBAC's checks against escalation let one pass that does not.
const probe = `{"metadata":{"annotations":{"slipway.dev/probe":"true"}}}`

// MayWrite asks, by dry runs, whether a service account may change objects. If
// it may not, the error is wire.ReasonForbidden. The empty account is the agent itself.
func (m *Manager) MayWrite(ctx context.Context, account string, objects []kube.Ref) error {
	return m.do(ctx, Input{Spec: assignment.Spec{ServiceAccount: account}}, func(ctx context.Context, c *call) error {
		return c.mayWrite(ctx, objects)
	})
}

func (c *call) mayWrite(ctx context.Context, refs []kube.Ref) error {
	if c.Spec.ServiceAccount == "" {
		return nil
	}
	objects, unreachable := c.doomed(ctx, refs, nil)
	if len(unreachable) > 0 {
		return unreachable[0].Err
	}
	return each(ctx, objects, func(ctx context.Context, o *object) error {
		_, err := c.api(o).Patch(ctx, o.ref.Name, types.MergePatchType, []byte(probe), metav1.PatchOptions{DryRun: dryRun})
		// These answers come only after the account was authorised.
		if err == nil || apierrors.IsNotFound(err) || invalid(err) {
			return nil
		}
		return fmt.Errorf("take over %s: %w", o.ref, err)
	})
}

// checkRights refuses another source's release if the account may not write all that it has.
// Taking it writes only the objects that differ, so nothing else would find that out.
func (c *call) checkRights(ctx context.Context, found *stored) error {
	if found.Source == "" || found.Source == c.Source {
		return nil
	}
	before, err := c.pastOf(ctx, found.history)
	if err != nil {
		return err
	}
	return c.mayWrite(ctx, before.inventory)
}

// ClearEmptied deletes the records of a source's release if other releases have taken its objects
// and it has none left, and reports whether it did. It deletes no object, and runs no hook.
func (m *Manager) ClearEmptied(ctx context.Context, source string, name assignment.Release, generation int64) (cleared bool, err error) {
	keepAll := Siblings{Claims: func(context.Context, kube.Ref) Answer { return Yes }}
	removal := assignment.Removal{Release: name, Generation: generation}
	_, err = m.doRemoval(ctx, source, removal, keepAll, func(ctx context.Context, c *call, found *stored) error {
		inventory, err := c.inventoryFor(ctx, found, removal)
		if err != nil {
			return err
		}
		emptied, err := c.emptied(ctx, inventory)
		if err != nil || !emptied {
			return err
		}
		// What is left of an uninstall lets go of shared copies, and of the namespace's labels.
		found.history.Latest().Ledger.Progress = &record.Progress{Operation: record.Uninstall, Generation: generation, SkipHooks: true}
		leftovers, err := c.uninstall(ctx, found.history, inventory)
		if err == nil && len(leftovers) > 0 {
			err = fmt.Errorf("let go of %s", leftovers[0].Object)
		}
		cleared = err == nil
		return err
	})
	return cleared, err
}

// emptied reports whether another release has one of the objects, and none is this release's alone.
func (c *call) emptied(ctx context.Context, inventory []kube.Ref) (bool, error) {
	objects, unreachable := c.doomed(ctx, inventory, nil)
	if len(unreachable) > 0 {
		return false, unreachable[0].Err
	}
	if err := each(ctx, objects, c.read); err != nil {
		return false, err
	}
	kept := func(o *object) bool { return c.holds(o) && len(holders(o.live)) < 2 && !terminating(o) }
	return slices.ContainsFunc(objects, c.ownedElsewhere) && !slices.ContainsFunc(objects, kept), nil
}

// ownedElsewhere reports whether an object belongs to another release.
func (c *call) ownedElsewhere(o *object) bool {
	return o.live != nil && OwnerOf(o.live) != assignment.Release{} && !c.owns(o)
}
