package api

import (
	"encoding/json"

	"github.com/slipway-cd/slipway/internal/protocol/assignment"
	"github.com/slipway-cd/slipway/internal/protocol/wire"
)

// ReleaseDetail is one part of a release, as its cluster's agent read it just now. Secrets are masked.
type ReleaseDetail struct {
	Cluster string             `json:"cluster"`
	Source  string             `json:"source"`
	Bundle  string             `json:"bundle"`
	Release assignment.Release `json:"release"`
	// Revision is the Helm revision that is deployed, or else the newest.
	Revision int `json:"revision"`
	// Values is a JSON object, without the chart's defaults.
	Values json.RawMessage `json:"values,omitempty"`
	// Objects are those of the manifest, which has no hooks.
	Objects []json.RawMessage `json:"objects,omitempty"`
	// History is oldest first.
	History []HelmRevision `json:"history,omitempty"`
	// Note says why more than the secrets is masked, if it is.
	Note string `json:"note,omitempty"`
}

// HelmRevision is one record of a release.
type HelmRevision struct {
	wire.HelmRevision
	// Commit is that of its assignment, if the hub still knows it.
	Commit string `json:"commit,omitempty"`
}

// Repair puts a cluster's drifted and missing objects back, once. An empty Source or Bundle means any.
type Repair struct {
	Source string `json:"source,omitempty"`
	Bundle string `json:"bundle,omitempty"`
}

// Repaired accounts for each release that a Repair chose, ordered by bundle.
type Repaired struct {
	Cluster  string               `json:"cluster"`
	Releases []wire.ReleaseRepair `json:"releases"`
}

// RepairCounts sums a repair up. Skipped counts releases, and the others objects.
type RepairCounts struct{ Repaired, Exempt, Failed, Skipped int }

// Counts sums the repair up.
func (r Repaired) Counts() RepairCounts {
	var n RepairCounts
	for _, release := range r.Releases {
		n.Repaired += len(release.Repaired)
		n.Exempt += len(release.Exempt)
		n.Failed += len(release.Failed)
		if release.Skipped != "" {
			n.Skipped++
		}
	}
	return n
}
