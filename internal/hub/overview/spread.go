package overview

import (
	"cmp"
	"maps"
	"slices"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/protocol/words"
)

// spreads counts what runs, by source and wave.
type spreads map[waveID]*spread

type waveID struct{ source, wave string }

type spread struct {
	clusters distinct
	states   map[wire.State]int
	runs     map[api.Running]*run
}

type run struct {
	clusters distinct
	// online and unready count only releases on clusters that are online.
	releases, online, unready int
}

// distinct counts clusters, which come in order.
type distinct struct{ count, next int }

func (d *distinct) add(cluster int) {
	if cluster >= d.next {
		d.count, d.next = d.count+1, cluster+1
	}
}

func (all spreads) add(cluster int, online bool, r release) {
	id := waveID{r.Source, r.wave}
	s := all[id]
	if s == nil {
		s = &spread{states: map[wire.State]int{}, runs: map[api.Running]*run{}}
		all[id] = s
	}
	s.clusters.add(cluster)
	s.states[r.state]++

	version := s.runs[r.Running]
	if version == nil {
		version = &run{}
		s.runs[r.Running] = version
	}
	version.clusters.add(cluster)
	version.releases++
	if online {
		version.online++
	}
	if online && !r.state.Ready() {
		version.unready++
	}
}

// of returns a source's waves in the order of its policy.
func (all spreads) of(source api.Source) api.SourceSpread {
	out := api.SourceSpread{Source: source}
	var runs []map[api.Running]*run
	for id, s := range all {
		if id.source == source.Name {
			out.Waves, runs = append(out.Waves, s.view(id.wave)), append(runs, s.runs)
		}
	}
	place := func(w api.WaveSpread) int {
		if i := slices.Index(source.WaveNames, w.Name); i >= 0 {
			return i
		}
		return len(source.WaveNames)
	}
	slices.SortFunc(out.Waves, func(a, b api.WaveSpread) int { return cmp.Or(place(a)-place(b), cmp.Compare(a.Name, b.Name)) })
	out.Mended = source.Latest != nil && mended(*source.Latest, runs)
	return out
}

func (s *spread) view(name string) api.WaveSpread {
	view := api.WaveSpread{Name: name, Clusters: s.clusters.count, Releases: s.states}
	newestFirst := func(a, b api.Running) int {
		return cmp.Or(b.Version-a.Version, cmp.Compare(b.Commit, a.Commit), a.HeldBy-b.HeldBy, a.PinnedBy-b.PinnedBy)
	}
	for _, version := range slices.SortedFunc(maps.Keys(s.runs), newestFirst) {
		view.Runs = append(view.Runs, api.Run{Running: version, Clusters: s.runs[version].clusters.count, Releases: s.runs[version].releases})
	}
	return view
}

func mended(r api.Rollout, waves []map[api.Running]*run) bool {
	some := false
	for _, runs := range waves {
		for version, n := range runs {
			if n.online > 0 && (n.unready > 0 || !version.Answers(r)) {
				return false
			}
			some = some || n.online > 0
		}
	}
	return some && words.MayMend(r)
}
