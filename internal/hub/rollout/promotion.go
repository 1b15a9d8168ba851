package rollout

import (
	"fmt"
	"slices"
	"strings"
)

// Promotion names a version of another source.
type Promotion struct {
	Source  string `json:"source"`
	Version int    `json:"version"`
}

func (p Promotion) String() string { return fmt.Sprintf("%s/%d", p.Source, p.Version) }

// Unproven says why a rollout's version may not be promoted, or nothing if it may. Ready counts the clusters that it made ready.
func (h History) Unproven(r Rollout, ready int) string {
	v := h.Version(r.ID.Number)
	brought := h.Version(h.HeadAt(v.Number).Revision)
	switch {
	case !r.Traits().Gated || r.Version == 0:
		return "it brought no version of its own"
	case r.State != Succeeded:
		return "it has not succeeded"
	case v.Number == 0, !brought.HasRevision():
		return "the hub no longer keeps it"
	case !v.ClearsAll(), !brought.ClearsAll():
		return "not every wave has passed its commit"
	case ready == 0:
		return "no cluster became ready with it"
	default:
		return h.TakenBack(v.Number)
	}
}

// TakenBack says how a version's revision was kept from its own clusters, or nothing if it was not.
func (h History) TakenBack(number int) string {
	v, brought := h.Version(number), h.Version(h.HeadAt(number).Revision)
	undone := func(p Pin) bool { return h.BringsRevision(p.Of) && p.Reaches(number) }
	switch {
	case slices.ContainsFunc(h.Pins, undone):
		return "it was undone, or holds something that was"
	case brought.RolledBack:
		return "it was rolled back"
	case len(v.Untried) > 0:
		return "pins kept " + strings.Join(v.Untried, ", ") + " from all its clusters"
	default:
		return ""
	}
}

// BringsRevision reports whether a version takes a revision to clusters: its own, or one that a pin had kept back.
func (h History) BringsRevision(number int) bool {
	return h.Version(number).HasRevision() || h.Frees(number)
}

// Promoting returns the promotion that a version takes to clusters. It is zero if there is none, or if an
// earlier version has taken it to all of them and still stands: new settings for that promote nothing.
func (h History) Promoting(number int) Promotion {
	promoted := h.Version(h.HeadAt(number).Revision).Revision.Promoted
	var last Version
	for _, v := range h.Versions {
		if v.Number < number && v.HasRevision() && v.ClearsAll() {
			last = v
		}
	}
	if !h.BringsRevision(number) || (last.Revision.Promoted == promoted && h.TakenBack(last.Number) == "") {
		return Promotion{}
	}
	return promoted
}

// RollBackTo notes that a person has gone back past the revisions after a version.
func (h *History) RollBackTo(number int) {
	kept := h.Version(h.HeadAt(number).Revision).Revision.Content
	for i, v := range h.Versions {
		if v.Number > number && v.HasRevision() && v.Revision.Content != kept {
			h.Versions[i].RolledBack = true
		}
	}
}

// Replaced reports whether the rollout of a later revision has been planned. From then on, clusters no longer vouch for a version.
func (h History) Replaced(number int) bool {
	return slices.ContainsFunc(h.Versions, func(v Version) bool { return v.Number > number && v.HasRevision() && len(v.Waves) > 0 })
}
