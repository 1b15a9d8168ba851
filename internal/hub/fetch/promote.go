package fetch

import (
	"context"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// Promote is Fetch for a source that takes a saved revision. It reaches no remote.
func (f *Fetcher) Promote(ctx context.Context, workspace string, root digest.Digest, to source.Source) (Fetched, error) {
	rules, spec, err := f.settle(ctx, workspace, to)
	if err != nil {
		return Fetched{}, err
	}
	// Not the cached one, which others share.
	rev, err := revision.Load(ctx, root, func(ctx context.Context, d digest.Digest) ([]byte, error) { return f.store.Blob(ctx, workspace, d) })
	if err != nil {
		return Fetched{}, err
	}
	if err := Judge(rules, rev, time.Now()); err != nil {
		return Fetched{}, err
	}
	rev.Sandbox, to.Spec = f.Sandbox, spec
	return Fetched{Revision: rev, Commit: rev.Commit, Images: ListImages(rev.Images)}, rev.Promote(to)
}
