package api

import (
	"time"

	"github.com/slipway-cd/slipway/internal/spec/policy"
	"github.com/slipway-cd/slipway/internal/spec/target"
	"github.com/slipway-cd/slipway/internal/spec/window"
)

// Workspace counts what one holds.
type Workspace struct {
	Name     string `json:"name"`
	Clusters int    `json:"clusters"`
	Sources  int    `json:"sources"`
}

// Group is a group of clusters, with its members.
type Group struct {
	target.Group
	Clusters []string `json:"clusters"`
}

// Schedule is one of Fleet's Schedules, with the clusters that it matches.
type Schedule struct {
	window.Schedule
	Clusters []string `json:"clusters"`
	Open     bool     `json:"open"`
	// Opens is when it next fires, if it does.
	Opens time.Time `json:"opens,omitzero"`
}

// Delete removes objects that were applied, all or none.
type Delete struct {
	Objects []ObjectRef `json:"objects"`
	DryRun  bool        `json:"dryRun,omitempty"`
}

// ObjectRef names an object of a workspace.
type ObjectRef struct {
	Kind ObjectKind `json:"kind"`
	Name string     `json:"name"`
}

// ObjectKind is a kind of object that can be deleted.
type ObjectKind string

// The kinds.
const (
	KindGroup     ObjectKind = "ClusterGroup"
	KindSchedule  ObjectKind = "Schedule"
	KindSecret    ObjectKind = "Secret"
	KindConfigMap ObjectKind = "ConfigMap"

	KindPolicy      = ObjectKind(policy.KindPolicy)
	KindFleetPolicy = ObjectKind(policy.KindFleet)
	KindRestriction = ObjectKind(policy.KindRestriction)
)

// Export is a workspace as Apply takes it.
type Export struct {
	Objects []Object `json:"objects"`
	// LeftOut names what holds a secret, such as "Secret registry".
	LeftOut []string `json:"leftOut,omitempty"`
}
