package fetch

import (
	"context"
	"errors"
	"time"

	"github.com/slipway-cd/slipway/internal/build/revision"
	"github.com/slipway-cd/slipway/internal/build/signature"
	"github.com/slipway-cd/slipway/internal/spec/policy"
)

// Judge refuses a stored revision that the rules do not allow now, by where it came from and who signed it.
func Judge(rules policy.Rules, rev *revision.Revision, now time.Time) error {
	if err := rules.CheckRevision(rev.Source.Spec, rev.Origins); err != nil {
		return err
	}
	return signature.Judge(rev.Signatures, rules.Signatures(), now)
}

// Unsigned reports whether a fetch failed for want of a signature, which may be added with no new commit.
func Unsigned(err error) bool {
	_, refused := errors.AsType[signature.Refusal](err)
	return refused
}

// requireSignatures has all that is fetched from now on verified. It returns nil if no policy asks for that.
func (a *access) requireSignatures() (*signature.Verifier, error) {
	verifier, err := signature.NewVerifier(a.rules.Signatures(), time.Now())
	a.git.Verify, a.charts.Verifier = verifier.Commits(signature.Commit), verifier
	return verifier, err
}

// refusedHead names the head of a fetch that ended at the source's own commit, so that a poll does not take it for news.
func (a access) refusedHead(ctx context.Context, refusal error) Fetched {
	refused, _ := errors.AsType[signature.Refusal](refusal)
	resolved, _ := a.resolveImages(ctx, a.spec) // Without them, a poll starts one more rollout.
	return Fetched{Commit: refused.Digest, Images: ListImages(resolved)}
}
