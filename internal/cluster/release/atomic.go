package release

import (
	"context"
	"fmt"
	"slices"
	"time"

	helmrelease "helm.sh/helm/v3/pkg/release"
	helmtime "helm.sh/helm/v3/pkg/time"

	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/record"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// mustRevert reports whether a failure ends an atomic revision. An outage does not until the timeout: the next attempt goes on with it.
func (c *call) mustRevert(d *draft, failure error) bool {
	if !c.Spec.Helm.Atomic || record.Status(&d.record.Meta) != helmrelease.StatusFailed {
		return false
	}
	return !outage(failure) || time.Since(d.record.Release.Info.LastDeployed.Time) > c.Spec.Helm.Timeout()
}

// revert takes back the failed revision of an atomic release, and returns the
// history and the failure as they then stand. It deletes nothing that the
// revision adopted.
func (c *call) revert(ctx context.Context, history record.History, failed *draft, failure error) (record.History, error) {
	progress, cause := failed.record.Ledger.Progress, classify(failure)
	// Another attempt would add revisions, run hooks again, or roll the pods forth and back.
	costly := progress.Written || len(progress.Passed) > 0 || cause.Reason == wire.ReasonHookFailed
	var outcome string
	var err error
	if deployed := history.Deployed(); deployed != nil {
		outcome, costly = fmt.Sprintf("rolled back to revision %d", deployed.Release.Version), true
		history, err = c.rollBack(ctx, history, failed)
	} else {
		outcome = "removed"
		history, err = c.removeFailedInstall(ctx, history, failed)
	}
	cause.Permanent = cause.Permanent || costly && (err == nil || !outage(err))
	if err != nil {
		// The error is quoted and not wrapped: the reason stays that of the failure.
		return history, fmt.Errorf("%w; being atomic it should have been %s, but: %s", cause, outcome, err.Error())
	}
	return history, fmt.Errorf("%w; being atomic it was %s", cause, outcome)
}

// made returns what the revision and those before it leave behind, but for the objects that spare picks.
func (d *draft) made(spare func(*object) bool) []kube.Ref {
	objects := filtered(d.objects, func(o *object) bool { return !spare(o) })
	return slices.Concat(refsOf(objects), d.record.Ledger.Copies, d.record.Ledger.Leftovers)
}

func (c *call) removeFailedInstall(ctx context.Context, history record.History, failed *draft) (record.History, error) {
	// What an earlier revision left may have been adopted by that one.
	older := func(o *object) bool { return o.adopted || o.existed && failed.record.Release.Version > 1 }
	var leftovers []Leftover
	var err error
	if slices.ContainsFunc(failed.objects, func(o *object) bool { return older(o) && !protected(o.ref) }) {
		// The record stays, for it alone says that those objects are this release's now.
		leftovers, err = c.prune(ctx, failed.made(older), nil)
	} else if leftovers, err = c.uninstall(ctx, history, failed.made(older)); err == nil && len(leftovers) == 0 {
		return nil, nil
	}
	if err == nil && len(leftovers) > 0 {
		err = fmt.Errorf("%s is left", leftovers[0].Object)
	}
	return history, err
}

func (c *call) rollBack(ctx context.Context, history record.History, failed *draft) (record.History, error) {
	target := history.Deployed()
	objects, err := c.objectsOf(ctx, target.Release.Manifest)
	if err != nil {
		return history, err
	}
	back := &draft{objects: objects}
	if err := back.checkServed(); err != nil {
		return history, err
	}
	if back.past, err = c.pastOf(ctx, history); err != nil {
		return history, err
	}
	if err := each(ctx, objects, c.read); err != nil {
		return history, err
	}
	// What a sibling has taken over since is not taken back.
	back.objects = filtered(objects, func(o *object) bool {
		return o.live == nil || c.owns(o) || OwnerOf(o.live) == assignment.Release{}
	})
	for _, o := range back.objects {
		o.existed = o.live != nil
		back.past.recall(o)
	}

	revision := *target.Release
	revision.Version = history.Latest().Release.Version + 1
	revision.Info = &helmrelease.Info{FirstDeployed: target.Release.Info.FirstDeployed, LastDeployed: helmtime.Now(), Notes: target.Release.Info.Notes}
	back.record = &record.Record{Release: &revision, Stamp: target.Stamp, Ledger: target.Ledger}
	ledger := &back.record.Ledger
	ledger.Leftovers = without(failed.made(func(o *object) bool { return o.adopted }), slices.Concat(refsOf(objects), target.Ledger.Copies))
	ledger.Added = failed.record.Ledger.Added
	ledger.Secrets = union(target.Ledger.Secrets, failed.record.Ledger.Secrets)
	ledger.NamespaceMetadata = failed.labelsNamespace
	ledger.Progress = &record.Progress{Operation: record.Rollback}
	if target.Stamp.Revision > 0 {
		back.record.Stamp.Revision = revision.Version
	}
	c.scaled, c.dropping = ScaledBy(desiredOf(back.objects)), setOf(ledger.Leftovers)
	// It was deployed once as it is, so an unknown field must not stop it now.
	c.lenient = true

	r := &run{call: c, draft: back}
	err = r.deploy(ctx, fmt.Sprintf("Rollback to %d", target.Release.Version))
	if r.recorded {
		history = append(history, back.record)
	}
	return history, err
}
