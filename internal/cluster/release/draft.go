package release

import (
	"context"
	"fmt"
	"slices"

	helmrelease "helm.sh/helm/v3/pkg/release"
	helmtime "helm.sh/helm/v3/pkg/time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/manifest"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/record"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// without returns each of refs once, unless it is among others.
func without(refs, others []kube.Ref) []kube.Ref {
	seen := setOf(others)
	return filtered(refs, func(ref kube.Ref) bool {
		defer func() { seen[ref] = true }()
		return !seen[ref]
	})
}

func setOf(refs []kube.Ref) map[kube.Ref]bool {
	set := make(map[kube.Ref]bool, len(refs))
	for _, ref := range refs {
		set[ref] = true
	}
	return set
}

// draft is a revision that is not written yet, or not in full. Apply and Diff share it.
type draft struct {
	// record lists as leftovers all that the revision drops.
	record  *record.Record
	crds    []*object
	copies  []*object
	objects []*object
	past    *past
	// untraced has the revisions in effect of which it is not known what depends on a secret.
	untraced []*record.Record
	// replaces is the source's assignment that is deployed, if one is.
	replaces digest.Digest
	// labelsNamespace says that the namespace's labels or annotations need writing, or removing.
	labelsNamespace bool
	// resumed says that an earlier attempt began the revision.
	resumed bool
	// jobsStarted says that an attempt has made the Jobs, and nobody has asked to run them again. One that is gone has run.
	jobsStarted bool
}

// draft returns the revision to deploy, and refuses one that is empty or too large.
func (c *call) draft(ctx context.Context, found *stored, hash digest.Digest) (*draft, error) {
	before, err := c.pastOf(ctx, found.history)
	if err != nil {
		return nil, err
	}
	d := &draft{past: before, replaces: found.DigestFor(c.Source), copies: c.copies(), record: found.attemptAt(hash)}
	if d.resumed = d.record != nil; !d.resumed {
		d.record = c.newRecord(found)
	}
	progress := d.record.Ledger.Progress
	d.jobsStarted = progress.Written && (c.OwnRetry || record.Status(&d.record.Meta).IsPending())
	c.fromFleet, c.Spec.Keep = found.fleet, found.keepFor(c.assignedKeep)

	rendered, err := c.renderFor(ctx, d, found.earlierAttempt(hash))
	if err != nil {
		return nil, err
	}
	if err := c.trace(ctx, d, rendered); err != nil {
		return nil, err
	}
	d.untraced = filtered(found.history.InEffect(), c.mayHideSecrets)
	if d.crds, d.objects, err = c.locateAll(ctx, rendered); err != nil {
		return nil, err
	}
	if len(d.objects) == 0 && !c.Spec.Helm.AllowEmpty && slices.ContainsFunc(found.history.InEffect(), hasObjects) {
		return nil, permanent(wire.ReasonEmptyRelease, "the upgrade would leave release %s with no objects, and delete those it has: "+
			"mend the bundle, remove it, or set allowEmpty on the source", c.Release)
	}
	// Each object is written once, and the manifest has the last word.
	own := setOf(refsOf(d.objects))
	d.crds = filtered(d.crds, func(o *object) bool { return !own[o.ref] })
	if i := slices.IndexFunc(d.copies, func(o *object) bool { return own[o.ref] }); i >= 0 {
		return nil, permanent(wire.ReasonInvalidObject, "%s is both rendered and listed in downstreamResources: keep one", d.copies[i].ref)
	}

	d.labelsNamespace = len(c.Spec.Namespace.Labels)+len(c.Spec.Namespace.Annotations) > 0 ||
		slices.ContainsFunc(found.history.InEffect(), func(r *record.Record) bool { return r.Ledger.NamespaceMetadata })
	revision := d.record.Release
	revision.Chart, revision.Info.Notes = withoutFleet(rendered.Chart), rendered.Notes
	revision.Manifest, revision.Hooks = rendered.Manifest, rendered.Hooks
	d.record.Stamp = found.stampFor(c.Input, hash, revision.Version)
	leftovers := without(before.inventory, refsOf(slices.Concat(d.objects, d.copies, d.crds)))
	adopted := before.adoptionsFor(c.Source, found)
	d.record.Ledger = record.Ledger{
		Leftovers:         leftovers,
		Keep:              c.assignedKeep,
		LeftoversKeep:     c.Spec.Keep,
		Added:             d.additions(c.Digest),
		Adopted:           adopted,
		GivingUp:          before.toGiveUp(leftovers, undoneBy(c.Input, adopted)),
		Copies:            refsOf(d.copies),
		Definitions:       refsOf(d.crds),
		Secrets:           union(found.exposed, exposedIn(d.objects, union(c.Spec.Secrets, c.traced.derived))),
		SecretPlaces:      c.traced.keptPlaces(),
		Tracing:           c.traced.outcome,
		NamespaceMetadata: d.labelsNamespace,
		TimeoutSeconds:    c.Spec.Helm.TimeoutSeconds,
		Progress:          progress,
	}
	c.scaled, c.dropping = ScaledBy(desiredOf(d.objects)), setOf(d.record.Ledger.Leftovers)
	c.givingUp = setOf(d.record.Ledger.GivingUp)
	return d, d.record.Fits()
}

// newRecord returns the next revision, with nothing rendered yet.
func (c *call) newRecord(found *stored) *record.Record {
	now := helmtime.Now()
	info := &helmrelease.Info{FirstDeployed: now, LastDeployed: now}
	progress := found.newProgress()
	for _, r := range found.history.InEffect() {
		info.FirstDeployed = r.Release.Info.FirstDeployed
		progress.Adopting = progress.Adopting || r.Stamp.Source == "" || r.Ledger.Progress != nil && r.Ledger.Progress.Adopting
	}
	return &record.Record{
		Release: &helmrelease.Release{Name: c.Release.Name, Namespace: c.Release.Namespace, Version: found.Revision + 1, Info: info, Config: c.Values},
		Ledger:  record.Ledger{Progress: progress},
	}
}

// renderFor renders a draft. One that follows an earlier attempt, which may be
// nil, keeps that one's rendering where it can, so that its generated passwords stay.
func (c *call) renderFor(ctx context.Context, d *draft, earlier *record.Record) (*manifest.Rendered, error) {
	progress := d.record.Ledger.Progress
	keep := d.resumed && !progress.RenderAgain
	if keep && len(d.record.Ledger.Definitions) == 0 {
		return renderingOf(earlier, ""), nil
	}
	fresh, err := c.render(ctx, d.record.Release.Version, progress.Operation == record.Upgrade)
	if err != nil || earlier == nil {
		return fresh, err
	}
	if keep {
		return renderingOf(earlier, fresh.CRDs), nil
	}
	// A hook that passed may share a generated value with the objects, and is not written again.
	if passedHookDiffers(earlier, fresh.Hooks) {
		fresh = renderingOf(earlier, fresh.CRDs)
	}
	progress.Passed, progress.RenderAgain = passedIn(earlier, fresh.Hooks), false
	return fresh, nil
}

// renderingOf takes the files of crds/ too, which Helm does not store.
func renderingOf(r *record.Record, crds string) *manifest.Rendered {
	revision := r.Release
	return &manifest.Rendered{Chart: revision.Chart, Manifest: revision.Manifest, Hooks: revision.Hooks, Notes: revision.Info.Notes, CRDs: crds}
}

func hasObjects(r *record.Record) bool {
	objects, err := manifest.Names(r.Release.Manifest)
	return err != nil || len(objects) > 0
}

// checkServed refuses kinds that neither the cluster nor the release's own CRDs serve.
func (d *draft) checkServed() error {
	for _, o := range slices.Concat(d.crds, d.objects) {
		if o.unserved != nil {
			return fmt.Errorf("%s: %w", o.ref, o.unserved)
		}
	}
	return nil
}
