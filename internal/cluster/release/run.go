package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	helmrelease "helm.sh/helm/v3/pkg/release"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/cluster/release/internal/manifest"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/record"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// operation is Helm's vocabulary for one way to deploy a revision.
type operation struct {
	pending       helmrelease.Status
	before, after helmrelease.HookEvent
	// name begins the revision's description.
	name string
}

var operations = map[record.Operation]operation{
	record.Install:  {helmrelease.StatusPendingInstall, helmrelease.HookPreInstall, helmrelease.HookPostInstall, "Install"},
	record.Upgrade:  {helmrelease.StatusPendingUpgrade, helmrelease.HookPreUpgrade, helmrelease.HookPostUpgrade, "Upgrade"},
	record.Rollback: {helmrelease.StatusPendingRollback, helmrelease.HookPreRollback, helmrelease.HookPostRollback, "Rollback"},
}

// briefWait is how long a call waits for what usually takes a moment, before it leaves that to a later call.
const briefWait = 2 * time.Second

// run carries out a draft, from where its record's progress says that it stands.
type run struct {
	*call
	*draft

	// recorded says that the revision has a Secret.
	recorded  bool
	leftovers []Leftover
	// schemasChanged is when a CRD of the release last changed.
	schemasChanged time.Time
	// hooksRan says that the objects may have changed since they were read.
	hooksRan bool
}

func (r *run) progress() *record.Progress { return r.record.Ledger.Progress }

// deploy records the revision as pending, takes its steps, and records how they
// ended. If ctx ends it stays pending. Done is its description if it succeeds.
func (r *run) deploy(ctx context.Context, done string) error {
	progress := r.progress()
	op := operations[progress.Operation]
	r.manager.began(r.Release, r.record.Release.Version)
	if err := r.setStatus(ctx, op.pending, op.name+" underway"); err != nil {
		return err
	}
	r.recorded = true

	failure := r.steps(ctx, op)
	r.noteWarnings(r.record)
	switch {
	case failure == nil:
		r.record.Ledger.Progress = nil
		return r.setStatus(ctx, helmrelease.StatusDeployed, done)
	case ctx.Err() != nil:
		return failure
	}
	// What the chart read from the cluster may be at fault, and may be mended with no new commit.
	readsCluster := mentions(r.Input, "lookup", "Capabilities", "getHostByName")
	progress.RenderAgain = readsCluster && classify(failure).Permanent && !progress.Written
	description := r.secrets.Text(op.name + " failed: " + failure.Error())
	return errors.Join(failure, r.setStatus(ctx, helmrelease.StatusFailed, description))
}

// steps are those of helm install, upgrade and rollback, in the same order.
func (r *run) steps(ctx context.Context, op operation) error {
	if err := r.prepare(ctx); err != nil {
		return err
	}
	if err := r.runHooks(ctx, op.before); err != nil {
		return err
	}
	if err := r.writeObjects(ctx); err != nil {
		return err
	}
	if err := r.pruneDropped(ctx); err != nil {
		return err
	}
	if err := r.awaitHealth(ctx); err != nil {
		return err
	}
	return r.runHooks(ctx, op.after)
}

func (r *run) setStatus(ctx context.Context, status helmrelease.Status, description string) error {
	r.record.Release.SetStatus(status, description)
	return r.store.Save(ctx, r.record)
}

// prepare writes what even hooks may need.
func (r *run) prepare(ctx context.Context) error {
	if r.labelsNamespace {
		if _, err := r.labelNamespace(ctx, commit); err != nil {
			return err
		}
		r.record.Ledger.NamespaceMetadata = len(r.Spec.Namespace.Labels)+len(r.Spec.Namespace.Annotations) > 0
	}
	if err := each(ctx, r.draft.copies, r.writeCopy); err != nil {
		return err
	}
	// A CRD that exists is upgraded after the hooks, which may have to migrate its objects first.
	return r.define(ctx, slices.Concat(r.crds, filtered(r.objects, func(o *object) bool { return isCRD(o) && !o.existed })))
}

