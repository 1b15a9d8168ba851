// Package overview condenses the status of a whole fleet into answers of a bounded size. It is pure.
package overview

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unique"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
	"github.com/slipway-cd/slipway/internal/protocol/words"
)

const (
	// fewNames bounds the names in an api.SomeClusters, and fewTroubles an overview's causes.
	fewNames    = 6
	fewTroubles = 30
	// messageBytes bounds what is kept of a release's message.
	messageBytes = 400
	// usualWait is how long a release may wait, as for a dependency, before that is a trouble.
	usualWait = time.Minute
)

// Fleet is a workspace's clusters at one moment, in name order.
type Fleet struct {
	AsOf     time.Time
	Clusters []Cluster
}

// Cluster is a cluster with its releases.
type Cluster struct {
	api.Cluster
	Releases Releases
}

// Releases are one cluster's. They take a word each, since most are the same on many clusters.
type Releases struct {
	all []unique.Handle[release]
	// concerns is by index in all, for those that may need a person.
	concerns map[int]concern
}

type concern struct {
	message string
	// from is when it begins to need one.
	from time.Time
}

// concernOf passes over a release that is on its way, or is as a person has asked.
func concernOf(s api.ReleaseStatus) (concern, bool) {
	c := concern{message: words.Cut(s.Message, messageBytes)}
	switch s.State {
	case wire.StateReady, wire.StateApplying, wire.StatePaused, wire.StateUnassigned:
		return c, false
	case wire.StatePending:
		return c, s.Reason != "" && s.Reason != wire.ReasonOffline
	case wire.StateWaiting:
		c.from = s.Since.Add(usualWait)
		return c, true
	default:
		return c, !s.Recovering
	}
}

// release is what clusters may have in common of one.
type release struct {
	api.GridBundle
	api.Running
	wave    string
	state   wire.State
	reason  wire.Reason
	drifted bool
	// images are parted by spaces.
	chart, images string
}

// Condense keeps what an overview needs of a cluster's releases. WaveIn names its wave in a source.
func Condense(statuses []api.ReleaseStatus, waveIn func(source string) string) Releases {
	out := Releases{all: make([]unique.Handle[release], len(statuses))}
	var source, wave string
	for i, s := range statuses {
		if s.Source != source {
			source, wave = s.Source, waveIn(s.Source)
		}
		r := release{
			GridBundle: api.GridBundle{Source: s.Source, Name: s.Bundle},
			Running:    s.Running(),
			wave:       wave, state: s.State, reason: s.Reason, drifted: s.Drifted || s.Reason == wire.ReasonDrifted, chart: words.Chart(s.Software),
		}
		if s.Software != nil {
			r.images = strings.Join(s.Software.Images, " ")
		}
		out.all[i] = unique.Make(r)
		if c, ok := concernOf(s); ok {
			if out.concerns == nil {
				out.concerns = map[int]concern{}
			}
			out.concerns[i] = c
		}
	}
	return out
}

// Size estimates the bytes that they take.
func (r Releases) Size() int { return 8*len(r.all) + messageBytes*len(r.concerns) }

func add(some *api.SomeClusters, name string) {
	if some.Count++; len(some.Names) < fewNames {
		some.Names = append(some.Names, name)
	}
}

func newCensus(asOf time.Time) api.Census {
	return api.Census{AsOf: asOf, Clusters: map[api.ClusterState]int{}, Releases: map[wire.State]int{}}
}

// Overview says what needs a person. It tells only of the releases whose sources are visible.
func (f Fleet) Overview(sources []api.Source, visible func(source string) bool) api.Overview {
	out := api.Overview{Census: newCensus(f.AsOf)}
	var (
		troubles = troubles{}
		spreads  = spreads{}
		shown    = remember(func(r release) bool { return visible(r.Source) })
	)
	for n, c := range f.Clusters {
		out.Clusters[c.State]++
		switch {
		case len(c.Claims) > 0:
			add(&out.Claimed, c.Name)
		case c.State == api.ClusterOffline:
			add(&out.Offline, c.Name)
		case c.State == api.ClusterNotJoined:
			add(&out.NotJoined, c.Name)
		}
		if c.Paused {
			add(&out.Paused, c.Name)
		}
		for i, handle := range c.Releases.all {
			if !shown(handle) {
				continue
			}
			r := handle.Value()
			out.Releases[r.state]++
			spreads.add(n, c.State == api.ClusterOnline, r)
			if concern, ok := c.Releases.concerns[i]; ok && c.State == api.ClusterOnline && !f.AsOf.Before(concern.from) {
				troubles.add(c.Name, r, concern.message)
			}
		}
	}
	all := troubles.worstFirst()
	out.Troubles, out.MoreTroubles = all[:min(len(all), fewTroubles)], max(len(all)-fewTroubles, 0)
	out.Sources = make([]api.SourceSpread, len(sources))
	for i, s := range sources {
		out.Sources[i] = spreads.of(s)
	}
	return out
}

// remember works something out once for each distinct release.
func remember[T any](work func(release) T) func(unique.Handle[release]) T {
	known := map[unique.Handle[release]]T{}
	return func(handle unique.Handle[release]) T {
		answer, ok := known[handle]
		if !ok {
			answer = work(handle.Value())
			known[handle] = answer
		}
		return answer
	}
}

type cause struct {
	api.GridBundle
	state  wire.State
	reason wire.Reason
}

// troubles groups releases by cause.
type troubles map[cause]*api.Trouble

func (t troubles) add(cluster string, r release, message string) {
	key := cause{r.GridBundle, r.state, r.reason}
	if t[key] == nil {
		t[key] = &api.Trouble{Source: r.Source, Bundle: r.Name, State: r.state, Reason: r.reason, Message: message}
	}
	add(&t[key].Clusters, cluster)
}

func (t troubles) worstFirst() []api.Trouble {
	var all []api.Trouble
	for _, trouble := range t {
		all = append(all, *trouble)
	}
	slices.SortFunc(all, func(a, b api.Trouble) int {
		return cmp.Or(a.State.Rank()-b.State.Rank(), b.Clusters.Count-a.Clusters.Count,
			cmp.Compare(a.Bundle, b.Bundle), cmp.Compare(a.Source, b.Source), cmp.Compare(a.Reason, b.Reason))
	})
	return all
}
