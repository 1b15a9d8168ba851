// Package revision turns a source at one commit into what each cluster must run.
//
// Build reads the bundles, fetches their charts and decrypts their secrets, once.
// From then on a Revision is a value: Pack and Load move it through the store,
// and Assign gives the same answer for a cluster wherever and whenever it runs.
package revision

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/base/yamlfile"
	"github.com/slipway-cd/slipway/internal/build/signature"
	"github.com/slipway-cd/slipway/internal/spec/bundle"
	"github.com/slipway-cd/slipway/internal/spec/policy"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// Revision is a source at one commit, with every chart and image resolved. It is safe for
// concurrent use. It holds decrypted secrets, as does what Pack returns.
type Revision struct {
	Source source.Source
	Commit string
	// Images are the source's, each with its tag and digest, ordered by name.
	Images []source.Image
	// Origins are the places that its content came from. Whoever fetches it sets them.
	Origins []policy.Origin
	// Signatures says who signed what was fetched. It is empty unless a policy required signatures then.
	Signatures signature.Record
	// Sandbox is where Assign renders. Build takes it from its Env; after Load, set it before the first use.
	Sandbox *Sandbox

	// bundles are ordered by name.
	bundles  []*resolved
	problems []problem.Problem
	forHub   []yamlfile.Document
	// contents maps a digest to the encoded content that some variant has rendered.
	contents    sync.Map
	memory      memory
	interrupted atomic.Bool

	fingerprintOnce sync.Once
	fingerprint     digest.Digest
}

// resolved is a bundle with all that its variants need. The values of each
// layer of its config already include that layer's values files.
type resolved struct {
	bundle.Bundle
	// Broken, if set, is the outcome on every cluster.
	Broken *problem.Problem `json:"broken,omitempty"`
	// Empty is set if it is Broken only because it has nothing to deploy.
	Empty bool `json:"empty,omitempty"`
	// Faults holds the errors of each customization that has any.
	Faults map[int][]problem.Problem `json:"faults,omitempty"`
	// Files are for raw manifests and Kustomize, decrypted.
	Files tree.Tree `json:"-"`
	// Unreadable holds the errors of the files that could not be decrypted or
	// downloaded, which matter only where they are used.
	Unreadable map[string]problem.Problem `json:"unreadable,omitempty"`
	Charts     []chart                    `json:"charts,omitempty"`
	// Secrets are the strings that were decrypted, by their file's path in the repository.
	Secrets map[string][]string `json:"secrets,omitempty"`
	// StrictObjects makes a malformed object among raw manifests an error. Build sets it. A revision
	// stored by version 0.1.0 lacks it, and must still give the assignments that it gave then.
	StrictObjects bool `json:"strictObjects,omitempty"`
	// OnlyLocal is set if its files were rendered for the cluster LocalName, and would differ for another.
	OnlyLocal bool `json:"onlyLocal,omitempty"`

	// locked has the files that were only outlined, each with its digest. See Env.OutlineLocked.
	locked map[string]digest.Digest

	variants memo[*variant]
	rendered memo[*content]
}

// chart is what a reference led to: a chart, a problem, or neither for a bundle with no chart.
type chart struct {
	Ref   bundle.ChartRef `json:"ref"`
	Files tree.Tree       `json:"-"`
	// Dir is where a chart of the repository is, relative to the bundle.
	Dir string `json:"dir,omitempty"`
	// Decrypted lists the paths in the repository of its files that held secrets.
	Decrypted []string         `json:"decrypted,omitempty"`
	Problem   *problem.Problem `json:"problem,omitempty"`
}

// memo computes each key's value once, however many goroutines ask.
type memo[V any] struct{ entries sync.Map }

func (m *memo[V]) get(key string, compute func() V) V {
	m.entries.LoadOrStore(key, sync.OnceValue(compute))
	value, _ := m.load(key)
	return value
}

func (m *memo[V]) load(key string) (value V, ok bool) {
	entry, _ := m.entries.Load(key)
	compute, ok := entry.(func() V)
	if ok {
		value = compute()
	}
	return value, ok
}

// Empty returns a revision with no bundles: what a source that is being removed rolls out.
func Empty(src source.Source) *Revision { return &Revision{Source: src} }

// Problems returns the warnings, and the errors of the bundles that are broken
// on every cluster. An error that concerns only some clusters is in their outcomes.
func (r *Revision) Problems() []problem.Problem { return slices.Clone(r.problems) }

// Interrupted reports whether Assign has failed to render for a cause that may pass, such as
// a child process that was killed. This Revision repeats that outcome: load it again.
func (r *Revision) Interrupted() bool { return r.interrupted.Load() }

// Targets reports whether any bundle, broken ones included, selects the cluster.
func (r *Revision) Targets(c target.Cluster) bool {
	return r.Brings(func(string, string) bool { return true }, c)
}

// Pick chooses bundles by their names and folders.
type Pick func(bundle, dir string) bool

// Has reports whether any bundle is picked.
func (r *Revision) Has(pick Pick) bool {
	return slices.ContainsFunc(r.bundles, func(b *resolved) bool { return pick(b.Name, b.Dir) })
}

// Brings is Targets for the picked bundles.
func (r *Revision) Brings(pick Pick, c target.Cluster) bool {
	bySource := bundle.SourceSelects(r.Source.Spec.Targets, c)
	return slices.ContainsFunc(r.bundles, func(b *resolved) bool {
		if !pick(b.Name, b.Dir) {
			return false
		}
		_, ok := b.Match(c, bySource, nil)
		return ok
	})
}

// Misses reports whether the revision reaches none of a fleet, or one of its source's targets does.
func (r *Revision) Misses(fleet []target.Cluster) bool {
	idle := func(t target.Target) bool { return !slices.ContainsFunc(fleet, t.Matches) }
	return slices.ContainsFunc(r.Source.Spec.Targets, idle) || !slices.ContainsFunc(fleet, r.Targets)
}

// Content returns the encoded assignment.Content behind an outcome that this
// Revision's Assign returned.
func (r *Revision) Content(d digest.Digest) ([]byte, bool) {
	stored, _ := r.contents.Load(d)
	data, ok := stored.([]byte)
	return data, ok
}

// Strategy is a bundle's rolloutStrategy.
type Strategy struct {
	Bundle string
	bundle.RolloutStrategy
}

// Strategies returns those of the bundles that have one, ordered by bundle.
func (r *Revision) Strategies() []Strategy {
	var strategies []Strategy
	for _, b := range r.bundles {
		if s := b.Config.RolloutStrategy; s != nil {
			strategies = append(strategies, Strategy{b.Name, *s})
		}
	}
	return strategies
}
