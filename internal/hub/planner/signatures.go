package planner

import (
	"context"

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
