package release

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	helmrelease "helm.sh/helm/v3/pkg/release"
	helmtime "helm.sh/helm/v3/pkg/time"

	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/manifest"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/record"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// Uninstalled is how far an Uninstall got.
type Uninstalled struct {
	// Gone means that the release is no more. With no leftovers either, it was
	// rightly left alone: it is not the source's, a later generation wrote it, or
	// CreatedSince spares it.
	Gone bool
	// Leftovers keep the release's record, for a later call to go on.
	Leftovers []Leftover
	// Timeout comes with leftovers. It is the bundle's, as it was last deployed.
	Timeout time.Duration
}

// Uninstall carries out a removal for a source, as its service account, or else
// the one that last wrote the release. It is safe to repeat after a kill at any point.
func (m *Manager) Uninstall(ctx context.Context, source string, removal assignment.Removal, siblings Siblings) (Uninstalled, error) {
	var result Uninstalled
	leftAlone, err := m.doRemoval(ctx, source, removal, siblings, func(ctx context.Context, c *call, found *stored) error {
		if removal.Keep.Resources || len(found.history.InEffect()) == 0 {
			return c.purge(ctx, found.history)
		}
		if found.Status != helmrelease.StatusUninstalling.String() {
			if err := found.checkIdle(c.Input, time.Now()); err != nil {
				return err
			}
		}
		inventory, err := c.inventoryFor(ctx, found, removal)
		if err != nil {
			return err
		}
		if result.Leftovers, err = c.uninstall(ctx, found.history, inventory); len(result.Leftovers) > 0 {
			result.Timeout = assignment.Helm{TimeoutSeconds: found.history.Latest().Ledger.TimeoutSeconds}.Timeout()
		}
		return err
	})
	result.Gone = err == nil && !leftAlone && len(result.Leftovers) == 0
	return result, err
}

// doRemoval runs work if the release exists, unless the removal is not meant for it as it stands.
func (m *Manager) doRemoval(ctx context.Context, source string, removal assignment.Removal, siblings Siblings,
	work func(context.Context, *call, *stored) error,
) (leftAlone bool, err error) {
	in := Input{Source: source, Generation: removal.Generation, Release: removal.Release, Spec: assignment.Spec{Keep: removal.Keep}, Siblings: siblings}
	var found *stored
	err = m.do(ctx, in, func(ctx context.Context, c *call) (err error) {
		found, err = c.find(ctx)
		return err
	})
	if err != nil || found.Revision == 0 {
		return false, err
	}
	// A release whose adoption never succeeded is still Fleet's.
	if !found.removable(source, removal) || found.fleet {
		return true, nil
	}
	in.Spec.ServiceAccount, in.Spec.Secrets = cmp.Or(removal.ServiceAccount, found.ServiceAccount), found.exposed
	return false, m.do(ctx, in, func(ctx context.Context, c *call) error { return work(ctx, c, found) })
}

// inventoryFor returns the objects that a removal takes from the release, and notes which of them are given up.
func (c *call) inventoryFor(ctx context.Context, found *stored, removal assignment.Removal) ([]kube.Ref, error) {
	before, err := c.pastOf(ctx, found.history)
	if err != nil {
		return nil, err
	}
	var undone []kube.Ref
	if removal.CreatedSince > 0 {
		undone = adoptedObjects(before.adopted)
	}
	c.givingUp = setOf(before.toGiveUp(before.inventory, undone))
	return before.inventory, nil
}

