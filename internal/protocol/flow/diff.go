package flow

import "github.com/slipway-cd/slipway/internal/protocol/wire"

// Diff has agents compare a plan with their live objects.
type Diff struct {
	Workspace string      `json:"workspace"`
	Clusters  []DiffTask  `json:"clusters"`
	Timing    wire.Timing `json:"timing"`
}

// DiffTask is one cluster's part in a Diff.
type DiffTask struct {
	Cluster string           `json:"cluster"`
	Request wire.DiffRequest `json:"request"`
}
