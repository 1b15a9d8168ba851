// Package fetch turns a source into a revision on the hub, with its workspace's
// credentials, and keeps revisions in the store.
package fetch

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"github.com/slipway-cd/slipway/internal/base/cache"
	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/base/tree"
	"github.com/slipway-cd/slipway/internal/build/charts"
	"github.com/slipway-cd/slipway/internal/build/git"
	"github.com/slipway-cd/slipway/internal/build/images"
	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/build/signature"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/spec/credential"
	"github.com/slipway-cd/slipway/internal/spec/policy"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// Git reads repositories. A *git.Cache is one.
type Git interface {
	charts.Git
	Head(ctx context.Context, req git.Request) (string, error)
	Contains(ctx context.Context, req git.Request, ancestor, commit string) (bool, error)
	Log(ctx context.Context, req git.Request, from, to string) ([]git.Commit, error)
}

// Fetcher fetches, saves and loads revisions.
type Fetcher struct {
	// Sandbox, if it is set before the first use, bounds the memory of builds.
	Sandbox *revision.Sandbox
	// RenderChart is needed for the sources that manage workspaces.
	RenderChart revision.ChartRenderer

	store   *store.Store
	git     Git
	indexes *charts.Indexes
	polled  polledImages
	loaded  *cache.Cache[revisionKey, *revision.Revision]
}

// New returns a Fetcher.
func New(s *store.Store, git Git) *Fetcher {
	return &Fetcher{store: s, git: git, indexes: charts.NewIndexes(), loaded: cache.New[revisionKey](cachedRevisionBytes, (*revision.Revision).Size)}
}

// Fetched is a new revision. Commit and Images are set as soon as they are known, even with an error.
type Fetched struct {
	Revision        *revision.Revision
	Commit, Subject string
	// Images lists the resolved images as one comparable text, which NewImages reads.
	Images string
}

// Fetch builds the source's revision as it is now. Problems tells whether its error is worth a retry.
func (f *Fetcher) Fetch(ctx context.Context, workspace string, src source.Source) (Fetched, error) {
	return f.fetch(ctx, workspace, src, func(*access) {})
}

// fetch lets restrict take some of the source's access away.
func (f *Fetcher) fetch(ctx context.Context, workspace string, src source.Source, restrict func(*access)) (Fetched, error) {
	a, err := f.access(ctx, workspace, src)
	if err != nil {
		return Fetched{}, err
	}
	restrict(&a)
	verifier, err := a.requireSignatures()
	if err != nil {
		return Fetched{}, err
	}
	src.Spec = a.spec
	f.makeRoom(workspace, src.Name)
	got, err := f.build(ctx, workspace, src, a, verifier)
	refusal := verifier.Refusal()
	if refusal == nil {
		return got, err
	}
	if got.Commit == "" && src.Spec.Repo != "" {
		got = a.refusedHead(ctx, refusal)
	}
	return got, refusal
}

func (f *Fetcher) build(ctx context.Context, workspace string, src source.Source, a access, verifier *signature.Verifier) (got Fetched, err error) {
	var files fs.FS
	switch spec := src.Spec; {
	case spec.Repo != "":
		checkout, err := f.git.Fetch(ctx, a.git)
		if err != nil {
			return got, err
		}
		defer checkout.Close()
		files, got.Commit, got.Subject = checkout.FS, checkout.Commit, checkout.Subject
	case spec.Upload != "":
		files, err = f.upload(ctx, workspace, spec.Upload)
	default:
		got.Commit, err = a.latestChart(ctx, spec)
	}
	if err != nil {
		return got, err
	}
	resolved, err := a.resolveImages(ctx, src.Spec)
	if err != nil {
		return got, err
	}
	f.polled.forget(rollout.SourceID{Workspace: workspace, Name: src.Name})
	got.Images = ListImages(resolved)
	if err := images.Verify(ctx, resolved, a.lookup, verifier); err != nil {
		return got, a.pattern.explain(err)
	}
	env := revision.Env{
		Commit: got.Commit, Images: resolved, Charts: a.charts, AgeKeys: a.ageKeys, OutlineLocked: a.outline, Verifier: verifier, Sandbox: f.Sandbox,
	}
	if src.Spec.Managing() {
		env.RenderChart = f.RenderChart
		if env.Local, err = f.local(ctx, workspace); err != nil {
			return got, err
		}
	}
	got.Revision, err = revision.Build(ctx, files, src, env)
	if err == nil {
		got.Revision.Origins = a.origins.list()
	}
	return got, a.pattern.explain(err)
}

