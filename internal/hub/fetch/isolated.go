package fetch

import (
	"context"

	"github.com/slipway-cd/slipway/internal/spec/policy"
	"github.com/slipway-cd/slipway/internal/spec/source"
)

// FetchOutline is Fetch with no age key, and no check of signatures: each encrypted value gets a stand-in. Never deploy such a revision.
func (f *Fetcher) FetchOutline(ctx context.Context, workspace string, src source.Source) (Fetched, error) {
	return f.fetch(ctx, workspace, src, (*access).toOutline)
}

// toOutline leaves the policy's limits on origins and credentials in force.
func (a *access) toOutline() { a.ageKeys, a.outline, a.rules = nil, true, policy.Rules{} }

// FetchUntrusted is FetchOutline for a commit that a stranger may have written. It reaches only the source's repository and
// the given places, so its submodules, charts and remote files can neither call other hosts nor borrow a credential for them.
func (f *Fetcher) FetchUntrusted(ctx context.Context, workspace string, src source.Source, places []policy.Origin) (Fetched, error) {
	return f.fetch(ctx, workspace, src, func(a *access) {
		a.toOutline()
		a.origins.confine(places)
	})
}
