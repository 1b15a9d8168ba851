package engine

import (
	"maps"
	"slices"

	"github.com/slipway-cd/slipway/internal/cluster/kube"
)

// This file keeps what one owner asks about the others from growing with their number. The callers hold mu.

// index finds owners by what they have.
type index[K comparable] struct {
	owners map[K][]*owner
	keys   map[*owner][]K
}

func newIndex[K comparable]() index[K] {
	return index[K]{owners: map[K][]*owner{}, keys: map[*owner][]K{}}
}

// set replaces an owner's keys. One that is dismissed has none, whatever it still does.
func (x index[K]) set(o *owner, keys []K) {
	if o.dismissed {
		keys = nil
	}
	if slices.Equal(keys, x.keys[o]) {
		return
	}
	for _, key := range x.keys[o] {
		if x.owners[key] = slices.DeleteFunc(x.owners[key], func(other *owner) bool { return other == o }); len(x.owners[key]) == 0 {
			delete(x.owners, key)
		}
	}
	for _, key := range keys {
		x.owners[key] = append(x.owners[key], o)
	}
	if x.keys[o] = keys; len(keys) == 0 {
		delete(x.keys, o)
	}
}

// anyNode is what an owner waits for when any other bundle's progress may help it.
var anyNode *node

// indexWaits notes whose progress wakes the owner.
func (o *owner) indexWaits() {
	awaited := o.waitsFor
	if o.standing.awaitsKind {
		awaited = append(slices.Clip(awaited), anyNode)
	}
	o.engine.waiters.set(o, awaited)
}

// indexObjects notes the objects that the owner has deployed, or is known to render.
func (o *owner) indexObjects() {
	objects := map[kube.Ref]bool{}
	maps.Copy(objects, o.owns)
	if latest := o.goal.rendering.latest.Load(); latest != nil {
		maps.Copy(objects, latest.objects)
	}
	o.engine.writers.set(o, slices.Collect(maps.Keys(objects)))
}

// leave takes an owner out of the engine, and stops it.
func (o *owner) leave() {
	o.dismissed = true
	o.engine.readers.set(o, nil)
	o.engine.writers.set(o, nil)
	o.engine.waiters.set(o, nil)
	o.dismiss()
}
