package overview

import (
	"slices"
	"strings"
	"unique"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// MaxTerms is how many words a search may have.
const MaxTerms = 16

// terms has a bit for each word of a search.
type terms uint16

// choice applies a query to one cluster after another.
type choice struct {
	Query
	words     []string
	candidate func(unique.Handle[release]) *candidate
	// chosen is room for one cluster's.
	chosen []*candidate
}

// candidate is a release as a query sees it. It is nil for one that the query rules out on every cluster.
type candidate struct {
	cell    *cell
	state   wire.State
	drifted bool
	has     terms
}

func newChoice(q Query, cellOf func(release) *cell) *choice {
	c := &choice{Query: q, words: strings.Fields(strings.ToLower(q.Search))}
	c.candidate = remember(func(r release) *candidate {
		if !q.Visible(r.Source) {
			return nil
		}
		cell := cellOf(r)
		if differs(q.Source, r.Source) || differs(q.Bundle, r.Name) || differs(q.Wave, r.wave) {
			return nil
		}
		return &candidate{cell: cell, state: r.state, drifted: r.drifted, has: c.termsIn(r.Name, r.Source, r.Commit, r.chart, r.images)}
	})
	return c
}

func differs(wanted, actual string) bool { return wanted != "" && wanted != actual }

func (c *choice) termsIn(texts ...string) (found terms) {
	for _, text := range texts {
		for i, word := range c.words {
			if strings.Contains(strings.ToLower(text), word) {
				found |= 1 << i
			}
		}
	}
	return found
}

// of returns the releases that the query chooses on a cluster, until the next call, and whether it chooses the cluster.
func (c *choice) of(cluster *Cluster) ([]*candidate, bool) {
	var has terms
	if len(c.words) > 0 {
		has = c.termsIn(cluster.Name)
		for key, value := range cluster.Labels {
			has |= c.termsIn(key + "=" + value)
		}
	}
	all := terms(1<<len(c.words) - 1)
	c.chosen = c.chosen[:0]
	for _, handle := range cluster.Releases.all {
		if r := c.candidate(handle); r != nil && has|r.has == all {
			c.chosen = append(c.chosen, r)
		}
	}
	byItself := has == all && c.Source == "" && c.Bundle == "" && c.Wave == ""
	return c.chosen, (byItself || len(c.chosen) > 0) && c.Selector.Matches(labels.Set(cluster.Labels))
}

func inState(c *Cluster, releases []*candidate, state string) bool {
	if state == "" || state == string(c.State) || (state == string(wire.StatePaused) && c.Paused) {
		return true
	}
	return slices.ContainsFunc(releases, func(r *candidate) bool { return state == string(r.state) || (state == api.StateDrifted && r.drifted) })
}

// States returns what Query.State may be.
func States() []string {
	var states []string
	for _, state := range wire.States() {
		states = append(states, string(state))
	}
	return append(states, api.StateDrifted, string(api.ClusterOnline), string(api.ClusterOffline), string(api.ClusterNotJoined))
}
