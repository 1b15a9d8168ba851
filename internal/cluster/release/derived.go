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
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/record"
)

// These bound the derived lines that a ledger keeps.
const (
	maxDerivedLines = 500
	maxDerivedBytes = 32 << 10
)

// trace is what a rendering owes to secrets.
type trace struct {
	outcome record.Tracing
	// derived has the lines that depend on a secret. They count as secrets themselves.
	derived []string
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
	req, err := c.request(ctx, d.record.Release.Version, d.record.Ledger.Progress.Operation == record.Upgrade)
	if err != nil {
		return err
	}
	c.traced = traceOf(objects, c.decoyObjects(ctx, req))
	c.secrets = slices.Concat(c.secrets, mask.Of(c.traced.derived...))
	return nil
}

// takesSecrets reports whether a chart is given secrets, or was seen to look one up.
func (c *call) takesSecrets() bool {
	return len(c.Content.Chart) > 0 && (len(c.Spec.Secrets) > 0 || c.lookedUpSecret)
}

// decoyObjects returns nil if no decoy renders to any object.
func (c *call) decoyObjects(ctx context.Context, req manifest.Request) []*unstructured.Unstructured {
	for _, disguise := range disguises {
		rendered, err := c.manager.renderer.Render(ctx, decoyOf(req, disguise))
		if err != nil {
			continue
		}
		if objects, err := manifest.Parse(rendered.Manifest + rendered.HookManifest()); err == nil {
			return objects
		}
	}
	return nil
}

func traceOf(objects, decoys []*unstructured.Unstructured) trace {
	public := linesOf(decoys, true)
	derived := slices.Sorted(maps.Keys(linesOf(objects, true).without(public)))
	if decoys == nil || len(derived) > maxDerivedLines || len(strings.Join(derived, "")) > maxDerivedBytes {
		return trace{outcome: record.TracingFailed, doubtful: linesOf(objects, false).without(public)}
	}
	return trace{outcome: record.Traced, derived: derived}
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
	return !isPlain(r) && (len(c.Spec.Secrets)+len(r.Ledger.Secrets) > 0 || c.lookedUpSecret || c.HadSecrets)
}

// isPlain reports whether Slipway made a revision from manifests alone.
func isPlain(r *record.Record) bool {
	chart := r.Release.Chart
	return r.Stamp.Revision > 0 && len(r.Release.Config) == 0 && chart != nil && chart.Metadata != nil &&
		len(chart.Templates)+len(chart.Metadata.Dependencies) == 0 && strings.HasPrefix(chart.Metadata.Version, "0.0.0+")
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
