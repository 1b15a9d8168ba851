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
	// PathDiffs, followed by the ID of a request, takes Diffs by POST.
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

// Diffs answers a DiffRequest, an InspectRequest or a RepairRequest, each in its own field.
type Diffs struct {
	Releases   []ReleaseDiff   `json:"releases"`
	Inspection *Inspection     `json:"inspection,omitempty"`
	Repairs    []ReleaseRepair `json:"repairs,omitempty"`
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
	// From is what is deployed, and nil for an install. To is what would be, and nil for a
	// removal or if the chart cannot be rendered. An older agent gives neither.
	From *Software `json:"from,omitempty"`
	To   *Software `json:"to,omitempty"`
}
