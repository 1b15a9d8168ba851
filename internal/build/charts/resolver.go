// Package charts fetches Helm charts and their dependencies from Helm
// repositories, OCI registries, archive URLs and Git, and the plain files that
// kustomizations name. It works in memory, and reads no local path and none of
// Helm's own configuration.
//
// An error that retrying cannot mend is a problem.Problem.
package charts

import (
	"context"
	"errors"
	"maps"
	"sync"

	"golang.org/x/sync/singleflight"

	"github.com/slipway-cd/slipway/internal/base/outbound"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/build/git"
	"github.com/slipway-cd/slipway/internal/build/signature"
	"github.com/slipway-cd/slipway/internal/spec/credential"
)

// Chart is a fetched chart.
type Chart struct {
	// Files has Chart.yaml on top. The map is the caller's own.
	Files tree.Tree
	// Version is what the repository or registry calls it, or else Chart.yaml's.
	Version string
}

// Git fetches the repositories that hold charts. A *git.Cache is one.
type Git interface {
	Fetch(ctx context.Context, req git.Request) (*git.Checkout, error)
}

// Resolver fetches the charts of one revision. It remembers each answer, so
// that a version range means the same throughout. It is safe for concurrent use.
type Resolver struct {
	// Admit is asked before each place that a bundle or a chart names is reached. Replace it before the first use.
	Admit func(url string) error
	// Verifier, if it is set before the first use, is told of all that is fetched, and may refuse it.
	Verifier *signature.Verifier

	git       Git
	workspace string
	creds     credential.Lookup
	shared    *Indexes

	indexes  memo[index]
	versions memo[string]
	charts   memo[Chart]
	files    memo[[]byte]
}

// NewResolver returns a resolver for a workspace. creds may be nil.
func NewResolver(git Git, workspace string, creds credential.Lookup) *Resolver {
	return NewIndexes().Resolver(git, workspace, creds)
}

// Resolver is NewResolver for one that shares these indexes.
func (i *Indexes) Resolver(git Git, workspace string, creds credential.Lookup) *Resolver {
	return &Resolver{Admit: func(string) error { return nil }, git: git, workspace: workspace, creds: creds, shared: i}
}

// Fetch returns the chart that ref names.
func (r *Resolver) Fetch(ctx context.Context, ref Ref) (Chart, error) {
	chart, err := r.charts.get(ref.key(), func() (Chart, error) { return r.fetch(ctx, ref) })
	chart.Files = maps.Clone(chart.Files)
	return chart, outbound.About(ref.String(), err)
}

func (r *Resolver) fetch(ctx context.Context, ref Ref) (Chart, error) {
	if err := r.admit(ref); err != nil {
		return Chart{}, err
	}
	switch kind, address := ref.locate(); kind {
	case inRepository:
		return r.fromRepository(ctx, ref)
	case inRegistry:
		return r.fromRegistry(ctx, address, ref.Version)
	case inArchive:
		return r.fromArchiveURL(ctx, address)
	case inGit:
		return r.fromGit(ctx, address)
	default:
		return Chart{}, permanent("this is not a place that charts are fetched from",
			"give an HTTP(S) or oci:// repo, or as the chart an archive's URL or a Git URL")
	}
}

// admit leaves a chart in Git to that fetch, which asks about its submodules too.
func (r *Resolver) admit(ref Ref) error {
	if kind, address := ref.locate(); kind != inGit && kind != nowhere {
		return r.Admit(address)
	}
	return nil
}

// File returns what an HTTP(S) URL serves. The caller must not write to it.
func (r *Resolver) File(ctx context.Context, url string) ([]byte, error) {
	if err := r.Admit(url); err != nil {
		return nil, err
	}
	if err := r.Verifier.Download(credential.Redact(url)); err != nil {
		return nil, err
	}
	return r.files.get(url, func() ([]byte, error) { return r.download(ctx, url, url, anyType) })
}

// Latest returns the Version that Fetch gives. It downloads no chart from a repository or registry.
func (r *Resolver) Latest(ctx context.Context, ref Ref) (string, error) {
	if err := r.admit(ref); err != nil {
		return "", err
	}
	switch kind, address := ref.locate(); kind {
	case inRepository:
		entry, err := r.findEntry(ctx, ref)
		return entry.Version, outbound.About(ref.String(), err)
	case inRegistry:
		_, version, err := r.findTag(ctx, address, ref.Version)
		return version, outbound.About(ref.String(), err)
	default:
		chart, err := r.Fetch(ctx, ref)
		return chart.Version, err
	}
}

// memo works each answer out once. It forgets passing errors.
type memo[T any] struct {
	flights singleflight.Group
	answers sync.Map
}

type answer[T any] struct {
	value T
	err   error
}

func (m *memo[T]) get(key string, work func() (T, error)) (T, error) {
	result, _, _ := m.flights.Do(key, func() (any, error) {
		if known, ok := m.answers.Load(key); ok {
			return known, nil
		}
		value, err := work()
		if _, lasting := errors.AsType[problem.Problem](err); err == nil || lasting {
			m.answers.Store(key, answer[T]{value, err})
		}
		return answer[T]{value, err}, nil
	})
	a := result.(answer[T])
	return a.value, a.err
}

func permanent(message, fix string) error {
	return problem.Problem{Severity: problem.Error, Message: message, Fix: fix}
}
