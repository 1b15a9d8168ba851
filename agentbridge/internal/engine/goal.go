package engine

import (
	"slices"

	"github.com/slipway-cd/slipway/agentbridge/internal/staging"
	"github.com/slipway-cd/slipway/internal/cluster/kube"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// goal is one assignment as one delivery gave it. It never changes: each
// delivery makes a new one, which is how an owner knows to try afresh.
type goal struct {
	assignment.Assignment

	source           string
	generation       int64
	request          string
	limits           *wire.DeletionLimits
	bounds           []assignment.Bound
	approved         []string
	undone, unproven bool
	paused, broken   bool
	spec             assignment.Spec
	// refused is why the spec could not be opened.
	refused error
	// rendering is shared by the goals of one assignment.
	rendering *rendering
}

// newGoal takes from previous, which may be nil, what still holds.
func newGoal(entry staging.Entry, set assignment.Set, a assignment.Assignment, previous *goal) *goal {
	g := &goal{
		Assignment: a,
		source:     set.Source,
		generation: entry.Generation,
		request:    entry.Request,
		limits:     entry.Limits,
		bounds:     set.Bounds,
		approved:   entry.Approved,
		unproven:   slices.Contains(entry.Unproven, a.Bundle),
		undone:     slices.Contains(entry.Undone, a.Bundle),
		paused:     slices.Contains(set.Paused, a.Bundle),
		broken:     slices.Contains(set.Broken, a.Bundle),
	}
	if g.sameAssignment(previous) {
		g.spec, g.refused, g.rendering = previous.spec, previous.refused, previous.rendering
	} else {
		g.spec, g.refused = a.Open()
		g.rendering = &rendering{}
	}
	g.Spec = nil // The decoded one is enough.
	return g
}

func (g *goal) sameAssignment(other *goal) bool {
	return other != nil && g.Digest == other.Digest && g.Bundle == other.Bundle
}

// deployedIn reports whether the newest revision is this assignment's, whatever values it read.
func (g *goal) deployedIn(stored release.State) bool {
	return stored.Deployed > 0 && stored.Deployed == stored.Revision && stored.Digest == g.Digest && stored.Source == g.source
}

// input is the goal as Helm takes it, but for its content.
func (g *goal) input(v *resolved) release.Input {
	in := release.Input{
		Source: g.source, Bundle: g.Bundle, Generation: g.generation, Release: g.Release, Digest: g.Digest,
		Spec: g.spec, Values: v.values, Limits: g.limits, Bounds: g.bounds, Approved: g.approved, Undone: g.undone, Unproven: g.unproven,
	}
	in.Spec.Secrets, in.SecretValues = g.secrets(v), v.secretValues
	return in
}

// secrets returns every string that no report may quote. V may be nil.
func (g *goal) secrets(v *resolved) []string {
	secrets := slices.Clone(g.spec.Secrets)
	for _, c := range g.spec.Copies {
		if c.Kind == assignment.Secret {
			for _, value := range c.Data {
				secrets = append(secrets, string(value))
			}
		}
	}
	if v != nil {
		secrets = append(secrets, v.secrets...)
	}
	return secrets
}

// hasSecrets reports whether the goal gives its chart any secret.
func (g *goal) hasSecrets() bool {
	isSecret := func(from assignment.ValuesRef) bool { return from.Kind == assignment.Secret }
	return len(g.spec.Secrets) > 0 || slices.ContainsFunc(g.spec.ValuesFrom, isSecret)
}

// reads returns the objects in the cluster that the goal takes values from.
func (g *goal) reads() []kube.Ref {
	var refs []kube.Ref
	for _, from := range g.spec.ValuesFrom {
		if _, copied := g.copyOf(from); !copied {
			refs = append(refs, refOf(from))
		}
	}
	return refs
}

// copyOf returns the goal's own copy that from names, if it names one.
func (g *goal) copyOf(from assignment.ValuesRef) (assignment.Copy, bool) {
	for _, c := range g.spec.Copies {
		if c.Kind == from.Kind && c.Name == from.Name && from.Namespace == g.Release.Namespace {
			return c, true
		}
	}
	return assignment.Copy{}, false
}

func refOf(from assignment.ValuesRef) kube.Ref {
	return kube.Ref{Kind: string(from.Kind), Namespace: from.Namespace, Name: from.Name}
}
