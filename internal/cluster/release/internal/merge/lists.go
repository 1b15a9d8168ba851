package merge

import (
	"fmt"
	"slices"
	"strconv"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// identity says how the items of a list are told apart.
type identity struct {
	// keys are the fields that name an item. With none, an item is its own name.
	keys []string
}

// identityOf reads a list's identity from its managed fields. It returns nil
// for a list that has only one writer at a time, and is replaced as a whole.
func (m merger) identityOf(f field) *identity {
	if m.untracked {
		return guessIdentity(f.live)
	}
	if f.managed == nil {
		return nil
	}
	var found *identity
	note := func(step fieldpath.PathElement) {
		switch {
		case step.Key != nil && (found == nil || len(*step.Key) > len(found.keys)):
			found = &identity{}
			for _, key := range *step.Key {
				found.keys = append(found.keys, key.Name)
			}
		case step.Value != nil:
			found = &identity{}
		}
	}
	f.managed.Members.Iterate(note)
	f.managed.Children.Iterate(note)
	return found
}

// guessIdentity goes by the fields that name items in most lists.
func guessIdentity(list any) *identity {
	items, _ := list.([]any)
	for _, key := range []string{"mountPath", "name"} {
		if len(items) > 0 && !slices.ContainsFunc(items, func(item any) bool { return keyOf(item, key) == "" }) {
			return &identity{keys: []string{key}}
		}
	}
	return nil
}

// keyOf returns one key of an item, which is empty if it is left to its default.
func keyOf(item any, key string) string {
	entries, _ := item.(map[string]any)
	if entries[key] == nil {
		return ""
	}
	return fmt.Sprint(entries[key])
}

// matches reports whether an item of a manifest is a live one.
func (id identity) matches(written, live any) bool {
	if len(id.keys) == 0 {
		return value.Equals(value.NewValueInterface(written), value.NewValueInterface(live))
	}
	return !slices.ContainsFunc(id.keys, func(key string) bool {
		want, have := keyOf(written, key), keyOf(live, key)
		// A key that is left out has its default, which only a port's protocol is sure to have.
		defaulted := want == "" && (key != "protocol" || have == "TCP")
		return want != have && !defaulted
	})
}

// pair returns the index in live of each item of a manifest's list, or -1. Items that repeat a key pair up in order.
func (id identity) pair(written, live []any) []int {
	indexes := make([]int, len(written))
	taken := make([]bool, len(live))
	for i, item := range written {
		indexes[i] = -1
		for j := range live {
			if !taken[j] && id.matches(item, live[j]) {
				indexes[i], taken[j] = j, true
				break
			}
		}
	}
	return indexes
}

// step returns a live item's name in the managed fields.
func (id identity) step(item any) fieldpath.PathElement {
	if len(id.keys) == 0 {
		return fieldpath.PathElement{Value: new(value.NewValueInterface(item))}
	}
	entries, _ := item.(map[string]any)
	var key value.FieldList
	for _, name := range id.keys {
		if entries[name] != nil {
			key = append(key, value.Field{Name: name, Value: value.NewValueInterface(entries[name])})
		}
	}
	return fieldpath.PathElement{Key: &key}
}

// items merges a list.
func (m merger) items(f field) []any {
	id := m.identityOf(f)
	if id == nil {
		return m.wholeList(f)
	}
	live, _ := f.live.([]any)
	desired, _ := f.desired.([]any)
	paired := id.pair(desired, live)
	items := f.liveItems(*id, live)

	merged := []any{}
	// The items of others keep their places among the manifest's.
	passed := 0
	keepOthersBefore := func(end int) {
		for ; passed < end; passed++ {
			if !slices.Contains(paired, passed) && m.keeps(items[passed]) {
				merged = append(merged, live[passed])
			}
		}
	}
	for i, j := range paired {
		if j < 0 {
			merged = append(merged, desired[i])
			continue
		}
		keepOthersBefore(j)
		items[j].desired, items[j].Desired = desired[i], extend(f.Desired, strconv.Itoa(i))
		merged = append(merged, m.value(items[j]))
	}
	keepOthersBefore(len(live))
	return merged
}

// keeps reports whether a live item stays, though the manifest does not list it.
func (m merger) keeps(item field) bool {
	item = m.withRules(item)
	return !item.dropped() && (item.shared || !item.replace)
}

// liveItems returns a field for each live item, with its former values.
func (f field) liveItems(id identity, live []any) []field {
	items := make([]field, len(live))
	for j, item := range live {
		items[j] = f.below(id.step(item))
		items[j].live = item
		items[j].Place = Place{Desired: extend(f.Desired, "-"), Live: extend(f.Live, strconv.Itoa(j)), Names: f.Names}
	}
	for n, former := range f.former {
		list, _ := former.([]any)
		for i, j := range id.pair(list, live) {
			if j >= 0 {
				items[j].former[n] = list[i]
			}
		}
	}
	return items
}

// wholeList returns the manifest's items. Of the live ones it takes only shared fields.
func (m merger) wholeList(f field) []any {
	desired, _ := f.desired.([]any)
	live, liveIndexes := counterparts(desired, f.live)
	formers := make([][]any, len(f.former))
	for n, former := range f.former {
		formers[n], _ = counterparts(desired, former)
	}
	merged := make([]any, len(desired))
	for i := range desired {
		item := field{live: live[i], desired: desired[i], replace: true, reset: f.reset}
		item.Place = Place{Desired: extend(f.Desired, strconv.Itoa(i)), Live: extend(f.Live, strconv.Itoa(liveIndexes[i])), Names: f.Names}
		for _, former := range formers {
			item.former = append(item.former, former[i])
		}
		merged[i] = m.value(item)
	}
	return merged
}

// counterparts returns what each item of a list with no keys most likely is in
// another, and its index there: the item of its name, or else of its position.
func counterparts(desired []any, other any) (items []any, indexes []int) {
	list, _ := other.([]any)
	items, indexes = make([]any, len(desired)), make([]int, len(desired))
	for i := range indexes {
		indexes[i] = i
	}
	if id := guessIdentity(desired); id != nil {
		indexes = id.pair(desired, list)
	}
	for i, j := range indexes {
		if j >= 0 && j < len(list) {
			items[i] = list[j]
		}
	}
	return items, indexes
}
