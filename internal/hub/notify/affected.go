package notify

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	maxAffected = 500
	// A summary names maxGroups bundles and causes, with maxNames clusters each.
	maxGroups = 5
	maxNames  = 10
	// maxWord cuts what an agent has said.
	maxWord = 128
)

// Affected is a cluster, or a bundle on one, that an event is about.
type Affected struct {
	// Cluster is empty for a bundle that could not be built.
	Cluster string `json:"cluster,omitempty"`
	Source  string `json:"source,omitempty"`
	Bundle  string `json:"bundle,omitempty"`
	// Cause is a reason in one word, and never an error's text, which can quote values.
	Cause string `json:"cause,omitempty"`
	// Since is when an incident began.
	Since time.Time `json:"since,omitzero"`
}

// Naming returns the event with what it is about, as a list and at the end of its summary.
func (e Event) Naming(all []Affected) Event {
	if len(all) == 0 {
		return e
	}
	all = slices.Clone(all)
	for i := range all {
		all[i].Bundle, all[i].Cause = cut(oneLine(all[i].Bundle), maxWord), cut(oneLine(all[i].Cause), maxWord)
	}
	e.Count, e.Affected = len(all), all[:min(len(all), maxAffected)]
	if e.Rollout == 0 {
		e.Summary += ": " + describe(all)
	} else {
		e.Summary += ". Failures: " + describe(all)
	}
	return e
}

// group is what some clusters have in common.
type group struct{ source, bundle, cause string }

// describe reads like "web of shop on a, b (Unhealthy); db of shop on c (HookFailed)".
func describe(all []Affected) string {
	var order []group
	clusters := map[group][]string{}
	for _, a := range all {
		g := group{a.Source, a.Bundle, a.Cause}
		if clusters[g] == nil {
			order = append(order, g)
		}
		clusters[g] = append(clusters[g], a.Cluster)
	}
	parts := make([]string, len(order))
	for i, g := range order {
		parts[i] = g.describe(firstOf(clusters[g], maxNames, ", "))
	}
	return firstOf(parts, maxGroups, "; ")
}

func (g group) describe(clusters string) string {
	text := g.bundle
	if g.source != "" {
		text += " of " + g.source
	}
	if text != "" && clusters != "" {
		text += " on "
	}
	text += clusters
	if g.cause != "" {
		text += " (" + g.cause + ")"
	}
	return text
}

func firstOf(all []string, n int, separator string) string {
	if len(all) <= n {
		return strings.Join(all, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(all[:n], separator), separator, len(all)-n)
}
