// Package merge works out what a live object becomes when a release writes it. It makes no request.
//
// The merge has three sides, as Helm's has. What the manifest sets is set. What
// an earlier manifest set and this one does not is removed, whoever has written
// it since. All else stays. Unlike Helm's, it treats custom resources as it does
// built-in kinds, and copes with lists that repeat a key.
package merge

import (
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/slipway-cd/slipway/internal/cluster/release/internal/fields"
)

// Sides is what to merge. Nothing in it is written to.
type Sides struct {
	Live, Desired *unstructured.Unstructured
	// Former has the object as each manifest had it that may still show in Live.
	Former []*unstructured.Unstructured
	// Incomplete says that Former may lack such a manifest. Every field that a
	// release manages then counts as one that an earlier manifest set.
	Incomplete bool
	// Replace removes all that Desired does not set, but for shared fields.
	Replace bool
	// Shared picks the fields that are left to others. Such a field is written only if the manifests changed it.
	Shared func(Place) bool
	// Edited picks fields in which the edits of others stay. What the manifests changed or dropped there is still written.
	Edited func(Place) bool
	// Reset picks fields that become exactly what Desired says, shared or not.
	Reset func(Place) bool
}

// Place names a field.
type Place struct {
	// Desired and Live are its paths on those sides. They differ where a list's items have moved.
	Desired, Live []string
	// Names is its path without the lists' indexes.
	Names []string
}

// Object returns the merged object. It shares parts with the sides.
func Object(s Sides) *unstructured.Unstructured {
	root := field{live: s.Live.Object, desired: s.Desired.Object, replace: s.Replace, managed: fields.OfAnyone(s.Live)}
	for _, former := range s.Former {
		root.former = append(root.former, former.Object)
	}
	if s.Incomplete {
		root.released = fields.OfReleases(s.Live)
	}
	m := merger{Sides: s, untracked: root.managed.Empty()}
	// Another API version may have had other names for the fields. All that no one else holds was then the manifest's.
	converted := slices.ContainsFunc(s.Former, func(former *unstructured.Unstructured) bool {
		return former.GetAPIVersion() != s.Desired.GetAPIVersion()
	})
	if converted && !m.untracked {
		root.ofOthers = fields.OfOthers(s.Live)
	}
	merged := m.entries(root)
	dropAccountAlias(merged, s)
	return &unstructured.Unstructured{Object: merged}
}

type merger struct {
	Sides

	// untracked means that the object has no managed fields.
	untracked bool
}

// field is one field on every side. A side that lacks it, or sets it to null, has nil.
type field struct {
	Place

	live, desired any
	former        []any
	// managed and released are the managed fields below it: everyone's, and those of releases. They may be nil.
	managed, released *fieldpath.Set
	// ofOthers has the rest, and is set only if it is to tell what was released.
	ofOthers *fieldpath.Set
	// wasReleased says that a release manages the field, or a part of it.
	wasReleased bool

	// These hold for all below the field too.
	shared, edited, replace, reset bool
}

// value returns the merged field, or nil if there is to be none.
func (m merger) value(f field) any {
	f = m.withRules(f)
	switch {
	case (f.shared || f.edited) && f.unchanged():
		return f.live
	case serverOwned(f.Names) && f.desired == nil && !f.dropped():
		return f.live
	case f.live == nil:
		return f.desired
	}
	switch f.desired.(type) {
	case nil:
		return m.undeclared(f)
	case map[string]any:
		return m.entries(f)
	case []any:
		return m.items(f)
	default:
		return f.desired
	}
}

// withRules adds the rules that pick a field to those that it has from its parents.
func (m merger) withRules(f field) field {
	picks := func(rule func(Place) bool) bool { return rule != nil && rule(f.Place) }
	f.reset = f.reset || picks(m.Reset)
	f.replace = f.replace || f.reset
	f.shared = !f.reset && (f.shared || picks(m.Shared))
	f.edited = f.edited || picks(m.Edited)
	return f
}

