package release

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/deletion"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/manifest"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/record"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// This file holds an upgrade that deletes too much, until a person has seen the list.

// maxAdditions is how many changes of assignment a release remembers the new objects of.
const maxAdditions = 8

// checkDeletions refuses a draft that deletes more than the limits allow, unless that very list is approved.
func (c *call) checkDeletions(ctx context.Context, found *stored, d *draft) error {
	// A revision that was begun has passed this check. An adoption has its own approval, whose diff shows the deletions.
	if c.Limits == nil || d.resumed || found.fleet {
		return nil
	}
	// What an earlier revision has yet to delete was judged then.
	judged := found.deployedLedger().Leftovers
	dropped := without(d.record.Ledger.Leftovers, judged)
	if c.Unproven {
		dropped = without(dropped, addedSince(c.Digest, d.past.added))
	}
	deleted, err := c.wouldDelete(ctx, dropped, d)
	if err != nil {
		return fmt.Errorf("find out what the upgrade deletes: %w", err)
	}
	upgrade := deletion.Upgrade{Size: len(without(d.past.inventory, judged)), Deleted: deleted, Added: d.added()}
	objection := upgrade.Objection(*c.Limits)
	if objection == "" {
		return nil
	}

	list := upgrade.List()
	name := fmt.Appendf(nil, "%s\n%s\n%s", c.Release, c.Digest, list)
	if d.replaces == c.Digest {
		// Values can make one assignment drop the same objects again and again. Each time needs its own approval.
		name = fmt.Appendf(name, "revision %d", found.Deployed)
	}
	if slices.Contains(c.Approved, string(digest.Of(name))) {
		return nil
	}
	refusal := permanent(wire.ReasonDeletionHeld, "the upgrade of release %s waits for approval: %s", c.Release, objection)
	refusal.Diff, refusal.Deletions = c.secrets.Text(list), digest.Of(name)
	return refusal
}

// wouldDelete returns those of a draft's dropped objects that the guard would let go, now or once it can tell, and the claims that it abandons.
func (c *call) wouldDelete(ctx context.Context, dropped []kube.Ref, d *draft) ([]deletion.Object, error) {
	doomed, unreachable := c.doomed(ctx, dropped, d.objects)
	g := c.newGuard(dropping)
	g.going = g.deletedOf(d.record.Ledger.Leftovers)
	var (
		mu      sync.Mutex
		deleted []deletion.Object
	)
	// An API that is down must not stop the upgrade. Its objects are deleted once it is back, so they count.
	for _, left := range unreachable {
		deleted = append(deleted, deletion.Object{Ref: left.Object, Stateful: statefulKind(left.Object)})
	}
	err := each(ctx, doomed, func(ctx context.Context, o *object) error {
		goes, stateful, err := g.foresee(ctx, o)
		if abandoned := !goes && g.abandons(ctx, o); goes || abandoned {
			mu.Lock()
			defer mu.Unlock()
			deleted = append(deleted, deletion.Object{Ref: o.ref, Stateful: stateful || abandoned, Abandoned: abandoned})
		}
		return err
	})
	return deleted, err
}

// foresee says whether a dropped object would be deleted, and whether it may hold data.
func (g *guard) foresee(ctx context.Context, o *object) (goes, stateful bool, err error) {
	if err := g.read(ctx, o); err != nil {
		// The prune tries again until it can read the object, and so does not fail an upgrade for it either.
		return true, statefulKind(o.ref), ctx.Err()
	}
	if o.live == nil || terminating(o) {
		return false, false, nil
	}
	// An error comes with deferred: the object goes later.
	if outcome, _ := g.decide(ctx, o); outcome == spared || outcome == released {
		return false, false, nil
	}
	if statefulKind(o.ref) {
		return true, true, nil
	}
	stateful, err = g.reachesClaim(ctx, o)
	return true, stateful, unlessForbidden(err)
}

// abandons reports whether a dropped object that stays is a claim which no release will have. After a rename, pods would start on an empty volume.
func (g *guard) abandons(ctx context.Context, o *object) bool {
	return o.ref.GroupKind() == manifest.Claim && o.live != nil && !terminating(o) && g.owns(o) && !g.givesUp(o) && g.claimed(ctx, o) != Yes
}

func statefulKind(ref kube.Ref) bool {
	return ref.GroupKind() == statefulSetKind || ref.GroupKind() == manifest.Claim
}

// reachesClaim reports whether an object owns a claim, directly or not, or is a Namespace or a CRD that would take one with it.
func (g *guard) reachesClaim(ctx context.Context, o *object) (bool, error) {
	namespace, reached := reachOf(o)
	found, err := g.claimsIn(ctx, namespace)
	return slices.ContainsFunc(found, reached), err
}

// added returns the draft's objects that the release does not have yet.
func (d *draft) added() []kube.Ref {
	return without(refsOf(slices.Concat(d.objects, d.copies)), d.past.inventory)
}

// additions returns what a draft's ledger remembers of the release's new objects.
func (d *draft) additions(assigned digest.Digest) []record.Addition {
	all := slices.Clone(d.past.added)
	if d.replaces == "" || d.replaces == assigned || d.resumed {
		return all
	}
	last := len(all) - 1
	if last >= 0 && all[last].Before == d.replaces {
		// An attempt to leave the same assignment has failed, and its objects may still be there.
		all[last].Objects = without(slices.Concat(all[last].Objects, d.added()), nil)
		return all
	}
	all = append(all, record.Addition{Before: d.replaces, Objects: d.added()})
	return all[max(0, len(all)-maxAdditions):]
}

// addedSince returns the objects that other assignments have added since one last ran.
func addedSince(assigned digest.Digest, additions []record.Addition) []kube.Ref {
	var objects []kube.Ref
	for _, a := range slices.Backward(additions) {
		objects = append(objects, a.Objects...)
		if a.Before == assigned {
			return objects
		}
	}
	return nil
}

// deployedLedger is empty if no revision is deployed.
func (s *stored) deployedLedger() record.Ledger {
	if deployed := s.history.Deployed(); deployed != nil {
		return deployed.Ledger
	}
	return record.Ledger{}
}

// keepFor returns what an upgrade's deletes keep: all that either the deployed assignment or the new one does.
func (s *stored) keepFor(assigned assignment.Keep) assignment.Keep {
	if s.Deployed == 0 {
		return assigned
	}
	return assigned.Safer(s.deployedLedger().Keep)
}
