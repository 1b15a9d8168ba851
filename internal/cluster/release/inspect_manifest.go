package release

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/cluster/release/internal/manifest"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/objectdiff"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/record"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// inspectManifest shows a revision's objects. Current says that the input rendered them.
// Hooks are left out: no ledger says what in them was made from a secret.
func (c *call) inspectManifest(ctx context.Context, r *record.Record, current bool) (wire.Inspection, error) {
	objects, err := manifest.Parse(r.Release.Manifest)
	if err != nil {
		// The parser's own words may quote the text.
		return wire.Inspection{}, permanent(wire.ReasonInvalidObject, "the manifest of revision %d cannot be parsed: use `helm get manifest` in the cluster", r.Release.Version)
	}
	switch {
	case r.Ledger.Tracing == record.Traced:
	case current:
		if err := c.traceStored(ctx, r, objects); err != nil {
			return wire.Inspection{}, err
		}
	case c.mayHaveHadSecrets(r):
		c.traced = traceOf(objects, nil, differing(placesOf(objects), nil))
	}

	hidden := objectdiff.Secrets{
		Known: c.secrets.In, Doubtful: c.traced.doubtful.without(namesOf(objects)), Places: placeSet(r.Ledger.SecretPlaces, c.traced.places),
	}
	var out wire.Inspection
	if len(hidden.Doubtful) > 0 {
		out.Note = "It is not known what this revision made from its secrets, so each value that may depend on one is masked."
	}
	out.Objects, err = c.encodeShown(mapped(objects, func(o *unstructured.Unstructured) any { return objectdiff.Masked(o, hidden) })...)
	return out, err
}

// traceStored finds what the objects of a revision owe to secrets, where its ledger does not say.
func (c *call) traceStored(ctx context.Context, r *record.Record, objects []*unstructured.Unstructured) error {
	revision, upgrade := r.Release.Version, r.Release.Version > 1
	if !c.takesSecrets() && mentions(c.Input, "lookup") {
		// Only a rendering shows whether the chart reads a Secret.
		if _, err := c.render(ctx, revision, upgrade); err != nil {
			return err
		}
	}
	if !c.takesSecrets() && r.Ledger.Tracing == record.NotTraced {
		return nil
	}
	return c.traceObjects(ctx, objects, revision, upgrade)
}

// namesOf returns what tells objects apart, which diffs and status show even in doubt.
func namesOf(objects []*unstructured.Unstructured) lines {
	names := lines{}
	for _, o := range objects {
		names.add([]any{o.GetAPIVersion(), o.GetKind(), o.GetNamespace(), o.GetName()}, false)
	}
	return names
}

func placeSet(lists ...[]string) map[string]bool {
	places := map[string]bool{}
	for _, place := range slices.Concat(lists...) {
		places[place] = true
	}
	return places
}