// writeObjects writes all that it can. An object that is still being deleted
// fails the attempt, but only once the others are written.
func (r *run) writeObjects(ctx context.Context) error {
	if r.hooksRan {
		if err := each(ctx, r.objects, r.read); err != nil {
			return err
		}
	}
	if err := each(ctx, filtered(r.objects, func(o *object) bool { return terminating(o) || heldForClaims(o) }), r.outwait); err != nil {
		return err
	}
	blocked := filtered(r.objects, func(o *object) bool { return terminating(o) && !r.hasRun(o) })
	free := filtered(r.objects, func(o *object) bool { return !terminating(o) && !r.hasRun(o) })
	if err := r.define(ctx, filtered(free, func(o *object) bool { return isCRD(o) && (o.existed || o.live == nil) })); err != nil {
		return err
	}
	if err := eachByKind(ctx, filtered(free, func(o *object) bool { return !isCRD(o) }), r.writeObject); err != nil {
		return err
	}
	if len(blocked) > 0 {
		return passing(wire.ReasonTerminating, "%s is made again once it is gone: %s", blocked[0].ref, heldBy(blocked[0]))
	}
	r.progress().Written = true
	r.record.Ledger.Secrets = exposedIn(r.objects, r.record.Ledger.Secrets)
	return nil
}

// hasRun reports whether an object is a Job that an earlier attempt started, and that has expired since.
func (r *run) hasRun(o *object) bool {
	return r.jobsStarted && isJob(o) && (o.live == nil || terminating(o))
}

func isJob(o *object) bool { return o.ref.GroupKind() == manifest.Job }

func terminating(o *object) bool { return o.live != nil && o.live.GetDeletionTimestamp() != nil }

// heldBy says what an object that is being deleted waits for.
func heldBy(o *object) string {
	if finalizers := o.live.GetFinalizers(); len(finalizers) > 0 {
		return "it is being deleted, and waits for the finalizer " + strings.Join(finalizers, ", ")
	}
	return "it is being deleted"
}

// outwait finishes a delete that was cut short, and gives an object that is being deleted a moment to go.
func (r *run) outwait(ctx context.Context, o *object) error {
	if err := r.newGuard(replacing).finishDelete(ctx, o); err != nil || !terminating(o) {
		return err
	}
	if err := r.awaitGone(ctx, o, briefWait); !errors.Is(err, errTimeout) {
		return err
	}
	return nil
}

func (r *run) pruneDropped(ctx context.Context) (err error) {
	if r.leftovers, err = r.prune(ctx, r.record.Ledger.Leftovers, r.objects); err == nil {
		r.record.Ledger.Leftovers = refsOfLeftovers(r.leftovers)
	}
	return err
}

// awaitHealth waits for the objects to be ready, if the release asks for that.
func (r *run) awaitHealth(ctx context.Context) error {
	options := r.Spec.Helm
	if r.Wait == nil || options.TimeoutSeconds <= 0 && !options.Atomic {
		return nil
	}
	awaited := filtered(r.objects, func(o *object) bool { return options.WaitForJobs || !isJob(o) })
	if slices.ContainsFunc(r.objects, isJob) {
		// An attempt that follows a kill has to know that the Jobs were started.
		if err := r.store.Save(ctx, r.record); err != nil {
			return err
		}
	}
	seen := mapped(awaited, func(o *object) *unstructured.Unstructured { return cmp.Or(o.live, o.desired) })
	waiting, cancel := context.WithTimeout(ctx, options.Timeout())
	defer cancel()
	if err := r.Wait(waiting, seen); err != nil {
		return passing(wire.ReasonUnhealthy, "not ready within %s: %w", options.Timeout(), err)
	}
	if len(r.leftovers) == 0 {
		return nil
	}
	// The pods have rolled, so what they used can go.
	if err := each(ctx, filtered(r.objects, isWorkload), r.read); err != nil {
		return fmt.Errorf("see whether the pods have rolled: %w", err)
	}
	return r.pruneDropped(ctx)
}
