package flow

import "github.com/slipway-cd/slipway/internal/protocol/wire"

// Ask puts questions to agents while a person waits. They post their answers to the store, so no history holds one.
type Ask struct {
	Workspace string      `json:"workspace"`
	Clusters  []Question  `json:"clusters"`
	Timing    wire.Timing `json:"timing"`
}

// Question is one cluster's part in an Ask. It has one request.
type Question struct {
	Cluster string               `json:"cluster"`
	Diff    wire.DiffRequest     `json:"request,omitzero"`
	Inspect *wire.InspectRequest `json:"inspect,omitempty"`
	Repair  *wire.RepairRequest  `json:"repair,omitempty"`
}
