package release

import (
	"encoding/base64"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/base/mask"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/manifest"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/record"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// Quotable returns what a release's chart made from secrets, which its pods and controllers may quote.
// It makes no request: it knows the revision that Apply last worked on, or else the first that Read was asked for.
func (m *Manager) Quotable(release assignment.Release) mask.Set {
	known, _ := m.quotable.Load(release)
	set, _ := known.(mask.Set)
	return set
}

// quotableIn returns the secrets in a revision's ledger. Tracing leaves out the data of Secrets, so it adds all of that.
func quotableIn(r *record.Record) mask.Set {
	secrets := r.Ledger.Secrets
	if r.Ledger.Tracing == record.NotTraced {
		return mask.Of(secrets...)
	}
	rendered := renderingOf(r, "")
	objects, _ := manifest.Parse(rendered.Manifest + rendered.HookManifest()) // It was parsed to be traced.
	for _, object := range objects {
		secrets = slices.Concat(secrets, secretDataOf(object))
	}
	return mask.Of(filtered(secrets, func(secret string) bool { return !commonValue.MatchString(secret) })...)
}

// secretDataOf returns the values of a Secret, as they are written and decoded. Any other object has none.
func secretDataOf(object *unstructured.Unstructured) []string {
	if object.GroupVersionKind().GroupKind() != manifest.Secret {
		return nil
	}
	var secrets []string
	data, _, _ := unstructured.NestedStringMap(object.Object, "data")
	for _, encoded := range data {
		plain, _ := base64.StdEncoding.DecodeString(encoded)
		secrets = append(secrets, encoded, string(plain))
	}
	return secrets
}
