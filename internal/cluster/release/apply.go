package release

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	helmrelease "helm.sh/helm/v3/pkg/release"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/mask"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/record"
)

const defaultMaxHistory = 2

// Apply makes the release run in, and is safe to repeat. If in's hash is
// deployed it makes no revision: it relabels the release if need be, and tries
// its leftovers again. Otherwise it installs, upgrades, or adopts Fleet's
// release. If the newest revision is an attempt at in's hash that failed or was
// cut short, it goes on with that one, and runs no hook again that has passed.
//
// What it can refuse, it refuses before its first write. When ctx ends it sends
// no more requests, and returns once those under way are answered, with an
// error that wraps ctx's. The next Apply repairs what that leaves.
func (m *Manager) Apply(ctx context.Context, in Input) (Result, error) {
	var result Result
	err := m.do(ctx, in, func(ctx context.Context, c *call) (err error) {
		result, err = c.apply(ctx)
		if errors.Is(err, record.ErrStale) && c.Stored != nil || errors.Is(err, errNamespaceGone) {
			c.Stored = nil
			result, err = c.apply(ctx)
		}
		return err
	})
	return result, err
}

func (c *call) apply(ctx context.Context) (Result, error) {
	hash, err := c.Hash()
	if err != nil {
		return Result{}, err
	}
	found, err := c.find(ctx)
	if err != nil {
		return Result{}, err
	}
	if err := found.checkOwner(c.Input); err != nil {
		return Result{}, err
	}
	if err := found.checkIdle(c.Input, time.Now()); err != nil {
		return Result{}, err
	}
	if err := c.checkRights(ctx, found); err != nil {
		return Result{}, err
	}
	if found.runs(hash) && !c.TakeBack {
		return c.settle(ctx, found, hash)
	}
	if found.fleet {
		if err := c.checkFleetStopped(ctx); err != nil {
			return Result{}, err
		}
	}

	d, err := c.draft(ctx, found, hash)
	if err != nil {
		return Result{}, err
	}
	if err := d.checkServed(); err != nil {
		return Result{}, err
	}
	free, err := c.manager.reserve(c.Release, d.objects)
	if err != nil {
		return Result{}, err
	}
	defer free()
	if err := c.survey(ctx, d); err != nil {
		return Result{}, err
	}
	if c.Stored != nil && found.Revision == 0 && slices.ContainsFunc(d.objects, c.owns) {
		// Objects without records: the caller's watch may have missed the release.
		return Result{}, record.ErrStale
	}
	if err := c.checkDeletions(ctx, found, d); err != nil {
		return Result{}, err
	}
	return c.deploy(ctx, found, d)
}

func (c *call) owns(o *object) bool { return o.live != nil && OwnerOf(o.live) == c.Release }

// deploy makes the draft a revision.
func (c *call) deploy(ctx context.Context, found *stored, d *draft) (Result, error) {
	progress := d.record.Ledger.Progress
	action := Upgraded
	if progress.Operation == record.Install {
		action = Installed
	}
	if found.Revision == 0 {
		if err := c.ensureNamespace(ctx); err != nil {
			return Result{}, err
		}
	}
	if found.fleet {
		changed, err := c.checkAdoption(ctx, d)
		if err != nil {
			return Result{}, err
		}
		// If nothing is upgraded no migration needs to run, unless an approved attempt was cut short.
		untouched := found.Deployed == found.Revision || progress.SkipHooks
		action, progress.SkipHooks = Adopted, !changed && (!c.adoptionApproved() || untouched)
	}

	// Until it is done, pods of the revision before may still speak.
	before, quotable := c.manager.Quotable(c.Release), quotableIn(d.record)
	c.manager.quotable.Store(c.Release, mask.Set(union(before, quotable)))
	r := &run{call: c, draft: d}
	err := r.deploy(ctx, operations[progress.Operation].name+" complete")
	if !r.recorded {
		return Result{}, c.explainUnrecorded(err)
	}
	history := found.history
	if !d.resumed {
		history = append(slices.Clone(history), d.record)
	}
	if err != nil && ctx.Err() == nil && c.mustRevert(d, err) {
		history, err = c.revert(ctx, history, d, err)
	}
	history, untidy := c.tidy(ctx, history)
	if err != nil {
		return Result{}, err
	}
	c.manager.quotable.Store(c.Release, quotable)
	if untidy != nil {
		return Result{}, untidy
	}
	return Result{Action: action, State: stateOf(history), Revision: c.revisionOf(d.record, d.objects), Live: liveOf(d.objects), Leftovers: r.leftovers}, nil
}

