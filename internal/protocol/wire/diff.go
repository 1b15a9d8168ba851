package wire

import (
	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

const (
	// ActivityDiff takes a DiffRequest and returns nothing. It fetches the set,
	// compares each of its assignments with the live objects, and posts the
	// Diffs. It writes nothing to the cluster, and works beside a Fleet agent.
	ActivityDiff = "Diff"
	// PathDiffs, followed by DiffRequest.ID, takes Diffs by POST.
	PathDiffs = "/agent/v1/diffs/"
)

// DiffRequest names a set that is only being considered.
type DiffRequest struct {
	ID     string        `json:"id"`
	Source string        `json:"source"`
	Set    digest.Digest `json:"set"`
	// Bundles are those of the set to compare.
	Bundles []string `json:"bundles,omitempty"`
	// Removals are compared too: their diff is the objects that would be deleted.
	Removals []assignment.Removal `json:"removals,omitempty"`
	// Limits are as in Delivery.
	Limits *DeletionLimits `json:"limits,omitempty"`
}

// Diffs answers a DiffRequest.
type Diffs struct {
	Releases []ReleaseDiff `json:"releases"`
}

// ReleaseDiff is what would change in one release. Secrets are masked in all
// texts, and none names the cluster, so that equal changes compare equal.
type ReleaseDiff struct {
	Release assignment.Release `json:"release"`
	Diff    string             `json:"diff,omitempty"`
	Error   string             `json:"error,omitempty"`
	// Reason goes with Error.
	Reason Reason `json:"reason,omitempty"`
	// Held says why the upgrade would wait for approval, and Deletions lists what it would delete.
	Held      string `json:"held,omitempty"`
	Deletions string `json:"deletions,omitempty"`
}
