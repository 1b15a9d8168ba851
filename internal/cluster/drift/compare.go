// Package drift finds the fields in which a live object has left its manifest,
// and works out what to apply to put them back.
//
// Only what the manifest sets is compared, so defaults, status and whatever
// others add are never drift. Compare needs no cluster, and can raise a false
// alarm where the API server rewrites a value; Confirm asks the server.
package drift

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// Change is one field that differs. It holds no value, as those may be secret.
type Change struct {
	// Field is the path for people: spec.containers[name=web].image.
	Field string
	// Removed tells a field that is gone from one that has another value.
	Removed bool

	// ID names the field together with its live value, and reveals neither.
	ID digest.Digest
}

func (c Change) String() string {
	if c.Removed {
		return c.Field + " was removed"
	}
	return c.Field + " was changed"
}

// Compare returns the fields of desired that live does not hold, in a fixed
// order, without those that the patches hide. A Secret's stringData must have
// been folded into its data.
func Compare(desired, live *unstructured.Unstructured, patches []assignment.ComparePatch) []Change {
	c := comparison{hidden: HiddenIn(desired, patches)}
	c.maps(place{}, declared(desired), live.Object)
	return c.changes
}

// declared returns the part of a manifest that the API server keeps as it was given.
func declared(object *unstructured.Unstructured) map[string]any {
	fields := maps.Clone(object.Object)
	for _, key := range []string{"apiVersion", "kind", "status"} {
		delete(fields, key)
	}
	metadata, _ := fields["metadata"].(map[string]any)
	fields["metadata"] = map[string]any{"labels": metadata["labels"], "annotations": metadata["annotations"]}
	return fields
}

// place is one field, by its paths in the manifest and in the live object.
// They differ where a list's items have moved.
type place struct {
	field             string
	manifest, current []string
}

func (p place) key(name string) place {
	field := strings.TrimPrefix(p.field+"."+name, ".")
	if strings.ContainsAny(name, "./ ") {
		field = fmt.Sprintf("%s[%q]", p.field, name)
	}
	return place{field, extend(p.manifest, name), extend(p.current, name)}
}

func (p place) item(label string, inManifest int, inLive string) place {
	return place{p.field + "[" + label + "]", extend(p.manifest, strconv.Itoa(inManifest)), extend(p.current, inLive)}
}

func (p place) name() string { return p.manifest[len(p.manifest)-1] }

func extend(path []string, step string) []string { return append(slices.Clip(path), step) }

type comparison struct {
	hidden  Hidden
	changes []Change
	// skipped has the live value of each hidden field that the manifest sets.
	skipped []setting
}

type setting struct {
	path  []string
	value any
}

func (c *comparison) maps(at place, want, have map[string]any) {
	for _, key := range slices.Sorted(maps.Keys(want)) {
		c.values(at.key(key), want[key], have[key])
	}
}

func (c *comparison) values(at place, want, have any) {
	if c.hides(at, have) {
		return
	}
	switch want := want.(type) {
	case nil:
	case map[string]any:
		if haveMap, ok := have.(map[string]any); ok || have == nil {
			// Going on into a map that is gone names each field, and spares the hidden ones.
			c.maps(at, want, haveMap)
			return
		}
		c.add(at, have)
	case []any:
		haveList, _ := have.([]any)
		c.lists(at, want, haveList)
	default:
		if !sameScalar(at, want, have) {
			c.add(at, have)
		}
	}
}

func (c *comparison) lists(at place, want, have []any) {
	keys := itemKeys(want)
	switch {
	case len(want) == 0:
	case len(have) == 0:
		c.add(at, nil)
	case keys != nil:
		for i, item := range want {
			label := labelOf(item, keys)
			j := slices.IndexFunc(have, func(other any) bool { return labelOf(other, keys) == label })
			if j >= 0 {
				c.values(at.item(label, i, strconv.Itoa(j)), item, have[j])
			} else if missing := at.item(label, i, "-"); !c.hides(missing, nil) {
				c.add(missing, nil)
			}
		}
	case at.name() == "tolerations":
		// Admission adds to these, and they have no key.
		for i, item := range want {
			missing := at.item(strconv.Itoa(i), i, "-")
			if !c.hides(missing, nil) && !slices.ContainsFunc(have, func(other any) bool { return c.same(missing, item, other) }) {
				c.add(missing, nil)
			}
		}
	case len(want) != len(have):
		c.add(at, have)
	default:
		for i, item := range want {
			c.values(at.item(strconv.Itoa(i), i, strconv.Itoa(i)), item, have[i])
		}
	}
}

func (c *comparison) same(at place, want, have any) bool {
	trial := comparison{hidden: c.hidden}
	trial.values(at, want, have)
	return len(trial.changes) == 0
}

func (c *comparison) add(at place, have any) {
	id := digest.Of(fmt.Appendf(nil, "%s %#v", at.field, have))
	c.changes = append(c.changes, Change{Field: at.field, Removed: have == nil, ID: id})
}

func (c *comparison) hides(at place, have any) bool {
	hidden := c.hidden.Has(at.manifest) || c.hidden.Has(at.current)
	if hidden {
		c.skipped = append(c.skipped, setting{at.manifest, have})
	}
	return hidden
}

// itemKeys returns the fields that tell a list's items apart, or nil if only their order does.
func itemKeys(items []any) []string {
	for _, keys := range [][]string{{"mountPath"}, {"name"}, {"containerPort"}, {"port"}, {"containerPort", "protocol"}, {"port", "protocol"}} {
		labels := map[string]bool{}
		for _, item := range items {
			labels[labelOf(item, keys)] = true
		}
		if !labels[""] && len(labels) == len(items) {
			return keys
		}
	}
	return nil
}

func labelOf(item any, keys []string) string {
	fields, _ := item.(map[string]any)
	pairs := make([]string, len(keys))
	for i, key := range keys {
		switch value := fields[key].(type) {
		case string, int64, float64:
			pairs[i] = fmt.Sprintf("%s=%v", key, value)
		default:
			return ""
		}
	}
	return strings.Join(pairs, ",")
}

func sameScalar(at place, want, have any) bool {
	switch {
	case have == nil:
		return want == ""
	case reflect.DeepEqual(want, have):
		return true
	}
	_, wantText := want.(string)
	_, haveText := have.(string)
	isQuantity := slices.ContainsFunc(at.manifest, func(step string) bool { return step == "limits" || step == "requests" || step == "hard" })
	if (wantText || haveText) && !isQuantity {
		return false
	}
	// As quantities 0.5 is 500m, and 1 is 1.0.
	a, errA := resource.ParseQuantity(fmt.Sprint(want))
	b, errB := resource.ParseQuantity(fmt.Sprint(have))
	return errA == nil && errB == nil && a.Cmp(b) == 0
}
