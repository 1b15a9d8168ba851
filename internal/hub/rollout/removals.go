package rollout

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

const (
	defaultMaxRemovals       = 20
	defaultMaxRemovalPercent = 50
	defaultMaxObjects        = 2
	defaultMaxObjectPercent  = 50
)

// DeletionLimits returns the limits that agents keep to, since only they know what an upgrade deletes.
func DeletionLimits(set source.RemovalLimits) *wire.DeletionLimits {
	limits := &wire.DeletionLimits{MaxObjects: defaultMaxObjects, MaxPercent: defaultMaxObjectPercent, MaxStateful: set.MaxStateful}
	if set.MaxObjects != nil {
		limits.MaxObjects = *set.MaxObjects
	}
	if set.MaxObjectPercent != nil {
		limits.MaxPercent = *set.MaxObjectPercent
	}
	return limits
}

// RemovalGuard adds up a plan's removals, and says whether a person must see them first.
type RemovalGuard struct {
	Limits source.RemovalLimits

	total int
	// worst is the cluster that loses the largest share of its releases.
	worst         string
	removed, held int
	// stateful is the first removal that is beyond MaxStateful.
	stateful Removal
	// doubts name the sources that the releases may be moving to, each with its fault.
	doubts []string
}

// Add counts removals from a cluster that holds so many releases.
func (g *RemovalGuard) Add(cluster string, removed, held int) {
	g.total += removed
	if removed > 0 && (g.worst == "" || removed*g.held > g.removed*held) {
		g.worst, g.removed, g.held = cluster, removed, held
	}
}

// AddStateful takes note of a removal that deletes so many StatefulSets and claims.
func (g *RemovalGuard) AddStateful(removal Removal, objects int) {
	if objects > g.Limits.MaxStateful && g.stateful.Cluster == "" {
		g.stateful = removal
	}
}

// Doubt takes note of a source that could not take over a release that moves to it.
func (g *RemovalGuard) Doubt(source, fault string) {
	g.doubts = append(g.doubts, "the source "+source+", which "+fault)
}

// Objection says why the plan needs approval, or nothing if it does not.
func (g *RemovalGuard) Objection() string {
	excess := g.excess()
	if len(g.doubts) == 0 || g.total == 0 {
		return excess
	}
	removing := cmp.Or(excess, "removing "+Count(g.total, "release"))
	return removing + ", which may be a move to " + strings.Join(g.doubts, ", or to ")
}

// excess says which limit the removals are beyond, if any.
func (g *RemovalGuard) excess() string {
	maxTotal, maxPercent := defaultMaxRemovals, defaultMaxRemovalPercent
	if g.Limits.MaxReleases != nil {
		maxTotal = *g.Limits.MaxReleases
	}
	if g.Limits.MaxPercent != nil {
		maxPercent = *g.Limits.MaxPercent
	}
	switch {
	case g.total > maxTotal:
		return fmt.Sprintf("removing %d releases (the limit is %d)", g.total, maxTotal)
	case 100*g.removed > maxPercent*g.held:
		return fmt.Sprintf("removing %d of the source's %d releases on %s (the limit is %d%%)", g.removed, g.held, g.worst, maxPercent)
	case g.stateful.Cluster != "":
		return fmt.Sprintf("removing %s from %s, where it may hold data", g.stateful.Bundle, g.stateful.Cluster)
	default:
		return ""
	}
}
