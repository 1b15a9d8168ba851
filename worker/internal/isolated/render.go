package isolated

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/build/values"
	"github.com/slipway-cd/slipway/internal/cluster/release"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/protocol/api"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

const (
	// maxRenderings is how many different changes of releases one plan renders, and maxDiff bounds the diff of each.
	maxRenderings = 100
	maxDiff       = 256 << 10
	maxError      = 4 << 10
	maxWarnings   = 100
)

// pair names a change by the digests of its two assignments.
type pair struct{ before, after digest.Digest }

type rendering struct{ diff, failure string }

// renderings renders each change once, on however many clusters it is.
type renderings struct {
	Commits
	withDiff bool
	known    map[pair]rendering
	warnings []problem.Problem
}

func (r *renderings) describe(ctx context.Context, s step) api.PlanRelease {
	if s.action == rollout.Broken {
		return api.PlanRelease{Bundle: s.after.Bundle, Action: string(s.action), Error: s.after.Problem.Error()}
	}
	named := s.after
	if s.action == rollout.Remove {
		named = s.before
	}
	key := pair{s.before.Assignment.Digest, s.after.Assignment.Digest}
	result, known := r.known[key]
	switch {
	case known:
	case len(r.known) == maxRenderings:
		r.warn("", fmt.Sprintf("only the first %d different changes of releases were rendered", maxRenderings))
	default:
		result = r.render(ctx, s, named.Bundle)
		r.known[key] = result
	}
	return api.PlanRelease{Bundle: named.Bundle, Release: named.Assignment.Release, Action: string(s.action), Diff: result.diff, Error: result.failure}
}

// render blames the proposed commit only for a failure that the current one does not have too.
func (r *renderings) render(ctx context.Context, s step, bundle string) rendering {
	before, err := objectsOf(ctx, r.Current, s.before)
	if err != nil {
		r.warn(bundle, "it has no diff, since its current chart does not render without a cluster and secrets: "+clip(err.Error(), maxError))
		return rendering{}
	}
	after, err := objectsOf(ctx, r.Proposed, s.after)
	if err != nil {
		return rendering{failure: clip(err.Error(), maxError)}
	}
	if !r.withDiff {
		return rendering{}
	}
	changes, err := release.DiffRendered(before, after)
	if err != nil {
		return rendering{failure: clip(err.Error(), maxError)}
	}
	return rendering{diff: clip(changes.String(), maxDiff)}
}

func (r *renderings) warn(bundle, message string) {
	warning := problem.Problem{Severity: problem.Warning, Bundle: bundle, Message: message}
	if len(r.warnings) < maxWarnings && !slices.Contains(r.warnings, warning) {
		r.warnings = append(r.warnings, warning)
	}
}

// objectsOf returns none for the zero outcome.
func objectsOf(ctx context.Context, rev *revision.Revision, outcome revision.Outcome) ([]*unstructured.Unstructured, error) {
	a := outcome.Assignment
	if a.Digest == "" {
		return nil, nil
	}
	spec, err := a.Open()
	if err != nil {
		return nil, err
	}
	encoded, found := rev.Content(outcome.Content)
	if !found {
		return nil, errors.New("the bundle's content is missing")
	}
	in := release.Input{Source: rev.Source.Name, Bundle: a.Bundle, Release: a.Release, Digest: a.Digest, Spec: spec}
	if in.Content, err = assignment.DecodeContent(encoded, outcome.Content); err != nil {
		return nil, err
	}
	if in.Values, err = values.Parse(spec.Values); err != nil {
		return nil, err
	}
	return release.RenderUntrusted(ctx, in)
}

func clip(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	return strings.ToValidUTF8(text[:bytes], "") + "…\n"
}
