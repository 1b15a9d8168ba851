package workflows

import (
	"slices"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/protocol/flow"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// maxDeletions bounds the approvals that a version keeps for one wave's catch-ups.
const maxDeletions = 32

// holdAfter adds to a member's approved releases those that its agent now holds.
func holdAfter(approved flow.Hold, result wire.Result) flow.Hold {
	hold := flow.Hold{Member: approved.Member, Releases: slices.Clone(approved.Releases)}
	for _, f := range result.Failed {
		switch {
		case f.Reason == wire.ReasonDependency:
		case !f.Reason.Held():
			hold.Failing = true
		case !slices.Contains(hold.Releases, f):
			hold.Releases = append(hold.Releases, f)
		}
	}
	return hold
}

func reasonsOf(holds []flow.Hold) []wire.Reason {
	var reasons []wire.Reason
	for _, hold := range holds {
		for _, release := range hold.Releases {
			reasons = append(reasons, release.Reason)
		}
	}
	return reasons
}

// withDeletions adds the deletions of some holds to those that are known.
func withDeletions(known []digest.Digest, holds []flow.Hold) []digest.Digest {
	for _, hold := range holds {
		for _, release := range hold.Releases {
			if release.Deletions != "" && len(known) < maxDeletions && !slices.Contains(known, release.Deletions) {
				known = append(known, release.Deletions)
			}
		}
	}
	return known
}

// afterApproval returns the batch that goes on: first the members that asked, then those that were not started.
func afterApproval(batch flow.Batch, rest flow.Remainder) flow.Batch {
	waiting := slices.DeleteFunc(slices.Clone(batch.Approved), func(h flow.Hold) bool { return !slices.Contains(rest.Held, h.Member) })
	batch.Members, batch.Approved = nil, slices.Concat(rest.Asking, waiting)
	for _, hold := range rest.Asking {
		batch.Members = append(batch.Members, hold.Member)
	}
	batch.Members = append(batch.Members, rest.Held...)
	return batch
}
