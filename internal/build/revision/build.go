package revision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/charts"
	"github.com/slipway-cd/slipway/internal/build/signature"
	"github.com/slipway-cd/slipway/internal/spec/bundle"
	"github.com/slipway-cd/slipway/internal/spec/source"
	"github.com/slipway-cd/slipway/internal/spec/target"
)

// parallelBundles is how many bundles are read, and so how many charts fetched, at once.
const parallelBundles = 4

// Env is what a build needs besides the files.
type Env struct {
	Commit string
	// Images are the source's, as images.Resolve returns them.
	Images []source.Image
	// Charts may be nil if no bundle needs anything fetched.
	Charts  *charts.Resolver
	AgeKeys []string
	// Verifier, if set, is the one that the commit, the images and Charts were fetched with.
	Verifier *signature.Verifier
	// NoRetry is for a caller that will not try again: a chart that cannot be
	// fetched just now becomes a problem of its bundle, not an error of the build.
	NoRetry bool
	// OutlineLocked is for a caller that only checks: a SOPS file that no age key opens
	// gets made-up values, and is listed by Revision.Unchecked. Never deploy such a revision.
	OutlineLocked bool
	Sandbox       *Sandbox
	// Local and RenderChart are for a source that manages workspaces, whose bundles are rendered for that cluster.
	Local       target.Cluster
	RenderChart ChartRenderer
}

// Build reads a source's bundles from fsys, which is nil for a source that is
// only a chart. A fault of one bundle is no error: the bundle is kept as broken.
// The error holds problem.Problem values for a fault of the whole source; any other may pass.
func Build(ctx context.Context, fsys fs.FS, src source.Source, env Env) (*Revision, error) {
	if err := checkSource(src); err != nil {
		return nil, err
	}
	r := &Revision{Source: src, Commit: env.Commit, Images: env.Images, Sandbox: env.Sandbox}
	limit := &budget{memory: &r.memory}
	if env.Sandbox != nil {
		limit.turn = env.Sandbox.largeTurn
	}
	defer limit.end()
	builders, err := r.readConfigs(ctx, fsys, env, limit)
	if err != nil {
		return nil, err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelBundles)
	for _, b := range builders {
		group.Go(func() error { return b.resolveAndShare(groupCtx) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	// Nothing more is fetched, and nothing has been rendered.
	if r.Signatures, err = env.Verifier.Record(); err != nil {
		return nil, err
	}
	for _, b := range builders {
		r.problems = append(r.problems, b.problems...)
		r.bundles = append(r.bundles, b.resolved)
	}
	r.problems = append(r.problems, unusedCharts(builders)...)
	if !slices.ContainsFunc(r.bundles, func(b *resolved) bool { return !b.Empty }) {
		return nil, problem.Problem{
			Severity: problem.Error, Message: "the source holds no bundle",
			Fix: "a bundle is a folder with manifests, a chart, a kustomization, or a fleet.yaml that names a chart",
		}
	}
	slices.SortStableFunc(r.bundles, func(a, b *resolved) int { return cmp.Compare(a.Name, b.Name) })
	r.breakDuplicates()
	r.breakCycles()
	if src.Spec.Managing() {
		if err := r.takeHubObjects(ctx, env, limit); err != nil {
			return nil, err
		}
	}
	if err := r.collectWarnings(ctx, limit); err != nil {
		return nil, err
	}
	r.problems = problem.Sort(append(r.problems, r.unusedImages()...))
	return r, nil
}

func checkSource(src source.Source) error {
	var faults []error
	for i, t := range src.Spec.Targets {
		if err := t.Validate(); err != nil {
			faults = append(faults, problem.Problem{Severity: problem.Error, Field: fmt.Sprintf("targets[%d]", i), Message: err.Error()})
		}
	}
	if name := src.Spec.TargetNamespace; name != "" && len(validation.IsDNS1123Label(name)) > 0 {
		faults = append(faults, problem.Problem{Severity: problem.Error, Field: "targetNamespace", Message: fmt.Sprintf("%q is not a valid namespace", name)})
	}
	return errors.Join(faults...)
}

func (r *Revision) readConfigs(ctx context.Context, fsys fs.FS, env Env, limit *budget) ([]*builder, error) {
	if len(r.Source.Spec.Chart) > 0 {
		b, problems := bundle.FromChart(r.Source)
		if p := problem.FirstError(problems); p != nil {
			return nil, *p
		}
		return []*builder{newBuilder(b, problems, bundle.Repo{}, env, limit)}, nil
	}
	repo := bundle.NewRepo(fsys)
	places, warnings, err := repo.Discover(ctx, r.Source.Spec)
	if err != nil {
		return nil, err
	}
	r.problems = warnings
	builders := make([]*builder, len(places))
	for i, place := range places {
		b, problems, err := repo.Read(r.Source.Name, place)
		if err != nil {
			return nil, err
		}
		builders[i] = newBuilder(b, problems, repo, env, limit)
		if err := limit.check(ctx, b.File.File); err != nil {
			return nil, err
		}
		for _, listed := range r.Source.Spec.Bundles {
			if bundle.Clean(listed.Base) == place.Base && listed.Options != "" {
				builders[i].inputs = append(builders[i].inputs, bundle.Clean(listed.Options))
			}
		}
	}
	return builders, nil
}

// collectWarnings renders each variant that can be foreseen, for what it has to say.
func (r *Revision) collectWarnings(ctx context.Context, limit *budget) error {
	for _, b := range r.bundles {
		for _, layers := range b.foreseeable() {
			if err := ctx.Err(); err != nil {
				return err
			}
			if b.incomplete(layers) {
				continue
			}
			// A bundle that the sandbox stops ends the build, so that it costs its time and memory only once.
			if err := r.content(ctx, b, b.Options(layers)).stopped; err != nil {
				return err
			}
			r.problems = append(r.problems, r.variant(b, layers).warnings...)
			if err := limit.check(ctx, b.Dir); err != nil {
				return err
			}
		}
	}
	return nil
}
