package wire

import (
	"encoding/json"
	"time"

	"github.com/slipway-cd/slipway/internal/base/digest"
	"github.com/slipway-cd/slipway/internal/protocol/assignment"
)

// ActivityInspect takes an InspectRequest and returns nothing. It reads a
// release's Helm records, and posts Diffs that have an Inspection.
const ActivityInspect = "Inspect"

// Part is what to show of a release.
type Part string

// The parts.
const (
	PartValues   Part = "values"
	PartManifest Part = "manifest"
	PartHistory  Part = "history"
)

// InspectRequest asks for one part of a source's release.
type InspectRequest struct {
	ID      string             `json:"id"`
	Source  string             `json:"source"`
	Release assignment.Release `json:"release"`
	Part    Part               `json:"part"`
}

// Inspection has the part that was asked for, with secrets masked, or else Error.
type Inspection struct {
	// Revision is the one that Values and Objects are of: the deployed one, or else the newest.
	Revision int `json:"revision,omitempty"`
	// Values is a JSON object, without the chart's defaults.
	Values  json.RawMessage   `json:"values,omitempty"`
	Objects []json.RawMessage `json:"objects,omitempty"`
	// History is oldest first.
	History []HelmRevision `json:"history,omitempty"`
	// Note says why more than the secrets is masked, if it is.
	Note  string `json:"note,omitempty"`
	Error string `json:"error,omitempty"`
}

// HelmRevision is one record of a release.
type HelmRevision struct {
	Revision int `json:"revision"`
	// Status is Helm's word, such as "deployed", "superseded" or "failed".
	Status      string    `json:"status"`
	Updated     time.Time `json:"updated,omitzero"`
	Description string    `json:"description,omitempty"`
	// Digest is the assignment's. It is empty if Slipway did not make the revision.
	Digest   digest.Digest `json:"digest,omitempty"`
	Software *Software     `json:"software,omitempty"`
}
