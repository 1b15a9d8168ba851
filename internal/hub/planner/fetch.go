package planner

import (
	"context"
	"strings"
	"time"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/hub/fetch"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
	"github.com/slipway-cd/slipway/internal/hub/store"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// Fetched is a source as a fetch found it.
type Fetched struct {
	// Revision has its commit as soon as that is known, even with an error.
	Revision rollout.Revision
	Subject  string
	Problems []problem.Problem

	built *revision.Revision
}

// Head is what a poll finds until the source has something new.
func (f Fetched) Head() string { return fetch.HeadOf(f.Revision.Commit, f.Revision.Images) }

// subjectOf says what a fetch brings since the last: a commit, images, or both.
func subjectOf(got fetch.Fetched, last rollout.Revision) string {
	switch images := fetch.NewImages(last.Images, got.Images); {
	case images == "", strings.Contains(got.Subject, images):
		return got.Subject
	case got.Commit == last.Commit || got.Subject == "":
		return images
	default:
		return got.Subject + "; " + images
	}
}

// Fetch builds and saves the revision that some settings give a source now. fetch.Problems words its error.
func (p *Planner) Fetch(ctx context.Context, src store.Source, settings source.Source) (Fetched, error) {
	began := time.Now()
	got, promoted, err := p.Build(ctx, src, settings)
	fetched := Fetched{
		Revision: rollout.Revision{Commit: got.Commit, Images: got.Images, Fetched: began.UnixMilli(), Promoted: promoted},
		Subject:  subjectOf(got, src.History.Latest),
	}
	if err != nil {
		return fetched, err
	}
	fetched.built = got.Revision
	fetched.Problems, fetched.Revision.Content = got.Revision.Problems(), got.Revision.Fingerprint()
	fetched.Revision.Provenance = got.Revision.Provenance()
	if latest := src.History.Latest; latest.Content == fetched.Revision.Content && latest.Provenance == fetched.Revision.Provenance {
		fetched.Revision.Digest = latest.Digest
		return fetched, nil
	}
	fetched.Revision.Digest, err = p.Fetcher.Save(ctx, src.ID.Workspace, got.Revision)
	return fetched, err
}

// FetchFor is Fetch for a rollout. It also applies what the source holds for the hub.
func (p *Planner) FetchFor(ctx context.Context, src store.Source, r rollout.Rollout) (Fetched, error) {
	fetched, err := p.Fetch(ctx, src, r.Source)
	if err != nil || !r.Source.Spec.Managing() {
		return fetched, err
	}
	warnings, err := p.Manage(ctx, r, fetched.built)
	fetched.Problems = append(fetched.Problems, warnings...)
	return fetched, err
}

// Build is Fetch without the saving. It also returns the promotion that the revision comes from, if it does.
func (p *Planner) Build(ctx context.Context, src store.Source, settings source.Source) (fetch.Fetched, rollout.Promotion, error) {
	if settings.Spec.From == nil {
		got, err := p.Fetcher.Fetch(ctx, src.ID.Workspace, settings)
		return got, rollout.Promotion{}, err
	}
	revision, subject, err := p.promotedRevision(ctx, src)
	if err != nil {
		return fetch.Fetched{}, rollout.Promotion{}, err
	}
	got, err := p.Fetcher.Promote(ctx, src.ID.Workspace, revision.Digest, settings)
	got.Subject = subject
	return got, revision.Promoted, err
}
