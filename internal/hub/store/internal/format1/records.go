package format1

import (
	"cmp"
	"math"
	"slices"

	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// outdated is the PinChanges of a record that must be planned again. No history has it.
const outdated = -1

// past is one cluster's way through a source's rollouts.
type past struct {
	*Conversion
	id      string
	cluster Cluster
	members []Member
	// had has the way back from each version whose rollout reached the cluster.
	had map[int]rollout.Position
	// waves has its wave in each of those.
	waves map[int]int
}

// Cluster converts a cluster's record, given its members in the order of their rollouts.
// It also returns the members that must be stored again: the others read the same in both formats.
// Of the standing, it fills in only what is new.
func (c *Conversion) Cluster(id string, old Assigned, members []Member) (rollout.Assigned, []rollout.Member) {
	p := &past{Conversion: c, id: id, cluster: c.in.Clusters[id], members: members, had: map[int]rollout.Position{}, waves: map[int]int{}}
	changed := p.findWaysBack()
	standing := p.standingOf(old)
	for _, m := range members {
		if r, stored := c.rollout(m.ID.Rollout.Number); stored && r.Kind == rollout.KindCatchUp && !r.State.Ended() {
			changed = append(changed, p.catchingUp(m, standing.At))
		}
	}
	p.noteReaches()
	c.noteBundles(old.Record)
	return rollout.Assigned{ClusterID: id, Record: p.recordOf(old, standing.At), Standing: standing}, changed
}

// position returns the version that an origin stood for on the cluster before a rollout: the newest
// that reached it, or that it is cleared for. An origin that has no version yet gets one with no waves.
func (p *past) position(origin Origin, before int) rollout.Position {
	if origin.Revision == "" {
		return rollout.Position{}
	}
	number := origin.Rollout
	for _, v := range p.history.Versions {
		_, reached := p.had[v.Number]
		if p.origins[v.Number] == origin.Rollout && v.Number < before && (reached || v.Clears(p.cluster.Cluster)) {
			number = v.Number
		}
	}
	if p.history.Version(number).Number == 0 && number > p.removal && !p.in.Removed {
		p.add(number, origin, nil)
	}
	return rollout.Position{Revision: number, Inputs: number}
}

// findWaysBack returns the members of the versions' rollouts, each with what it had.
func (p *past) findWaysBack() []rollout.Member {
	var (
		changed []rollout.Member
		earlier rollout.Position
	)
	for _, m := range p.members {
		number := m.ID.Rollout.Number
		if m.Before == nil || len(p.history.Version(number).Waves) == 0 {
			continue
		}
		at := p.position(m.Before.Standing.Origin, number)
		then := rollout.History{Versions: slices.DeleteFunc(slices.Clone(p.history.Versions), func(v rollout.Version) bool { return v.Number >= number })}
		earlier = then.WayBack(p.cluster.Cluster, at, earlier)
		m.Had, p.had[number], p.waves[number] = earlier, earlier, m.Wave
		changed = append(changed, m.Member)
	}
	return changed
}

func (p *past) standingOf(old Assigned) rollout.Standing {
	s := rollout.Standing{At: p.position(old.Standing.Origin, math.MaxInt), Urgent: old.Standing.Pinned}
	v := p.history.Version(s.At.Revision)
	s.Wave = v.WaveOf(p.cluster.Cluster)
	if v.HasRevision() && !v.Clears(p.cluster.Cluster) && !s.Urgent {
		s.Given = old.Record.Generation
	}
	// Format 1 owed this cluster a catch-up for a change of its inputs, which may have moved it to another wave.
	if old.Standing.ClusterVersion != p.cluster.Version && p.history.Cleared(p.cluster.Cluster).Revision != 0 {
		s.PinChanges = outdated
		if wave, reached := p.waves[v.Number]; reached {
			s.Wave = wave
		}
	}
	return s
}

// catchingUp converts the member of a catch-up that is under way.
func (p *past) catchingUp(m Member, at rollout.Position) rollout.Member {
	// The recorded generation, which has stayed, still tells whether another rollout has come between.
	m.Seen.At, m.To = at, p.position(m.Origin, math.MaxInt)
	if m.Redeliver {
		m.To = at
	}
	return m.Member
}

func (p *past) recordOf(old Assigned, at rollout.Position) rollout.Record {
	record := old.Record.Record
	record.Joined, record.WayBack = p.cluster.Inputs, p.had[at.Revision]
	record.Entries = slices.Clone(record.Entries)
	for i, entry := range record.Entries {
		entry.Version, entry.Commit = at.Revision, old.Standing.Origin.Commit
		since, first := p.arrival(entry.Release)
		// An undo spares a release that is older than Since, and so any whose arrival is not known.
		entry.Since, entry.First = cmp.Or(since, record.Generation), first
		record.Entries[i] = p.afterUndos(entry, old)
	}
	for _, removal := range record.Retiring {
		record.Dropped = append(record.Dropped, p.lastEntry(removal))
	}
	return record
}

// arrival returns the generation and the version that first assigned a release, or zeros if that rollout has been pruned.
func (p *past) arrival(release assignment.Release) (since int64, first int) {
	for _, m := range p.members {
		if m.Before == nil || m.Before.Record.Entry(release).Digest != "" || m.Before.Record.Retires(release) {
			continue
		}
		if generation := max(m.Generation, m.Before.Record.Generation+1); generation > since {
			since, first = generation, m.Origin.Rollout
		}
	}
	return since, first
}

// afterUndos corrects an entry that does not come from its record's origin: it was taken back alone, or was exempt.
func (p *past) afterUndos(entry rollout.Entry, old Assigned) rollout.Entry {
	origin, taken := old.Standing.Origin.Rollout, old.Record.TakenBack
	exempt := slices.Contains(p.in.Policy.UndoExempt, entry.Bundle) && p.in.LastUndone > origin
	if exempt {
		entry.Version = max(entry.Version, p.in.LastUndone)
	}
	for _, m := range p.members {
		undo, _ := p.rollout(m.ID.Rollout.Number)
		switch {
		case m.Undo == nil || m.Before == nil:
		case exempt && undo.Origin.Rollout == p.in.LastUndone:
			entry.Commit = undo.Origin.Commit
		case undo.Origin.Rollout == origin && taken.Rollout == origin && slices.Contains(taken.Bundles, entry.Bundle):
			to := m.Undo.To.Standing.Origin
			entry.Version, entry.Commit, entry.HeldBy = p.position(to, undo.ID.Number).Revision, to.Commit, undo.ID.Number
		}
	}
	return entry
}

// lastEntry returns what a release that is being removed was last assigned, as far as that is known.
func (p *past) lastEntry(removal assignment.Removal) rollout.Entry {
	last := rollout.Entry{Bundle: removal.Bundle, Release: removal.Release}
	for _, m := range p.members {
		if m.Before == nil {
			continue
		}
		if entry := m.Before.Record.Entry(removal.Release); entry.Digest != "" {
			last, last.Commit = entry, m.Before.Standing.Origin.Commit
		}
	}
	return last
}