// unchanged reports whether the manifests ask nothing new of the field.
func (f field) unchanged() bool {
	if len(f.former) == 0 {
		return f.live != nil
	}
	return !slices.ContainsFunc(f.former, func(former any) bool { return !reflect.DeepEqual(former, f.desired) })
}

// dropped reports whether an earlier manifest set the field.
func (f field) dropped() bool {
	return f.wasReleased || slices.ContainsFunc(f.former, func(former any) bool {
		list, isList := former.([]any)
		if former == "" || isList && len(list) == 0 {
			// This was a blank for others to fill in.
			return reflect.DeepEqual(former, f.live)
		}
		return former != nil
	})
}

// undeclared merges a field that the manifest does not set.
func (m merger) undeclared(f field) any {
	switch {
	case f.shared && !slices.ContainsFunc(f.former, func(former any) bool { return reflect.DeepEqual(former, f.live) }):
		return f.live
	case f.replace:
		return nil
	case !f.dropped():
		return f.live
	}
	// What others added to a collection stays. Any other field goes as a whole, with its defaults.
	switch f.live.(type) {
	case map[string]any:
		if slices.Contains(collections, f.Names[len(f.Names)-1]) {
			if rest := m.entries(f); len(rest) > 0 {
				return rest
			}
		}
	case []any:
		if rest := m.items(f); len(rest) > 0 {
			return rest
		}
	}
	return nil
}

// collections are the maps to which many writers add entries of their own.
var collections = []string{"metadata", "labels", "annotations", "data", "binaryData"}

// serverOwned reports whether a field outlasts even a replacement.
func serverOwned(names []string) bool {
	if len(names) == 2 && names[0] == "metadata" {
		return names[1] != "labels" && names[1] != "annotations"
	}
	return len(names) == 1 && names[0] == "status"
}

// entries merges a map.
func (m merger) entries(f field) map[string]any {
	live, _ := f.live.(map[string]any)
	desired, _ := f.desired.(map[string]any)
	merged := make(map[string]any, len(live))
	maps.Copy(merged, live)
	maps.Copy(merged, desired)
	for name := range merged {
		child := f.below(fieldpath.PathElement{FieldName: &name})
		child.Place = Place{Desired: extend(f.Desired, name), Live: extend(f.Live, name), Names: extend(f.Names, name)}
		child.live, child.desired = live[name], desired[name]
		for i, former := range f.former {
			entries, _ := former.(map[string]any)
			child.former[i] = entries[name]
		}
		if merged[name] = m.value(child); merged[name] != nil {
			continue
		}
		// The API server decides what a null means: a custom resource may store it.
		_, declared := desired[name]
		stored, present := live[name]
		keptNull := present && stored == nil && !child.replace && !formerlyNull(f.former, name)
		if !declared && !keptNull {
			delete(merged, name)
		}
	}
	return merged
}

func formerlyNull(parents []any, name string) bool {
	return slices.ContainsFunc(parents, func(parent any) bool {
		entries, _ := parent.(map[string]any)
		value, declared := entries[name]
		return declared && value == nil
	})
}

// below returns a child of the field, with all but its place and values.
func (f field) below(step fieldpath.PathElement) field {
	child := field{former: make([]any, len(f.former)), shared: f.shared, edited: f.edited, replace: f.replace, reset: f.reset}
	if f.managed != nil {
		child.managed, _ = f.managed.Children.Get(step)
	}
	if f.released != nil {
		child.released, _ = f.released.Children.Get(step)
		child.wasReleased = child.released != nil || f.released.Members.Has(step)
	}
	keptAsIs := len(f.Names) == 0 && (*step.FieldName == "metadata" || *step.FieldName == "status")
	if f.ofOthers != nil && !keptAsIs {
		child.ofOthers = f.ofOthers.WithPrefix(step)
		child.wasReleased = child.ofOthers.Empty() && !f.ofOthers.Members.Has(step)
	}
	return child
}

func extend(path []string, step string) []string { return append(slices.Clip(path), step) }
