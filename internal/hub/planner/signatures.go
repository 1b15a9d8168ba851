package planner

import (
	"context"

	"github.com/slipway-cd/slipway/internal/base/problem"
	"github.com/slipway-cd/slipway/internal/hub/rollout"
)

// listedSignatures bounds those that a rollout keeps. Its revision has them all, with the source's own commit first.
const listedSignatures = 100

// signatures returns who signed what a review's rollout brings, or else what it has fetched.
func (v *review) signatures(ctx context.Context, found finding) ([]rollout.Signature, error) {
	brought := found.revision
	if !found.needed && v.fetched != nil {
		brought = v.fetched.Revision
	}
	if brought.Digest == "" || len(v.rules.Signatures()) == 0 {
		return nil, nil
	}
	rev, err := v.library.revision(ctx, brought.Digest)
	if err != nil {
		return nil, err
	}
	var all []rollout.Signature
	for _, item := range rev.Signatures {
		for _, signer := range item.Signers {
			all = append(all, rollout.Signature{Kind: string(item.Kind), Name: item.Name, Digest: item.Digest, Tag: signer.Tag, Signer: signer.Name, Key: signer.Key})
		}
	}
	return all[:min(len(all), listedSignatures)], nil
}

// vouched returns the versions that the policy refuses, though it allows a fetch of the same content. They take
// that fetch's revision. Or what ran before a policy could be neither promoted nor returned to, even once it is signed.
func (v *review) vouched(ctx context.Context) []int {
	if v.fetched == nil || v.rules.None() {
		return nil
	}
	fetched := v.fetched.Revision
	var numbers []int
	for _, version := range v.history().Versions {
		old := version.Revision
		if old.Content == fetched.Content && old.Digest != fetched.Digest && len(problem.All(v.judgeRevision(ctx, old))) > 0 && v.judgeRevision(ctx, fetched) == nil {
			numbers = append(numbers, version.Number)
		}
	}
	return numbers
}
