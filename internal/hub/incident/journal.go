package incident

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/slipway-cd/slipway/internal/hub/notify"
)

// longestGathering is how many quiet periods a message waits at most, while more keeps coming.
const longestGathering = 10

// Journal is what one receiver has been told, and is about to be. It is stored.
type Journal []Entry

// Entry is one incident in a journal.
type Entry struct {
	Key
	Stage Stage `json:"stage"`
	// Noted is when it came to its stage.
	Noted time.Time `json:"noted"`
}

// Stage is how far the telling of an incident has come.
type Stage string

const (
	// Gathering means that it has lasted, and waits for others to share its message.
	Gathering Stage = "gathering"
	// Told means that its message has been made.
	Told Stage = "told"
	// Over means that it was told and has ended, and waits for others to share the message that says so.
	Over Stage = "over"
)

// Next returns the journal as the facts leave it, and the events to send: at most one of each kind.
// The two must be stored together.
func (j Journal) Next(s *Subscription, f Facts) (Journal, []notify.Event) {
	all := f.openFor(s)
	next := j.noting(s, f, all)

	waiting := map[notify.Kind][]*Entry{}
	for i := range next {
		switch e := &next[i]; {
		case e.Stage == Gathering && all[e.Key].due:
			waiting[e.Kind] = append(waiting[e.Kind], e)
		case e.Stage == Over:
			waiting[e.Kind.End()] = append(waiting[e.Kind.End()], e)
		}
	}
	var events []notify.Event
	closed := map[Key]bool{}
	for _, kind := range slices.Sorted(maps.Keys(waiting)) {
		if !f.gathered(waiting[kind]) {
			continue
		}
		events = append(events, f.event(kind, waiting[kind], all))
		for _, e := range waiting[kind] {
			closed[e.Key] = e.Stage == Over
			e.Stage, e.Noted = Told, f.Now
		}
	}
	return slices.DeleteFunc(next, func(e Entry) bool { return closed[e.Key] }), events
}

// noting returns the journal with the incidents that have become due, and those that have ended.
func (j Journal) noting(s *Subscription, f Facts, all map[Key]open) Journal {
	var next Journal
	known := make(map[Key]bool, len(j))
	for _, e := range j {
		known[e.Key] = true
		switch _, isOpen := all[e.Key]; {
		case isOpen && e.Stage == Over:
			// It is back before anyone has heard that it ended.
			e.Stage, e.Noted = Told, f.Now
		case isOpen:
		case e.Stage == Gathering, !f.ended(s, e.Key):
			continue
		case e.Stage == Told:
			e.Stage, e.Noted = Over, f.Now
		}
		next = append(next, e)
	}
	for key, in := range all {
		if in.due && !known[key] {
			next = append(next, Entry{Key: key, Stage: Gathering, Noted: f.Now})
		}
	}
	return next
}

// gathered reports whether some entries have waited long enough for others. Clusters
// that are cut off at one moment are missed at different ones, within Timing.Offline.
func (f Facts) gathered(entries []*Entry) bool {
	byTime := func(a, b *Entry) int { return a.Noted.Compare(b.Noted) }
	first, last, quiet := slices.MinFunc(entries, byTime), slices.MaxFunc(entries, byTime), f.Timing.Offline()
	return f.Now.Sub(last.Noted) >= quiet || f.Now.Sub(first.Noted) >= longestGathering*quiet
}

func (f Facts) event(kind notify.Kind, entries []*Entry, all map[Key]open) notify.Event {
	affected := make([]notify.Affected, len(entries))
	for i, e := range entries {
		in := all[e.Key] // It is zero for one that is over.
		affected[i] = notify.Affected{
			Cluster: f.Clusters[e.ClusterID].Name, Source: e.Source, Bundle: e.Bundle, Cause: string(in.Reason), Since: in.Since,
		}
	}
	slices.SortFunc(affected, func(a, b notify.Affected) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Bundle, b.Bundle), cmp.Compare(a.Cluster, b.Cluster))
	})
	return notify.IncidentEvent(kind, f.Workspace, f.Now, affected)
}