// settle finishes with a release whose hash is deployed, and makes no revision.
func (c *call) settle(ctx context.Context, found *stored, hash digest.Digest) (Result, error) {
	deployed := found.history.Deployed()
	objects, err := c.objectsOf(ctx, deployed.Release.Manifest)
	if err != nil {
		return Result{}, err
	}
	result := Result{Action: Unchanged, Revision: c.revisionOf(deployed, objects)}
	if !found.labelled(c.Input) {
		result.Action, deployed.Stamp = Relabelled, found.stampFor(c.Input, hash, found.Revision)
		deployed.Ledger.TimeoutSeconds, deployed.Ledger.Keep = c.Spec.Helm.TimeoutSeconds, c.assignedKeep
		deployed.Ledger.Secrets = union(found.exposed, exposedIn(objects, c.Spec.Secrets))
	}
	c.manager.quotable.Store(c.Release, quotableIn(deployed))
	if found.Source != c.Source {
		deployed.Ledger.Adopted = withAdopted(nil, slices.Concat(refsOf(objects), deployed.Ledger.Copies), "")
	}
	c.givingUp, c.Spec.Keep = setOf(deployed.Ledger.GivingUp), c.assignedKeep.Safer(deployed.Ledger.LeftoversKeep)
	if result.Leftovers, err = c.prune(ctx, deployed.Ledger.Leftovers, objects); err != nil {
		return Result{}, err
	}
	if result.Action == Relabelled || len(result.Leftovers) != len(deployed.Ledger.Leftovers) {
		deployed.Ledger.Leftovers = refsOfLeftovers(result.Leftovers)
		if err := c.store.Save(ctx, deployed); err != nil {
			return Result{}, err
		}
	}
	history := found.history
	if found.untidy || result.Action == Relabelled {
		if history, err = c.tidy(ctx, history); err != nil {
			return Result{}, err
		}
	}
	result.State = stateOf(history)
	return result, nil
}

// tidy trims the history, and closes the revisions that a newer one has
// overtaken. Until the last of them is closed, State shows the release as untidy.
func (c *call) tidy(ctx context.Context, history record.History) (record.History, error) {
	limit := c.Spec.Helm.MaxHistory
	if limit <= 0 {
		limit = defaultMaxHistory
	}
	surplus := history.Surplus(limit)
	if err := c.store.Delete(ctx, surplus); err != nil {
		return history, err
	}
	history = filtered(history, func(r *record.Record) bool { return !slices.Contains(surplus, r) })

	latest, deployed := history.Latest(), history.Deployed()
	for _, r := range history {
		status := record.Status(&r.Meta)
		// A revision of Fleet's gives up its claim only once one of Slipway's is deployed.
		disown := r.Stamp.Revision == 0 && deployed == latest && latest.Stamp.Revision > 0
		if r == latest || r == deployed || !unfinished(status) && !disown {
			continue
		}
		if err := c.store.Open(ctx, r); err != nil {
			return history, err
		}
		switch {
		case status == helmrelease.StatusDeployed:
			r.Release.Info.Status = helmrelease.StatusSuperseded
		case unfinished(status):
			r.Release.SetStatus(helmrelease.StatusFailed, fmt.Sprintf("Interrupted while %s", status))
		case !writtenByFleet(r):
			continue
		}
		if disown {
			r.Release.Chart = withoutFleet(r.Release.Chart)
		}
		if err := c.store.Save(ctx, r); err != nil {
			return history, err
		}
	}
	return history, nil
}