// Contains reports whether commit is ancestor, or comes after it.
func (f *Fetcher) Contains(ctx context.Context, workspace string, src source.Source, ancestor, commit string) (bool, error) {
	a, err := f.access(ctx, workspace, src)
	if err != nil {
		return false, err
	}
	return f.git.Contains(ctx, a.git, ancestor, commit)
}

// Log returns the commits that lead to one, and not to another, newest first.
func (f *Fetcher) Log(ctx context.Context, workspace string, src source.Source, from, to string) ([]git.Commit, error) {
	a, err := f.access(ctx, workspace, src)
	if err != nil {
		return nil, err
	}
	return f.git.Log(ctx, a.git, from, to)
}

func (f *Fetcher) upload(ctx context.Context, workspace string, d digest.Digest) (fs.FS, error) {
	archive, err := f.store.Blob(ctx, workspace, d)
	if errors.Is(err, store.ErrNotFound) {
		return nil, problem.Problem{Severity: problem.Error, Message: "the hub no longer has the uploaded folder", Fix: "deploy it again"}
	}
	if err != nil {
		return nil, err
	}
	return tree.OpenArchive(archive)
}

func (a access) latestChart(ctx context.Context, spec source.Spec) (string, error) {
	ref, err := spec.ChartRef()
	if err != nil {
		return "", err
	}
	version, err := a.charts.Latest(ctx, charts.Ref{Repo: ref.Repo, Chart: ref.Chart, Version: ref.Version})
	return version, a.pattern.explain(err)
}

func (a access) resolveImages(ctx context.Context, spec source.Spec) ([]source.Image, error) {
	resolved, err := images.Resolve(ctx, spec.Images, a.lookup)
	return resolved, a.pattern.explain(err)
}

// Problems words an error of Fetch or Head for its source's owner. Permanent
// means that trying again will not help.
func Problems(err error) (problems []problem.Problem, permanent bool) {
	if problems := problem.All(err); len(problems) > 0 {
		return problems, true
	}
	return []problem.Problem{problem.From(err)}, false
}

// access is the means to reach one source's remotes.
type access struct {
	// spec has the defaults of the source's policies.
	spec    source.Spec
	rules   policy.Rules
	origins *origins
	git     git.Request
	charts  *charts.Resolver
	lookup  credential.Lookup
	pattern *chartPattern
	ageKeys []string
	// outline is revision.Env.OutlineLocked.
	outline bool
}

// settle returns a source's rules, and its settings as they allow them.
func (f *Fetcher) settle(ctx context.Context, workspace string, src source.Source) (policy.Rules, source.Spec, error) {
	rules, err := f.store.Rules(ctx, rollout.SourceID{Workspace: workspace, Name: src.Name})
	if err != nil {
		return rules, src.Spec, err
	}
	spec, err := rules.Settle(src.Spec)
	return rules, spec, err
}

// access reads the policies and the credentials each time, so that a change counts from the next fetch.
func (f *Fetcher) access(ctx context.Context, workspace string, src source.Source) (access, error) {
	rules, spec, err := f.settle(ctx, workspace, src)
	if err != nil {
		return access{}, err
	}
	all, err := store.Credentials.List(ctx, &f.store.Queries, workspace)
	if err != nil {
		return access{}, err
	}
	all = rules.Credentials(all)
	lookup, pattern, err := lookupFor(spec, all)
	if err != nil {
		return access{}, err
	}
	ref := spec.Ref()
	if spec.Revision == "" && ref != "" && !strings.HasPrefix(ref, "refs/") {
		ref = "refs/heads/" + ref // A tag of the same name is not meant.
	}
	origins, resolver := newOrigins(rules, policy.OriginOf(spec)), f.indexes.Resolver(f.git, workspace, lookup)
	resolver.Admit = origins.admit(policy.Chart)
	return access{
		spec:    spec,
		rules:   rules,
		origins: origins,
		git:     git.Request{Workspace: workspace, URL: spec.Repo, Ref: ref, Credentials: lookup, Admit: origins.admit(policy.Repository)},
		charts:  resolver,
		lookup:  lookup,
		pattern: pattern,
		ageKeys: credential.Set(all).AgeKeys(),
	}, nil
}
