package release

import (
	"context"
	"slices"
	"time"

	helmrelease "helm.sh/helm/v3/pkg/release"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/base/mask"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/manifest"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/record"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// stored is a release as it was found.
type stored struct {
	State

	history record.History
	// fleet says that Fleet wrote a revision that is in effect.
	fleet bool
	// exposed has the secrets in the ledgers of the revisions in effect.
	exposed []string
}

// find reads the release, and opens the records that are in effect.
func (c *call) find(ctx context.Context) (*stored, error) {
	history, err := c.history(ctx)
	if err != nil {
		return nil, err
	}
	effective := history.InEffect()
	if err := c.store.Open(ctx, effective...); err != nil {
		return nil, err
	}
	found := &stored{State: stateOf(history), history: history, fleet: slices.ContainsFunc(effective, writtenByFleet)}
	for _, r := range effective {
		found.exposed = union(found.exposed, r.Ledger.Secrets)
	}
	c.secrets = mask.Of(union(c.Spec.Secrets, found.exposed)...)
	found.inferProgress()
	if undone := found.rolledBack(); undone != nil && undone.Stamp.Revision > 0 {
		return found, c.store.Open(ctx, undone)
	}
	return found, nil
}

// checkOwner refuses a release that is somebody else's.
func (s *stored) checkOwner(in Input) error {
	switch {
	case len(s.history.InEffect()) == 0, s.Source == in.Source, in.Spec.Helm.TakeOwnership:
		return nil
	case s.Source != "" && in.Siblings.Dropped != nil && in.Siblings.Dropped(s.State):
		return nil
	case s.Source != "":
		return permanent(wire.ReasonNotOwned, "release %s belongs to the source %s: give this one another helm.releaseName, "+
			"or set helm.takeOwnership to take it over", in.Release, s.Source)
	case s.fleet:
		return nil
	default:
		return permanent(wire.ReasonNotOwned, "someone else installed a release named %s: give this one another helm.releaseName, "+
			"or adopt it with --adopt or helm.takeOwnership", in.Release)
	}
}

// checkIdle refuses a release that a helm command is at work on. One that has
// not written its record for the whole timeout is taken to have been killed.
func (s *stored) checkIdle(in Input, now time.Time) error {
	latest := s.history.Latest()
	if latest == nil || latest.Release == nil || writtenByFleet(latest) {
		return nil
	}
	status := record.Status(&latest.Meta)
	// Helm copies labels to a revision of its own, and drops the ledger from one that it uninstalls.
	foreign := status.IsPending() && latest.Stamp.Revision == 0 || status == helmrelease.StatusUninstalling && latest.Ledger.Progress == nil
	deadline := record.WrittenAt(&latest.Meta, now).Add(in.Spec.Helm.Timeout())
	if !foreign || now.After(deadline) {
		return nil
	}
	return passing(wire.ReasonHelmRunning, "a helm command is at work on release %s, whose revision %d is %s: it has until %s",
		in.Release, s.Revision, status, deadline.UTC().Format(time.RFC3339))
}

// past is what the revisions in effect may have left in the cluster, whether or not they were finished.
type past struct {
	// inventory is every object that they may have made and not yet deleted.
	inventory []kube.Ref
	// manifests has each object as each of them set it, and deployed those that the deployed one has.
	manifests map[kube.Ref][]*unstructured.Unstructured
	deployed  map[kube.Ref]bool
	// adopted and givingUp are what their ledgers say of the inventory.
	adopted  []record.Adoption
	givingUp []kube.Ref
	// added is what the newest of them remembers of new objects.
	added []record.Addition
	// secretPlaces are where their values depend on a secret.
	secretPlaces []string
	// incomplete says that a revision was trimmed from the history, or cannot be read in full.
	incomplete bool
}

func (c *call) pastOf(ctx context.Context, history record.History) (*past, error) {
	p := &past{manifests: map[kube.Ref][]*unstructured.Unstructured{}}
	expected := 1
	for _, r := range history.InEffect() {
		parsed, err := manifest.Parse(r.Release.Manifest)
		whole := err == nil
		if !whole {
			parsed, err = manifest.Names(r.Release.Manifest)
		}
		if err != nil {
			return nil, permanent(wire.ReasonInvalidObject, "read revision %d: %w", r.Release.Version, err)
		}
		objects, err := c.place(ctx, filtered(parsed, func(o *unstructured.Unstructured) bool { return o.GetName() != "" }))
		if err != nil {
			return nil, err
		}
		for _, o := range objects {
			if writtenByFleet(r) {
				addFleetMarkers(o.desired)
			}
			p.manifests[o.ref] = append(p.manifests[o.ref], o.desired)
		}
		if r == history.Deployed() {
			p.deployed, expected = setOf(refsOf(objects)), r.Release.Version
		}
		p.inventory = slices.Concat(p.inventory, refsOf(objects), r.Ledger.Copies, r.Ledger.Leftovers)
		p.secretPlaces = append(p.secretPlaces, r.Ledger.SecretPlaces...)
		// Each revision inherits the adoptions of those before it, unless the helm CLI made it.
		if r.Stamp.Revision > 0 {
			p.adopted, p.givingUp, p.added = r.Ledger.Adopted, r.Ledger.GivingUp, r.Ledger.Added
		}
		p.incomplete = p.incomplete || !whole || r.Release.Version != expected
		expected++
	}
	p.inventory = without(p.inventory, nil)
	remaining := setOf(p.inventory)
	p.adopted = filtered(p.adopted, func(a record.Adoption) bool { return remaining[a.Object] })
	return p, nil
}

// recall tells an object what earlier revisions made of it.
func (p *past) recall(o *object) {
	o.former = p.manifests[o.ref]
	o.deployed = p.deployed[o.ref] && !o.adopted
	o.unknownPast = p.incomplete || len(o.former) == 0 || o.adopted
}
