package release

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/base/mask"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/manifest"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/objectdiff"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/record"
)

// These bound the derived lines, and the places, that a ledger keeps.
const (
	maxDerivedLines = 500
	maxDerivedBytes = 32 << 10
)

// trace is what a rendering owes to secrets.
type trace struct {
	outcome record.Tracing
	// derived has the lines that depend on a secret. They count as secrets themselves.
	derived []string
	// common has the booleans and short numbers that do. A diff hides them only in places.
	common []string
	places []string
	// doubtful has the lines that may depend on one, if the tracing failed.
	doubtful lines
}

// trace compares a draft's rendering with a decoy's, and masks what differs from then on.
func (c *call) trace(ctx context.Context, d *draft, rendered *manifest.Rendered) error {
	if !c.takesSecrets() && d.record.Ledger.Tracing == record.NotTraced {
		return nil
	}
	objects, err := manifest.Parse(rendered.Manifest + rendered.HookManifest())
	if err != nil {
		return nil //nolint:nilerr // locateAll reports it.
	}
	return c.traceObjects(ctx, objects, d.record.Release.Version, d.record.Ledger.Progress.Operation == record.Upgrade)
}

func (c *call) traceObjects(ctx context.Context, objects []*unstructured.Unstructured, revision int, upgrade bool) error {
	req, err := c.request(ctx, revision, upgrade)
	if err != nil {
		return err
	}
	decoys := c.decoyObjects(ctx, req)
	c.traced = traceOf(objects, decoys, c.secretPlaces(ctx, req, objects, decoys))
	c.secrets = slices.Concat(c.secrets, mask.Of(c.traced.derived...))
	return nil
}

// takesSecrets reports whether a chart is given secrets, or was seen to look one up.
func (c *call) takesSecrets() bool {
	return givesSecrets(requestOf(c.Input)) || c.lookedUpSecret
}

// decoyObjects returns nil if no decoy renders to any object.
func (c *call) decoyObjects(ctx context.Context, req manifest.Request) []*unstructured.Unstructured {
	for _, disguise := range disguises {
		if objects := c.tryRender(ctx, decoyOf(req, disguise)); objects != nil {
			return objects
		}
	}
	return nil
}

// tryRender returns nil for a decoy that fails.
func (c *call) tryRender(ctx context.Context, decoy manifest.Request) []*unstructured.Unstructured {
	rendered, err := c.manager.renderer.Render(ctx, decoy)
	if err != nil {
		return nil
	}
	objects, err := manifest.Parse(rendered.Manifest + rendered.HookManifest())
	if err != nil {
		return nil
	}
	return objects
}

func traceOf(objects, decoys []*unstructured.Unstructured, places []string) trace {
	public := linesOf(decoys, true)
	derived := slices.Sorted(maps.Keys(linesOf(objects, true).without(public)))
	if decoys == nil || tooMany(derived) || tooMany(places) {
		return trace{outcome: record.TracingFailed, places: places, doubtful: linesOf(objects, false).without(public)}
	}
	common := filtered(derived, commonValue.MatchString)
	return trace{outcome: record.Traced, derived: slices.DeleteFunc(derived, commonValue.MatchString), common: common, places: places}
}

func tooMany(texts []string) bool {
	return len(texts) > maxDerivedLines || len(strings.Join(texts, "")) > maxDerivedBytes
}

// keptPlaces returns the places for a ledger.
func (t trace) keptPlaces() []string {
	if tooMany(t.places) {
		return nil
	}
	return t.places
}

// hidden returns all that the diff of a draft must not show.
func (c *call) hidden(d *draft) objectdiff.Secrets {
	return objectdiff.Secrets{Known: c.secrets.In, Doubtful: c.doubtful(d), Places: placeSet(d.past.secretPlaces, c.traced.places)}
}

// doubtful returns the lines that a diff hides for want of knowing: the draft's if its
// tracing failed, and those that a revision which was not traced has and the draft lacks.
func (c *call) doubtful(d *draft) lines {
	var former []*unstructured.Unstructured
	for _, r := range d.untraced {
		objects, err := manifest.Parse(r.Release.Manifest)
		if err != nil {
			objects = filtered(liveOf(d.objects), func(live *unstructured.Unstructured) bool { return live != nil })
		}
		former = append(former, objects...)
	}
	doubtful := linesOf(former, false).without(linesOf(desiredOf(d.objects), false))
	maps.Copy(doubtful, c.traced.doubtful)
	return doubtful
}

// mayHideSecrets reports whether a revision's objects may hold something made from a secret that its ledger does not list.
func (c *call) mayHideSecrets(r *record.Record) bool {
	if r.Ledger.Tracing != record.NotTraced {
		return r.Ledger.Tracing != record.Traced
	}
	return !isPlain(r) && (len(c.Spec.Secrets)+len(c.SecretValues)+len(r.Ledger.Secrets) > 0 || c.lookedUpSecret || c.HadSecrets)
}

// isPlain reports whether Slipway made a revision from manifests alone.
func isPlain(r *record.Record) bool {
	return r.Stamp.Revision > 0 && len(r.Release.Config) == 0 && !isRealChart(r.Release.Chart)
}

// lines is a set of the lines of objects' strings and numbers, without the white space around them.
type lines map[string]bool

// linesOf leaves out the data of Secrets, which is never shown.
func linesOf(objects []*unstructured.Unstructured, withKeys bool) lines {
	found := lines{}
	for _, object := range objects {
		found.add(withoutSecretData(object), withKeys)
	}
	return found
}

func (l lines) add(value any, withKeys bool) {
	switch value := value.(type) {
	case map[string]any:
		for key, item := range value {
			if withKeys {
				l.add(key, withKeys)
			}
			l.add(item, withKeys)
		}
	case []any:
		for _, item := range value {
			l.add(item, withKeys)
		}
	case string, int64, float64:
		for line := range strings.Lines(fmt.Sprint(value)) {
			if line = strings.TrimSpace(line); line != "" {
				l[line] = true
			}
		}
	}
}

// without takes others out of the set, and returns it.
func (l lines) without(others lines) lines {
	maps.DeleteFunc(l, func(line string, _ bool) bool { return others[line] })
	return l
}

// withoutSecretData returns an object's fields. Of a Secret's data it keeps only the keys.
func withoutSecretData(object *unstructured.Unstructured) map[string]any {
	data, hasData := object.Object["data"].(map[string]any)
	if !hasData || object.GroupVersionKind().GroupKind() != manifest.Secret {
		return object.Object
	}
	keys := make(map[string]any, len(data))
	for key := range data {
		keys[key] = nil
	}
	fields := maps.Clone(object.Object)
	fields["data"] = keys
	return fields
}

// exposedIn returns those of secrets that objects hold outside the data of a Secret.
func exposedIn(objects []*object, secrets []string) []string {
	if len(secrets) == 0 {
		return nil
	}
	text := fmt.Sprint(mapped(objects, func(o *object) any { return withoutSecretData(o.desired) }))
	return filtered(secrets, func(secret string) bool { return mask.Of(secret).In(text) })
}
