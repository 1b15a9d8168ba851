// Package deletion decides whether an upgrade deletes so much that a person must see it first. It is pure.
package deletion

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release/internal/manifest"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// Object is one that an upgrade would delete.
type Object struct {
	kube.Ref

	// Stateful means that it is a StatefulSet or a claim, or that it owns or holds a claim.
	Stateful bool
	// Abandoned means that it is a claim which stays, but is no longer used.
	Abandoned bool
}

// Upgrade is what an upgrade does to a release's objects.
type Upgrade struct {
	// Size is how many objects the release has before it.
	Size    int
	Deleted []Object
	Added   []kube.Ref
}

// Objection says which limit the upgrade is beyond, or nothing if it is within them all.
func (u Upgrade) Objection(limits wire.DeletionLimits) string {
	counted := u.counted()
	stateful := slices.DeleteFunc(slices.Clone(counted), func(o Object) bool { return !o.Stateful })
	verb := "delete"
	if slices.ContainsFunc(stateful, func(o Object) bool { return o.Abandoned }) {
		verb = "drop"
	}
	switch {
	case len(stateful) == 1 && limits.MaxStateful == 0:
		return fmt.Sprintf("it would %s %s, which may hold data", verb, stateful[0])
	case len(stateful) > limits.MaxStateful:
		return fmt.Sprintf("it would %s %d objects that may hold data (the limit is %d)", verb, len(stateful), limits.MaxStateful)
	case len(counted) > limits.MaxObjects && 100*len(counted) > limits.MaxPercent*u.Size:
		return fmt.Sprintf("it would delete %d of the release's %d objects (the limit is %d%%)", len(counted), u.Size, limits.MaxPercent)
	default:
		return ""
	}
}

// List has a line for each object that counts, the stateful ones first.
func (u Upgrade) List() string {
	var stateful, others []string
	for _, o := range u.counted() {
		switch {
		case o.Abandoned:
			stateful = append(stateful, fmt.Sprintf("- %s (stays with its data, but is no longer used)\n", o))
		case o.Stateful:
			stateful = append(stateful, fmt.Sprintf("- %s (may hold data)\n", o))
		default:
			others = append(others, fmt.Sprintf("- %s\n", o))
		}
	}
	slices.Sort(stateful)
	slices.Sort(others)
	return strings.Join(slices.Concat(stateful, others), "")
}

// counted leaves out Jobs, and each generated object that has a successor of its own. A stateful object always counts.
func (u Upgrade) counted() []Object {
	successors := map[kube.Ref]int{}
	for _, ref := range u.Added {
		if stem, generated := stemOf(ref); generated {
			successors[stem]++
		}
	}
	// The order decides which objects are left without a successor, and so must not vary.
	deleted := slices.SortedFunc(slices.Values(u.Deleted), func(a, b Object) int { return strings.Compare(a.Name, b.Name) })
	var counted []Object
	for _, o := range deleted {
		stem, generated := stemOf(o.Ref)
		switch {
		case o.Stateful:
			counted = append(counted, o)
		case o.GroupKind() == manifest.Job:
		case generated && successors[stem] > 0:
			successors[stem]--
		default:
			counted = append(counted, o)
		}
	}
	return counted
}

var (
	hashedName = regexp.MustCompile(`^(.+)-([a-z0-9]{5,})$`)
	// A hash has a digit or, like those of Kustomize and Kubernetes, no vowel. A word such as "staging" is none.
	hash = regexp.MustCompile(`[0-9]|^[^aeiou]+$`)
)

// stemOf returns an object's name without the hash that it ends in, if it ends in one.
func stemOf(ref kube.Ref) (stem kube.Ref, generated bool) {
	parts := hashedName.FindStringSubmatch(ref.Name)
	if parts == nil || !hash.MatchString(parts[2]) {
		return ref, false
	}
	ref.Name = parts[1]
	return ref, true
}