// uninstall deletes the inventory, and then the history. Its steps are those of helm uninstall, in the same order.
func (c *call) uninstall(ctx context.Context, history record.History, inventory []kube.Ref) ([]Leftover, error) {
	latest := history.Latest()
	r := &run{call: c, draft: &draft{record: latest}}
	if err := r.beginUninstall(ctx, inventory); err != nil {
		return nil, err
	}

	// The release's own namespace holds its records, and its hooks run there, so it goes last.
	home := []kube.Ref{{Kind: manifest.Namespace.Kind, Name: c.Release.Namespace}}
	contents := without(inventory, home)
	leftovers, err := c.newGuard(uninstalling).removeAll(ctx, contents, latest.Ledger.Definitions)
	if err != nil {
		return nil, err
	}
	if len(leftovers) > 0 {
		return leftovers, c.noteLeftovers(ctx, latest, leftovers)
	}

	// As in Helm, a post-delete hook that fails is reported, and not run again: all else is gone.
	hookFailure := r.runHooks(ctx, helmrelease.HookPostDelete)
	if hookFailure != nil && !classify(hookFailure).Permanent {
		return nil, r.noteFailure(ctx, hookFailure)
	}
	if latest.Ledger.NamespaceMetadata {
		c.Spec.Namespace = assignment.Namespace{}
		if _, err := c.labelNamespace(ctx, commit); err != nil {
			return nil, err
		}
	}
	if len(contents) < len(inventory) {
		if leftovers, err := c.newGuard(uninstalling).removeAll(ctx, home, nil); err != nil || len(leftovers) > 0 {
			return leftovers, err
		}
	}
	if err := c.purge(ctx, history); err != nil || hookFailure == nil {
		return nil, err
	}
	return nil, fmt.Errorf("the release is uninstalled, but: %w", hookFailure)
}

// beginUninstall runs the pre-delete hooks, and then marks the revision as being
// uninstalled. From then on they do not run again, for what they need may be gone.
func (r *run) beginUninstall(ctx context.Context, inventory []kube.Ref) error {
	ledger := &r.record.Ledger
	if ledger.Progress == nil || ledger.Progress.Operation != record.Uninstall || ledger.Progress.Generation != r.Generation {
		handedOver, err := r.handedOver(ctx, inventory)
		if err != nil {
			return err
		}
		ledger.Progress = &record.Progress{Operation: record.Uninstall, Generation: r.Generation, SkipHooks: handedOver}
	}
	if record.Status(&r.record.Meta) == helmrelease.StatusUninstalling {
		return nil
	}
	if err := r.runHooks(ctx, helmrelease.HookPreDelete); err != nil {
		return r.noteFailure(ctx, err)
	}
	r.record.Release.Info.Deleted = helmtime.Now()
	return r.setStatus(ctx, helmrelease.StatusUninstalling, "Deletion in progress")
}

// noteFailure records how far the hooks of an uninstall got, and returns their failure.
func (r *run) noteFailure(ctx context.Context, failure error) error {
	return alsoFailed(failure, r.store.Save(ctx, r.record))
}

// handedOver reports whether a release with delete hooks has handed over most of its
// objects, or is about to, or gives some up. Those hooks would tear down what goes on running.
func (r *run) handedOver(ctx context.Context, inventory []kube.Ref) (bool, error) {
	hooks := r.record.Release.Hooks
	if len(hooksAt(hooks, helmrelease.HookPreDelete))+len(hooksAt(hooks, helmrelease.HookPostDelete)) == 0 {
		return false, nil
	}
	// A namespace that it found is no sign that the application ran before.
	if slices.ContainsFunc(inventory, func(ref kube.Ref) bool { return r.givingUp[ref] && ref.GroupKind() != manifest.Namespace }) {
		return true, nil
	}
	objects, _ := r.doomed(ctx, inventory, nil)
	if err := each(ctx, objects, r.read); err != nil {
		return false, err
	}
	others := filtered(objects, func(o *object) bool {
		return r.ownedElsewhere(o) || r.owns(o) && r.newGuard(uninstalling).claimed(ctx, o) == Yes
	})
	return 2*len(others) > len(objects), nil
}

// noteLeftovers lets State count them. The manifest names them all the same.
func (c *call) noteLeftovers(ctx context.Context, latest *record.Record, leftovers []Leftover) error {
	refs := refsOfLeftovers(leftovers)
	if len(without(refs, latest.Ledger.Leftovers))+len(without(latest.Ledger.Leftovers, refs)) == 0 {
		return nil
	}
	latest.Ledger.Leftovers = refs
	return c.store.Save(ctx, latest)
}

// purge deletes the newest record last, for it says whose the release is.
func (c *call) purge(ctx context.Context, history record.History) error {
	if err := c.store.Delete(ctx, history); err != nil {
		return err
	}
	c.manager.began(c.Release, 0)
	return nil
}
