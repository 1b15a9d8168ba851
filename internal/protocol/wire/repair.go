package wire

import "github.com/slipway-cd/slipway/internal/protocol/assignment"

// ActivityRepair takes a RepairRequest and returns nothing. It puts drifted and
// missing objects back once, with no Helm revision, and posts Diffs that have Repairs.
const ActivityRepair = "Repair"

// RepairRequest chooses among a cluster's assigned releases. An empty Source or Bundle means any.
type RepairRequest struct {
	ID     string `json:"id"`
	Source string `json:"source,omitempty"`
	Bundle string `json:"bundle,omitempty"`
	// By names the token that asked, for the Kubernetes Events.
	By string `json:"by,omitempty"`
}

// ReleaseRepair is what a repair did to one release. It names objects and fields, and no values.
type ReleaseRepair struct {
	Source  string             `json:"source"`
	Bundle  string             `json:"bundle"`
	Release assignment.Release `json:"release"`
	// Skipped says why the release was not compared.
	Skipped string `json:"skipped,omitempty"`
	// Repaired says what was wrong with each object that was put back.
	Repaired []ObjectStatus `json:"repaired,omitempty"`
	// Exempt are left as they are, as their annotation asks. Failed could not be put back.
	Exempt []ObjectStatus `json:"exempt,omitempty"`
	Failed []ObjectStatus `json:"failed,omitempty"`
}
